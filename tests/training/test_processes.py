"""One training shared by two CPU processes on loopback, against the same training in one."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

import l3fbench
from l3fbench.errors import UsageError
from l3fbench.training import loop
from l3fbench.training.card import load_card
from l3fbench.training.processes import Processes
from tests.training.conftest import skip_loss_figures
from tests.training.workspaces import SMALL_L3FNET, add_network, make_dataset

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")

# SGD, unlike Adam, shows a gradient of the wrong size. `spare` is never used, and `odd` at every other step.
NETWORK = """
import torch
from torch import nn

from l3fbench.methods.hooks import Phase, TrainingSetup

TAKES = "field"
QUICK_RECIPE = dict(steps=8, patch=12, batch=4, weight_penalty=1e-3, gradient_clip=5, mixed_precision=False)


class Network(nn.Module):
    def __init__(self, views):
        super().__init__()
        self.first, self.second, self.odd, self.spare = (nn.Conv2d(27, 27, 1) for _ in range(4))

    def forward(self, field):
        return self.second(self.first(10 * field.flatten(1, 3))).view(field.shape)

    def configure_training(self, context):
        def alone(dark, reference, step):
            return (self.first(10 * dark.flatten(1, 3)) - reference.flatten(1, 3)).square().mean()

        return TrainingSetup(phases=[Phase("first", range(3), self.first, alone), Phase("all", range(3, 8))])

    def training_step(self, dark, reference, step):
        terms = {"error": (self(dark) - reference).square().mean()}
        return terms | ({"odd": self.odd(reference.flatten(1, 3)).square().mean()} if step % 2 else {})

    def configure_optimizers(self, steps):
        optimiser = torch.optim.SGD(self.parameters(), 0.5, momentum=0.5, weight_decay=0.01)
        return optimiser, torch.optim.lr_scheduler.ExponentialLR(optimiser, 0.9)
"""
NO_PENALTY = {"weight_penalty": 0}


def workspace(root):
    add_network(root, NETWORK)
    make_dataset(root, train=3, size=24)
    return root


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def as_rank(rank, port, root, method, options, killed_at):
    ranks = {"RANK": str(rank), "LOCAL_RANK": str(rank), "WORLD_SIZE": "2", "TORCHELASTIC_RUN_ID": "test"}
    os.environ.update(ranks, MASTER_ADDR="127.0.0.1", MASTER_PORT=port, GLOO_SOCKET_IFNAME="lo")
    torch.set_num_threads(1)
    skip_loss_figures(pytest.MonkeyPatch())
    loop.SECONDS_BETWEEN_SAVES = 0
    take_step, steps, written = loop.Loop._step, [], []

    def step(self, *arguments):
        if rank == 1 and self.state.step == killed_at:
            os.kill(os.getpid(), signal.SIGKILL)
        steps.append(self.state.step)
        return take_step(self, *arguments)

    def note_writes(event, arguments):
        if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) and str(root) in str(arguments[0]):
            written.append(str(arguments[0]))

    loop.Loop._step = step
    sys.addaudithook(note_writes)
    l3fbench.train(method, "tiny", device="cpu", root=root, **options)
    (root / f"rank{rank}.json").write_text(json.dumps({"steps": steps, "written": written}))


@pytest.fixture(scope="module")
def in_two(forkserver):
    def train(root, method="mine", killed_at=None, **options):
        port = free_port()
        ranks = [
            forkserver.Process(target=as_rank, args=(rank, port, root, method, options, killed_at))
            for rank in range(2)
        ]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join(200)
            process.kill()
        return [process.exitcode for process in ranks]

    return train


def weights_in(root):
    (weights,) = root.glob("baselines/*/tiny/*.safetensors")
    return weights


def assert_same_training(shared, alone):
    torch.testing.assert_close(load_file(shared), load_file(alone), rtol=0, atol=2e-6)
    ours, theirs = load_card(shared), load_card(alone)
    assert (ours.environment["processes"], ours.best_step) == ("2", theirs.best_step)
    for point, expected in zip(ours.curve, theirs.curve, strict=True):
        assert point.terms == pytest.approx(expected.terms, rel=1e-4)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("mine", {"settings": {**NO_PENALTY, "keep": "best", "validation_share": 0.3}}),
        ("mine", {"settings": {"batch": 3}}),
        ("l3fnet-gamma", {"settings": {**SMALL_L3FNET, "patch": 8}, "steps": 3, "precision": "fp32"}),
    ],
)
def test_two_processes_give_the_weights_of_one(tmp_path, in_two, method, options):
    assert in_two(workspace(tmp_path / "two"), method, **options) == [0, 0]
    alone = l3fbench.train(method, "tiny", device="cpu", root=workspace(tmp_path / "one"), **options)
    assert_same_training(weights_in(tmp_path / "two"), alone.weights)
    written = [json.loads((tmp_path / f"two/rank{rank}.json").read_text())["written"] for rank in range(2)]
    assert written[0] and not written[1]


def test_two_processes_resume_after_a_kill(tmp_path, in_two, caplog):
    caplog.set_level("INFO", "l3fbench")
    assert in_two(workspace(tmp_path / "whole"), settings=NO_PENALTY) == [0, 0]
    assert in_two(workspace(tmp_path), killed_at=5, settings=NO_PENALTY) == [1, -signal.SIGKILL]
    alone = shutil.copytree(tmp_path, tmp_path.with_name("resumed alone"))
    assert in_two(tmp_path, settings=NO_PENALTY) == [0, 0]
    assert json.loads((tmp_path / "rank1.json").read_text())["steps"] == [5, 6, 7]
    assert weights_in(tmp_path).read_bytes() == weights_in(tmp_path / "whole").read_bytes()
    resumed = l3fbench.train("mine", "tiny", device="cpu", settings=NO_PENALTY, root=alone)
    assert "Continuing from step 5." in caplog.text
    assert_same_training(weights_in(tmp_path), resumed.weights)


def test_the_command_under_torchrun(tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    loopback = ["--master-addr", "127.0.0.1", "--local-addr", "127.0.0.1", "--master-port", free_port()]
    command = ["-m", "l3fbench", "train", "mine", "--dataset", "tiny", "--device", "cpu"]
    finished = subprocess.run(
        [*torchrun, *loopback, *command, "--root", workspace(tmp_path / "two")],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert finished.returncode == 0, finished.stderr
    assert finished.stdout.count("Weights:") == finished.stderr.count("split over 2 processes") == 1
    alone = l3fbench.train("mine", "tiny", device="cpu", root=workspace(tmp_path / "one"))
    assert_same_training(weights_in(tmp_path / "two"), alone.weights)


def test_a_batch_is_split_as_evenly_as_it_can_be():
    assert [list(range(7)[Processes(rank, 3).share(7)]) for rank in range(3)] == [[0, 1, 2], [3, 4], [5, 6]]
    with pytest.raises(UsageError, match="--set batch=3"):
        Processes(0, 3).share(2)
