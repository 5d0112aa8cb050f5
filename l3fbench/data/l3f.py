"""What is known of the L3F dataset (Lamba et al., IEEE TIP 2021), and whether a manifest describes it."""

import re
import tomllib
from collections.abc import Sequence
from importlib.resources import files
from pathlib import PurePath
from statistics import median

from l3fbench.data.manifest import Manifest, Scene
from l3fbench.storage.hashing import hash_values

GRID = (15, 15)
# The released files have 433 lines a view; the paper says 434.
VIEW_SIZES = ((433, 625), (434, 625))
# Copies keep the central views, and may cut them to the area that the authors score.
COPY_GRIDS = tuple((side, side) for side in range(5, 16, 2))
COPY_SIZES = (*VIEW_SIZES, (432, 624))
TEST_SPLIT = "9 real test scenes, none of its training scenes among them, in 5x5 to 15x15 views of 433x625"
# By split and name, each scene's perceptual hash.
HASHES: dict[str, dict[str, str]] = tomllib.loads(
    files("l3fbench.data").joinpath("l3f_hashes.toml").read_text(encoding="utf-8")
)
# The test scenes that overlap the published training split, each with the training scene.
OVERLAPS = {"Grass": "L3F-train-01", "PaintBox": "L3F-train-17"}
# The lowest and highest mean of a dark test capture at each level, from the paper's Table X.
_DARK_MEANS = {20: (0.0097, 0.0257), 50: (0.0043, 0.0107), 100: (0.0026, 0.0084)}
LEVELS = {f"L3F-{level}": level for level in _DARK_MEANS}
# Rounding in place of truncating moves a mean by this much.
_HALF_GREY_LEVEL = 0.5 / 255


def tested_scenes(manifest: Manifest) -> list[Scene]:
    return [scene for scene in manifest.scenes if scene.split == "test" and scene.excluded is None]


def has_published_split(manifest: Manifest) -> bool:
    """Whether the test scenes are L3F's, each once, at any size and level."""
    return sorted(scene.paper_name or "" for scene in tested_scenes(manifest)) == sorted(HASHES["test"])


def could_be_l3f(tests: Sequence[Scene]) -> bool:
    """Whether these test scenes have L3F's number and geometry, and none is known as a training scene."""
    return len(tests) == len(HASHES["test"]) and all(
        scene.reference
        and scene.grid in COPY_GRIDS
        and scene.size in COPY_SIZES
        and scene.paper_name not in HASHES["train"]
        for scene in tests
    )


def confirmation(manifest: Manifest, name: str) -> str:
    """The action that `confirm` logs for a level. It expires if a test scene or its files change."""
    pairs = sorted([source.sha256 for source in scene.sources] for scene in tested_scenes(manifest))
    return f"confirm {name} {hash_values(pairs)[:12]}"


def _level(manifest: Manifest) -> int | None:
    """The level that is stated, unless the darkness contradicts it; or else the only one that it fits."""
    means = [scene.l3f.dark_mean for scene in tested_scenes(manifest) if scene.l3f]
    folders = manifest.origin.folders if manifest.origin else ()
    names = " ".join([manifest.name, *(PurePath(each.dark).name for each in folders)])
    stated = {manifest.exposure} if manifest.exposure else set(map(int, re.findall(r"\d+", names)))
    is_stated, fitting = manifest.exposure or stated & set(_DARK_MEANS), []
    for level, (low, high) in _DARK_MEANS.items():
        allowed = level in stated and low - _HALF_GREY_LEVEL <= median(means) <= high + _HALF_GREY_LEVEL
        typical = 0.9 * low <= min(means) and max(means) <= 1.1 * high
        if allowed if is_stated else typical:
            fitting.append(level)
    return fitting[0] if len(fitting) == 1 else None


def published_as(manifest: Manifest) -> str | None:
    """The name, such as "L3F-100", if the test scenes are those of that level, or the user confirmed it."""
    if manifest.synthetic or not could_be_l3f(tested_scenes(manifest)):
        return None
    confirmed = {confirmation(manifest, name): name for name in LEVELS}
    for change in reversed(manifest.changes):
        if change.action in confirmed:
            return confirmed[change.action]
    level = _level(manifest) if has_published_split(manifest) else None
    return f"L3F-{level}" if level else None


def unpublished_advice(manifest: Manifest) -> str | None:
    """Say why a dataset with L3F's name or test scenes gets no published scores. None for any other."""
    if manifest.published_as or not could_be_l3f(tested_scenes(manifest)):
        return None
    if not (has_published_split(manifest) or manifest.name.upper() in LEVELS):
        return None
    what = "level" if has_published_split(manifest) else "test scenes"
    return (
        f"{manifest.name} gets no published scores or authors' weights: L3F's {what} could not be recognised "
        "in it. If it is L3F, say so with `l3fbench confirm DATASET --published-as LEVEL --reason TEXT`."
    )
