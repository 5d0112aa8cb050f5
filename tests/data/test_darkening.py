import tracemalloc
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy import ndimage

from l3fbench.data.darkening import SensorModel, darken, retinex_model, sensor_preset
from l3fbench.data.generate import generate_scene
from l3fbench.errors import UsageError
from l3fbench.formats.reading import read_stored
from l3fbench.geometry.rigid import Rigid
from l3fbench.lightfield import grey

# Lamba et al. 2021, Table X: the range of the mean intensity.
TABLE_X = {20: (0.0097, 0.0257), 50: (0.0043, 0.0107), 100: (0.0026, 0.0084)}
# The top of its range of maxima. The presets fall short of the bottom: see docs/validation.md.
LARGEST = {20: 0.77, 50: 0.41, 100: 0.16}


def assert_in_table_x(views, level):
    dark = darken(views, sensor_preset(level), np.random.default_rng(0))
    assert TABLE_X[level][0] <= dark.mean() / 255 <= TABLE_X[level][1]
    assert dark.max() / 255 <= LARGEST[level]


@pytest.mark.parametrize("level", TABLE_X)
def test_presets_reach_table_x_on_generated_scenes(level):
    assert_in_table_x(generate_scene(0, (8, 8), (96, 192)).views, level)


@pytest.mark.parametrize("level", TABLE_X)
def test_presets_reach_table_x_on_a_lytro_capture(shared_data, level):
    assert_in_table_x(
        read_stored(shared_data / "well-lit/Stanford_Lytro_general_11_esl").views[1:4, 1:4], level
    )


def test_mean_and_variance_follow_the_model():
    model = SensorModel((0.2, 0.4, 0.6), gamma=2.0, shot=0.002, read=0.01)
    dark = darken(np.full((1, 2, 200, 200, 3), 0.5, np.float32), model, np.random.default_rng(0)) / 255
    signal = np.array([0.05, 0.1, 0.15])
    assert dark.mean(axis=(0, 1, 2, 3)) == pytest.approx(signal, rel=0.01)
    assert dark.var(axis=(0, 1, 2, 3)) == pytest.approx(0.002 * signal + 0.01**2, rel=0.03)
    assert abs(np.corrcoef(dark[0, 0, ..., 0].ravel(), dark[0, 1, ..., 0].ravel())[0, 1]) < 0.02


CORRELATED = SensorModel(
    (1, 1, 1),
    shot=0.002,
    read=0.03,
    spatial=(0.3, 0.6),
    angular=(0.6, 0.9),
    colour=0.4,
    balance=(1, 0.8, 1.3),
)


def correlation(values, axis, lag=1):
    lines = np.moveaxis(values, axis, 0)
    return np.corrcoef(lines[lag:].ravel(), lines[:-lag].ravel())[0, 1]


@pytest.fixture(scope="module")
def noise():
    return (
        darken(np.full((5, 6, 120, 160, 3), 0.5, np.float32), CORRELATED, np.random.default_rng(0)) / 255
        - 0.5
    )


def test_correlated_noise_has_the_models_covariance_in_every_view(noise):
    deviations = np.sqrt(0.002 * 0.5 + 0.03**2) * np.array([1, 0.8, 1.3])
    assert noise.std(axis=(2, 3)) == pytest.approx(np.broadcast_to(deviations, (5, 6, 3)), rel=0.03)
    for edge in noise[:, :, 0], noise[:, :, :, 0]:
        assert edge.std(axis=(0, 1, 2)) == pytest.approx(deviations, rel=0.1)
    assert np.corrcoef(noise.reshape(-1, 3).T) == pytest.approx(np.where(np.eye(3), 1, 0.4), abs=0.02)


@pytest.mark.parametrize("lag", [1, 2])
def test_luma_and_chroma_have_their_correlations_along_all_four_axes(noise, lag):
    luma = grey(noise)
    chroma = noise[..., 2] - luma * np.polyfit(luma.ravel(), noise[..., 2].ravel(), 1)[0]
    for part, values in enumerate((luma, chroma)):
        expected = np.repeat([CORRELATED.angular[part], CORRELATED.spatial[part]], 2) ** lag
        assert [correlation(values, axis, lag) for axis in range(4)] == pytest.approx(expected, abs=0.02)


def test_independent_noise_follows_the_balance():
    model = SensorModel((1, 1, 1), shot=0.002, read=0.03, balance=(1, 0.8, 1.3))
    dark = darken(np.full((1, 1, 200, 200, 3), 0.5, np.float32), model, np.random.default_rng(0)) / 255
    assert dark.std(axis=(0, 1, 2, 3)) == pytest.approx(0.0019**0.5 * np.array([1, 0.8, 1.3]), rel=0.02)


@pytest.mark.parametrize("wrong", [{"spatial": (1, 0)}, {"angular": (0, np.nan)}, {"colour": -0.6}])
def test_impossible_correlations_are_refused(wrong):
    with pytest.raises(UsageError, match="correlations"):
        replace(CORRELATED, **wrong)


def test_only_a_few_rows_of_views_are_held_as_floats(monkeypatch):
    monkeypatch.setattr(cv2, "getNumThreads", lambda: 1)
    views = np.zeros((15, 15, 48, 64, 3), np.uint8)
    tracemalloc.start()
    darken(views, sensor_preset(20), np.random.default_rng(0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # The result takes one of these, and the whole field as floats would take four.
    assert peak < 2 * views.nbytes


def test_planted_motion_takes_the_dark_capture_to_the_reference():
    views = generate_scene(0, (1, 1), (96, 128)).views
    dark = darken(views, SensorModel((1, 1, 1)), np.random.default_rng(0), Rigid(2.5, -1.25))
    expected = ndimage.shift(views[0, 0], (1.25, -2.5, 0))
    assert np.abs(dark[0, 0] / 255 - expected)[8:-8, 8:-8].mean() < 0.3 / 255


def test_neither_threads_nor_the_stored_type_change_the_result(monkeypatch):
    views = np.random.default_rng(0).integers(0, 256, (7, 2, 8, 8, 3), np.uint8)
    expected = darken(views, sensor_preset(20), np.random.default_rng(1))
    monkeypatch.setattr(cv2, "getNumThreads", lambda: 3)
    assert np.array_equal(
        expected, darken(views.astype(np.uint16) * 257, sensor_preset(20), np.random.default_rng(1))
    )


def test_retinex_scales_span_the_papers_range():
    rng = np.random.default_rng(0)
    scales = [retinex_model(rng).gain[0] for _ in range(500)]
    assert 0.05 <= min(scales) < 0.052 < 0.148 < max(scales) <= 0.15


@pytest.mark.parametrize("exposure", [0.01, 0, -5, float("nan"), float("inf")])
def test_an_exposure_must_darken(exposure):
    with pytest.raises(UsageError, match="ratio above 1"):
        sensor_preset(exposure)
