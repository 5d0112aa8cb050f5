"""Methods with the habits of published code score as they do in a plain script, and fail alone."""

import os
import runpy
import subprocess
import sys
import venv
from argparse import Namespace
from pathlib import Path

import numpy as np
import pytest
import torch

import l3fbench
from l3fbench.benchmark.workers import Workers
from l3fbench.errors import UsageError
from tests.benchmark.other_code import (
    NETWORK,
    WRAPPER,
    add_network,
    by_forward,
    clone_repository,
    psnr,
    records,
    root as root,
    shown,
    with_gain,
    write,
)


@pytest.mark.parametrize(
    "source",
    [
        "sys.path.insert(0, REPO)\nfrom model import GAIN\ndef restore(dark):\n    return dark * GAIN",
        "sys.path.append(REPO)\nfrom model import GAIN\ndef restore(dark):\n    return dark * GAIN",
        "sys.path.insert(0, REPO)\ndef restore(dark):\n    from model import GAIN\n    return dark * GAIN",
    ],
    ids=["first", "appended", "late"],
)
def test_repositories_with_one_module_name_keep_their_own_code(root, source):
    for name, gain, repository in (("a", 10, root.parent / "outside"), ("b", 4, root / "third" / "inside")):
        write(repository / "model.py", f"GAIN = {gain}")
        write(root / "baselines" / f"{name}.py", f"import sys\nREPO = {str(repository)!r}\n{source}")
    expected = {"a": with_gain(10), "b": with_gain(4)}
    assert psnr("a,b") == expected
    for unrelated in ("model.py", "baselines/model.py", "third/other/model.py"):
        write(root / unrelated, "GAIN = 1")
    assert shown() == {"a", "b"} and psnr("b,a", out="fresh") == expected
    write(root.parent / "outside" / "model.py", "GAIN = 7")
    assert shown() == {"b"} and psnr("a") == {"a": with_gain(7)}


HABITS = {
    "exact_zeros": (
        "pass",
        "seen = F.conv2d((x[:, :1] > 0.05).float().expand_as(h), torch.ones(32, 32, 3, 3), padding=1); "
        "h = h * (seen == 0)",
    ),
    "first_call": ("self.k = None", "self.k = self.k or h.shape[2] / 48; h = h * self.k"),
    "cached": ("pass", "h = h * SEEN.setdefault(h.shape, torch.full((), 0.5, device=h.device))"),
    "by_value": ("pass", "h = h if float(x.mean()) > 0 else -h"),
    "scripted": ("self.middle = torch.jit.script(self.middle)", "h = self.middle(h)"),
    "switches": (
        "torch.backends.cudnn.allow_tf32",
        "with torch.backends.cudnn.flags(enabled=False): h = self.middle(h)",
    ),
    "dropout": ("pass", "h = F.dropout(h, 0.3, training=True)"),
}


def test_a_network_scores_as_its_plain_seeded_forward(root):
    expected = {}
    for name, habit in HABITS.items():
        module = add_network(root, name, *habit)
        expected[name] = by_forward(lambda x, module=module: (torch.manual_seed(0), module(x))[1])
    assert psnr(list(HABITS), weights={name: f"{name}.pt" for name in HABITS}) == expected
    counted = {row["method"]: row["operations"] for row in records(root)}
    assert counted["by_value"] == counted["cached"] == 2 * 3 * 32 * 9 * 48 * 48


def test_a_random_buffer_is_the_one_that_was_trained_with(root):
    buffer = "self.register_buffer('b', torch.randn(32, 3, 1, 1), persistent=False)"
    add_network(root, "mine", buffer, "h = F.conv2d(10 * x, self.b).sin()")
    l3fbench.split("tiny", "val", "scene1", reason="r")
    trained = l3fbench.train("mine", "tiny", seed=3)
    dark, truth = (l3fbench.read(f"datasets/tiny/train1{end}.npy", axes="uvhwc") for end in ("-dark", ""))
    restored = l3fbench.restore(dark, method="mine", weights=trained.weights)
    assert l3fbench.measure("psnr", restored, truth).value == pytest.approx(
        trained.card.curve[-1].validation_psnr
    )
    torch.manual_seed(3)
    module = runpy.run_path("baselines/mine.py")["Network"]()
    module.load_state_dict(pytest.importorskip("safetensors.torch").load_file(trained.weights))
    assert psnr("mine") == {"mine": by_forward(module)}


def test_a_cloned_repository_is_scored_as_it_is_and_never_trained_unasked(root, monkeypatch):
    forward = clone_repository(root, monkeypatch)
    with pytest.raises(UsageError, match=r"loads \./weights/best\.pt by itself.*PRETRAINED"):
        psnr("theirs")
    write(root / "baselines/theirs.py", f'{WRAPPER}PRETRAINED = "LOL-v1"')
    assert psnr("theirs", steps=2, seeds=[0, 1]) == {"theirs": by_forward(forward)}
    (record,) = records(root)
    assert (record["parameter_count"], record["operations"]) == (84, 81 * 48 * 48)
    assert "LOL-v1" in (l3fbench.report(figures=False) / "tables/results_single.md").read_text()
    assert not list(root.rglob("*.safetensors"))
    torch.save(
        {"opts": Namespace(gain=5), "state": torch.nn.Conv2d(3, 3, 3).state_dict()},
        "third/repo/weights/best.pt",
    )
    assert not shown()
    assert l3fbench.train("theirs", "tiny", steps=1).card.unrecorded_start


@pytest.mark.parametrize("jobs", [1, 2])
def test_each_way_to_fail_costs_only_its_own_row(root, jobs):
    function = "import os, sys\ndef restore(dark):\n    {}"
    failures = {
        "aborts": (function.format("os.abort()"), r'SIGABRT at File ".*aborts.py", line 3'),
        "exits": (function.format("os._exit(0)"), "exit status 0"),
        "interrupts": (function.format("raise KeyboardInterrupt"), "KeyboardInterrupt"),
        "asks": (function.format("input()"), r"EOFError.*asks.py:3 in restore: input\(\)"),
        "misuses": (
            "import l3fbench\n" + function.format("raise l3fbench.UsageError('no')"),
            "UsageError: no",
        ),
        "signed": (function.format("return dark * 20 - 1"), r"\[-1, 1\]"),
        "at_import": ("import os\nos.abort()\ndef restore(dark): ...", "SIGABRT"),
        "lost": (
            NETWORK.format("torch.load('part.pt')", "pass"),
            r"FileNotFoundError.*torch.load\('part.pt'\)",
        ),
        "no_python": ("PYTHON = 'nowhere/python'\ndef restore(dark): ...", "cannot start its PYTHON"),
    }
    for name, (source, _) in failures.items():
        write(root / f"baselines/{name}.py", source)
    write(root / "baselines/talks.py", function.format("print('x'); os.system('echo y'); return dark * 9"))
    scores = l3fbench.run(methods=[*failures, "talks", "he"], metrics="psnr", jobs=jobs, report=False)
    assert set(scores.method[scores.status == "ok"]) == {"talks", "he"}
    for name, (_, reason) in failures.items():
        assert scores.status[scores.method == name].str.contains(f"{name}.*{reason}").all(), (
            scores.status.tolist()
        )


@pytest.fixture
def bare_python(root):
    """An environment that has NumPy and nothing else."""
    venv.create(root / "envs/bare", symlinks=True)
    (site,) = (root / "envs/bare").glob("lib/*/site-packages")
    for part in Path(np.__file__).parents[1].glob("numpy*"):
        (site / part.name).symlink_to(part)
    return site


def test_a_function_runs_in_another_environment(root, bare_python):
    write(bare_python / "only_there.py", "GAIN = 10")
    source = "PYTHON = '../envs/bare/bin/python'\nfrom only_there import GAIN\ndef restore(dark, k=1.0):\n"
    write(root / "baselines/old.py", f"{source}    return dark * GAIN * k")
    assert psnr("old") == {"old": with_gain(10)}
    dark = np.full((1, 1, 8, 8, 3), 0.02, np.float32)
    assert l3fbench.restore(dark, method="old", settings={"k": 2}) == pytest.approx(20 * dark)
    write(bare_python / "only_there.py", "GAIN = 4")
    assert not shown()


def test_a_repository_runs_under_python_3_7_and_pytorch_1_13(root, monkeypatch):
    if not (python := os.environ.get("L3FBENCH_TEST_OLD_PYTHON")):
        pytest.skip("needs L3FBENCH_TEST_OLD_PYTHON, an interpreter with PyTorch 1.13")
    forward = clone_repository(root, monkeypatch)
    function = """
import torch
assert torch.__version__.startswith("1.13") and sys.version_info < (3, 8)
network = Enhancer(args).eval()
def restore(dark):
    with torch.no_grad():
        views = torch.from_numpy(dark).flatten(0, 1).permute(0, 3, 1, 2).cuda()
        return network(views)[1].permute(0, 2, 3, 1).cpu().numpy().reshape(dark.shape)
"""
    write(root / "baselines/theirs.py", f"PYTHON = {python!r}\n{WRAPPER.partition('OUTPUT')[0]}{function}")
    assert psnr("theirs") == {"theirs": by_forward(forward)}
    assert any(name.startswith("package:torch") for name in records(root)[0]["inputs"])
    torch.save({}, "third/repo/weights/best.pt")
    assert not shown()


EXCLUSIVE = """# Stands for a function that uses cupy on a GPU in exclusive-process mode.
import fcntl, os, time
held = []
def restore(dark):
    if not held:
        held.append(open(f"gpu{os.environ['CUDA_VISIBLE_DEVICES']}", "a"))
        fcntl.flock(held[0], fcntl.LOCK_EX | fcntl.LOCK_NB)
    time.sleep(0.2)
    return dark * 9
"""


def test_a_gpu_has_one_process_at_a_time(root, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6")
    monkeypatch.setattr("l3fbench.methods.process._working_gpus", {"cuda:0", "cuda:2"})
    monkeypatch.setattr(Workers, "gpus", lambda _: ["cuda:0", "cuda:2"])
    names = [f"m{number}" for number in range(5)]
    for name in names:
        write(root / f"baselines/{name}.py", EXCLUSIVE)
    assert len(psnr([*names, "he"], jobs=2)) == 6
    assert {path.name for path in root.glob("gpu*")} == {"gpu4", "gpu6"}


def test_a_users_code_never_runs_in_the_calling_process(root):
    write(
        root / "baselines/mine.py",
        "import os\nopen(f'{os.getpid()}.pid', 'w')\n" + NETWORK.format("pass", "pass"),
    )
    script = "import l3fbench, os, sys; l3fbench.run(methods='mine', metrics='psnr', jobs=1, report=False); "
    printed = subprocess.check_output(
        [sys.executable, "-c", script + "print(os.getpid(), 'torch' in sys.modules)"]
    )
    pid, has_torch = printed.decode().split()
    assert has_torch == "False" and list(root.glob("*.pid")) and not (root / f"{pid}.pid").exists()
