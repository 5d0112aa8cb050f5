"""The dataset's gain, with a soft shoulder."""

import numpy as np


def restore(dark, gain=None, shoulder=1.5):
    return np.tanh(shoulder * gain * dark) / np.tanh(shoulder)
