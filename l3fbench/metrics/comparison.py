"""The input and output types of a metric."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from l3fbench.lightfield import Image, LightField

Derived = TypeVar("Derived")

# rgb: each channel alone, averaged. volume: as rgb, but SSIM treats RGB as a third axis.
# luma: Y of MATLAB's rgb2ycbcr (BT.601, 16 to 235). grey: MATLAB's rgb2gray (0 to 255, rounded).
Colour = Literal["rgb", "luma", "grey", "volume"]


class NoValueError(Exception):
    """The metric is undefined here. The message becomes the score's status."""


class UnavailableError(NoValueError):
    """A file or resource is missing that a later run may have, so the result must not be cached."""


@dataclass(frozen=True)
class Score:
    value: float
    # (row, column), for metrics that are means over views.
    per_view: NDArray[np.float64] | None = None
    # What a user's metric used to compute it; see `results.inputs`.
    used: dict[str, str] = field(default_factory=dict, repr=False)


@dataclass
class Subject:
    """A light field with a cache of values derived from it. All methods share the reference's cache."""

    views: LightField
    derived: dict[str, Any] = field(default_factory=dict)

    def derive(self, name: str, compute: Callable[[], Derived]) -> Derived:
        """Return the value cached under `name`, calling `compute` on first use."""
        if name not in self.derived:
            self.derived[name] = compute()
        return self.derived[name]


@dataclass(frozen=True)
class Comparison:
    """A metric's input: a restored light field in [0, 1], cropped by the protocol, and its ground truth."""

    restored: Subject
    reference: Subject | None = None
    # Ground-truth disparity of the central view, if the dataset has it.
    true_disparity: Image | None = None
    colour: Colour = "rgb"
    # Divide SSIM's covariances by N - 1, as some papers' code does.
    sample_covariance: bool = False
    # Mean and covariance of NIQE's features over the dataset's training references.
    pristine: tuple[NDArray[np.float64], NDArray[np.float64]] | None = None
    # Where a metric that is a network runs.
    device: str = "cpu"
    # How some papers' code departs from the definitions of SSIM and LPIPS; see `benchmark.protocols`.
    ssim_8_bits: bool = False
    lpips_rescaled: bool = True
    lpips_central_view: bool = False

    def require_reference(self) -> Subject:
        if self.reference is None:
            raise NoValueError("needs a reference")
        return self.reference
