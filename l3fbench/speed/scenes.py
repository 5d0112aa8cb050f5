"""Generated scenes for the benchmarks that need files."""

from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from l3fbench.curation.validation import validate
from l3fbench.data.dataset import Dataset
from l3fbench.data.index import open_dataset
from l3fbench.formats.writing import write_field
from l3fbench.geometry.similarity import gaussian_blur
from l3fbench.lightfield import Grid, StoredViews
from l3fbench.storage.workspace import Workspace

EXPOSURE = 20


def textured_wall(rng: np.random.Generator, grid: Grid, size: tuple[int, int]) -> StoredViews:
    """Make a field of random texture. The demo's scenes share objects, so `split` could not divide those."""
    noise = rng.standard_normal((size[0] + grid[0] - 1, size[1] + grid[1] - 1, 3), np.float32)
    wall = np.clip(0.45 + 0.3 * sum(sigma * gaussian_blur(noise, sigma) for sigma in (1.5, 3, 8)), 0, 1)
    return np.moveaxis(sliding_window_view(wall, size, (0, 1)), 2, -1)


def with_grain(views: StoredViews, rng: np.random.Generator, gain: float = 1.0) -> StoredViews:
    """Return `gain * views` in 8 bits. Fresh noise in every view makes files about as large as L3F's."""
    grainy = np.empty(views.shape, np.uint8)
    for at in np.ndindex(views.shape[:2]):
        grainy[at] = np.clip(
            255 * gain * views[at] + 4 * rng.random(views.shape[2:], np.float32) - 1.5, 0, 255
        )
    return grainy


@contextmanager
def generated_pairs(count: int, grid: Grid, size: tuple[int, int]) -> Iterator[tuple[Workspace, Dataset]]:
    """Yield a temporary workspace and its one dataset, of JPEG mosaics that are ingested and validated."""
    with TemporaryDirectory(prefix="l3fbench-") as scratch:
        workspace, rng = Workspace.at(scratch), np.random.default_rng(0)
        for number in range(count):
            wall = textured_wall(rng, grid, size)
            for role, gain in (("low", 1 / EXPOSURE), ("gt", 1)):
                write_field(
                    workspace.datasets / f"pairs/test/{role}/scene{number}.jpg", with_grain(wall, rng, gain)
                )
        dataset = open_dataset("pairs", workspace)
        validate(dataset, "test")
        yield workspace, dataset
