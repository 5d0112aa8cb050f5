from dataclasses import replace

import numpy as np
import pytest
import torch

from l3fbench.errors import L3FBenchError
from l3fbench.lightfield import to_uint8
from l3fbench.methods.recipe import Recipe
from l3fbench.training.data import PatchSource, TrainingScene, fitted_side
from tests.training.workspaces import plane_scene

VIEWS = to_uint8(plane_scene(0, grid=(5, 6)))
SCENE = TrainingScene(VIEWS, VIEWS[1:-1, 1:-1], held_out=False, gain=1, teaches_tone=True)


def source(scenes=(SCENE,), block=(3, 4), side=8, seed=0, **recipe):
    return PatchSource(scenes, Recipe(**{"batch": 32, **recipe}), block, side, seed)


@pytest.mark.parametrize("block", [(3, 4), (2, 2)])
def test_augmented_pairs_stay_aligned_and_keep_their_parallax(block):
    batch = source(block=block, colour_permutation=True).batch(0)
    assert batch.reference.shape == (32, *block, 8, 8, 3)
    np.testing.assert_array_equal(batch.dark[:, 1:-1, 1:-1], batch.reference)
    np.testing.assert_array_equal(batch.dark[:, 1:, :, :-1], batch.dark[:, :-1, :, 1:])
    np.testing.assert_array_equal(batch.dark[:, :, 1:, :, :-1], batch.dark[:, :, :-1, :, 1:])


def test_every_flip_and_order_of_colours_occurs_as_recorded():
    batch = source(side=40, colour_permutation=True, batch=48).batch(0)
    flips = {
        (down, across)
        for patch, order in zip(batch.dark.numpy(), batch.colours, strict=True)
        for down in (1, -1)
        for across in (1, -1)
        if np.array_equal(to_uint8(patch), VIEWS[::down, ::across, ::down, ::across][..., order])
    }
    assert len(flips) == 4
    assert len(np.unique(batch.colours, axis=0)) == 6
    assert (to_uint8(source(side=40, flips=False, batch=4).batch(0).dark.numpy()) == VIEWS).all()


def test_a_batch_depends_on_seed_and_step_alone():
    later = list(source().batches(range(3, 8)))
    assert len(later) == 5
    np.testing.assert_array_equal(later[2].dark, source().batch(5).dark)
    assert not np.array_equal(later[2].dark, later[3].dark)
    assert not np.array_equal(later[2].dark, source(seed=1).batch(5).dark)


def test_held_out_scenes_give_no_patches():
    training = source([SCENE, replace(SCENE, held_out=True), SCENE])
    assert set(training.batch(0).scenes) == {0, 2}


def test_a_scene_that_teaches_no_tone_keeps_its_detail_under_the_gains_colours():
    dark = VIEWS / np.float32([255 * 12, 255 * 10, 255 * 9])
    scene = replace(SCENE, dark=dark, reference=VIEWS, gain=8, teaches_tone=False)
    batch = source([scene], side=16).batch(0)
    means = [patches.double().mean(axis=(1, 2, 3, 4)) for patches in (batch.reference, 8 * batch.dark)]
    np.testing.assert_allclose(*means, atol=1e-3)
    np.testing.assert_allclose(batch.reference, 8 * batch.dark, atol=0.03)
    assert batch.dark.mean(axis=(1, 2, 3, 4, 5)).min() < 0.4 * dark.mean()


DEEP = replace(SCENE, dark=VIEWS * np.uint16(251))


@pytest.mark.parametrize(
    ("scenes", "sent"),
    [
        ([SCENE], torch.uint8),
        ([DEEP], torch.uint16),
        ([SCENE, DEEP], torch.float32),
        ([replace(SCENE, reference=SCENE.reference / 255)], torch.float32),
        ([SCENE, replace(SCENE, teaches_tone=False)], torch.float32),
    ],
)
@pytest.mark.parametrize("share", [slice(None), slice(3, 11)])
def test_a_gpu_is_sent_integers_where_it_can_make_the_same_floats_of_them(scenes, sent, share):
    for_cpu = replace(source(scenes, colour_permutation=True), share=share)
    expected, batch = for_cpu.batch(0), replace(for_cpu, device=torch.device("meta")).batch(0)
    assert batch.dark.dtype == sent
    finished = batch.on(torch.device("cpu"))
    torch.testing.assert_close(
        finished, (expected.dark, expected.reference), rtol=0, atol=0, check_stride=True
    )


def test_only_cuda_gets_pinned_memory(monkeypatch):
    empty, pinned = torch.empty, []
    monkeypatch.setattr(
        torch,
        "empty",
        lambda shape, dtype, pin_memory: pinned.append(pin_memory) or empty(shape, dtype=dtype),
    )
    for name in ("cpu", "mps", "cuda"):
        pinned.clear()
        replace(source(), device=torch.device(name)).batch(0)
        assert pinned.count(True) == (3 if name == "cuda" else 0)


def test_the_patch_fits_the_scenes_and_the_network():
    assert [fitted_side([SCENE], *asked) for asked in [(24, 2), (180, 16), (8, 16)]] == [24, 32, 16]
    with pytest.raises(L3FBenchError, match="at least 64 pixels"):
        fitted_side([SCENE], 64, 64)
