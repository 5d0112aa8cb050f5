"""The CIEDE2000 colour difference (Sharma et al. 2005), averaged over pixels and then over views."""

import numpy as np
from skimage.color import deltaE_ciede2000, rgb2lab

from l3fbench.lightfield import Image
from l3fbench.metrics.comparison import Comparison, Score
from l3fbench.metrics.per_view import mean_over_views


def _mean_difference(a: Image, b: Image) -> float:
    return float(deltaE_ciede2000(rgb2lab(a), rgb2lab(b)).mean(dtype=np.float64))


def ciede2000(comparison: Comparison) -> Score:
    """Mean CIEDE2000 of sRGB under D65, whichever channels the protocol scores. Black to white is 100."""
    return mean_over_views(_mean_difference, comparison.restored.views, comparison.require_reference().views)
