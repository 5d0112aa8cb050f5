"""Several seeds of a method in one row: the test's error rates, and what tables say."""

import subprocess
import sys
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import l3fbench
from l3fbench.reporting.statistics import LEVEL, estimate, paired_test, sign_flip_test
from l3fbench.results.run_record import WeightsRecord
from tests.reporting.folders import Folder, read_table, text_of

SEEDS, SCENES = (2, 3, 5), (6, 9, 30)


def simulated(rng, seeds, scenes, seed_noise, lead=0.0):
    """Scores in dB, less each scene's difficulty, which pairing removes. One seed stands for no seed."""
    suits_the_method = rng.normal(lead, 0.3, scenes)
    if seeds == 1:
        return suits_the_method[None]
    return suits_the_method + rng.normal(0, seed_noise, (seeds, 1)) + rng.normal(0, 0.1, (seeds, scenes))


def share_with_a_verdict(tables, seeds, baseline_seeds, scenes, seed_noise, *, rivals=1, lead=0.0):
    rng, found = np.random.default_rng([seeds, baseline_seeds, scenes, rivals]), 0
    for _ in range(tables):
        baseline = simulated(rng, baseline_seeds, scenes, seed_noise)
        gaps = [estimate(simulated(rng, seeds, scenes, seed_noise, lead), baseline) for _ in range(rivals)]
        # A gap whose interval has 0 cannot pass, so the costly sign flips are spared.
        if any(low > 0 or high < 0 for low, high in (gap.interval() for gap in gaps)):
            found += min(paired_test(gaps)) <= LEVEL
    return found / tables


@pytest.mark.parametrize(("seeds", "scenes", "seedless"), [*product(SEEDS, SCENES, (False, True))])
def test_equal_methods_are_rarely_told_apart(seeds, scenes, seedless):
    assert share_with_a_verdict(400, seeds, 1 if seedless else seeds, scenes, seed_noise=0.5) <= LEVEL


def test_nor_in_a_table_of_many():
    assert share_with_a_verdict(200, 3, 3, 9, seed_noise=0.5, rivals=6) <= LEVEL


def test_scenes_alone_would_tell_them_apart():
    rng = np.random.default_rng(0)
    gaps = [estimate(simulated(rng, 3, 9, 0.5), simulated(rng, 3, 9, 0.5)) for _ in range(200)]
    assert np.mean([sign_flip_test([gap.per_scene])[0] <= LEVEL for gap in gaps]) > 0.3


@pytest.mark.parametrize(("seeds", "baseline_seeds"), [(3, 3), (5, 5), (3, 1)])
def test_a_real_gap_is_found(seeds, baseline_seeds):
    assert share_with_a_verdict(100, seeds, baseline_seeds, 9, seed_noise=0.1, lead=1.0) > 0.9


def test_where_only_seeds_or_only_scenes_vary_it_is_students_test():
    values = np.array([0.9, 1.4, 0.3, 1.1, 0.2, 0.8])
    expected = stats.ttest_1samp(values, 0)
    for scores in (np.tile(values, (3, 1)), np.tile(values, (9, 1)).T):
        assert estimate(scores).p_value() == pytest.approx(expected.pvalue, rel=1e-4)
        assert estimate(scores).interval() == pytest.approx(tuple(expected.confidence_interval()))


SCENE_SCORES = 20 + np.arange(9.0)


def add_seed(folder, seed, offset, name="net", steps=100, **fields):
    weights = WeightsRecord(sha256=f"{seed}", budget="paper", steps=steps, seed=seed)
    fields = {"base": "net", "fingerprint": f"{seed} {steps}", "psnr": SCENE_SCORES + offset} | fields
    return folder.method(name, seed=seed, weights=weights, **fields)


def with_gain(path):
    return Folder(path).dataset("night", 9).method("gain", psnr=SCENE_SCORES + np.sin(np.arange(9)) / 100)


def test_a_row_has_the_mean_and_spread_of_its_seeds(tmp_path):
    folder = with_gain(tmp_path)
    for seed, offset in enumerate([0.1, 0.5, 0.9]):
        add_seed(folder, seed, offset, seconds=1.0 + seed)
    l3fbench.report(folder.save(), figures=False)
    text = text_of(tmp_path, "tables/results_l3f.md")
    assert "**24.50** ± 0.40" in text and "standard deviation over 3 seeds" in text
    text = text_of(tmp_path, "notes.md")
    assert "Means over 3 seeds: net." in text
    assert "): net over gain in PSNR on night." in text and "these weights only" not in text
    assert read_table(tmp_path, "results_l3f")["night PSNR (dB) std over seeds"][1] == pytest.approx(0.4)
    paired = read_table(tmp_path, "paired_night_l3f").iloc[0]
    assert paired["PSNR (dB) Verdict"] == "not significant"
    assert paired["PSNR (dB) s.e."] == pytest.approx(0.4 / 3**0.5, rel=1e-3)
    assert read_table(tmp_path, "cost_night_l3f")["Time (s)"][1] == 2
    assert r"\LFBset{spread//night/net/psnr}{0.40}" in text_of(tmp_path, "macros.tex")


def test_the_terminal_gives_means_and_spreads_without_loading_the_t_distribution(tmp_path):
    folder = with_gain(tmp_path)
    for seed, offset in enumerate([0.1, 0.5, 0.9]):
        add_seed(folder, seed, offset)
    code = (
        "import sys, pandas; from l3fbench.cli.printing import print_scores; "
        "scores = pandas.read_csv('scores.csv'); scores.attrs['folder'] = '.'; print_scores(scores, '.'); "
        "assert 'scipy.special' not in sys.modules"
    )
    printed = subprocess.check_output([sys.executable, "-X", "utf8", "-c", code], cwd=folder.save())
    assert "24.50 ± 0.40" in printed.decode()


def test_one_seed_gives_a_verdict_about_its_weights_only(tmp_path):
    l3fbench.report(add_seed(with_gain(tmp_path), 0, 0.5).save(), figures=False)
    for name in ("notes.md", "tables/paired_night_l3f.md"):
        assert "One seed of net: a verdict is about these weights only" in text_of(tmp_path, name)


def test_two_seeds_in_rows_of_their_own_are_not_tested(tmp_path):
    folder = add_seed(Folder(tmp_path).dataset("night", 9), 0, 0.0)
    add_seed(folder, 3, 0.5, "net (seed=3)", changes={"seed": 3})
    add_seed(folder, 3, 0.5, "longer", steps=200)
    l3fbench.report(folder.save(), figures=False, methods=["net", "net (seed=3)", "longer"])
    assert list(read_table(tmp_path, "paired_night_l3f")["PSNR (dB) Verdict"]) == ["same method", "better"]


def test_rows_of_other_budgets_are_told_apart_without_their_names(tmp_path):
    folder = with_gain(tmp_path)
    for name, budget, steps in [("brief", "custom", 20), ("usual", "paper", 100), ("long", "custom", 500)]:
        weights = WeightsRecord(sha256=name, budget=budget, steps=steps, short=steps < 100)
        folder.method(name, psnr=SCENE_SCORES, weights=weights)
    l3fbench.report(folder.save(), figures=False)
    table = text_of(tmp_path, "tables/results_l3f.md")
    assert "| brief† |" in table and "| usual |" in table and "| long+ |" in table
    assert "Training steps on night: brief 20, usual 100, long 500." in text_of(tmp_path, "notes.md")


def test_a_mean_needs_every_seed_on_every_scene(tmp_path):
    folder = add_seed(with_gain(tmp_path), 0, 0.0)
    l3fbench.report(add_seed(folder, 1, 0.0, psnr=[None, *SCENE_SCORES[1:]]).save(), figures=False)
    net = l3fbench.summarise(tmp_path).iloc[1]
    assert np.isnan(net["mean"]) and net.status == "1 of 9 scenes lack a value: not run (seed 1)"
    assert np.isnan(read_table(tmp_path, "results_l3f")["night PSNR (dB)"][1])


def test_merged_folders_add_up_the_seeds_of_one_training(tmp_path):
    folders = [
        add_seed(with_gain(tmp_path / name), seed, seed, steps=steps).save()
        for name, seed, steps in [("a", 0, 100), ("b", 1, 100), ("again", 1, 100), ("long", 2, 200)]
    ]
    table = read_table(l3fbench.report(*folders, out=tmp_path / "all", figures=False), "results_l3f")
    assert list(table.Method) == ["gain", "net", "net (long)"]
    assert list(table["night PSNR (dB)"][1:]) == [24.5, 26]


def test_a_hand_made_file_may_have_seeds(tmp_path):
    lines = [
        ("night", scene, "mine", "l3f", "psnr", value, "ok", seed)
        for scene in "ab"
        for seed, value in [("1.0", 20), ("2", 22), ("Mean", 21)]
    ]
    columns = ["dataset", "scene", "method", "protocol", "metric", "value", "status", "seed"]
    pd.DataFrame(lines, columns=columns).to_csv(tmp_path / "scores.csv", index=False)
    (mine,) = l3fbench.summarise(tmp_path).itertuples()
    assert (mine.mean, mine.seeds, mine.seed_std) == (21, 2, pytest.approx(2**0.5))


@pytest.mark.parametrize(
    ("precisions", "is_marked"),
    [(("fp32", "bf16"), True), (("bf16", "bf16"), False), (("fp32", None), False)],
)
def test_seeds_trained_in_different_precisions_are_marked(tmp_path, precisions, is_marked):
    folder = Folder(tmp_path).dataset("D", 2).method("gain", psnr=[10, 11])
    for seed, precision in enumerate(precisions):
        weights = WeightsRecord(sha256=str(seed), budget="paper", precision=precision)
        folder.method("net", seed=seed, weights=weights, seconds=1, psnr=[20, 21 + seed])
    l3fbench.report(folder.save(), figures=False)
    for name in ("results_l3f", "metrics_D_l3f", "paired_D_l3f", "scenes_D_l3f", "cost_D_l3f"):
        assert ("net‖" in text_of(tmp_path, f"tables/{name}.md")) == is_marked
        assert ("precision" in text_of(tmp_path, f"tables/{name}.tex")) == is_marked
    assert [*l3fbench.summarise(tmp_path).marks] == ["", "seeds of mixed precision" * is_marked]
