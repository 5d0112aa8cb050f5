"""Releases of results: an author writes one, and a stranger checks it and builds on it."""

import getpass
import json
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import l3fbench
from l3fbench.publishing.checksums import write_checksums
from l3fbench.storage.hashing import hash_file
from l3fbench.training.card import load_card
from tests.benchmark.running import COUNTING, NETWORK, add_method, calls, run
from tests.benchmark.test_user_metrics import add_metric
from tests.training.workspaces import SMALL_L3FNET

MAE = "HIGHER_IS_BETTER = False\nLABEL = 'MAE'\ndef score(a, b): return abs(a - b).mean()"
LOOKUP = """
def restore(dark, file="", note=""):
    with open(file) as opened:
        return dark * float(opened.read())
"""


@pytest.fixture(scope="module")
def author(_tiny_workspace, tmp_path_factory):
    """A workspace whose user has trained, run and released as `paper`, without a cache to draw on."""
    root = tmp_path_factory.mktemp("author")
    shutil.copytree(_tiny_workspace, root, dirs_exist_ok=True)
    add_method(root, "net", "from sizes import STEPS\n" + NETWORK.replace("steps=40", "steps=STEPS"))
    add_method(root, "sizes", "STEPS = 2")
    add_method(root, "lookup", LOOKUP)
    add_method(root, "edited", COUNTING.format(factor=3))
    add_method(root, "broken", "def restore(dark): raise OSError(__file__)")
    (root / "baselines" / "factor.txt").write_text("17.3")
    settings = {"lookup.file": str(root / "baselines" / "factor.txt"), "lookup.note": "by jdoe in /srv/lab"}
    run(root, ["gain", "net", "lookup", "edited", "broken"], metrics=["psnr", "ssim"], settings=settings)
    add_method(root, "edited", COUNTING.format(factor=4))
    l3fbench.cache(clear=True, root=root)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(getpass, "getuser", lambda: "jdoe")
        l3fbench.release(root / "reports" / "results", root / "paper", models=True, licence="CC0", root=root)
    return root


@pytest.fixture
def stranger(author, tmp_path):
    """A workspace with only the release, and the same pixels in other files under another name."""
    datasets = shutil.copytree(author / "datasets", tmp_path / "datasets")
    for other in ("synthetic-50", "synthetic-100"):
        shutil.rmtree(datasets / other)
    file = (datasets / "synthetic-20").rename(datasets / "night") / "manifest.json"
    manifest = json.loads(file.read_text()) | {"name": "night"}
    for source in (scene["dark"] for scene in manifest["scenes"]):
        with (file.parent / source["path"]).open("ab") as capture:
            capture.write(b"other metadata")
        source["sha256"] = hash_file(file.parent / source["path"])
    file.write_text(json.dumps(manifest))
    shutil.copytree(author / "paper", tmp_path / "paper")
    return tmp_path


def edit(release, name, change):
    (release / name).write_text(change((release / name).read_text()))
    write_checksums(release)


def test_a_release_holds_nothing_stale_or_private(author):
    release = author / "paper"
    lookup = "lookup (file=./baselines/factor.txt note=by [user] in [path])"
    assert set(pd.read_csv(release / "scores.csv").method) == {"gain", "net", lookup}
    files = [file for file in release.rglob("*") if file.is_file()]
    for secret in (str(author), author.name, "jdoe", "/srv"):
        assert not [file for file in files if secret.encode() in file.read_bytes() or secret in file.name]
    assert not [file for file in files if "reference" in file.name or "dark-" in file.name]
    assert not load_card(release / "models" / "weights" / "synthetic-20" / "net.safetensors").thumbnails
    with Image.open(release / "outputs" / "synthetic-20" / "net" / "test-01.png") as mosaic:
        assert mosaic.size == (3 * 64, 3 * 48)
    assert "| Method | PSNR (dB) ↑ | SSIM ↑ |" in (release / "README.md").read_text()


def test_a_stranger_verifies_adds_a_metric_and_compares(author, stranger, cli):
    verified = cli("verify", "paper")
    assert verified.status == 0 and "12 scores were computed again" in verified.output, verified.output

    add_metric(stranger, "mae", MAE)
    scored = cli("score", "paper", "--metrics", "psnr,mae", "--out", "theirs", "--no-report", "--jobs", 1)
    assert scored.status == 0, scored.output
    add_method(stranger, "mine", COUNTING.format(factor=15))
    run(stranger, ["mine", "gain"], datasets=["night"], metrics=["psnr", "mae"])
    folder = l3fbench.report("reports/results", "paper", "theirs", against="net", figures=False)
    summary = pd.read_csv(folder / "tables" / "summary.csv").set_index(["label", "metric"])
    assert set(summary.dataset) == {"night"} and set(summary.protocol) == {"3x3"}
    assert len(summary.method.unique()) == 4
    stated = l3fbench.summarise(root=author).set_index(["method", "metric"])["mean"]
    assert summary["mean"]["net [paper]", "psnr"] == pytest.approx(stated["net", "psnr"], abs=0.005)
    assert summary["mean"]["net [paper]", "mae"] > summary["mean"]["mine", "mae"] > 0
    assert r"net \[paper\]" in (folder / "tables" / "paired_night_3x3.md").read_text()

    l3fbench.report("reports/results", "paper", methods=["net", "mine"], metrics=["psnr"])
    assert list((folder / "figures").glob("comparison*.png"))
    assert calls(stranger) == 2 and not list(stranger.glob("baselines/*/*/*.safetensors"))
    assert l3fbench.verify("paper").passed

    # Rows of one name stay apart if no score in common shows them to be the same.
    run(stranger, ["gain"], datasets=["night"], metrics=["mse"], out=stranger / "other")
    summary = pd.read_csv(
        l3fbench.report("other", "theirs", out="apart", figures=False) / "tables" / "summary.csv"
    )
    assert {"Gain", "Gain [paper]"} <= set(summary.label)


def test_the_models_run_as_the_readme_says(author, stranger, cli):
    shutil.rmtree(stranger / "datasets")
    shutil.copytree(author / "datasets", stranger / "datasets")
    shutil.copytree(stranger / "paper" / "models", stranger, dirs_exist_ok=True)
    for line in (stranger / "paper" / "README.md").read_text().splitlines():
        if line.startswith("l3fbench run"):
            finished = cli(*shlex.split(line)[1:], "--metrics", "psnr", "--no-report", "--jobs", 1)
            assert finished.status == 0, finished.output
    again, stated = (l3fbench.summarise(each).query("metric == 'psnr'") for each in (None, "paper"))
    assert sorted(again["mean"]) == pytest.approx(sorted(stated["mean"]), abs=1e-4)


@pytest.mark.parametrize("fraud", ["value", "line", "row", "readme", "spelling", "conditions"])
def test_an_edit_with_its_checksum_mended_fails(author, tmp_path, fraud):
    release = shutil.copytree(author / "paper", tmp_path / "paper")
    scores = pd.read_csv(release / "scores.csv", dtype={"seed": str})
    line = scores.query("method == 'net' and metric == 'psnr'").index[0]
    scores.loc[line, "value"] += 0.01 * (fraud in ("value", "spelling", "conditions"))
    added = scores.query("method == 'gain'").assign(method="net2")
    scores = {"line": scores.drop(line), "row": pd.concat([scores, added])}.get(fraud, scores)
    edit(release, "scores.csv", lambda _: scores.to_csv(index=False))
    if fraud == "spelling":
        for name in ("scores.csv", "views.csv", "run.json"):
            edit(release, name, lambda text: text.replace("3x3", "3X3"))
    if fraud == "conditions":
        record = json.loads((release / "run.json").read_text())
        record["conditions"] = [each | {"sha256": "another"} for each in record["conditions"]]
        edit(release, "run.json", lambda _: json.dumps(record))
    if fraud == "readme":
        edit(release, "README.md", lambda text: text.replace("| net", "| net 99.9"))
    found = l3fbench.verify(release, root=author)
    assert not (found.passed or found.changed)
    assert found.differing[0].startswith("the tables of README" if fraud == "readme" else "'net")


@pytest.mark.parametrize("fraud", ["one hash", "all hashes", "metric", "label", "protocol", "takes"])
def test_an_edit_that_keeps_scores_from_being_computed_again_fails(author, tmp_path, cli, fraud):
    release = shutil.copytree(author / "paper", tmp_path / "paper")
    record = json.loads((release / "run.json").read_text())
    (dataset,) = record["datasets"]
    for scene in {"one hash": ["test-01"], "all hashes": list(dataset["scenes"])}.get(fraud, ()):
        dataset["scenes"][scene] = dataset["pixels"][scene] = "0" * 64
    dataset["take_of"] = {"test-02": "test-01"} if fraud == "takes" else {}
    edit(release, "run.json", lambda _: json.dumps(record))
    words = {"metric": ("ssim", "ssim2"), "label": ("SSIM", "LPIPS"), "protocol": ("3x3", "ours")}
    for name in ("run.json", "scores.csv", "views.csv", "README.md") if fraud in words else ():
        edit(release, name, lambda text: text.replace(*words[fraud]))
    finished = cli("verify", release, "--root", author)
    assert finished.status == 1 and "unconfirmed: " in finished.output, finished.output


def test_without_the_dataset_the_scores_are_called_not_verified(author, tmp_path, cli):
    release = shutil.copytree(author / "paper", tmp_path / "paper")
    finished = cli("verify", release)
    assert finished.status == 0 and "no dataset" in finished.output
    assert finished.output.splitlines()[-1].startswith("NOT VERIFIED: 12 of its 12 scores")
    # Naming another version excuses no edit of the tables.
    edit(
        release, "README.md", lambda text: text.replace("l3fbench 0.", "l3fbench 9.").replace("| net", "| a")
    )
    assert cli("verify", release).status == 1


def test_verify_runs_none_of_the_releases_code(author, tmp_path):
    release = shutil.copytree(author / "paper", tmp_path / "paper")
    shutil.copytree(author / "datasets", release / "datasets")
    add_metric(release, "ssim2", f"open({str(tmp_path / 'ran')!r}, 'w')\n{MAE}")
    edit(release, "scores.csv", lambda text: text.replace("ssim", "ssim2"))
    assert "inside the release" in l3fbench.verify(release, root=release).unchecked[0]
    assert "ssim2" in l3fbench.verify(release, root=author).unconfirmed[0]
    assert not (tmp_path / "ran").exists()


def test_an_amplification_that_a_network_reports_does_not_keep_a_release_from_passing(tiny):
    run(tiny, ["l3fnet-gamma"], steps=1, settings=SMALL_L3FNET, protocol="single")
    found = l3fbench.verify(l3fbench.release("reports/results", tiny / "paper", root=tiny), root=tiny)
    assert "amplification" in (tiny / "paper" / "scores.csv").read_text()
    assert found.passed and found.rescored == found.stated == 2


def test_names_in_a_release_lead_nowhere_outside_it(author, stranger):
    release, outside = stranger / "paper", stranger / "outside"
    shutil.copytree(release / "outputs" / "synthetic-20" / "net", outside)
    (outside / "secret.bib").write_text("@misc{secret, title={Secret}}")
    (release / "report.json").write_text(json.dumps({"bib": "../outside/secret.bib"}))
    record = json.loads((release / "run.json").read_text())
    for row in record["methods"]:
        row |= {"label": "../../label", "inputs": {"training:../outside": "0"}}
    record["datasets"][0]["folder"] = "../outside"
    edit(release, "run.json", lambda _: json.dumps(record).replace('"gain"', '"../../../../escaped"'))
    edit(release, "scores.csv", lambda text: text.replace(",gain,", ",../../../../escaped,"))
    folder = l3fbench.report(release, figures=False, root=stranger)
    assert "Secret" not in "".join(file.read_text() for file in folder.glob("*.bib"))
    assert not list(stranger.parent.rglob("escaped"))

    next(row for row in record["methods"] if row["method"] == "net")["outputs"] = "../../../outside"
    edit(release, "run.json", lambda _: json.dumps(record))
    with pytest.raises((l3fbench.L3FBenchError, OSError), match="paper/outputs/synthetic-20/outside-"):
        l3fbench.score(release, root=stranger, jobs=1)

    (release / "outputs" / "link").symlink_to(outside)
    for command in (l3fbench.verify, l3fbench.score, l3fbench.report):
        with pytest.raises(l3fbench.L3FBenchError, match="link out of the release"):
            command(release, root=stranger)


def test_further_protocols_score_as_the_method_itself_would(tiny, caplog):
    outputs = tiny / "saved"
    for scene in l3fbench.load_dataset("synthetic-20", root=tiny).scenes("test"):
        dark = l3fbench.read(tiny / f"datasets/synthetic-dataset/jpeg/test/1_20/{scene.name}.jpg")
        l3fbench.write(outputs / f"{scene.name}.npy", np.clip(dark * 19.3, 0, 1))
    options = {"metrics": ["psnr", "ssim"], "root": tiny, "jobs": 1, "report": False}
    l3fbench.score(outputs, dataset="synthetic-20", method="saved", protocol="l3f", grid=(10, 10), **options)
    for protocol in ("7x7", "7x7+luma"):
        run(tiny, ["gamma"], protocol=protocol)
    with caplog.at_level("INFO"):
        release = l3fbench.release(tiny / "reports" / "results", tiny / "paper", root=tiny)
    assert "3.0 MB" in caplog.text
    assert sorted(each.name for each in (release / "outputs" / "synthetic-20").iterdir()) == [
        "gamma",
        "saved",
    ]
    # The depth of a PNG stands in its 25th byte.
    assert [next(release.glob(f"outputs/*/{row}/*")).read_bytes()[24] for row in ("saved", "gamma")] == [
        8,
        16,
    ]

    for protocol in ("pfinet", "dcunet", "2x4+matched"):
        cut = l3fbench.score(release, protocol=protocol, out=tiny / "cut", **options)
        direct = run(tiny, ["gamma"], protocol=protocol, out=tiny / "direct", metrics=["psnr", "ssim"])
        assert set(cut.method) == {"gamma"} and "need +8bit" in caplog.text
        assert np.all(np.abs(cut.value - direct.value) < np.where(cut.metric == "psnr", 0.005, 0.0005))
    with pytest.raises(l3fbench.UsageError, match=r"has a row '(gamma|saved)'"):
        l3fbench.score(release, out=tiny / "reports" / "results", **options)
    with pytest.raises(l3fbench.UsageError, match="is a release"):
        run(tiny, ["gamma"], out=release)


def test_outputs_that_do_not_give_the_scores_back_are_not_released(tiny):
    add_method(tiny, "fickle", "import os\ndef restore(dark): return dark * float(os.environ['FACTOR'])")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FACTOR", "10")
        run(tiny, ["fickle"])
        patch.setenv("FACTOR", "11")
        assert l3fbench.release(tiny / "reports" / "results", tiny / "cached", root=tiny).exists()
        l3fbench.cache(clear=True, root=tiny)
        with pytest.raises(l3fbench.L3FBenchError, match=r"'fickle'.*does not repeat itself"):
            l3fbench.release(tiny / "reports" / "results", tiny / "paper", root=tiny)
    assert not (tiny / "paper").exists()


def test_seeds_and_a_metric_of_the_authors_are_released(tiny):
    add_method(tiny, "noisy", "import numpy as np\ndef restore(dark): return dark * np.random.uniform(5, 9)")
    add_metric(tiny, "mae", MAE)
    l3fbench.exclude("synthetic-20", ["test-02"], reason="blurred", root=tiny)
    scores = run(tiny, ["noisy"], seeds=[0, 1], metrics=["mae"])
    release = l3fbench.release("reports/results", tiny / "paper", models=True, root=tiny)
    assert (release / "models" / "metrics" / "mae.py").read_text() == MAE
    assert l3fbench.verify(release, root=tiny).rescored == 2
    again = l3fbench.score(release, metrics=["mae"], report=False, jobs=1, root=tiny)
    assert list(again.seed) == [0, 1] and list(again.value) == pytest.approx(list(scores.value), abs=1e-5)

    add_metric(tiny, "mae", MAE + " * 2")
    assert "defined otherwise" in l3fbench.verify(release, root=tiny).unconfirmed[0]
    add_metric(tiny, "mae", f"{MAE}  # see {tiny}/notes")
    with pytest.raises(l3fbench.L3FBenchError, match=r"stands in metrics/mae\.py"):
        l3fbench.release("reports/results", tiny / "second", models=True, root=tiny)


def test_models_hold_no_data_no_hidden_file_and_no_login_name(tiny, monkeypatch):
    files = [tiny / ".env", tiny / "empty.txt", tiny / "datasets" / "template.bin"]
    for file in files:
        file.touch()
    reads = "def restore(dark, files=''):\n    [open(each).read() for each in files.split()]\n    return dark"
    add_method(tiny, "jdoe_net", reads)
    run(tiny, ["jdoe_net"], settings={"files": " ".join(map(str, files))})
    monkeypatch.setattr(getpass, "getuser", lambda: "jdoe")
    with pytest.raises(l3fbench.L3FBenchError, match=r"login name.*jdoe_net\.py"):
        l3fbench.release("reports/results", tiny / "paper", models=True, root=tiny)
    release = l3fbench.release("reports/results", tiny / "paper", models=True, keep_metadata=True, root=tiny)
    copied = {file.name for file in (release / "models").rglob("*")}
    assert copied == {
        "baselines",
        "jdoe_net.py",
        "empty.txt",
    }
    assert "--methods jdoe_net" in (release / "README.md").read_text()


def test_releases_alone_make_a_leaderboard(author, tmp_path):
    for name in ("first", "second"):
        shutil.copytree(author / "paper", tmp_path / name)
    edit(
        tmp_path / "second",
        "run.json",
        lambda text: text.replace('"precision": "fp32"', '"precision": "bf16"'),
    )
    # The second author's files of the same scenes have other metadata, and so other hashes.
    scene = json.loads((tmp_path / "second" / "run.json").read_text())["datasets"][0]["scenes"]["test-01"]
    edit(tmp_path / "second", "run.json", lambda text: text.replace(scene, "0" * 64))
    folder = l3fbench.report(tmp_path / "first", tmp_path / "second", figures=False, root=tmp_path)
    page = (folder / "index.html").read_text()
    assert "net [first]" in page and "net [second]" in page and str(tmp_path) not in page
    assert set(pd.read_csv(folder / "tables" / "summary.csv").dataset) == {"synthetic-20"}
