"""Recognising L3F's scenes by perceptual hashes, whatever their size, view, tone curve or slight crop.

A hash has one bit for each of 16 x 16 places in the middle of an image: whether the place is brighter than
its surroundings. An image's likeness to a hash is the correlation of the bits, in the best of many windows.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from l3fbench.data import l3f
from l3fbench.data.manifest import L3FScene, Scene
from l3fbench.geometry.similarity import rank_transform, square_thumbnail
from l3fbench.lightfield import grey

# See docs/validation.md for how far L3F's scenes and other images stay from it.
RECOGNISED = 0.6
# If this share of a split is recognised, its other scenes are taken for the ones that are missing.
_CLEAR_MAJORITY = 2 / 3
_THUMBNAIL_SIDE, _HASH_SIDE = 64, 16
# The centre and the length of a window along either axis, as shares of the image's side.
_HASHED_WINDOW = (0.5, 0.8)
_SEARCHED_WINDOWS = [(0.5 + step / 40, length) for step in range(-2, 3) for length in (0.75, 0.8, 0.86, 0.93)]


def _signs(image: NDArray[Any], windows: Sequence[tuple[float, float]]) -> NDArray[np.floating]:
    """Return the bits of a grey or RGB image as -1 and 1, with a row for each pair of windows in y and x."""
    small = square_thumbnail(image, _THUMBNAIL_SIDE)
    ranks = rank_transform(small if small.ndim == 2 else grey(small))
    pixels, places = (np.arange(_THUMBNAIL_SIDE) + 0.5) / _THUMBNAIL_SIDE, np.arange(_HASH_SIDE) + 0.5
    positions = np.array([((pixels - centre) / length + 0.5) * _HASH_SIDE for centre, length in windows])
    distances = (positions[:, None] - places[:, None]).reshape(-1, _THUMBNAIL_SIDE)

    def blur(sigma: float) -> NDArray[np.floating]:
        weights = np.exp(-0.5 * (distances / sigma) ** 2)
        weights /= weights.sum(axis=1, keepdims=True)
        return np.asarray(weights @ ranks @ weights.T)

    signs = np.sign(blur(0.5) - blur(1.2)).reshape(len(windows), _HASH_SIDE, len(windows), _HASH_SIDE)
    return np.asarray(signs.swapaxes(1, 2).reshape(-1, _HASH_SIDE**2))


def perceptual_hash(image: NDArray[Any]) -> str:
    return np.packbits(_signs(image, [_HASHED_WINDOW]) > 0).tobytes().hex()


def likeness(image: NDArray[Any]) -> dict[str, float]:
    """Return the image's likeness to each of L3F's scenes, by name. It is 1 for the hashed image."""
    hashes = l3f.HASHES["test"] | l3f.HASHES["train"]
    bits = np.unpackbits(np.frombuffer(bytes.fromhex("".join(hashes.values())), np.uint8))
    scores = _signs(image, _SEARCHED_WINDOWS) @ (2.0 * bits - 1).reshape(len(hashes), -1).T
    return dict(zip(hashes, (scores.max(axis=0) / _HASH_SIDE**2).tolist(), strict=True))


def best_match(*likenesses: dict[str, float]) -> str | None:
    """Return the name with the highest likeness, or None if that is too low to recognise a scene by."""
    score, name = max((score, name) for each in likenesses for name, score in each.items())
    return name if score >= RECOGNISED else None


def name_scenes(
    scenes: Sequence[Scene], likenesses: Sequence[dict[str, float]], dark_means: Sequence[float]
) -> list[Scene]:
    """Return the scenes, with `l3f` set in those that are L3F's."""
    names = [best_match(each) for each in likenesses]
    recognised = [name is not None for name in names]
    for split, known in l3f.HASHES.items():
        own = [index for index, scene in enumerate(scenes) if scene.split == split]
        unnamed, missing = [index for index in own if not names[index]], sorted(set(known) - set(names))
        found = {names[index] for index in own} & set(known)
        if len(found) >= _CLEAR_MAJORITY * len(known) and len(unnamed) == len(missing) > 0:
            from scipy.optimize import linear_sum_assignment  # it takes long to import

            table = [[likenesses[index][name] for name in missing] for index in unnamed]
            for row, column in zip(*linear_sum_assignment(table, maximize=True), strict=True):
                names[unnamed[row]] = missing[column]
    return [
        scene.model_copy(update={"l3f": L3FScene(name=name, recognised=sure, dark_mean=mean)})
        if name
        else scene
        for scene, name, sure, mean in zip(scenes, names, recognised, dark_means, strict=True)
    ]
