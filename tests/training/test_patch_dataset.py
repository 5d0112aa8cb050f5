import multiprocessing
import pickle

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import l3fbench
from l3fbench.errors import L3FBenchError
from tests.training.workspaces import edit_scene, make_dataset


@pytest.fixture
def dataset(tmp_path):
    return edit_scene(make_dataset(tmp_path, train=3, grid=(5, 5)), "scene2", split="val")


def test_patches_are_aligned_and_keep_their_parallax(dataset, tmp_path):
    for file in dataset.folder.glob("test*"):
        file.unlink()
    patches = l3fbench.PatchDataset(
        "tiny", views=(3, 3), size=16, rings=1, colour_permutation=True, root=tmp_path
    )
    dark, reference = next(iter(DataLoader(patches, batch_size=len(patches))))
    assert (dark.shape, reference.shape) == ((128, 5, 5, 3, 16, 16), (128, 3, 3, 3, 16, 16))
    assert dark.dtype == reference.dtype == torch.float32
    # The scenes move by one pixel a view, and their dark captures have noise of 0.08.
    assert torch.equal(reference[:, 1:, :, :, :-1], reference[:, :-1, :, :, 1:])
    assert torch.equal(reference[:, :, 1:, :, :, :-1], reference[:, :, :-1, :, :, 1:])
    assert (10 * dark[:, 1:-1, 1:-1] - reference).flatten(1).std(dim=1).max() < 0.09


def test_each_split_gives_its_own_scenes_and_only_training_flips_them(dataset):
    def origins(split):
        fields = {scene.name: dataset.field(scene, "reference") for scene in dataset.scenes()}
        return {
            (name, down, across)
            for _, reference in l3fbench.PatchDataset(dataset, split, size=40, patches_per_scene=32)
            for name, field in fields.items()
            for down in (1, -1)
            for across in (1, -1)
            if np.array_equal(reference.movedim(2, -1), field[::down, ::across, ::down, ::across])
        }

    torch.manual_seed(0)
    assert origins("train") == {
        (f"scene{n}", down, across) for n in (0, 1) for down in (1, -1) for across in (1, -1)
    }
    assert origins("val") == {("scene2", 1, 1)}
    val = l3fbench.PatchDataset(dataset, "val", size=8)
    assert torch.equal(val[3][0], val[3][0]) and not torch.equal(val[3][0], val[4][0])


@pytest.mark.parametrize("start", [None, "fork", "spawn"])
def test_patches_differ_by_worker_and_epoch_and_repeat_under_a_seed(dataset, start):
    if start not in (None, *multiprocessing.get_all_start_methods()):
        pytest.skip(f"this system cannot {start}")
    patches = l3fbench.PatchDataset(dataset, size=8)
    assert len(pickle.dumps(patches)) < 20_000

    def two_epochs(context):
        torch.manual_seed(1)
        workers = {
            "num_workers": 2,
            "multiprocessing_context": context,
            "persistent_workers": start == "spawn",
        }
        loader = DataLoader(patches, sampler=[0] * 4, **(workers if start else {}))
        return torch.cat([dark for _ in range(2) for dark, _ in loader])

    drawn = two_epochs(start)
    assert len(drawn.unique(dim=0)) == 8
    # Forked workers start sooner, and must draw the same.
    can_fork = "fork" in multiprocessing.get_all_start_methods()
    assert torch.equal(drawn, two_epochs("fork" if can_fork else start))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "test"}, "Test scenes must not"),
        ({"size": 41}, "exceeds the 40x40 pixels"),
        ({"size": 0}, "at least 1"),
        ({"views": (7, 7)}, "no 7x7 window"),
    ],
)
def test_wrong_calls_are_refused(dataset, options, message):
    with pytest.raises(L3FBenchError, match=message):
        l3fbench.PatchDataset(dataset, **options)
