"""`run --seeds`, and spreading a run's trainings over GPUs or a Dask cluster on loopback."""

import re
import shlex

import pandas as pd
import pytest

import l3fbench
from l3fbench.errors import UsageError
from l3fbench.results.previews import has_preview
from tests.benchmark.running import COUNTING, NETWORK, add_method, calls, run, saved

NOISY = """
import numpy as np

def restore(dark):
    return dark * np.random.default_rng().uniform(5, 15)
"""
FAILS = (
    NETWORK
    + """
    def training_step(self, dark, reference, step):
        import os, torch
        {}
        return (self(dark) - reference).abs().mean()
"""
)

FAILS_UNDER_SEED_1 = """
    def configure_training(self, context):
        import torch
        assert torch.initial_seed() != 1
"""


@pytest.fixture
def root(tiny):
    add_method(tiny, "net", NETWORK)
    add_method(tiny, "noisy", NOISY)
    return tiny


def means(root):
    return l3fbench.summarise(root=root).set_index("method")


def test_seeds_share_a_row_and_a_method_without_any_runs_once(root, cli):
    options = "--datasets synthetic-20 --metrics psnr --protocol 3x3 --steps 2 --jobs 1 --no-report"
    finished = cli("run", "--methods", "gain,noisy,net", "--seeds", "0,1,2", *options.split())
    assert finished.status == 0 and re.search(r"net +3 seeds.* ± \d", finished.output)
    scores = pd.read_csv(root / "reports" / "results" / "scores.csv")
    assert scores.method.value_counts().to_dict() == {"gain": 2, "noisy": 6, "net": 6}
    assert scores.seed[scores.method == "gain"].isna().all()
    for name in ("noisy", "net"):
        by_seed = scores[scores.method == name].groupby("seed").value.mean()
        assert by_seed.nunique() == 3
        assert list(means(root).loc[name, ["mean", "seed_std"]]) == pytest.approx(
            [by_seed.mean(), by_seed.std()]
        )
    assert has_preview(root / "reports" / "results", "synthetic-20", "3x3", "test-01", "net (seed 2)")
    alone = run(root, ["net"], steps=2, seed=2, out=root / "alone")
    assert list(alone.value) == pytest.approx(
        list(scores.value[(scores.method == "net") & (scores.seed == 2)])
    )


def test_a_run_records_the_tone_and_the_settings_that_tables_show(root):
    run(root, ["net"], steps=2)
    run(root, ["net"], steps=2, settings={"tone": "gain"})
    tables = l3fbench.report(figures=False, root=root) / "tables"
    ablation = pd.read_csv(next(tables.glob("ablation_*.csv")))
    assert list(ablation.tone) == ["reference", "gain"]
    assert ["gain's tone" in marks for marks in ablation.marks] == [False, True]


def test_later_seeds_add_up_unless_they_are_trained_otherwise(root, caplog):
    run(root, ["net", "noisy"], steps=2)
    (root / "more.toml").write_text('methods = ["net", "noisy"]\nseeds = [1, 2]\nsteps = 2')
    more = run(root, None, experiment=root / "more.toml", out=root / "reports" / "results")
    assert set(more.seed) == {1, 2} and list(means(root).seeds) == [3, 3]
    run(root, ["net"], steps=3, seeds=[1])
    assert means(root).seeds.to_dict() == {"net": 1, "noisy": 3}
    assert "Dropped stale scores of net (seed 2)" in caplog.text
    assert [each.seed for each in saved(root).run.methods if each.method == "net"] == [1]
    with pytest.raises(UsageError, match="--budget quick --steps 50"):
        l3fbench.train("net", "synthetic-20", steps=50, views=(3, 3), root=root)
        run(root, ["net"], seeds=[0, 1])


def test_one_retrained_seed_takes_the_row_out_until_it_is_renewed(root, cli, caplog):
    run(root, ["net", "gain"], steps=2, seeds=[0])
    run(root, ["net"], steps=2, seeds=[1])
    (weights,) = root.glob("baselines/net/*/*seed1.safetensors")
    other = l3fbench.train("net", "synthetic-20", steps=2, seed=5, views=(3, 3), root=root).weights
    original = weights.read_bytes()
    weights.write_bytes(other.read_bytes())
    assert list(means(root).index) == ["gain"]
    (command,) = set(re.findall("`l3fbench (.*?)`", caplog.text))
    assert "--seeds 0,1" in command
    weights.write_bytes(original)
    assert cli(*shlex.split(command), "--no-report", "--jobs", 1).status == 0
    assert means(root).seeds["net"] == 2


def test_given_weights_run_once_under_their_own_seed(root):
    for seed in (4, 7):
        weights = l3fbench.train("net", "synthetic-20", steps=2, seed=seed, views=(3, 3), root=root).weights
        assert list(run(root, ["net"], weights={"net": weights}, seeds=[0, 1]).seed) == [seed, seed]
    assert means(root).seeds["net"] == 2


def test_a_failed_seed_leaves_its_row_without_a_mean(root):
    add_method(root, "net", NETWORK + FAILS_UNDER_SEED_1)
    run(root, ["net", "gain"], steps=2, seeds=[0, 1])
    run(root, ["net"], steps=2, seeds=[2])
    found = means(root)
    assert (
        found["mean"].isna().to_dict() == {"net": True, "gain": False} and "(seed 1)" in found.status["net"]
    )


@pytest.mark.parametrize(
    "options", [{"seeds": []}, {"seeds": [-1]}, {"seeds": ["a"]}, {"seeds": [0], "seed": 1}]
)
def test_wrong_seeds_are_refused(root, options):
    with pytest.raises(UsageError, match="seeds"):
        run(root, ["net"], **options)


def stored_weights(root):
    return {path.name: path.read_bytes() for path in root.glob("baselines/net/*/*.safetensors")}


def test_a_dask_cluster_trains_and_one_crash_fails_its_row_alone(root):
    distributed = pytest.importorskip("distributed")
    add_method(root, "broken", FAILS.format("os._exit(9)"))
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        options = {"jobs": None, "scheduler": cluster.scheduler_address, "device": "cpu"}
        scores = run(root, ["broken", "net"], steps=2, seeds=[0, 1], **options)
    assert (scores.status == "ok").groupby(scores.method).mean().to_dict() == {"broken": 0, "net": 1}
    assert scores.status[scores.method == "broken"].str.contains("exit status 9").all()
    assert len(set(stored_weights(root).values())) == 2


def test_a_function_that_draws_no_random_numbers_has_one_seed(root):
    add_method(root, "mine", COUNTING.format(factor=9.0))
    scores = run(root, ["mine", "noisy"], seeds=[0, 1, 2, 3, 4])
    assert calls(root) == 2 * 2 and scores.groupby("method").seed.nunique().to_dict() == {
        "mine": 1,
        "noisy": 5,
    }
    run(root, ["mine"], seeds=[7])
    assert means(root).seeds.to_dict() == {"mine": 1, "noisy": 5} and pd.isna(means(root).seed_std["mine"])


def test_seeds_trained_in_different_precisions_are_marked(root):
    for seed, precision in enumerate(("fp32", "bf16")):
        l3fbench.train(
            "net", "synthetic-20", steps=2, seed=seed, precision=precision, views=(3, 3), root=root
        )
    run(root, ["net"], steps=2, seeds=[0, 1])
    assert "precision" in means(root).marks["net"]
