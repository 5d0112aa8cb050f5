"""Methods with the habits of published code, and the scores that a plain script gives them."""

import json
import runpy
from argparse import Namespace

import numpy as np
import pytest
import torch

import l3fbench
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


def add_network(root, name, init="pass", step="pass"):
    write(root / f"baselines/{name}.py", NETWORK.format(init, step))
    torch.manual_seed(0)
    module = runpy.run_path(f"baselines/{name}.py")["Network"]()
    torch.save(module.state_dict(), f"{name}.pt")
    return module.eval()


def records(root):
    return json.loads((root / "reports/results/run.json").read_text())["methods"]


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
