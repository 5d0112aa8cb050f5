"""Cost aggregation: edge-aware filtering and semi-global smoothing, then one label per pixel."""

import cv2
import numpy as np

from l3fbench.geometry.cost_volume import Volume
from l3fbench.geometry.warping import ImageArray
from l3fbench.threads import threaded


def filter_slices(volume: Volume, guide: ImageArray, radius: int, flatness: float) -> None:
    """Apply the guided filter (He et al.) to each slice in place. `flatness` is its regulariser epsilon."""

    def mean(plane: ImageArray) -> ImageArray:
        return cv2.blur(plane, (2 * radius + 1, 2 * radius + 1))

    guide_mean = mean(guide)
    inverse_variance = 1 / (np.maximum(mean(guide * guide) - guide_mean**2, 0) + np.float32(flatness))

    def filter_slice(cost: ImageArray) -> None:
        cost_mean = mean(cost)
        slope = (mean(cost * guide) - cost_mean * guide_mean) * inverse_variance
        np.add(mean(slope) * guide, mean(cost_mean - slope * guide_mean), out=cost)

    list(threaded(filter_slice, volume))


def _add_paths(costs: Volume, jumps: ImageArray, slide: float, total: Volume) -> None:
    """Add the cheapest path to each (line, label, position) from the first line and from the last."""
    lines = len(costs)
    for order in (range(lines), range(lines - 1, -1, -1)):
        path = np.zeros(costs.shape[1:], np.float32)
        for line in order:
            path -= path.min(axis=0)
            slid = path + np.float32(slide)
            np.minimum(path, jumps[line + (order.step < 0)], out=path)
            np.minimum(path[1:], slid[:-1], out=path[1:])
            np.minimum(path[:-1], slid[1:], out=path[:-1])
            path += costs[line]
            total[line] += path


def smooth_labels(volume: Volume, guide: ImageArray, slide: float, jump: float, edge: float) -> Volume:
    """Hirschmueller's semi-global costs, along rows and columns.

    Neighbours pay `slide` for adjacent labels and `jump` for any others, half of it across a
    difference of `edge` in `guide`.
    """

    def along_first_axis(costs: Volume, image: ImageArray) -> Volume:
        contrast = np.abs(np.diff(image, axis=0, prepend=image[:1], append=image[-1:]))
        total = np.zeros_like(costs)
        _add_paths(costs.swapaxes(0, 1), slide + jump / (1 + contrast / edge), slide, total.swapaxes(0, 1))
        return total

    across = along_first_axis(np.ascontiguousarray(volume.swapaxes(1, 2)), guide.T)
    total = along_first_axis(volume, guide)
    total += across.swapaxes(1, 2)
    return total


def cheapest(volume: Volume) -> ImageArray:
    """Return the (y, x) index of each pixel's minimum cost, refined by a parabolic fit."""
    index = volume.argmin(axis=0)
    inner = np.clip(index, 1, len(volume) - 2)
    before, at, after = (np.take_along_axis(volume, inner[None] + each, 0)[0] for each in (-1, 0, 1))
    offset = (before - after) / np.maximum(2 * (before + after - 2 * at), 1e-9)
    return np.where(index == inner, index + offset, index).astype(np.float32)


def margin(volume: Volume, index: ImageArray, apart: float) -> ImageArray:
    """Return how much lower the cost at `index` is than that of any label more than `apart` away."""
    rival = np.full(index.shape, np.inf, np.float32)
    for label, plane in enumerate(volume):
        np.minimum(rival, plane, out=rival, where=np.abs(index - label) > apart)
    chosen = np.take_along_axis(volume, np.rint(index).astype(np.intp)[None], 0)[0]
    return np.maximum(rival - chosen, 0)
