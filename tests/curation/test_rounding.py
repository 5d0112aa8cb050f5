"""At 1/100, rounding makes red patches brighter than the grey around them, though they are darker."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.stats import norm

import l3fbench
from l3fbench.curation.rounding import simulate_rounding
from l3fbench.curation.take_evidence import measure_take
from l3fbench.errors import L3FBenchError
from tests.curation.specimens import dim


def red_patches(seed):
    red = gaussian_filter(np.random.default_rng(seed).normal(size=(96, 128)), 4) > 0
    view = np.where(red[..., None], (175, 80, 80), (120, 120, 120)).astype(np.uint8)
    return np.tile(view, (3, 3, 1, 1, 1))


def test_the_planted_staircase_is_recovered():
    rng = np.random.default_rng(0)
    reference = rng.uniform(0, 1, (2, 2, 64, 64, 3)).astype(np.float32) ** 2
    dark = (3 * reference + rng.normal(0, 0.2, reference.shape)).round().clip(0).astype(np.uint8)
    expected = sum(norm.sf(step + 0.5, 3 * reference, 0.2) for step in range(8))
    found = simulate_rounding(reference, dark) * dark.mean() / reference.mean()
    assert np.abs(found - expected)[reference < 0.9].max() < 0.1
    assert simulate_rounding(reference, dark * 20) is None and simulate_rounding(reference, dark * 0) is None


def test_a_true_pair_is_scored_and_a_false_one_is_not(tmp_path):
    lit = red_patches(0)
    options = {"methods": ["gain"], "metrics": ["psnr"], "jobs": 1, "report": False, "root": tmp_path}
    # Not as JPEG, whose own rounding leaves nothing of these patches.
    for name, dark in ("true", dim(lit)), ("false", dim(red_patches(1))):
        for side, views in ("low", dark), ("gt", lit):
            (tmp_path / "datasets" / name / side).mkdir(parents=True)
            np.save(tmp_path / "datasets" / name / side / "a.npy", views)
    assert list(l3fbench.run(datasets=["true"], **options).status) == ["ok"]
    with pytest.raises(L3FBenchError, match="cannot be shown to match"):
        l3fbench.run(datasets=["false"], **options)


def test_a_take_has_its_planted_shift():
    lit = red_patches(0)
    assert measure_take(dim(np.roll(lit, 2, axis=3)), lit).shift_px == pytest.approx(2, abs=0.1)
