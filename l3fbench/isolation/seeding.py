"""Making a method draw the same random numbers on every run."""

from __future__ import annotations

import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

# The seed of the latest `seeded` block, for PyTorch if it is first imported inside one.
latest_seed = 0


@contextmanager
def seeded(seed: int = 0) -> Iterator[None]:
    """Seed Python, NumPy and, if it is loaded, PyTorch. The caller's generators are restored afterwards."""
    global latest_seed
    latest_seed = seed
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        random.seed(seed)
        np.random.seed(seed % 2**32)  # noqa: NPY002
        generators: Any = getattr(np.random, "bit_generator", None)
        if hasattr(generators, "randbits"):
            # `default_rng()` without a seed takes its entropy from this function.
            stack.callback(setattr, generators, "randbits", generators.randbits)
            generators.randbits = random.Random(seed).getrandbits
        torch = sys.modules.get("torch")
        if torch:
            # Reading another GPU's generator would claim that GPU.
            in_use = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
            stack.enter_context(torch.random.fork_rng(devices=in_use))
            torch.manual_seed(seed)
        yield
