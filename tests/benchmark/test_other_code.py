"""Methods with the habits of published code score as they do in a plain script, and fail alone."""

import json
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
from tests.training.workspaces import make_dataset

HEAD = "import sys\nfrom pathlib import Path\nROOT = Path(__file__).parents[1]\n"
NETWORK = """
import torch
from torch import nn
from torch.nn import functional as F
QUICK_RECIPE = dict(steps=3, patch=16)
SEEN = {{}}
class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.middle, self.last = (nn.Conv2d(*n, 3, 1, 1) for n in ((3, 32), (32, 32), (32, 3)))
        {}
    def forward(self, x):
        h = self.first(10 * x).relu()
        {}
        return 10 * x + 0.2 * self.last(h)
"""


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.fixture
def root(tmp_path, monkeypatch):
    make_dataset(tmp_path / "ws", grid=(1, 1), test=2, size=48)
    monkeypatch.chdir(tmp_path / "ws")
    return tmp_path / "ws"


def psnr(methods, **options):
    scores = l3fbench.run(methods=methods, **{"metrics": "psnr", "jobs": 1, "report": False} | options)
    assert set(scores.status) == {"ok"}, scores.status.tolist()
    return scores.groupby("method").value.mean().to_dict()


def plain_psnr(restore):
    """By a script that knows nothing of l3fbench."""
    values = []
    for number in (2, 3):
        dark, truth = (np.load(f"datasets/tiny/test{number}{end}.npy")[0, 0] / 255 for end in ("-dark", ""))
        values.append(-10 * np.log10(np.mean((np.clip(restore(dark.astype("f")), 0, 1) - truth) ** 2)))
    return pytest.approx(np.mean(values), abs=1e-3)


def with_gain(gain):
    return plain_psnr(lambda dark: gain * dark)


def by_forward(module):
    return plain_psnr(
        lambda dark: module(torch.tensor(dark).movedim(-1, 0)[None])[0].movedim(0, -1).detach().numpy()
    )


def shown():
    return set(l3fbench.summarise().method)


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


@pytest.mark.parametrize(
    ("file", "arguments", "gain"),
    [
        ("baselines/near.txt", ", name='near.txt'", "float((ROOT / 'baselines' / name).read_text())"),
        ("run7/gain.txt", ", model='run7'", "float(open(model + '/gain.txt').read())"),
        ("../elsewhere.txt", "", "float(np.loadtxt(ROOT / '..' / 'elsewhere.txt'))"),
        ("arch/net.py", ", arch='net'", "importlib.import_module('arch.' + arch).GAIN"),
        ("threaded.txt", "", "float(ThreadPoolExecutor().submit(Path('threaded.txt').read_text).result())"),
        ("native.txt", ", name=Path('native.txt')", "float(subprocess.check_output(['cat', name]))"),
        (
            "model/native.txt",
            ", model='model'",
            "float(subprocess.check_output(['cat', 'model/native.txt']))",
        ),
        (
            "baselines/listed.txt",
            "",
            "float(subprocess.check_output(['cat', ROOT / 'baselines' / DEPENDS[0]]))",
        ),
    ],
)
def test_an_edit_to_whatever_it_read_is_not_answered_from_the_cache(root, file, arguments, gain):
    imports = "import importlib, subprocess, numpy as np\nfrom concurrent.futures import ThreadPoolExecutor\n"
    listed = "DEPENDS = ['listed.txt']\n" * ("listed" in file)
    write(
        root / "baselines/mine.py",
        f"{HEAD}{imports}{listed}def restore(dark{arguments}):\n    return dark * {gain}",
    )
    for value in (8, 4):
        write(root / file, f"GAIN = {value}" if file.endswith(".py") else str(value))
        assert value == 8 or not shown()
        assert psnr("mine") == psnr("mine", out=f"new{value}") == {"mine": with_gain(value)}


@pytest.mark.parametrize(
    "gain", ["9 if os.path.exists('runs/9.txt') else 4", "int(max(Path('runs').glob('*.txt')).stem)"]
)
def test_a_new_file_that_it_looked_for_counts_and_its_own_log_does_not(root, gain):
    write(root / "runs/4.txt", "")
    log = "open('log.txt', 'a').write('x'); open('log.txt').read()"
    write(
        root / "baselines/mine.py",
        f"{HEAD}import os\ndef restore(dark):\n    {log}\n    return dark * ({gain})",
    )
    assert psnr("mine") == psnr("mine") == {"mine": with_gain(4)} and (root / "log.txt").read_text() == "xx"
    write(root / "runs/9.txt", "")
    assert not shown() and psnr("mine") == {"mine": with_gain(9)}


def test_a_wrapper_that_calls_a_script_through_fixed_files_is_scored_rightly_and_stays_current(root):
    write(root / "exp/4.gain", "4")
    source = """
import glob, subprocess, time, numpy as np
def restore(dark):
    np.save("exp/in.npy", dark * float(open(max(glob.glob("exp/*.gain"))).read()))
    time.sleep(0.3)
    subprocess.run(["cp", "exp/in.npy", "out.npy"])
    return np.load("out.npy")
"""
    write(root / "baselines/mine.py", source)
    assert psnr("mine", jobs=2) == {"mine": with_gain(4)} and shown() == {"mine"}
    write(root / "exp/9.gain", "9")
    assert not shown() and psnr("mine") == {"mine": with_gain(9)}


def test_an_installed_package_counts_by_its_version(root, monkeypatch):
    site = root.parent / "site-packages"
    monkeypatch.syspath_prepend(site)
    write(root / "baselines/mine.py", "def restore(dark):\n    import lab\n    return dark * lab.GAIN")
    for version, gain in ((1, 10), (2, 4)):
        write(site / "lab.py", f"GAIN = {gain}")
        write(site / "lab.dist-info/METADATA", f"Name: lab\nVersion: {version}\n")
        write(site / "lab.dist-info/RECORD", "lab.py,,\n")
        assert version == 1 or not shown()
        assert psnr("mine") == {"mine": with_gain(gain)}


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


def add_network(root, name, init="pass", step="pass"):
    write(root / f"baselines/{name}.py", NETWORK.format(init, step))
    torch.manual_seed(0)
    module = runpy.run_path(f"baselines/{name}.py")["Network"]()
    torch.save(module.state_dict(), f"{name}.pt")
    return module.eval()


def test_a_network_scores_as_its_plain_seeded_forward(root):
    expected = {}
    for name, habit in HABITS.items():
        module = add_network(root, name, *habit)
        expected[name] = by_forward(lambda x, module=module: (torch.manual_seed(0), module(x))[1])
    assert psnr(list(HABITS), weights={name: f"{name}.pt" for name in HABITS}) == expected
    counted = {row["method"]: row["operations"] for row in records(root)}
    assert counted["by_value"] == counted["cached"] == 2 * 3 * 32 * 9 * 48 * 48


def records(root):
    return json.loads((root / "reports/results/run.json").read_text())["methods"]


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


REPOSITORY = {
    "options.py": "import argparse\nparser = argparse.ArgumentParser()\n"
    "parser.add_argument('--scale', default=0.2)\nargs = parser.parse_args()",
    "model.py": """
import os, torch
from torch import nn
os.environ["CUDA_VISIBLE_DEVICES"] = "3"
class Enhancer(nn.Module):
    def __init__(self, args):
        super().__init__()
        self.scale, self.layer = args.scale, nn.Conv2d(3, 3, 3, padding=1).cuda()
        assert os.path.exists("./weights/best.pt")
        saved = torch.load("./weights/best.pt")
        self.gain = saved["opts"].gain
        self.layer.load_state_dict(saved["state"])
    def forward(self, x):
        from utils import zeros
        return None, self.gain * x.to("cuda:1") + self.scale * self.layer(x.cuda()) + zeros()
""",
    "utils.py": "import torch\ndef zeros():\n"
    "    return torch.zeros(1, device='cuda') + torch.zeros(1).type(torch.cuda.FloatTensor)",
}
WRAPPER = f"""{HEAD}import os
os.chdir(ROOT / "third/repo")
sys.path.insert(0, os.getcwd())
from model import Enhancer
from options import args
OUTPUT = 1
def Network():
    return Enhancer(args)
"""


def clone_repository(root, monkeypatch):
    for name, text in REPOSITORY.items():
        write(root / "third/repo" / name, text)
    torch.manual_seed(0)
    layer = torch.nn.Conv2d(3, 3, 3, padding=1)
    (root / "third/repo/weights").mkdir()
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda _: "cuda:0")
        torch.save({"opts": Namespace(gain=10), "state": layer.state_dict()}, "third/repo/weights/best.pt")
    write(root / "baselines/theirs.py", WRAPPER)
    return lambda x: 10 * x + 0.2 * layer(x)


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


def test_weights_depend_on_what_their_training_used_and_on_nothing_else(root):
    add_network(root, "mine")
    step = "    def training_step(self, dark, truth, step):\n        from loss import POWER\n"
    write(
        root / "baselines/mine.py",
        NETWORK.format("pass", "pass") + step + "        return (self(dark) - truth).abs().pow(POWER).mean()",
    )
    write(root / "baselines/loss.py", "POWER = 1")
    first = psnr("mine")
    (weights,) = root.rglob("*.safetensors")
    written = weights.stat().st_mtime_ns
    write(root / "third/other/loss.py", "POWER = 3")
    assert shown() == {"mine"} and psnr("mine") == first and weights.stat().st_mtime_ns == written
    write(root / "baselines/loss.py", "POWER = 2")
    assert not shown() and psnr("mine") != first


def test_a_module_that_became_a_package_with_other_code_renews_the_weights(root):
    write(root / "baselines/mine.py", "from arch import Network, QUICK_RECIPE")
    write(root / "arch.py", NETWORK.format("pass", "pass"))
    first = l3fbench.train("mine", "tiny").card
    (root / "arch.py").unlink()
    write(root / "arch/__init__.py", NETWORK.format("pass", "h = h * 2"))
    assert l3fbench.train("mine", "tiny").card.curve != first.curve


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
