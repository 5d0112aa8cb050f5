import itertools

import numpy as np
import pytest
from scipy import stats

from l3fbench.reporting.notation import format_number, ranks
from l3fbench.reporting.statistics import FEWEST_SCENES, LEVEL, estimate, sign_flip_test
from tests.reporting.folders import AMPLIFICATION, MSE, PSNR, TABLE_VI


def test_the_interval_is_students():
    values = TABLE_VI["sid"]
    expected = stats.ttest_1samp(values, 0).confidence_interval(0.95)
    found = estimate(values)
    assert found.interval() == pytest.approx(tuple(expected))
    assert found.error == pytest.approx(stats.sem(values))


@pytest.mark.parametrize(("values", "mean"), [([3.0], 3.0), ([1.0, np.inf], np.inf)])
def test_one_scene_or_infinity_has_a_mean_and_no_interval(values, mean):
    assert estimate(values).mean == mean
    assert np.isnan(estimate(values).interval()).all()


@pytest.mark.parametrize("seed", range(5))
def test_one_comparison_is_scipys_exact_permutation_test(seed):
    # Rounded, so that some sums tie.
    gaps = np.random.default_rng(seed).normal(0.4, 1, 9).round(1)
    expected = stats.permutation_test((gaps,), np.mean, permutation_type="samples", n_resamples=np.inf)
    assert sign_flip_test([gaps]) == pytest.approx([expected.pvalue])


def test_many_scenes_are_sampled_repeatably_and_agree_with_t():
    gaps = np.random.default_rng(0).normal(0.3, 1, 60)
    assert sign_flip_test([gaps]) == sign_flip_test([gaps])
    assert sign_flip_test([gaps])[0] == pytest.approx(stats.ttest_1samp(gaps, 0).pvalue, abs=0.005)
    assert sign_flip_test([gaps + 100])[0] > 0


def test_the_correction_is_the_step_down_maximum_of_t():
    gaps = np.random.default_rng(1).normal([[0.5], [2], [0], [-1]], [[1], [3], [0.01], [1]], (4, 7))
    signs = np.array(list(itertools.product([1, -1], repeat=7)))
    t = np.abs(stats.ttest_1samp(signs[:, None] * gaps, 0, axis=2).statistic)
    remaining, expected, floor = list(np.argsort(-t[0])), {}, 0
    while remaining:
        floor = max(floor, (t[:, remaining].max(axis=1) >= t[0, remaining[0]] - 1e-9).mean())
        expected[remaining.pop(0)] = floor
    assert sign_flip_test(gaps) == pytest.approx([expected[index] for index in range(4)])


def test_false_findings_in_a_table_of_equal_methods_stay_at_the_level():
    random = np.random.default_rng(0)
    tables = [random.normal(size=(15, 9)) for _ in range(1000)]
    corrected = np.mean([min(sign_flip_test(scores[1:] - scores[0])) <= LEVEL for scores in tables])
    assert 0.02 < corrected < 0.07


def test_fewest_scenes_is_the_first_count_that_can_reach_the_level():
    assert (
        sign_flip_test([np.ones(FEWEST_SCENES - 1)])[0] > LEVEL > sign_flip_test([np.ones(FEWEST_SCENES)])[0]
    )
    assert sign_flip_test([np.zeros(9)]) == [1]


@pytest.mark.parametrize(
    ("values", "metric", "expected"),
    [
        ([20.0, 22.0, 21.0], PSNR, [0, 1, 2]),
        ([20.0, 22.0, 21.0], MSE, [1, 0, 2]),
        ([22.004, 21.996, 21.0, 20.0], PSNR, [1, 1, 2, 0]),
        ([np.inf, np.nan, 21.0, 20.0], PSNR, [1, 0, 2, 0]),
        ([20.0, 22.0], PSNR, [0, 1]),
        ([20.0, np.nan], PSNR, [0, 0]),
        ([1.0, 2.0, 3.0], AMPLIFICATION, [0, 0, 0]),
    ],
)
def test_ranks_follow_the_direction_and_the_printed_digits(values, metric, expected):
    assert ranks(values, metric) == expected


def test_no_negative_zero_is_printed():
    assert format_number(-0.001, 2) == "0.00"
