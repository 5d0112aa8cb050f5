"""Tiny datasets and a tiny user's network."""

import runpy
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
from scipy.ndimage import gaussian_filter

from l3fbench.data.dataset import Dataset
from l3fbench.data.manifest import MANIFEST_NAME, Manifest, Scene, Source
from l3fbench.formats.options import ReadOptions
from l3fbench.isolation import user_module
from l3fbench.lightfield import to_uint8
from l3fbench.methods.process import Here
from l3fbench.storage.hashing import hash_file
from l3fbench.storage.records import write_record
from l3fbench.storage.workspace import Workspace
from l3fbench.training import weights
from l3fbench.training.config import TrainingPlan

SMALL_L3FNET = {"channels": 24, "stage1_blocks": 1, "stage2_blocks": 1, "transposed_channels": 8}

# Dropout and batch normalisation give it random and running state, which a resumed training must restore.
TINY_NETWORK = """
from torch import nn

QUICK_RECIPE = {"steps": 12, "patch": 12, "batch": 2}
PAPER_RECIPE = {"steps": 40}


class Network(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(3, width, 3, padding=1), nn.BatchNorm2d(width), nn.Dropout(0.1), nn.Conv2d(width, 3, 1)
        )

    def forward(self, images):
        return self.layers(images.view(-1).view(images.shape))
"""


def plane_scene(seed, grid=(3, 3), size=40):
    """A textured plane whose image moves by one pixel for each view."""
    noise = np.random.default_rng(seed).standard_normal((size + grid[0], size + grid[1], 3))
    texture = gaussian_filter(noise, (2.5, 2.5, 0.7))
    texture = np.clip(0.45 + 0.17 * texture / texture.std(), 0, 1)
    return np.array([[texture[r : r + size, c : c + size] for c in range(grid[1])] for r in range(grid[0])])


def darkened(views, gain, seed=0):
    return to_uint8((views + np.random.default_rng(seed).normal(0, 0.08, views.shape)) / gain)


def make_dataset(root, name="tiny", *, gain=10, train=2, test=1, first_seed=0, **shape):
    workspace = Workspace.at(root)
    folder = workspace.dataset_folder(name)
    folder.mkdir(parents=True, exist_ok=True)

    def store(stem, views):
        np.save(folder / f"{stem}.npy", views)
        options = ReadOptions(axes="uvhwc")
        return Source(path=f"{stem}.npy", sha256=hash_file(folder / f"{stem}.npy"), options=options)

    scenes = []
    for number in range(train + test):
        views, split = plane_scene(first_seed + number, **shape), "train" if number < train else "test"
        scenes.append(
            Scene(
                name=f"scene{number}",
                split=split,
                grid=views.shape[:2],
                size=views.shape[2:4],
                dark=store(f"{split}{number}-dark", darkened(views, gain, number)),
                reference=store(f"{split}{number}", to_uint8(views)),
            )
        )
    write_record(folder / MANIFEST_NAME, Manifest(name=name, scenes=tuple(scenes)))
    return Dataset.load(folder, workspace.cache)


def edit_scene(dataset, name, /, **changes):
    scenes = [
        each.model_copy(update=changes) if each.name == name else each for each in dataset.manifest.scenes
    ]
    write_record(
        dataset.folder / MANIFEST_NAME, dataset.manifest.model_copy(update={"scenes": tuple(scenes)})
    )
    return Dataset.load(dataset.folder, dataset.cache)


def add_network(root, source=TINY_NETWORK, name="mine"):
    (root / "baselines").mkdir(parents=True, exist_ok=True)
    (root / "baselines" / f"{name}.py").write_text(source)


def make_plan(method, datasets, workspace, views, name=None, **options):
    asked = {f"asked_{option}": value for option, value in options.items()}
    return TrainingPlan(method, name or method.name, datasets, workspace, views, **asked)


def trained_weights(*arguments, **options):
    """The weights that `run` would use, trained now if there are none."""
    plan = make_plan(*arguments, **options)
    chosen = weights.choose_weights(plan, plan.datasets[0])
    return weights.train_weights(chosen.plan) if chosen.source == "untrained" else chosen.path


def train_in_this_process(patch):
    """Let a test's patches reach the training of a user's network, which otherwise has its own process."""

    @contextmanager
    def here(plan, _):
        if plan.method.user:
            patch.setattr(
                user_module, "module", SimpleNamespace(**runpy.run_path(plan.method.user.location)), False
            )
        yield Here(plan.method.name), plan.device

    patch.setattr(weights, "_training_process", here)
