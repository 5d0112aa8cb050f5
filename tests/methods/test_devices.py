"""What can be shown about GPUs without one, for every network in the registry."""

import sys
import time
from contextlib import nullcontext
from functools import cache

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from l3fbench.api.methods import train
from l3fbench.errors import L3FBenchError
from l3fbench.isolation.restoring import measuring_cost
from l3fbench.methods.inference import adapter, devices
from l3fbench.methods.inference.tiler import Runner
from l3fbench.methods.networks.checkpoints import LoadedNetwork, build_network
from l3fbench.methods.process import _gpus_here
from l3fbench.methods.registry import BUILT_IN
from l3fbench.training import trainer
from l3fbench.training.processes import Processes
from tests.methods.networks.specimens import SMALL_L3FNET, noise
from tests.training.workspaces import make_dataset

NETWORKS = [name for name, method in BUILT_IN.items() if method.network]
PHASES = {"llnet": 4, "retinexnet": 2, "iat": 2}
META, aten = torch.device("meta"), torch.ops.aten


class LikeAGpu(TorchDispatchMode):
    """Refuses to mix meta and CPU tensors, as CUDA would. What is read back from meta is all ones."""

    operations = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        if not any(each.is_meta for each in tensors):
            return func(*args, **kwargs)
        self.operations += 1
        if func is aten._local_scalar_dense.default:
            return 1
        if func is aten._to_copy.default and kwargs.get("device") == torch.device("cpu"):
            return torch.ones(args[0].shape, dtype=kwargs.get("dtype") or args[0].dtype)
        indexes = func.overloadpacket in (aten.index, aten.index_put_, aten.index_put) and args[0].is_meta
        if not indexes and func is not aten.copy_.default:
            assert all(each.is_meta or each.ndim == 0 for each in tensors), f"{func} mixes devices"
        return func(*args, **kwargs)


class LikeMps(LikeAGpu):
    """Also refuses the layouts that MPS gets wrong."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if any(word in func.__name__ for word in ("convolution", "batch_norm")):
            assert all(each.is_contiguous() for each in args if isinstance(each, torch.Tensor)), func
        return super().__torch_dispatch__(func, types, args, kwargs)


def untrained(name):
    torch.manual_seed(0)
    method = BUILT_IN[name]
    small = {"gain": 8.0, **SMALL_L3FNET} if "stage1_blocks" in method.parameters else {"gain": 8.0}
    parameters = {key: small.get(key, value) for key, value in method.parameters.items()}
    window = (3, 3) if method.network.takes == "field" else None
    loaded = LoadedNetwork(build_network(method, parameters, (3, 3)), parameters, window, None)
    return method, loaded, noise((3, 3), (19, 23), method.rings)


@pytest.fixture
def on_meta(monkeypatch):
    for module in (adapter, trainer):
        monkeypatch.setattr(module, "choose_device", lambda _: META)
    monkeypatch.setattr(
        sys.modules[torch.optim.Adam.__module__], "_device_dtype_check_for_fused", lambda _: None
    )
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())


def train_without_saving(name, root, monkeypatch, mode):
    """Take a step of every phase under `mode`."""
    run = trainer.Loop.run

    def checked(loop):
        with mode:
            run(loop)
        raise L3FBenchError("took its steps")

    monkeypatch.setattr(trainer.Loop, "run", checked)
    make_dataset(root, grid=(5, 5))
    steps = PHASES.get(name, 1)
    phases = {"pretraining_share": 1 - 1 / steps} if steps > 1 else {}
    with pytest.raises(L3FBenchError, match="took its steps"):
        train(
            name, "tiny", steps=steps, views=(3, 3), settings={"batch": 2, "patch": 32, **phases}, root=root
        )
    assert mode.operations


@pytest.mark.parametrize("name", NETWORKS)
def test_inference_keeps_to_its_device(name, on_meta):
    method, loaded, dark = untrained(name)
    with LikeAGpu() as mode:
        restored, _ = adapter.restore_with_network(method, loaded, dark)
    assert mode.operations and restored.shape == (3, 3, 19, 23, 3)


@pytest.mark.parametrize("name", NETWORKS)
def test_training_keeps_to_its_device(name, on_meta, tmp_path, monkeypatch):
    train_without_saving(name, tmp_path, monkeypatch, LikeAGpu())


@pytest.mark.parametrize("name", ["l3fnet", "4dcnn", "sid"])
def test_inference_with_the_layout_of_mps_gives_the_same(name, monkeypatch):
    method, loaded, dark = untrained(name)
    expected, _ = adapter.restore_with_network(method, loaded, dark, device="cpu")
    monkeypatch.setattr(devices, "safe_layout", lambda _, real=devices.safe_layout: real(torch.device("mps")))
    monkeypatch.setattr(Runner, "on", lambda device, dtype, **_: nullcontext(Runner(device, dtype)))
    with LikeMps():
        restored, _ = adapter.restore_with_network(method, loaded, dark, device="cpu")
    np.testing.assert_allclose(restored, expected, atol=1e-4)


@pytest.mark.parametrize("name", ["4dcnn", "l3fnet"])
def test_training_on_mps_has_contiguous_tensors(name, on_meta, tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "safe_layout", lambda _, real=devices.safe_layout: real(torch.device("mps")))
    train_without_saving(name, tmp_path, monkeypatch, LikeMps())


def test_a_lack_of_memory_on_mps_is_named(tmp_path, monkeypatch):
    def full(*_, **__):
        raise RuntimeError("MPS backend out of memory (MPS allocated: 9 GB)")

    method, loaded, dark = untrained("sgn")
    monkeypatch.setattr(torch.nn.Module, "to", full)
    with pytest.raises(L3FBenchError, match="no room for the weights"):
        adapter.restore_with_network(method, loaded, dark, device="cpu")
    make_dataset(tmp_path)
    with pytest.raises(L3FBenchError, match="smaller patch or batch"):
        train("sgn", "tiny", root=tmp_path)


@pytest.fixture
def gpus(monkeypatch):
    """A list to fill with whether each pretended GPU can run a kernel."""
    working, ones = [], torch.ones

    def kernel(*shape, device):
        if not working[torch.device(device).index or 0]:
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore.")
        return ones(*shape)

    monkeypatch.setattr(torch, "ones", kernel)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(working))
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    for name in ("_kernel_fault", "_works"):
        monkeypatch.setattr(devices, name, cache(getattr(devices, name).__wrapped__))
    return working


def test_auto_passes_over_a_gpu_that_runs_no_kernel_and_says_why(gpus, caplog):
    gpus.append(False)
    assert devices.choose_device() == devices.choose_device() == torch.device("cpu")
    assert caplog.text.count("no kernel image") == 1 and _gpus_here("auto") == []
    with pytest.raises(L3FBenchError, match="no kernel image"):
        devices.choose_device("cuda")


@pytest.mark.parametrize(("name", "touched"), [("auto", [0, 1]), ("cuda:2", [2]), ("cpu", [])])
def test_choosing_a_device_touches_no_other_gpu_that_works(gpus, monkeypatch, name, touched):
    gpus += [False, True, True]
    kernel, seen = torch.ones, []
    monkeypatch.setattr(
        torch, "ones", lambda size, device: seen.append(device) or kernel(size, device=device)
    )
    devices.choose_device(name)
    assert seen == [f"cuda:{index}" for index in touched]


def test_work_is_spread_over_the_gpus_that_work(gpus):
    gpus += [False, True, True]
    assert devices.choose_device() == torch.device("cuda:1")
    assert _gpus_here("auto") == ["cuda:1", "cuda:2"] and _gpus_here("cuda:2") == ["cuda:2"]


def test_under_torchrun_a_process_touches_only_its_own_gpu(gpus, monkeypatch):
    gpus += [True, True]
    kernel, seen = torch.ones, []
    monkeypatch.setattr(
        torch, "ones", lambda size, device: seen.append(device) or kernel(size, device=device)
    )
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: seen.append(str(device)))
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    assert Processes(1, 2, 1).join("auto") == "cuda:1" and set(seen) == {"cuda:1"}


def test_a_time_on_a_gpu_includes_the_work_that_it_queued_and_no_earlier_work(monkeypatch):
    queued, allocated = [0.3], [0]
    pretended = {
        "is_initialized": lambda: True,
        "synchronize": lambda: time.sleep(queued.pop()),
        "reset_peak_memory_stats": lambda: None,
        "memory_allocated": lambda: 0,
        "max_memory_allocated": lambda: allocated[0],
        "current_device": lambda: 0,
        "get_device_name": lambda _: "NVIDIA A100",
    }
    for name, function in pretended.items():
        monkeypatch.setattr(torch.cuda, name, function)
    started = time.perf_counter()
    with measuring_cost("cuda:0") as cost:
        queued.append(0.05)
        allocated[0] = 7e6
    assert 0.05 <= cost.seconds <= time.perf_counter() - started - 0.3
    assert (cost.gpu, cost.peak_mb) == ("cuda, NVIDIA A100", 7)
