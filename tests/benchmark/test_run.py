import shutil
import subprocess
import sys
from dataclasses import replace

import pandas as pd
import pytest

import l3fbench
from l3fbench.errors import L3FBenchError, UsageError
from l3fbench.methods.registry import BUILT_IN
from tests.benchmark.running import COUNTING, NETWORK, add_method, calls, edit_manifest, run, saved


def test_the_files_of_the_contract(tiny, cli):
    finished = cli("run", "--methods", "gain,he", "--datasets", "synthetic-50", "--jobs", 1)
    assert finished.status == 0, finished.output
    assert "synthetic-50, protocol l3f" in finished.output and "synthetic" in finished.output
    folder = tiny / "reports" / "results"
    scores, views = pd.read_csv(folder / "scores.csv"), pd.read_csv(folder / "views.csv")
    assert list(scores) == ["dataset", "scene", "method", "protocol", "metric", "value", "status", "seed"]
    assert set(scores.metric) == {"psnr", "ssim", "mse", "depth-mae", "epi-ssim"}
    assert set(scores.scene) == {"test-01", "test-02"} and set(scores.status) == {"ok"}
    assert set(views.row) == set(views.column) == set(range(1, 9))
    key = ["scene", "method", "metric"]
    means = views.groupby(key).value.mean()
    assert means.to_numpy() == pytest.approx(scores.set_index(key).value[means.index].to_numpy())
    assert any("\\toprule" in table.read_text() for table in folder.glob("tables/*.tex"))
    assert list(folder.glob("figures/*.png")) and (folder / "index.html").exists()


def test_runs_add_up_and_a_new_metric_reruns_no_method(tiny):
    add_method(tiny, "mine", COUNTING.format(factor=9.0))
    first = run(tiny, ["mine"])
    run(tiny, ["mine", "gain"], metrics=["ssim"])
    assert calls(tiny) == 2
    rows = {(method, metric) for method, metric in saved(tiny).scores[["method", "metric"]].to_numpy()}
    assert rows == {("mine", "psnr"), ("mine", "ssim"), ("gain", "ssim")}
    l3fbench.cache(clear=True, root=tiny)
    pd.testing.assert_frame_equal(run(tiny, ["mine"]), first)
    assert calls(tiny) == 2


def test_without_a_cache_the_scores_are_the_same(tiny, monkeypatch):
    cached = run(tiny, ["gain"], protocol="l3f")
    l3fbench.cache(clear=True, root=tiny)
    monkeypatch.setenv("L3FBENCH_CACHE_GB", "0")
    assert run(tiny, ["gain"], protocol="l3f", out=tiny / "other").value.tolist() == cached.value.tolist()


def test_a_variant_gets_its_own_row(tiny):
    run(tiny, ["gamma"], settings={"gamma.gamma": "2.2"})
    run(tiny, ["gamma"], settings={"gamma.gamma": "4"})
    records = {record.method: record for record in saved(tiny).run.methods}
    assert {name: record.changes for name, record in records.items()} == {
        "gamma": {},
        "gamma (gamma=4.0)": {"gamma": 4.0},
    }


def test_a_changed_image_is_never_answered_from_the_cache(tiny):
    run(tiny, ["gain"])
    level = tiny / "datasets" / "synthetic-dataset" / "jpeg" / "test"
    shutil.copy(level / "1_50" / "test-01.jpg", level / "1_20" / "test-01.jpg")
    with pytest.raises(L3FBenchError, match=r"test-01\.jpg has changed"):
        run(tiny, ["gain"])


def test_an_excluded_scene_leaves_every_method(tiny):
    run(tiny, ["gain", "gamma"])
    edit_manifest(tiny, lambda scenes: scenes["test-01"].update(excluded="moved"))
    run(tiny, ["gain"])
    results = saved(tiny)
    assert set(results.scores.scene) == set(results.views.scene) == set(results.costs.scene) == {"test-02"}
    assert results.run.datasets[0].excluded == {"test-01": "moved"}


def test_swapped_references_do_not_reach_a_table(tiny):
    def swap(scenes):
        first, second = scenes["test-01"], scenes["test-02"]
        first["reference"], second["reference"] = second["reference"], first["reference"]

    edit_manifest(tiny, swap)
    with pytest.raises(L3FBenchError, match="test-01"):
        run(tiny, ["gain"])
    assert not (tiny / "reports" / "results" / "scores.csv").exists()


def test_transposed_views_get_no_score_that_relies_on_parallax(tiny):
    edit_manifest(tiny, lambda scenes: scenes["test-01"].update(orientation={"transpose": True}))
    scores = run(tiny, ["gain", "lfmerge"], metrics=["psnr", "depth-mse"])
    status = scores[scores.scene == "test-01"].set_index(["method", "metric"]).status
    assert status["gain", "psnr"] == "ok"
    assert "view axes" in status["gain", "depth-mse"] and "view axes" in status["lfmerge", "psnr"]


@pytest.mark.parametrize("method", ["gain", "net"])
def test_nothing_is_learnt_from_a_test_scene_in_another_dataset(tiny, method):
    add_method(tiny, "net", NETWORK)
    source = l3fbench.load_dataset("synthetic-50", root=tiny)
    for role, folder in (("dark", "low"), ("reference", "gt")):
        views = source.field(source.scene("test-02"), role, (3, 3))
        l3fbench.write(tiny / "datasets" / "other" / "train" / folder / "a.npy", views)
        views = source.field(source.scene("train-01"), role, (3, 3))
        l3fbench.write(tiny / "datasets" / "other" / "test" / folder / "b.npy", views)
    scores = run(tiny, [method], train_on=["other"])
    assert scores.status.str.contains("'test-02' of synthetic-20 is the training scene 'a' of other").all()
    assert not list(tiny.rglob("*.safetensors"))


def test_whatever_makes_a_variant_is_in_its_name(tiny):
    add_method(tiny, "net", NETWORK)
    wide = l3fbench.train("net", "synthetic-20", steps=2, settings={"width": 5}, root=tiny).weights
    assert run(tiny, ["net"], weights={"net": wide}).method[0] == "net (width=5)"
    assert run(tiny, ["net"], steps=2, seed=3).method[0] == "net (seed=3)"
    assert set(run(tiny, ["gain", "he"], train_on="synthetic-50").method) == {
        "gain (train_on=synthetic-50)",
        "he",
    }
    with pytest.raises(UsageError, match="given twice"):
        run(tiny, ["net"], steps=2, settings={"steps": 9})


def test_a_new_alignment_drops_that_scenes_scores_and_no_others(tiny, caplog):
    run(tiny, ["gain", "he"], protocol="3x3+aligned", metrics=["psnr", "ssim"])
    points = "scene,dark_x,dark_y,reference_x,reference_y,insist\ntest-01,5,5,7,5,yes\ntest-01,55,40,57,40\n"
    (tiny / "points.csv").write_text(points)
    l3fbench.align("synthetic-20", points=tiny / "points.csv", root=tiny)
    run(tiny, ["gain"], protocol="3x3+aligned")
    counts = saved(tiny).scores.groupby("scene").size()
    assert counts.to_dict() == {"test-01": 1, "test-02": 4}
    assert "Dropped stale scores of he: psnr, ssim on test-01" in caplog.text


def test_a_method_does_not_replace_outside_scores(tiny):
    run(tiny, ["gain"])
    path = tiny / "reports" / "results" / "run.json"
    path.write_text(path.read_text().replace('"faithful"', '"outside"'))
    with pytest.raises(UsageError, match="another program's outputs"):
        run(tiny, ["gain"])


def test_a_dataset_without_references_gets_the_metrics_that_need_none(tiny, monkeypatch):
    monkeypatch.setenv("L3FBENCH_MODELS", str(tiny / "empty"))
    dark = tiny / "datasets" / "synthetic-dataset" / "jpeg" / "test" / "1_20"
    l3fbench.ingest(name="wild", dark=dark, layout="tiled", grid=(10, 10), root=tiny)
    scores = run(tiny, ["gain", "sid"], datasets=None, metrics=None)
    assert set(scores.dataset) == {"wild"}, "demo datasets give way to the user's"
    assert set(scores.metric) == {"niqe", "brisque"} and scores.value.isna().all()
    assert scores.status[scores.method == "sid"].str.contains("has no training scenes").all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": ["l3net"]}, "Did you mean 'l3fnet'"),
        ({"metrics": ["pnsr"]}, "Did you mean 'psnr'"),
        ({"settings": {"gamma.gama": 2}}, "Did you mean 'gamma'"),
        ({"settings": {"gamma": "two"}}, "cannot be 'two'"),
        ({"settings": {"sid.gain": 2}}, "Unknown method of this run"),
        ({"weights": {"gamma": "w"}}, "takes no weights"),
        ({"precision": "fp16"}, "--precision cannot be 'fp16'"),
        ({"jobs": 0}, "at least 1"),
        ({"methods": []}, "Name the methods"),
    ],
)
def test_a_wrong_call_writes_nothing(tiny, options, message):
    with pytest.raises(UsageError, match=message):
        run(tiny, **({"methods": ["gamma"]} | options))
    assert not (tiny / "reports").exists()


def test_outside_outputs_join_the_table_with_the_same_scores(tiny, cli):
    ours = run(tiny, ["gain"], protocol="l3f")
    for scene in ("test-01", "test-02"):
        dark = tiny / "datasets" / "synthetic-dataset" / "jpeg" / "test" / "1_20" / f"{scene}.jpg"
        options = ("--method", "gain", "--dataset", "synthetic-20", "--layout", "tiled", "--grid", "10x10")
        assert cli("restore", dark, tiny / "theirs" / f"{scene}.npy", *options).status == 0
    call = [
        "score",
        "theirs",
        "--dataset",
        "synthetic-20",
        "--metrics",
        "psnr",
        "--no-report",
        "--jobs",
        "1",
        "--method",
    ]
    assert cli(*call, "gain").status == 2
    assert cli(*call, "=Their net").status == 0
    scores = saved(tiny).scores
    assert scores.value[scores.method == "=Their net"].tolist() == ours.value.tolist()


@pytest.mark.parametrize("arguments", [["--help"], ["list"], ["run", "--help"]])
def test_help_and_list_load_nothing_heavy(tiny, arguments):
    command = [sys.executable, "-X", "importtime", "-m", "l3fbench", *arguments]
    finished = subprocess.run(command, cwd=tiny, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}
    assert "typer" in imported and not imported & {"torch", "cv2", "pandas", "matplotlib"}


def test_the_cost_table_gives_the_threads_that_each_row_was_timed_with(tiny, monkeypatch):
    monkeypatch.setattr("cv2.getNumThreads", lambda: 8)
    for method, cores in (("gamma", 4), ("he", 1)):
        monkeypatch.setattr("l3fbench.benchmark.predictions.usable_cores", lambda cores=cores: cores)
        run(tiny, [method])
    folder = l3fbench.report(tiny / "reports" / "results", figures=False)
    (table,) = (folder / "tables").glob("cost_*.md")
    rows = {line.split("|")[1].strip(): line for line in table.read_text().splitlines() if "|" in line}
    assert "cpu, 4 threads" in rows["Gamma"] and "cpu, 1 thread " in rows["HE"]


def test_a_rows_identity_follows_the_version_and_not_the_source(tiny, monkeypatch):
    def fingerprint():
        run(tiny, ["gamma"])
        return saved(tiny).run.methods[0].fingerprint

    first = fingerprint()
    monkeypatch.setattr("l3fbench.benchmark.predictions.code_version", lambda *parts: "edited")
    assert fingerprint() == first
    monkeypatch.setitem(BUILT_IN, "gamma", replace(BUILT_IN["gamma"], version=2))
    assert fingerprint() != first


def test_a_run_with_nothing_to_do_renews_the_report_only_if_it_needs_it(tiny):
    def written():
        run(tiny, ["he"], protocol="single", report=True)
        return (folder / "generated.json").stat().st_mtime_ns

    folder = tiny / "reports" / "results"
    assert written() == written()
    (folder / "tables" / "results_single.md").unlink()
    written()
    assert "HE" in (folder / "tables" / "results_single.md").read_text()
