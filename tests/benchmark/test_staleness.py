"""A report shows what a run from scratch would, or names the rows that it leaves out."""

import random
import re
import shutil
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import l3fbench
from l3fbench.errors import L3FBenchError
from l3fbench.lightfield import to_uint8
from l3fbench.methods.registry import BUILT_IN
from tests.benchmark.running import COUNTING, NETWORK, add_method, calls
from tests.curation.specimens import offered
from tests.training.workspaces import darkened, plane_scene

NET = NETWORK.replace("steps=40", "steps=2")
WITH_HELPER = "import helper\ndef restore(dark):\n    return dark * helper.FACTOR\n"
SCENES = {"a": "train", "b": "train", "c": "train", "x": "test", "y": "test", "z": "test"}


def write_scene(root, name, seed, gain=None):
    views = plane_scene(seed, (3, 3), 32)
    for folder, field in (("gt", to_uint8(views)), ("low", darkened(views, gain or 6 + seed % 7, seed))):
        l3fbench.write(root / "datasets" / "night" / SCENES[name] / folder / f"{name}.npy", field)


@pytest.fixture
def night(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(SCENES):
        write_scene(tmp_path, name, seed)
    add_method(tmp_path, "net", NET)
    add_method(tmp_path, "mine", WITH_HELPER)
    add_method(tmp_path, "helper", "FACTOR = 5")
    return tmp_path


def run(root, methods=None, experiment=None, **options):
    options = {"metrics": ["psnr"], "jobs": 1, "report": False} | options
    return l3fbench.run(experiment, methods=methods, root=root, **options)


def reported(root, caplog, folder=None):
    """The report's means by (protocol, row), and its sentences about rows that it left out."""
    caplog.clear()
    try:
        summary = pd.read_csv(
            l3fbench.report(*filter(None, [folder]), figures=False, root=root) / "tables/summary.csv"
        )
        means = summary.set_index(["protocol", "method"])["mean"].to_dict()
    except L3FBenchError as error:
        assert "Every row is stale" in str(error)
        means = {}
    return means, [each for each in caplog.messages if each.startswith("Left out")]


def names(means):
    return {method for _, method in means}


def renew(cli, notices):
    for command in offered(" ".join(notices)):
        finished = cli(*command, "--no-report", "--jobs", 1)
        assert finished.status == 0, finished.output


def test_the_variants_of_an_edited_network_leave_the_ablation_until_renewed(night, caplog, cli):
    rows = '[[methods]]\nmethod = "net"\n[[methods]]\nmethod = "net"\nname = "thin"\nset = { width = 1 }\n'
    (night / "ablation.toml").write_text(rows)
    folder = night / "reports" / "ablation"
    run(night, experiment=night / "ablation.toml")
    assert names(reported(night, caplog, folder)[0]) == {"net", "thin"} and list(
        folder.glob("tables/ablation_*")
    )
    add_method(night, "net", NET.replace("views * 10", "views * 7"))
    caplog.clear()
    run(night, ["net"], night / "ablation.toml")
    assert "Left out 'thin' on night, because baselines/net.py has changed" in caplog.text
    means, notices = reported(night, caplog, folder)
    assert names(means) == {"net"} and not list(folder.glob("tables/ablation_*"))
    assert "thin" not in "".join(each.read_text() for each in folder.glob("tables/*"))
    assert "Left out &#39;thin&#39;" in (folder / "index.html").read_text()
    renew(cli, notices)
    means, notices = reported(night, caplog, folder)
    assert names(means) == {"net", "thin"} and not notices


def test_rows_fitted_on_other_training_scenes_are_not_ranked_together_even_away_from_the_workspace(
    night, caplog, tmp_path_factory
):
    run(night, ["gain", "he"])
    l3fbench.exclude("night", "a", reason="blurred", root=night)
    run(night, ["lfmerge"])
    away = tmp_path_factory.mktemp("away")
    shutil.copytree(night / "reports" / "results", away / "results")
    for root, folder in ((night, None), (away, away / "results")):
        means, (notice,) = reported(root, caplog, folder)
        assert names(means) == {"he", "lfmerge"}
        assert "'gain'" in notice and "the training scenes in datasets/night have changed" in notice


def test_an_excluded_test_scene_leaves_the_means_and_comes_back(night, caplog):
    scores = run(night, ["gain"]).set_index("scene").value
    l3fbench.exclude("night", "x", reason="a car", root=night)
    assert reported(night, caplog) == ({("3x3", "gain"): pytest.approx(scores[["y", "z"]].mean())}, [])
    assert l3fbench.summarise(root=night)["mean"][0] == pytest.approx(scores[["y", "z"]].mean())
    l3fbench.include("night", "x", reason="no car", root=night)
    assert reported(night, caplog) == ({("3x3", "gain"): pytest.approx(scores.mean())}, [])


def test_when_no_row_stands_no_earlier_table_remains(night, caplog):
    run(night, ["mine"])
    reported(night, caplog)
    add_method(night, "helper", "FACTOR = 6")
    assert reported(night, caplog)[0] == {} and not list(night.glob("reports/results/tables/*"))


@pytest.mark.parametrize(
    ("helper", "source"),
    [
        ("baselines/helper.py", WITH_HELPER),
        (
            "baselines/_parts/scale.py",
            "from _parts import FACTOR\ndef restore(dark):\n    return dark * FACTOR",
        ),
        ("lab/tools.py", "from lab import tools\ndef restore(dark):\n    return dark * tools.FACTOR"),
        ("baselines/late.py", "def restore(dark):\n    import late\n    return dark * late.FACTOR"),
        (
            "third/repo/theirs.py",
            "import sys\ndef restore(dark):\n    sys.path.append('third/repo')\n    import theirs\n"
            "    return dark * theirs.FACTOR",
        ),
        (
            "baselines/computed.py",
            "import importlib\nFACTOR = importlib.import_module('comp' + 'uted').FACTOR\n"
            "def restore(dark):\n    return dark * FACTOR",
        ),
    ],
    ids=["sibling", "package", "workspace", "in a function", "sys.path", "computed name"],
)
def test_an_edited_helper_is_noticed(night, caplog, monkeypatch, helper, source):
    monkeypatch.setattr("sys.path", list(sys.path))
    add_method(night, "mine", source)
    (night / helper).parent.mkdir(parents=True, exist_ok=True)
    if "_parts" in helper:
        (night / "baselines/_parts/__init__.py").write_text("from .scale import FACTOR")
    (night / helper).write_text("FACTOR = 2")
    dim = run(night, ["mine", "he"]).query("method == 'mine'").value.mean()
    (night / helper).write_text("FACTOR = 9")
    means, (notice,) = reported(night, caplog)
    assert names(means) == {"he"} and f"{helper} has changed" in notice
    assert run(night, ["mine"]).value.mean() > dim + 3


def test_helpers_are_not_listed_as_methods(night):
    add_method(night, "sid", "class Block: ...")
    own = [row["name"] for row in l3fbench.catalogue("methods", root=night) if row["fidelity"] == "user"]
    assert own == ["mine", "net"]
    assert l3fbench.catalogue("sid", root=night)[0]["value"] == "SID"


def test_a_comment_or_a_label_neither_retrains_nor_reruns(night, caplog):
    add_method(night, "mine", COUNTING.format(factor=9.0))
    run(night, ["net", "mine"])
    (weights,) = night.glob("baselines/net/*/*.safetensors")
    written = weights.stat().st_mtime_ns
    add_method(night, "net", f'"""Now described."""\n# A remark.\nLABEL = "Ours"\n{NET}')
    add_method(night, "mine", COUNTING.format(factor=9.0) + "# A remark.")
    assert not reported(night, caplog)[1]
    run(night, ["net", "mine"])
    assert weights.stat().st_mtime_ns == written and calls(night) == 3
    assert "Ours" in set(l3fbench.summarise(root=night).label)


@pytest.mark.parametrize(
    "draw",
    ["np.random.rand()", "np.random.default_rng().random()", "random.random()", "torch.rand(1).item()"],
)
def test_a_method_that_draws_random_numbers_repeats_itself(night, draw):
    add_method(
        night, "mine", f"import random, torch, numpy as np\ndef restore(dark):\n    return dark * 9 * {draw}"
    )
    state = random.getstate()
    first = run(night, ["mine"], out=night / "first").value
    assert random.getstate() == state
    l3fbench.cache(clear=True, root=night)
    assert run(night, ["mine"]).value.tolist() == first.tolist()


def test_long_weights_from_other_training_scenes_are_marked(night, caplog):
    run(night, ["net"], steps=5)
    l3fbench.exclude("night", "a", reason="blurred", root=night)
    assert not reported(night, caplog)[0]
    run(night, ["net"])
    assert "outdated weights" in l3fbench.summarise(root=night).marks[0]


def test_changed_outputs_are_stale_unless_they_were_scored_as_another_row(night, caplog, cli):
    def save(gain):
        for scene in "xyz":
            l3fbench.restore(
                night / f"datasets/night/test/low/{scene}.npy",
                night / f"out/{scene}.npy",
                method="gain",
                settings={"gain": gain},
            )

    options = {"dataset": "night", "metrics": ["psnr"], "jobs": 1, "report": False, "root": night}
    save(4)
    l3fbench.score("out", method="first", **options)
    save(6)
    means, notices = reported(night, caplog)
    assert not means and "out/x.npy has changed" in notices[0]
    l3fbench.score("out", method="second", **options)
    assert names(reported(night, caplog)[0]) == {"first", "second"}
    renew(cli, notices)
    assert len(set(reported(night, caplog)[0].values())) == 1


def test_new_alignment_points_outdate_aligned_rows_only(tiny, caplog):
    for protocol in ("3x3", "3x3+aligned"):
        run(tiny, ["gain"], datasets=["synthetic-20"], protocol=protocol)
    dataset = l3fbench.load_dataset("synthetic-20", root=tiny)
    planted = dataset.scene("test-01").planted
    lines = [f"test-01,{x},{y},{x + planted.tx},{y + planted.ty}" for x, y in ((5, 5), (55, 40))]
    (tiny / "points.csv").write_text("\n".join(["scene,dark_x,dark_y,reference_x,reference_y", *lines]))
    l3fbench.align("synthetic-20", points=tiny / "points.csv", root=tiny)
    means, (notice,) = reported(tiny, caplog)
    assert set(means) == {("3x3", "gain")} and "alignment points" in notice


def test_an_upgrade_outdates_nothing_until_a_new_version_joins_the_folder(night, caplog, monkeypatch):
    run(night, ["gamma"], settings={"gamma": 3})
    monkeypatch.setitem(BUILT_IN, "gamma", replace(BUILT_IN["gamma"], version=2))
    assert names(reported(night, caplog)[0]) == {"gamma (gamma=3.0)"}
    run(night, ["gamma"])
    assert names(reported(night, caplog)[0]) == {"gamma"}


def test_results_from_another_workspace_are_not_judged_by_this_ones_files(night, caplog, tmp_path_factory):
    theirs = tmp_path_factory.mktemp("theirs")
    shutil.copytree(night, theirs, dirs_exist_ok=True)
    add_method(theirs, "helper", "FACTOR = 7")
    run(theirs, ["mine"])
    run(night, ["mine"])
    shutil.copytree(theirs / "reports" / "results", night / "reports" / "theirs")
    assert names(reported(night, caplog, night / "reports" / "theirs")[0]) == {"mine"}


@pytest.mark.parametrize("blank", [0, 255])
def test_a_view_that_is_blank_in_both_captures_is_left_out_of_the_means(night, caplog, blank):
    for file in night.glob("datasets/night/test/*/x.npy"):
        field = np.load(file)
        field[0, 0] = blank if field.dtype == np.uint8 else blank / 255
        np.save(file, field)
    dark, reference = (l3fbench.read(night / f"datasets/night/test/{each}/x.npy") for each in ("low", "gt"))
    errors = ((np.clip(8 * dark, 0, 1) - reference) ** 2).mean(axis=(2, 3, 4)).ravel()[1:]
    scores = run(night, ["gain"], settings={"gain": 8}).set_index("scene").value
    assert scores["x"] == pytest.approx(np.mean(-10 * np.log10(errors)), abs=1e-4)
    reported(night, caplog)
    assert (
        "blank are left out of the means: 1 in x"
        in (night / "reports/results/tables/results_3x3.md").read_text()
    )


ROWS = {
    "gain": {"methods": ["gain"]},
    "he": {"methods": ["he"]},
    "mine": {"methods": ["mine"]},
    "net": {"methods": ["net"]},
    "net (width=1)": {"methods": ["net"], "settings": {"width": 1}},
    "reader": {"methods": ["reader"]},
    "other": {"methods": ["other"], "weights": {"other": "other.pt"}},
}


def edit_at_random(root, outside, rng):
    import torch

    dataset = l3fbench.load_dataset("night", root=root)
    scene = rng.choice(dataset.manifest.scenes)
    can_leave = scene.excluded is None and len(dataset.scenes(scene.split)) > 1
    kind = rng.choice(
        [
            "method",
            "helper",
            "weights",
            "split",
            "exclusion",
            "exclusion",
            "files",
            "comment",
            "outside",
            "outside",
        ]
    )
    if kind == "outside":
        name, text = rng.choice([("scale.py", "GAIN = {}"), ("offset.txt", "0.0{}")])
        (outside / name).write_text(text.format(rng.randint(2, 9)))
    elif kind == "method":
        add_method(root, "net", NET.replace("views * 10", f"views * {rng.randint(4, 6)}"))
    elif kind == "helper":
        add_method(root, "helper", f"FACTOR = {rng.randint(4, 6)}")
    elif kind == "weights":
        torch.save(
            {"mix.weight": torch.full((3, 3, 3, 3), rng.random() / 27), "mix.bias": torch.zeros(3)},
            "other.pt",
        )
    elif kind == "split" and can_leave:
        l3fbench.split(
            "night", "train" if scene.split == "test" else "test", scene.name, reason="r", root=root
        )
    elif kind == "exclusion":
        (l3fbench.exclude if can_leave else l3fbench.include)("night", scene.name, reason="r", root=root)
    elif kind == "files":
        write_scene(root, scene.name, rng.randrange(100, 10_000))
        l3fbench.ingest("night", root=root)
    elif kind == "comment":
        add_method(root, "mine", f"{WITH_HELPER}# {rng.random()}")


@pytest.mark.parametrize("seed", range(4))
def test_after_any_edits_a_row_is_as_from_scratch_or_is_named(night, caplog, cli, tmp_path_factory, seed):
    import torch

    add_method(night, "other", NET)
    torch.save({"mix.weight": torch.full((3, 3, 3, 3), 0.03), "mix.bias": torch.zeros(3)}, "other.pt")
    rng, made, outside = random.Random(seed), set(), tmp_path_factory.mktemp("outside")
    (outside / "scale.py").write_text("GAIN = 8")
    (outside / "offset.txt").write_text("0")
    reader = (
        f"import sys\nsys.path.append({str(outside)!r})\ndef restore(dark):\n    from scale import GAIN\n"
    )
    add_method(
        night, "reader", f"{reader}    return dark * GAIN + float(open(sys.path[-1] + '/offset.txt').read())"
    )

    def from_scratch():
        fresh = tmp_path_factory.mktemp("fresh")
        for folder, ignored in (("datasets", ()), ("baselines", ("net", "__pycache__"))):
            shutil.copytree(night / folder, fresh / folder, ignore=shutil.ignore_patterns(*ignored))
        return {
            (protocol, name): pytest.approx(
                run(fresh, protocol=protocol, **ROWS[name]).value.mean(), abs=1e-6
            )
            for protocol, name in made
        }

    for _ in range(3):
        for _ in range(2):
            protocol, name = (
                rng.choice(["3x3", "3x3", "single"]),
                rng.choice(list(ROWS)) if made else "reader",
            )
            run(night, protocol=protocol, **ROWS[name])
            made.add((protocol, name))
            edit_at_random(night, outside, rng)
        (means, notices), expected = reported(night, caplog), from_scratch()
        named = {
            (re.search(r"--protocol (\S+)", each)[1], re.search("'(.*?)' on", each)[1]) for each in notices
        }
        assert means == {row: expected[row] for row in made - named}
        for unrelated in ("scale.py", "offset.txt", "third/helper.py", "third/net.py"):
            (night / unrelated).parent.mkdir(exist_ok=True)
            (night / unrelated).write_text(f"GAIN = FACTOR = {rng.random()}")
        assert reported(night, caplog) == (means, notices)
    renew(cli, notices)
    assert reported(night, caplog) == (expected, [])
