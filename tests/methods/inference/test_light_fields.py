"""MSP, PFInet, DCUNet and LRT: their size, their tiling, and their independence of batch and device."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from l3fbench.methods.inference import fast_layers, thread_pool, tiler
from l3fbench.methods.inference.adapter import restore_with_network
from l3fbench.methods.inference.operations import count_operations
from l3fbench.methods.networks import dcunet, lrt
from l3fbench.methods.networks.checkpoints import LoadedNetwork, build_network
from l3fbench.methods.registry import BUILT_IN
from tests.methods.networks.specimens import (
    LIGHT_FIELD_NETWORKS,
    noise,
    plain_forward,
    specimen,
    torch_threads,
)


def restore(name, module, dark, **options):
    loaded = LoadedNetwork(module, {}, None, None)
    return restore_with_network(BUILT_IN[name], loaded, dark, device="cpu", **options)[0]


def as_field(views):
    return torch.from_numpy(np.ascontiguousarray(views)).movedim(-1, 2)[None]


class Recorder(nn.Module):
    """Returns its input, and keeps it."""

    side = 2

    def __init__(self):
        super().__init__()
        self.inputs = []

    def forward(self, field):
        self.inputs += list(field.movedim(-3, -1).numpy())
        return field


class OneDevice(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        devices = {each.device.type for each in tensors if each.ndim and each.is_floating_point()}
        assert len(devices) < 2, func
        return func(*args, **kwargs or {})


@pytest.mark.parametrize(
    ("name", "parameters", "views", "side", "gmac"),
    [
        ("msp", 1_199_907, (5, 5), 64, 44),
        ("pfinet", 2_766_156, (5, 5), 64, 44),
        ("dcunet", 3_857_223, (5, 5), 64, 402),
        ("lrt", 1_467_311, (7, 7), 128, 28),
    ],
)
def test_the_size_is_the_authors_and_every_tensor_follows_the_device(name, parameters, views, side, gmac):
    module = build_network(BUILT_IN[name], {}, views).to("meta")
    assert sum(each.numel() for each in module.parameters()) == parameters
    with OneDevice():
        count = count_operations(BUILT_IN[name], LoadedNetwork(module, {}, views, None), views, (side, side))
    assert count / 1e9 == pytest.approx(gmac, abs=0.6)


@pytest.mark.parametrize("name", LIGHT_FIELD_NETWORKS)
@torch.no_grad()
def test_a_sample_depends_neither_on_its_batch_nor_on_chunks_and_fast_layers(name, monkeypatch):
    module, field = specimen(name, (1, 2)).module, as_field(noise((1, 2), (20, 20)))
    batch = torch.cat([field, 3 * field.flip(-1)])
    if name == "dcunet":
        # The third stage is like the second.
        del module.stages[2]
    together = module(batch)
    monkeypatch.setattr(thread_pool, "CPU_CHUNK_VALUES", 2**14)
    monkeypatch.setattr(fast_layers, "LEAST_WORK", 0)
    with torch_threads(2), tiler.Runner.on(torch.device("cpu"), torch.float32):
        apart = torch.cat([module(each) for each in batch.split(1)])
    torch.testing.assert_close(together, apart, rtol=1e-4, atol=1e-4)


def test_lrt_in_bf16_is_close_to_fp32():
    """test_inference.py checks this of the other networks."""
    module, dark = build_network(BUILT_IN["lrt"], {}, (1, 1)), noise((1, 1), (8, 8)) / 2
    module.start_as_gain(8.0)
    exact = restore("lrt", module, dark)
    np.testing.assert_allclose(restore("lrt", module, dark, precision="bf16"), exact, atol=0.03)


def test_msp_gets_cores_of_256_with_30_of_context():
    recorder, dark = Recorder(), noise((1, 1), (432, 623))
    assert np.array_equal(restore("msp", recorder, dark), dark)
    even = np.concatenate([dark, dark[:, :, :, -1:]], axis=3)
    ys, xs = [(0, 286), (226, 432)], [(0, 286), (226, 542), (482, 624)]
    expected = [even[:, :, slice(*y), slice(*x)] for y in ys for x in xs]
    assert all(np.array_equal(*pair) for pair in zip(recorder.inputs, expected, strict=True))


def test_msp_amplifies_each_tile_by_its_own_brightness():
    module, dark = build_network(BUILT_IN["msp"], {}, (1, 1)), np.full((1, 1, 2, 600, 3), 0.1, np.float32)
    module.start_as_gain(1.0)
    dark[..., :300, :] = 0.02
    restored = restore("msp", module, dark)
    assert restored[0, 0, 0, [0, -1], 0] == pytest.approx([0.5 / 0.98, 0.5 / 0.9], rel=1e-3)


@pytest.mark.parametrize("size", [(64, 96), (45, 70), (3, 1)])
def test_pfinet_gets_patches_of_64_at_stride_32_from_the_mirrored_field(size):
    recorder, dark = Recorder(), noise((2, 2), size)
    assert np.array_equal(restore("pfinet", recorder, dark), dark)
    mirrored = np.pad(dark, [(0, 0), (0, 0), (16, 48), (16, 48), (0, 0)], "symmetric")
    starts = [(y, x) for y in range(0, size[0], 32) for x in range(0, size[1], 32)]
    expected = [mirrored[:, :, y : y + 64, x : x + 64] for y, x in starts]
    assert all(np.array_equal(*pair) for pair in zip(recorder.inputs, expected, strict=True))


def test_lrt_takes_a_lytro_view_whole_and_tiles_a_larger_one():
    for size, tiled in [((433, 625), False), ((700, 1500), True)]:
        recorder, dark = Recorder(), noise((1, 1), size)
        assert np.array_equal(restore("lrt", recorder, dark), dark)
        assert (len(recorder.inputs) > 1) == tiled
        assert all(each[0, 0, ..., 0].size <= lrt.TILE_PIXELS for each in recorder.inputs)


def test_dcunets_tiles_equal_the_whole(monkeypatch):
    module, sizes = specimen("dcunet").module, []
    # Uneven light, so that a tile's means are not the field's.
    dark = noise((1, 1), (2, 100)) * np.linspace(0.1, 2, 100, dtype=np.float32)[:, None]
    expected = plain_forward("dcunet", module, dark)
    monkeypatch.setattr(tiler, "CPU_MEMORY", 60_000)
    module.stages[-1].register_forward_pre_hook(lambda _, inputs: sizes.append(inputs[0].shape[-1]))
    np.testing.assert_allclose(restore("dcunet", module, dark), expected, rtol=1e-5, atol=1e-5)
    assert len(sizes) > 1


@torch.no_grad()
def test_dcunets_margin_is_its_receptive_radius():
    dark = as_field(noise((1, 1), (1, 30)))
    dark[..., 0] = np.nan
    spoilt = specimen("dcunet").module.stages[0](dark, dark, torch.ones(1)).isnan().flatten(0, -2).any(dim=0)
    assert spoilt.nonzero().max() == dcunet.STAGE_RADIUS
