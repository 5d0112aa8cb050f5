import threading
from functools import cache

import numpy as np
import pytest
import torch
from torch import nn

from l3fbench.errors import L3FBenchError, UsageError
from l3fbench.methods.inference import fast_layers, tiler
from l3fbench.methods.inference.adapter import restore_with_network
from l3fbench.methods.inference.devices import choose_device
from l3fbench.methods.inference.operations import count_operations
from l3fbench.methods.inference.tiler import Runner, TileSpec, plan_tiles
from l3fbench.methods.networks.checkpoints import LoadedNetwork
from l3fbench.methods.restorer import Model
from l3fbench.methods.spec import Method, Network
from tests.methods.networks.specimens import (
    METHODS,
    SMALL_L3FNET,
    noise,
    plain_forward,
    specimen,
    torch_threads,
)

WINDOW = (1, 2)


@cache
def published(name):
    loaded = specimen(name, WINDOW, **({"colour": "none"} if name == "4dcnn" else {}))
    dark = noise(WINDOW, (21, 19), METHODS[name].rings)
    dark.flags.writeable = False
    return loaded, dark, plain_forward(name, loaded.module, dark)


def restore(name, loaded, dark, **options):
    return restore_with_network(METHODS[name], loaded, dark, **{"device": "cpu", **options})[0]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-5), ("bf16", 0.03)])
# LRT has only `forward`, and is scored channels-last, in which PyTorch's group normalisation is less exact.
@pytest.mark.parametrize("name", [name for name in METHODS if name != "lrt"])
def test_inference_equals_the_plain_forward_pass(name, precision, tolerance, device):
    """Training calls `forward`, and scoring may call a faster pass. Editing only one of them fails here."""
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    loaded, dark, expected = published(name)
    restored = restore(name, loaded, dark, precision=precision, device=device)
    assert restored.dtype == np.float32
    np.testing.assert_allclose(restored, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("threads", [1, 2, 9])
@pytest.mark.parametrize("name", ["l3fnet", "4dcnn", "sgn"])
def test_fast_layers_agree_on_any_number_of_threads(name, threads, monkeypatch):
    loaded, dark, expected = published(name)
    monkeypatch.setattr(tiler, "CPU_BATCH_MEMORY", 1)
    monkeypatch.setattr(fast_layers, "LEAST_WORK", 0)
    monkeypatch.setattr(fast_layers, "LEAST_PIXELS", 0)
    with torch_threads(threads):
        np.testing.assert_allclose(restore(name, loaded, dark), expected, rtol=0, atol=1e-5)
        assert torch.get_num_threads() == threads


@pytest.mark.parametrize("size", [(1, 1), (2, 5), (6, 3), (131, 8)])
@pytest.mark.parametrize("stages", [(0, 1), (2, 1), (1, 2)])
def test_l3fnets_folded_layers_are_exact_at_borders_and_between_bands(size, stages):
    sizes = SMALL_L3FNET | {"stage1_blocks": stages[0], "stage2_blocks": stages[1]}
    loaded, dark = specimen("l3fnet", (3, 4), **sizes), noise((3, 4), size, rings=1)
    np.testing.assert_allclose(
        restore("l3fnet", loaded, dark), plain_forward("l3fnet", loaded.module, dark), atol=1e-5
    )


@pytest.fixture
def tiles(monkeypatch):
    """Leaves almost no memory, and records the tiles that are sent."""
    seen, send = [], Runner.send
    monkeypatch.setattr(tiler, "CPU_MEMORY", 1000)
    monkeypatch.setattr(
        Runner, "send", lambda self, views, tile: seen.append(tile) or send(self, views, tile)
    )
    return seen


@pytest.mark.parametrize(
    ("name", "parameters", "size"),
    [
        ("l3fnet", SMALL_L3FNET, (47, 51)),
        ("l3fnet-gamma", SMALL_L3FNET | {"law": "power"}, (51, 47)),
        ("pseudo-l3fnet", SMALL_L3FNET | {"block": 2}, (9, 101)),
        ("resnet", {}, (3, 141)),
        ("4dcnn", {"colour": "none"}, (35, 33)),
        ("sid", {}, (15, 351)),
        ("sgn", {}, (7, 281)),
        ("did", {}, (2, 211)),
        ("retinexnet", {}, (7, 131)),
    ],
)
def test_tiled_output_equals_whole_output(tiles, name, parameters, size):
    loaded, dark = specimen(name, **parameters), noise((1, 1), size, METHODS[name].rings)
    with torch_threads(2):
        restored = restore(name, loaded, dark)
    assert len({tile.x.read.start for tile in tiles}) > 1
    np.testing.assert_allclose(restored, plain_forward(name, loaded.module, dark), rtol=0, atol=1e-5)


@pytest.mark.parametrize("name", ["l3fnet", "resnet", "4dcnn", "sid", "sgn", "did", "retinexnet"])
def test_declared_receptive_radius_covers_the_receptive_field(name, monkeypatch):
    """Far pixels weigh too little to show in a comparison of values, but a NaN spreads undiminished."""
    rings, loaded, tile_specs = METHODS[name].rings, published(name)[0], []
    monkeypatch.setattr(Runner, "fill", lambda self, out, tile_spec, *_: tile_specs.append(tile_spec))
    restore(name, loaded, noise(WINDOW, (1, 1), rings))
    multiple, margin = tile_specs[0].multiple, tile_specs[0].round_up(tile_specs[0].receptive_radius)
    # The narrowest tile, with NaN beyond its margins.
    dark = noise(WINDOW, (1, 2 * margin + 3 * multiple), rings)
    dark[:, :, :, :multiple] = dark[:, :, :, -multiple:] = np.nan
    spoilt = np.isnan(plain_forward(name, loaded.module, dark)).any(axis=(0, 1, 2, 4))
    assert np.count_nonzero(~spoilt) >= multiple
    assert not spoilt[multiple + margin : 2 * multiple + margin].any()
    assert spoilt[multiple + margin // 2]


def test_tiles_partition_the_image_within_the_memory():
    rng = np.random.default_rng(0)
    for _ in range(30):
        size, tile_spec = (
            tuple(rng.integers(1, 400, 2)),
            TileSpec(2 ** int(rng.integers(5)), int(rng.integers(20))),
        )
        covered = np.zeros(size, int)
        for y, x in plan_tiles(size, tile_spec, pixels=10_000):
            covered[y.kept, x.kept] += 1
            assert (y.read.stop - y.read.start) * (x.read.stop - x.read.start) <= 10_000
            assert not any(
                end % tile_spec.multiple for span in (y, x) for end in (span.read.start, span.read.stop)
            )
        assert (covered == 1).all()


def test_amplification_is_the_whole_fields_however_it_is_tiled(tiles):
    loaded, dark = specimen("l3fnet-gamma", **SMALL_L3FNET), noise((1, 1), (8, 60), rings=1)
    dark[:, :, :, :30] /= 20
    expected = loaded.module.gamma(loaded.module.histogram(dark[1:-1, 1:-1])[None]).item()
    assert restore_with_network(METHODS["l3fnet-gamma"], loaded, dark)[1] == {
        "amplification": pytest.approx(expected)
    }
    assert expected != 1


class Blur(nn.Module):
    """Runs out of memory, as a GPU would, above a number of pixels."""

    def __init__(self, pixels=10**9, error=torch.OutOfMemoryError):
        super().__init__()
        self.pixels, self.error, self.shapes = pixels, error, []

    def forward(self, images):
        self.shapes.append(tuple(images.shape))
        if images.numel() > 3 * self.pixels:
            raise self.error("out of memory")
        return nn.functional.avg_pool2d(images, 3, 1, 1)


@pytest.mark.parametrize(
    ("name", "size", "pixels"), [("iat", (45, 70), 1700), ("retinexformer", (8, 240), 1600)]
)
def test_networks_that_attend_to_a_whole_view_recover_from_a_lack_of_memory(name, size, pixels):
    loaded = specimen(name)
    # A ramp, so that no tile resembles the whole.
    dark = noise((1, 2), size) * np.linspace(0.2, 4, size[1], dtype=np.float32)[:, None]
    dark[0, 1] /= 3
    expected, limit = plain_forward(name, loaded.module, dark), Blur(pixels)
    for layer in loaded.module.modules():
        if isinstance(layer, nn.Conv2d) and layer.in_channels == 3:
            layer.register_forward_pre_hook(lambda _, inputs: (limit(inputs[0]), None)[1])
    np.testing.assert_allclose(restore(name, loaded, dark), expected, atol=2e-5)
    assert np.prod(limit.shapes[0]) > 3 * pixels


def run_own(module, dark, rings=0, **network):
    method = Method("mine", rings=rings, network=Network(Blur, **network))
    return restore_with_network(method, LoadedNetwork(module, {}, None, None), dark, device="cpu")[0]


@pytest.mark.parametrize("error", [torch.OutOfMemoryError, RuntimeError])
@pytest.mark.parametrize("pixels", [5000, 1000])
def test_out_of_memory_leads_to_smaller_batches_then_tiles(pixels, error):
    dark, module = noise((3, 3), (40, 50)), Blur(pixels, error)
    np.testing.assert_array_equal(
        run_own(module, dark, receptive_radius=1, floats_per_pixel=6), run_own(Blur(), dark)
    )
    assert module.shapes[0] == (9, 3, 40, 50)
    assert (module.shapes[-1][2:] == (40, 50)) == (pixels == 5000)


def test_an_unknown_network_gets_one_whole_view_at_a_time(tiles):
    module = Blur()
    assert run_own(module, noise((1, 2), (39, 50), rings=1), rings=1, multiple=4).shape == (1, 2, 39, 50, 3)
    assert module.shapes == [(1, 3, 40, 52)] * 2
    with pytest.raises(L3FBenchError, match="out of memory even for the least"):
        run_own(Blur(pixels=100), noise((1, 1), (40, 50)))


@pytest.mark.parametrize("thread_safe", [False, True])
def test_a_users_network_runs_on_several_threads_only_if_it_says_that_it_may(thread_safe):
    module, callers = nn.Identity(), set()
    module.register_forward_hook(lambda *_: callers.add(threading.current_thread()))
    dark = noise((2, 2), (4, 4))
    with torch_threads(2):
        assert np.array_equal(run_own(module, dark, thread_safe=thread_safe), dark)
    assert (threading.main_thread() in callers) != thread_safe


def test_a_users_field_network_must_drop_its_ring():
    class Window(nn.Module):
        def forward(self, field):
            return field.view(1, -1).view(field.shape)[:, 1:-1, 1:-1].mul_(2)

    dark = noise((2, 3), (5, 4), rings=1)
    np.testing.assert_array_equal(run_own(Window(), dark, rings=1, takes="field"), 2 * dark[1:-1, 1:-1])
    with pytest.raises(L3FBenchError, match=r"must return a tensor of shape \(1, 2, 3, 3, 5, 4\)"):
        run_own(nn.Identity(), dark, rings=1, takes="field")


def test_weights_for_a_smaller_window_are_refused():
    with pytest.raises(L3FBenchError, match="restore 1x2 views, fewer than the 2x2"):
        Model(METHODS["l3fnet"], (2, 2)).window((1, 2))


def test_tf32_is_off_while_restoring_and_a_users_code_can_still_use_its_switches():
    cudnn, seen, module = torch.backends.cudnn, [], nn.Identity()

    def switches(*_):
        with cudnn.flags(enabled=False):
            pass
        matmul = torch.backends.cuda.matmul
        seen.append((cudnn.allow_tf32, matmul.allow_tf32, torch.get_float32_matmul_precision()))

    module.register_forward_hook(switches)
    torch.set_float32_matmul_precision("high")
    try:
        run_own(module, noise((1, 1), (2, 2)))
        switches()
    finally:
        torch.set_float32_matmul_precision("highest")
    assert seen == [(False, False, "highest"), (True, True, "high")]


@pytest.mark.parametrize(("threads", "thread_safe"), [(1, False), (1, True), (2, False), (2, True)])
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_users_network_gives_exactly_its_plain_forward(threads, thread_safe, precision):
    module = nn.Sequential(*(nn.Conv2d(*each, 3, padding=1) for each in ((3, 32), (32, 32), (32, 3))))
    method, dark = Method("mine", network=Network(Blur, thread_safe=thread_safe)), noise((1, 2), (32, 32))
    with torch_threads(threads):
        restored, _ = restore_with_network(
            method, LoadedNetwork(module, {}, None, None), dark, device="cpu", precision=precision
        )
    with (
        torch_threads(1 if thread_safe else threads),
        torch.no_grad(),
        torch.autocast("cpu", enabled=precision == "bf16"),
    ):
        plain = module(torch.from_numpy(dark[0, 1:]).movedim(-1, 1).contiguous())
    assert np.array_equal(restored[0, 1:], plain.float().movedim(1, -1))


@pytest.mark.parametrize("real", [False, True])
def test_operations_are_the_same_on_real_tensors_and_include_attention(real):
    class Attending(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.attention = nn.Conv2d(3, 8, 1), nn.MultiheadAttention(8, 2, batch_first=True)

        def forward(self, images):
            if real and images.max() > 1:  # The meta device has no values to branch on.
                return images
            tokens = self.embed(images).flatten(2).mT
            return self.attention(tokens, tokens, tokens, need_weights=False)[0]

    method, loaded = (
        Method("mine", network=Network(Attending)),
        LoadedNetwork(Attending().eval(), {}, None, None),
    )
    assert count_operations(method, loaded, (1, 2), (4, 5), real=real) == 2 * 20 * (
        3 * 8 + 4 * 8 * 8 + 2 * 20 * 8
    )


def test_unknown_devices_and_precisions_are_named():
    with pytest.raises(UsageError, match="Unknown device 'gpu'"):
        choose_device("gpu")
    with pytest.raises(L3FBenchError, match="finds no device 'cuda:99'"):
        choose_device("cuda:99")
    with pytest.raises(UsageError, match="Unknown precision 'fp16'"):
        restore("sid", *published("sid")[:2], precision="fp16")
