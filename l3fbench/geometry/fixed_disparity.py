"""The disparity estimator behind the depth metrics: Jeon et al.'s (CVPR 2015) cost volume and guided filter.

Unlike `estimate_disparity`, it adapts to nothing in its input, so noise and lost contrast show in its map.
Any change to its values needs a new version of the depth metrics.
"""

import numpy as np

from l3fbench.geometry.aggregation import cheapest, filter_slices, margin
from l3fbench.geometry.cost_volume import distance_volume
from l3fbench.geometry.disparity import Disparity, views_in_reach
from l3fbench.geometry.search_range import SearchRange
from l3fbench.lightfield import LightField, grey, to_float, to_uint8

# The guided filter's radius and regulariser in the paper's code.
_RADIUS, _FLATNESS = 5, 1e-4
# Costs that differ by less than a tenth of a grey level are within the rounding to 8 bits.
_TIED = 0.1 / 255
# In pixels per view step: a label this far from the best one is clearly different.
_RIVAL = 0.3


def fixed_disparity(field: LightField, search: SearchRange) -> Disparity:
    """Disparity of the central view of `field` as saved with 8 bits, NaN where all labels fit equally.

    `search` is the reference's range and view gains. The confidence is the share of the cost of the best
    clearly different label that the chosen one saves.
    """
    lumas = {step: grey(to_float(to_uint8(view))) for step, view in views_in_reach(field).items()}
    for step, luma in lumas.items():
        luma *= search.gains[step]
    labels = search.labels
    spacing = float(labels[1] - labels[0])
    volume = distance_volume(lumas, labels)
    filter_slices(volume, lumas[0, 0], _RADIUS, _FLATNESS)
    index, least = cheapest(volume), volume.min(axis=0)
    lead = margin(volume, index, apart=max(1.5, _RIVAL / spacing))
    values = np.float32(labels[0]) + index * np.float32(spacing)
    confidence = lead / (lead + np.maximum(least, 0) + np.float32(1e-4))
    blank = volume.max(axis=0) - least < _TIED
    values[blank], confidence[blank] = np.nan, 0
    return Disparity(values, confidence)
