"""Checking that each output shows the scene that it is named after, or finding the scene that it shows."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from l3fbench.errors import L3FBenchError
from l3fbench.formats.images import to_srgb
from l3fbench.geometry.similarity import (
    gaussian_blur,
    rank_transform,
    similarity,
    sketch,
    square_thumbnail,
    unit_vector,
)
from l3fbench.lightfield import Image, to_float
from l3fbench.wording import listed

# Each scene's `pattern`, by its name.
Patterns = Mapping[str, Image]

_SIDE = 48
# In the thumbnail of a smaller view, enlarged noise looks like structure.
SMALLEST_SIDE = _SIDE // 2

# The `resemblance` from which an output counts as showing a scene.
RECOGNISED = 0.5
_UNRELATED = 0.2
_FAINT = 0.02
_FLIPS_AND_ROTATIONS: dict[str, Callable[[NDArray[Any]], NDArray[Any]]] = {
    "mirrored left to right": np.fliplr,
    "upside down": np.flipud,
    "turned by 180 degrees": np.flip,
    "with x and y exchanged": np.transpose,
    "turned clockwise": np.rot90,
    "turned anticlockwise": lambda shapes: np.rot90(shapes, -1),
}

# The summed resemblance by which the best assignment must beat every one that gives a scene another output.
_LEAD = 0.1
_FORBIDDEN = -1e6


def thumbnail(view: NDArray[Any]) -> Image:
    return square_thumbnail(view, _SIDE)


def pattern(view: NDArray[Any]) -> Image:
    """A view's sketch at length 1, fine enough to tell apart scenes that share most of their objects."""
    return unit_vector(sketch(view, _SIDE)).reshape(_SIDE, _SIDE)


def resemblance(first: Image, second: Image) -> float:
    """Return the absolute similarity of two patterns, since a negative of a scene still shows that scene."""
    return abs(float(np.vdot(first, second)))


def shifted_resemblance(first: Image, second: Image) -> float:
    """The similarity of two patterns at their best shift, in case the reference is misaligned."""
    return similarity(first, second, (2 * _SIDE, 2 * _SIDE)).score


def _zero_mean(plane: Image) -> Image:
    return plane - plane.mean()


def has_shapes(small: Image) -> bool:
    """Whether a thumbnail has structure. A flat image or pure noise has none, and could be any scene."""
    ranked = rank_transform(small.mean(axis=-1))
    shapes = _zero_mean(ranked - gaussian_blur(ranked, 4))
    return bool(shapes.std() > 0.03 and similarity(shapes[1:, 1:], shapes[:-1, :-1]).score > 0.3)


def swaps_red_and_blue(small: Image, guide: Image) -> bool:
    """Whether `small` is reddest where `guide` is bluest. A colour cast does not count."""
    smooth = [gaussian_blur(each, 1.5) for each in (small, guide)]
    ours, theirs = (_zero_mean(rank_transform(rgb[..., 0]) - rank_transform(rgb[..., 2])) for rgb in smooth)
    same_brightness = similarity(pattern(small), pattern(guide)).score > 0
    coloured = min(ours.std(), theirs.std()) > 0.03
    return bool(same_brightness and coloured and similarity(ours, theirs).score < -0.75)


def fits_once_converted(small: Image, guide: Image, profile: bytes) -> bool:
    """Whether reading `small` by this ICC profile removes three quarters of its squared error."""
    converted = to_float(to_srgb(small, profile))
    return bool(4 * np.mean((converted - guide) ** 2) < np.mean((small - guide) ** 2))


def _clearly_better(alternatives: Mapping[str, float], own: float) -> str | None:
    """Return the alternative whose similarity clearly exceeds `own`, or None."""
    best = max(alternatives, key=alternatives.__getitem__, default=None)
    if best is None or alternatives[best] < max(RECOGNISED, own + 0.05):
        return None
    return best if alternatives[best] > own + 0.25 or 1 - alternatives[best] < 0.6 * (1 - own) else None


def identity_fault(
    small: Image, name: str, guide: Image, tested: Patterns, others: Callable[[], Patterns]
) -> str | None:
    """A phrase saying what the thumbnail `small` shows instead of scene `name`, or None if it passes.

    `others` gives the scenes that are not tested; they are decoded only for an output that needs them.
    """
    shapes, expected = pattern(small), pattern(guide)

    def rivals(patterns: Patterns) -> dict[str, float]:
        return {f"'{scene}', not '{name}'": resemblance(shapes, each) for scene, each in patterns.items()}

    own = resemblance(shapes, expected)
    alternatives = rivals(tested) | {
        f"'{name}' {how}": resemblance(undo(shapes), expected) for how, undo in _FLIPS_AND_ROTATIONS.items()
    }
    if max(alternatives.values()) < RECOGNISED and has_shapes(small):
        alternatives |= rivals(others())
    if shown := _clearly_better(alternatives, own):
        return f"shows {shown}"
    # A network that has collapsed leaves faint structure of its own, and should still be scored.
    visible = small.mean(axis=-1).std() > _FAINT
    unrelated = own < _UNRELATED and shifted_resemblance(shapes, expected) < RECOGNISED
    if unrelated and visible and has_shapes(small) and has_shapes(guide):
        return f"does not show '{name}', nor another scene; if it is a mosaic, try --layout and --grid"
    if own > RECOGNISED and swaps_red_and_blue(small, guide):
        return (
            "has red and blue exchanged; pass --channels bgr to `score`, or to `ingest` if the dataset is BGR"
        )
    return None


def _best_total(table: NDArray[np.float64]) -> float:
    return float(table[scipy.optimize.linear_sum_assignment(table, maximize=True)].sum())


def match_by_content(
    resemblances: NDArray[np.float64], scenes: Sequence[str], files: Sequence[str]
) -> list[int]:
    """The index of each scene's file, from a (scene, file) table. Raises if the table leaves a choice."""
    # Differences between unrelated images are chance, and must decide nothing.
    table = np.where(resemblances >= RECOGNISED, resemblances, 0)
    chosen = scipy.optimize.linear_sum_assignment(table, maximize=True)[1].tolist()
    total, undecided = _best_total(table), []
    for row, column in enumerate(chosen):
        without = table.copy()
        without[row, column] = _FORBIDDEN
        if total - _best_total(without) < _LEAD:
            undecided.append(row)
    if undecided:
        settled = {column for row, column in enumerate(chosen) if row not in undecided}
        left = [name for column, name in enumerate(files) if column not in settled]
        raise L3FBenchError(
            f"PFInet numbers its outputs in no fixed order, and the content of {listed(left)} does not "
            f"decide which is {listed(scenes[row] for row in undecided)}. Name these files after their "
            "scenes, and pass --saved-by pfinet."
        )
    return chosen
