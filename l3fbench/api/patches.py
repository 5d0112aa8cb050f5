"""`PatchDataset`: a dataset's patches, for a training loop of your own."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from l3fbench.curation.validation import validate
from l3fbench.data.dataset import Dataset
from l3fbench.data.index import open_dataset
from l3fbench.data.manifest import Scene, Split
from l3fbench.errors import L3FBenchError, UsageError
from l3fbench.lightfield import Grid
from l3fbench.storage.workspace import PathLike, Workspace
from l3fbench.training.config import require_window, sorted_pairs
from l3fbench.training.data import Pair, draw_patch, mapped_pair
from l3fbench.wording import grid_text


class PatchDataset(torch.utils.data.Dataset[tuple[Tensor, Tensor]]):
    """(dark, reference) patches of the central `views`: (row, column, RGB, size, size), float32 in [0, 1].

    `dataset` is a name, a folder or a loaded dataset, or a list of them. An epoch has `patches_per_scene`
    patches of each scene. The dark patch has `rings` more views on each side.

    Training patches are drawn anew at each access, from PyTorch's random numbers. `flips` turn a view axis
    over with its image axis, which keeps the parallax true. Patches of "val" are fixed and never augmented.
    """

    def __init__(
        self,
        dataset: PathLike | Dataset | Sequence[PathLike | Dataset],
        split: Split = "train",
        views: Grid = (5, 5),
        size: int = 64,
        *,
        rings: int = 0,
        patches_per_scene: int = 64,
        flips: bool = True,
        colour_permutation: bool = False,
        root: PathLike = ".",
    ) -> None:
        if split not in ("train", "val"):
            raise UsageError(
                f"Patches come from the 'train' or the 'val' split, not from '{split}'. Test scenes must not "
                "train or choose anything: move scenes to validate on with `l3fbench split DATASET val`."
            )
        if min(size, patches_per_scene) < 1 or rings < 0:
            raise UsageError("size and patches_per_scene must be at least 1, and rings at least 0.")
        self.split, self.views, self.size, self.rings = split, views, size, rings
        self.patches_per_scene = patches_per_scene
        self.flips, self.colour_permutation = flips, colour_permutation
        self._scenes: list[tuple[Dataset, Scene]] = []
        for each in [dataset] if isinstance(dataset, str | Path | Dataset) else dataset:
            opened = each if isinstance(each, Dataset) else open_dataset(each, Workspace.at(root))
            self._scenes += [(opened, scene) for scene in self._checked_scenes(opened)]
        if not self._pairs:  # this also decodes them, once for all workers
            raise UsageError("Name a dataset to take patches from.")

    def _checked_scenes(self, dataset: Dataset) -> list[Scene]:
        require_window(dataset, self.views)
        if not (scenes := sorted_pairs(dataset, self.split)):
            raise L3FBenchError(
                f"{dataset.name} has no '{self.split}' scenes with references. Move some there with "
                "`l3fbench split`."
            )
        for scene in (each for each in scenes if min(each.size) < self.size):
            raise UsageError(
                f"size={self.size} exceeds the {grid_text(scene.size)} pixels of the scene '{scene.name}'."
            )
        validate(dataset, self.split, across_views=self.rings > 0 or self.views != (1, 1))
        return scenes

    @cached_property
    def _pairs(self) -> list[Pair]:
        return [mapped_pair(dataset, scene, self.views, self.rings) for dataset, scene in self._scenes]

    def __getstate__(self) -> dict[str, Any]:
        # Pickling would copy the mapped scenes into each spawned worker, which can map them itself.
        return {name: value for name, value in vars(self).items() if name != "_pairs"}

    def __len__(self) -> int:
        return len(self._scenes) * self.patches_per_scene

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        index, training = range(len(self))[index], self.split == "train"
        # A DataLoader seeds PyTorch for each worker and epoch. The index sets equally seeded ranks apart.
        rng = np.random.default_rng([index, int(torch.randint(2**62, (), device="cpu")) if training else 0])
        colours = rng.permutation(3) if training and self.colour_permutation else np.arange(3)
        pair, shape = self._pairs[index % len(self._scenes)], (*self.views, self.size, self.size)
        patch = draw_patch(pair, shape, colours, rng, flips=training and self.flips)
        dark, reference = (torch.from_numpy(each).movedim(-1, -3).contiguous() for each in patch.as_floats())
        return dark, reference
