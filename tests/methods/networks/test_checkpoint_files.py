"""Checkpoints as training scripts save them."""

import datetime
import enum
import functools
import io
from argparse import Namespace
from collections import OrderedDict, defaultdict, deque
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from l3fbench.errors import L3FBenchError
from l3fbench.methods.networks.checkpoint_files import read_checkpoint
from l3fbench.methods.networks.checkpoints import build_network, load_network, save_weights
from l3fbench.methods.spec import Method, Network


def small_network():
    module = nn.Sequential(nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3))
    module.register_buffer("basis", torch.randn(3), persistent=False)
    return module


MINE = Method("mine", network=Network(small_network))
MODULE, OTHER = (build_network(MINE, {}, (1, 1), seed=seed) for seed in (1, 2))
STATE, OTHER_STATE = MODULE.state_dict(), OTHER.state_dict()


class Options(dict):
    pass


class Stage(enum.Enum):
    FIRST = 1


class Touches:
    """Unpickling it in the usual way creates a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def training_state():
    optimiser = torch.optim.Adam(OTHER.parameters())
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.1, 9)
    OTHER(torch.rand(2, 3, 2, 2)).sum().backward()
    optimiser.state[OTHER[0].weight]["exp_avg"] = torch.ones(3)
    return {"optimiser": optimiser.state_dict(), "scheduler": scheduler, "anneal": scheduler.get_lr}


def with_cycle():
    content = {"net": STATE}
    content["self"] = content
    return content


SAVED = {
    "options": {"opts": Namespace(rate=1e-4, out=Path("runs")), "config": Options(a=1), "net": STATE},
    "numbers": {
        "best": np.mean([23.0, 24.0]),
        "curve": np.ones(3),
        "rng": np.random.RandomState(0),
        "G": STATE,
    },
    "containers": {
        "log": [deque([1.0]), defaultdict(list, loss=[1]), {Stage.FIRST}, frozenset([2]), range(3), b""],
        "more": [datetime.datetime.now(datetime.UTC), functools.partial(max, 1), np.array([None, "a"])],
        "G": STATE,
    },
    "settings under params": {"params": {"rate": 1e-4}, "state_dict": STATE},
    "nested": {"epoch": 9, "state_dict": {"critic": nn.Linear(2, 2).state_dict(), "generator": STATE}},
    "nested ema": {"G": {"params": OTHER_STATE, "params_ema": STATE}},
    "scheduler": {**training_state(), "model": STATE},
    "list": [3, STATE],
    "flat": {**STATE, "epoch": 3},
    "twice the same": {"best": STATE, "last": {name: each.clone() for name, each in STATE.items()}},
    "whole module": {"model": nn.DataParallel(MODULE)},
    "in an unknown dict": Options(weights=STATE),
    "cycle": with_cycle(),
}


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("name", SAVED)
def test_the_weights_are_found_and_nothing_is_run(name, zipped, tmp_path):
    content = SAVED[name]
    if name == "options":
        content = content | {"hook": Touches(tmp_path / "ran")}
    torch.save(content, tmp_path / "mine.pth", _use_new_zipfile_serialization=zipped)
    loaded = load_network(MINE, tmp_path / "mine.pth")
    torch.testing.assert_close(loaded.module.state_dict(), STATE, rtol=0, atol=0)
    assert not (tmp_path / "ran").exists()


def test_plain_values_are_rebuilt_and_other_objects_keep_their_attributes():
    file, curve = io.BytesIO(), np.arange(6, dtype=">i2").reshape(2, 3).T
    plain = {
        "opts": Namespace(rate=0.1),
        "best": np.float32(2.5),
        "name": np.str_("a"),
        "o": OrderedDict(a=1),
    }
    torch.save({**plain, "curve": curve, "config": Options(depth=3), "layer": nn.Linear(2, 5)}, file)
    file.seek(0)
    read = read_checkpoint(file)
    assert all(read[key] == value and type(read[key]) is type(value) for key, value in plain.items())
    assert np.array_equal(read["curve"], curve)
    assert (read["config"]["depth"], read["config"].depth, read["layer"].out_features) == (3, 3, 5)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_refusal_names_the_obstacle_and_the_way_out(tmp_path):
    path = tmp_path / "mine.pth"
    for content, message in [
        ({"G_A": STATE, "G_B": OTHER_STATE}, r"\['G_A'\], \['G_B'\]\. Save the one"),
        ({"epoch": 3}, "holds no tensors"),
        ({"rng": {"cpu": torch.ones(1)}, "net": {**STATE, "x": torch.ones(1)}}, r"\['net'\] has an extra x"),
    ]:
        torch.save(content, path)
        with pytest.raises(L3FBenchError, match=message):
            load_network(MINE, path)
    torch.jit.script(nn.Conv2d(3, 3, 1)).save(str(path))
    with pytest.raises(L3FBenchError, match=r"TorchScript.*state_dict"):
        load_network(MINE, path)


def test_a_buffer_that_is_not_saved_is_drawn_from_the_trainings_seed(tmp_path):
    save_weights(tmp_path / "w.safetensors", MODULE, MINE, {}, (1, 1), {"seed": 1})
    assert torch.equal(load_network(MINE, tmp_path / "w.safetensors").module.basis, MODULE.basis)
    assert torch.equal(load_network(MINE, tmp_path / "w.safetensors", seed=2).module.basis, OTHER.basis)
    assert not torch.equal(MODULE.basis, OTHER.basis)
