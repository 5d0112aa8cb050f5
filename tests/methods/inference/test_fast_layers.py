"""The layers that stand in for PyTorch's on a CPU, against PyTorch's own in float64."""

from functools import partial
from itertools import permutations
from threading import get_ident

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from l3fbench.methods.inference import fast_layers, memory, thread_pool, winograd
from l3fbench.methods.inference.fast_layers import FastLayers
from l3fbench.methods.inference.thread_pool import ThreadPool
from tests.methods.networks.specimens import torch_threads


@pytest.fixture(autouse=True)
def at_any_size(monkeypatch):
    torch.manual_seed(0)
    for name in ("LEAST_WORK", "LEAST_PIXELS", "LEAST_CHANNELS"):
        monkeypatch.setattr(fast_layers, name, 0)


@pytest.fixture
def winograd_calls(monkeypatch):
    calls = []
    monkeypatch.setattr(fast_layers, "convolve_3x3", lambda *each: calls.append(winograd.convolve_3x3(*each)))
    return calls


@torch.no_grad()
def fast(function, *args, **kwargs):
    with FastLayers():
        return function(*args, **kwargs)


def assert_as_pytorch(function, *tensors, **options):
    result = fast(function, *tensors, **options)
    exact = function(*(each if each is None else each.double() for each in tensors), **options)
    torch.testing.assert_close(result, exact.float(), rtol=0, atol=2e-5)
    return result


def test_any_size_in_bands_of_any_size(monkeypatch, winograd_calls):
    rng = np.random.default_rng(0)
    for _ in range(150):
        count, channels, outputs = map(int, rng.integers(1, 5, 3))
        blocks = int(rng.integers(1, 40))
        monkeypatch.setattr(winograd, "FEWEST_BLOCKS", blocks)
        monkeypatch.setattr(winograd, "MOST_BLOCKS", blocks)
        images = torch.rand(count, *rng.integers(1, 20, 2), channels).movedim(-1, 1)
        weight, bias = torch.randn(outputs, channels, 3, 3) / 4, torch.randn(outputs)
        assert_as_pytorch(functional.conv2d, images, weight, bias if rng.random() < 0.5 else None, padding=1)
    assert len(winograd_calls) == 150


@pytest.mark.parametrize("side", [1, 3])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_result_has_pytorchs_layout_whatever_the_inputs_strides(side, layout):
    weight = (torch.randn(5, 4, side, side) / 4).to(memory_format=layout)
    for order in permutations(range(4)):
        whole = torch.empty_permuted((2, 8, 9, 14), order).uniform_()
        for images in (whole[:, :4], whole[:, ::2, 1:, ::2], whole[:1, :4].expand(3, -1, -1, -1)):
            result = assert_as_pytorch(functional.conv2d, images, weight, padding=side // 2)
            assert result.stride() == functional.conv2d(images, weight, padding=side // 2).stride()


@pytest.mark.parametrize(
    "options",
    [{"padding": 0}, {"padding": (1, 0)}, {"padding": 1, "stride": 2}, {"padding": 1, "dilation": 2}],
)
def test_other_convolutions_are_left_to_pytorch(options, winograd_calls):
    assert_as_pytorch(functional.conv2d, torch.rand(1, 4, 9, 9), torch.randn(4, 4, 3, 3), **options)
    assert_as_pytorch(functional.conv2d, torch.rand(1, 4, 9, 9), torch.randn(4, 2, 3, 3), padding=1, groups=2)
    assert not winograd_calls


@pytest.mark.parametrize("shape", [(6,), (3, 6), (64, 6), (2, 100, 6), (0, 6), (70, 200)])
def test_dense_layers(shape):
    weight, bias = torch.randn(90, shape[-1]) / 10, torch.randn(90)
    assert_as_pytorch(functional.linear, torch.rand(shape), weight, bias)
    assert_as_pytorch(functional.linear, torch.rand(shape[::-1]).permute(*range(len(shape))[::-1]), weight)


def test_autocast_is_left_to_pytorch():
    layer, images = nn.Conv2d(4, 4, 3, padding=1), torch.rand(1, 4, 8, 8)
    assert fast(torch.autocast("cpu", torch.bfloat16)(layer.forward), images).dtype == torch.bfloat16


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@memory.reuse_memory()
def test_a_large_tensor_is_laid_out_as_pytorchs_and_reused_once_its_last_view_is_gone(dtype):
    shape = (2, 33, 512, 500)
    new = partial(memory.empty, shape, torch.empty(0, dtype=dtype), channels_last=True)
    made = new().fill_(7)
    expected = torch.empty(shape, dtype=dtype, memory_format=torch.channels_last)
    assert (made.dtype, made.shape, made.stride()) == (dtype, shape, expected.stride())
    assert made.data_ptr() % 64 == 0
    view, made = made[1].numpy(force=True) if dtype == torch.float32 else made[1], None
    other = new().zero_()
    assert view[0, 0, 0] == 7
    del view
    assert new()[0, 0, 0, 0] == 7 != other[0, 0, 0, 0]


def test_a_worker_does_the_work_that_it_shares_out_itself():
    def threads_of_parts(piece):
        # One worker stays free, so that a fault fails this test and does not hang it.
        return {get_ident(), *pool.map(lambda _: get_ident(), range(4 * piece))}

    with torch_threads(2), ThreadPool(2) as pool:
        assert [len(threads) for threads in pool.map(threads_of_parts, range(2))] == [1, 1]


def test_a_wrong_shape_is_pytorchs_error():
    with pytest.raises(RuntimeError, match="to have 3 channels"):
        fast(nn.Conv2d(3, 4, 3, padding=1), torch.rand(1, 4, 8, 8))


@pytest.mark.parametrize("threads", [1, 2])
@torch.no_grad()
def test_chunks_with_their_margins_equal_the_whole(threads, monkeypatch):
    monkeypatch.setattr(thread_pool, "CPU_CHUNK_VALUES", 1)
    layers, heights = nn.Sequential(*(nn.Conv2d(3, 3, 3, padding=1) for _ in range(2))), []
    images = torch.rand(2, 3, 71, 5)
    layers.register_forward_pre_hook(lambda _, inputs: heights.append(inputs[0].shape[2]))
    whole = thread_pool.in_chunks(layers, images, dim=2, margin=2)
    with torch_threads(threads), ThreadPool(threads):
        torch.testing.assert_close(thread_pool.in_chunks(layers, images, dim=2, margin=2), whole)
    assert sorted(heights) == [17, 30, 32, 71]
