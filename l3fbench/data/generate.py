"""Generating light fields of layered planes with exact disparity, and the demo's datasets made of them."""

import json
from dataclasses import asdict, dataclass
from functools import cache, partial
from importlib.resources import files
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
from numpy.typing import NDArray

from l3fbench.data.darkening import darken, random_motion, sensor_preset
from l3fbench.data.dataset import Dataset
from l3fbench.data.manifest import MANIFEST_NAME, RECIPE_NAME, Manifest, Scene, Split
from l3fbench.data.synth import is_intact, planted_truth, store_disparity, store_views
from l3fbench.errors import L3FBenchError
from l3fbench.lightfield import Grid, Image, LightField, centre
from l3fbench.storage.atomic import folder_lock, write_text
from l3fbench.storage.hashing import is_clutter
from l3fbench.storage.records import write_record
from l3fbench.storage.workspace import Workspace
from l3fbench.threads import run_each

# Photographs inside scikit-image's wheel. No test scene shows one that a training scene does.
TEXTURES: dict[Split, tuple[str, ...]] = {
    "train": ("astronaut.png", "coffee.png", "ihc.png", "brick.png", "grass.png", "text.png"),
    "test": ("chelsea.png", "rocket.jpg", "camera.png", "gravel.png", "coins.png"),
}
# Mean disparity of each plane, far to near, in pixels per view step: about a Lytro Illum's range.
_PLANE_DISPARITIES = (-0.8, -0.35, 0.05, 0.45, 0.85)
# Jitter and slant together stay under half the gap between planes, so planes never cut through each other.
_JITTER, _SLANT = 0.06, 0.06
# Texels per pixel. Oversampling keeps interpolation from blurring some views more than others, and brings
# OpenCV 4's rounding of positions under 0.01 px.
_OVERSAMPLING = 2

TREE_NAME = "synthetic-dataset"
LEVELS = (20, 50, 100)
# L3F's pairs are under a pixel apart on average, and hardly rotated (Lamba et al. 2021, Fig. 17).
_SHIFT_PIXELS, _ROTATION_DEGREES = 0.8, 0.05


@dataclass(frozen=True)
class GeneratedScene:
    views: LightField
    # (y, x) of the central view, with HCI's sign: a step right or down moves a point by minus this.
    disparity: Image


@dataclass(frozen=True)
class _Plane:
    # (y, x, RGBA), with the colour multiplied by the opacity. It extends `margin` pixels past the view.
    texels: NDArray[np.float32]
    margin: int
    # Disparity at the central view's pixel (x, y) is this times (x, y, 1).
    slope: NDArray[np.float64]

    def render_view(self, down: int, right: int, size: tuple[int, int]) -> NDArray[np.float32]:
        central_to_view = np.eye(3) - np.outer((right, down, 0), self.slope)
        offset = _OVERSAMPLING * (self.margin + 0.5) - 0.5
        central_to_texel = np.array([[_OVERSAMPLING, 0, offset], [0, _OVERSAMPLING, offset]])
        view_to_texel = central_to_texel @ np.linalg.inv(central_to_view)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return np.asarray(cv2.warpAffine(self.texels, view_to_texel, size[::-1], flags=flags), np.float32)


@cache
def _load_photograph(name: str) -> NDArray[np.uint8]:
    with (files("skimage") / "data" / name).open("rb") as file:
        return np.asarray(PIL.Image.open(file).convert("RGB"))


def _texture(name: str, shape: tuple[int, int], rng: np.random.Generator) -> Image:
    """A randomly rotated, scaled and tinted crop of a photograph."""
    photograph = _load_photograph(name)
    height, width = photograph.shape[:2]
    anchor = rng.uniform(0.35, 0.65, 2) * (width, height)
    placement = cv2.getRotationMatrix2D(tuple(anchor), rng.uniform(-40, 40), rng.uniform(0.9, 1.4))
    placement[:, 2] += np.array(shape[::-1]) / 2 - anchor
    part = cv2.warpAffine(photograph, placement, shape[::-1], borderMode=cv2.BORDER_REFLECT) / np.float32(255)
    contrast = min(2.0, max(1.0, 0.16 / max(float(part.std()), 1e-3)))
    tint = rng.uniform(0.7, 1.3, 3)
    levelled = (part - part.mean()) * contrast + rng.uniform(0.28, 0.5)
    return np.clip(levelled * tint / tint.mean(), 0.02, 0.98).astype(np.float32)


def _random_mask(
    shape: tuple[int, int], middle: NDArray[np.float64], radius: float, rng: np.random.Generator
) -> Image:
    """Opacity of a random polygon or ellipse."""
    corners = int(rng.choice([4, 5, 6, 48]))
    angles = (np.arange(corners) + rng.uniform(-0.2, 0.2, corners)) * 2 * np.pi / corners
    points = (np.cos(angles) + 1j * rng.uniform(0.55, 1) * np.sin(angles)) * np.exp(2j * np.pi * rng.random())
    polygon = np.rint(middle + radius * np.stack([points.real, points.imag], axis=1)).astype(np.int32)
    return np.asarray(cv2.fillPoly(np.zeros(shape, np.float32), [polygon], (1.0,)), np.float32)


def _planes(grid: Grid, size: tuple[int, int], split: Split, rng: np.random.Generator) -> list[_Plane]:
    height, width = size
    margin = max(grid) + 2
    shape = (_OVERSAMPLING * (height + 2 * margin), _OVERSAMPLING * (width + 2 * margin))
    names = rng.permutation(TEXTURES[split])
    # One object to each vertical strip, so that none hides another altogether.
    strips = rng.permutation(len(_PLANE_DISPARITIES) - 1)
    planes = []
    for index, disparity in enumerate(_PLANE_DISPARITIES):
        opacity = np.ones(shape, np.float32)
        if index:
            x = (strips[index - 1] + rng.uniform(0.2, 0.8)) / len(strips) * width
            middle = _OVERSAMPLING * (margin + np.array([x, rng.uniform(0.2, 0.8) * height]))
            radius = _OVERSAMPLING * rng.uniform(0.22, 0.34) * np.sqrt(height * width)
            opacity = _random_mask(shape, middle, radius, rng)
        texels = np.dstack([_texture(str(names[index]), shape, rng) * opacity[..., None], opacity])
        blurred = np.asarray(cv2.GaussianBlur(texels, (0, 0), 0.4 * _OVERSAMPLING), np.float32)
        per_pixel = rng.uniform(-_SLANT, _SLANT, 2) * 2 / (width, height)
        at_origin = disparity + rng.uniform(-_JITTER, _JITTER) - per_pixel @ (width / 2, height / 2)
        planes.append(_Plane(blurred, margin, np.append(per_pixel, at_origin)))
    return planes


def generate_scene(seed: int, grid: Grid, size: tuple[int, int], split: Split = "train") -> GeneratedScene:
    """A well-lit scene of `grid` views of `size` (height, width), textured with `split`'s photographs."""
    planes = _planes(grid, size, split, np.random.default_rng([seed, split == "test"]))
    views = np.empty((*grid, *size, 3), np.float32)
    for row, column in np.ndindex(grid):
        back, *objects = (
            plane.render_view(row - centre(grid[0]), column - centre(grid[1]), size) for plane in planes
        )
        for front in objects:
            back = front + back * (1 - front[..., 3:])
        views[row, column] = back[..., :3]
    y, x = np.indices(size)
    disparity = np.empty(size, np.float32)
    for plane in planes:
        covered = plane.render_view(0, 0, size)[..., 3] > 0.5
        disparity[covered] = (plane.slope[0] * x + plane.slope[1] * y + plane.slope[2])[covered]
    return GeneratedScene(np.clip(views, 0, 1, out=views), disparity)


def _level_folder(workspace: Workspace, level: int) -> Path:
    return workspace.dataset_folder(f"synthetic-{level}")


def _existing_demo_datasets(workspace: Workspace, recipe: str) -> list[Dataset]:
    """Return the demo's datasets that exist. Raises if their folders hold data that `recipe` did not make."""
    tree, folders = workspace.datasets / TREE_NAME, [_level_folder(workspace, level) for level in LEVELS]
    found = [Dataset.load(folder, workspace.cache) for folder in folders if (folder / MANIFEST_NAME).exists()]
    ours = set()
    if (tree / RECIPE_NAME).exists() and (tree / RECIPE_NAME).read_bytes() == recipe.encode():
        ours = {tree.resolve(), *(dataset.folder for dataset in found if dataset.manifest.demo)}
    for folder in (tree, *folders):
        if folder.exists() and folder.resolve() not in ours and not all(map(is_clutter, folder.iterdir())):
            raise L3FBenchError(
                f"{folder} was not made by the demo with its present settings, and the demo needs that name. "
                "Rename it, or give the demo another workspace with --root."
            )
    return found


def _write_scene(
    workspace: Workspace, split: Split, number: int, grid: Grid, size: tuple[int, int], seed: int
) -> dict[int, Scene]:
    """Write one scene's files and return its manifest entry for each exposure level."""
    tree, name = workspace.datasets / TREE_NAME, f"{split}-{number:02}"
    # The three manifests lie side by side, so one relative path serves them all.
    beside = _level_folder(workspace, LEVELS[0])
    rng = np.random.default_rng([seed, split == "test", number])
    generated = generate_scene(int(rng.integers(2**32)), grid, size, split)
    reference = store_views(tree / "jpeg" / split / "1" / f"{name}.jpg", generated.views, beside)
    disparity = store_disparity(tree / "disparity" / f"{name}.pfm", generated.disparity, beside)
    scenes = {}
    for level in LEVELS:
        model, motion = sensor_preset(level), random_motion(rng, _SHIFT_PIXELS, _ROTATION_DEGREES)
        dark = darken(generated.views, model, rng, motion)
        scenes[level] = Scene(
            name=name,
            split=split,
            grid=grid,
            size=size,
            dark=store_views(tree / "jpeg" / split / f"1_{level}" / f"{name}.jpg", dark, beside),
            reference=reference,
            disparity=disparity,
            planted=planted_truth(motion, model, model="sensor", seed=seed),
        )
    return scenes


def write_demo_datasets(
    workspace: Workspace,
    *,
    size: tuple[int, int] = (96, 192),
    train_scenes: int = 6,
    test_scenes: int = 6,
    seed: int = 0,
    grid: Grid = (10, 10),
) -> list[Dataset]:
    """The datasets synthetic-20, synthetic-50 and synthetic-100, generated unless they are there already.

    The default grid is what L3Fnet reads: 8x8 scored views and a ring of neighbours.
    """
    options = {"size": size, "grid": grid, "train": train_scenes, "test": test_scenes, "seed": seed}
    recipe = json.dumps(options | {"sensor": [asdict(sensor_preset(level)) for level in LEVELS]})
    with folder_lock(workspace.datasets):
        earlier = _existing_demo_datasets(workspace, recipe)
        if len(earlier) == len(LEVELS) and all(map(is_intact, earlier)):
            return earlier
        for dataset in earlier:
            (dataset.folder / MANIFEST_NAME).unlink()
        write_text(workspace.datasets / TREE_NAME / RECIPE_NAME, recipe)
        counts: dict[Split, int] = {"train": train_scenes, "test": test_scenes}
        wanted = [(split, index + 1) for split, count in counts.items() for index in range(count)]
        write = partial(_write_scene, workspace, grid=grid, size=size, seed=seed)
        written = run_each(lambda each: write(*each), wanted, "Generating scenes", most=len(wanted))
        for level in LEVELS:
            folder, scenes = _level_folder(workspace, level), tuple(by_level[level] for by_level in written)
            manifest = Manifest(name=folder.name, synthetic=True, demo=True, exposure=level, scenes=scenes)
            write_record(folder / MANIFEST_NAME, manifest)
    return [Dataset.load(_level_folder(workspace, level), workspace.cache) for level in LEVELS]
