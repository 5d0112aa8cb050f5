"""What a method used, and nothing else, decides whether its outputs and weights are current."""

import pytest

import l3fbench
from tests.benchmark.other_code import HEAD, NETWORK, add_network, psnr, root as root, shown, with_gain, write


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
