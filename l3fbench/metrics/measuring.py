"""Compute a metric from its spec."""

import math
from pkgutil import resolve_name

import numpy as np
from numpy.typing import NDArray

from l3fbench.lightfield import grid_of
from l3fbench.metrics.comparison import Comparison, NoValueError, Score, Subject
from l3fbench.metrics.registry import Metric
from l3fbench.storage.hashing import hash_values

# A view is black if its mean is under this share of the brighter views'. JPEG leaves ringing in a mosaic.
_BLACK = 0.02


def blank_views(reference: Subject) -> NDArray[np.bool_]:
    """Return a (row, column) mask of views that are black or flat while others are not, as at a lens's rim.

    Every method reproduces such a view, so its PSNR is infinite or nearly so, and would swamp the mean.
    """

    def find() -> NDArray[np.bool_]:
        # Every fourth line is enough, and a quarter of the work.
        lines = reference.views[:, :, ::4]
        means = lines.mean(axis=(2, 3, 4))
        blank = (means < _BLACK * np.quantile(means, 0.75)) | (np.ptp(lines, axis=(2, 3, 4)) == 0)
        return np.asarray(blank & ~blank.all())

    return reference.derive("blank views", find)


def measure(metric: Metric, comparison: Comparison) -> Score:
    """Return the metric's score, which may be infinite but never NaN, or raise `NoValueError`."""
    restored = comparison.restored.views
    if metric.needs_views and grid_of(restored) == (1, 1):
        raise NoValueError("needs more than one view")
    if metric.needs_reference and (shape := comparison.require_reference().views.shape) != restored.shape:
        raise ValueError(f"The shapes differ: {restored.shape} and {shape}.")
    score: Score = resolve_name(metric.function)(comparison, *metric.arguments)
    reference = comparison.reference
    if score.per_view is not None and reference and (blank := blank_views(reference)).any():
        score = Score(float(score.per_view[~blank].mean()), np.where(blank, np.nan, score.per_view))
    if math.isnan(score.value):
        raise NoValueError("the result is not a number")
    return score


def conditions_hash(metric: Metric, model: object = None) -> str:
    """Hash a metric's name and version for run.json. `model` is what was fitted to the dataset for it."""
    return hash_values(hash_values(metric.name, metric.version), model)
