"""How near synthetic noise comes to real noise. Run with `-m slow -s` for the docs' figures."""

from itertools import product

import numpy as np
import pytest
from scipy import ndimage

from l3fbench.api.data import ingest
from l3fbench.api.synth import synth
from l3fbench.data.darkening import darken, sensor_preset
from l3fbench.formats.images import jpeg_round_trip
from l3fbench.formats.reading import read_stored
from l3fbench.lightfield import central_views, grey, to_float
from l3fbench.methods.classical import pbs
from l3fbench.methods.classical.gain import amplify, fit_gain
from l3fbench.methods.classical.lfbm5d import restore as lfbm5d
from l3fbench.methods.classical.lfmerge.pipeline import lfmerge
from l3fbench.methods.classical.specs import CLASSICAL
from l3fbench.metrics.ssim import ssim_planes

pytestmark = pytest.mark.slow

LYTRO = ["toy-15x15-tiled.jpg", "2067", "Stanford_Lytro_general_11_esl"]
# Lamba et al. 2021, Table III: the SSIM of PBS and of LFBM5D.
TABLE_III = {20: (0.68, 0.79), 50: (0.53, 0.64), 100: (0.38, 0.46)}


def scores(restored, reference):
    """Mean PSNR and SSIM over the views."""
    views = list(np.ndindex(reference.shape[:2]))
    psnr = [-10 * np.log10(np.mean((restored[i] - reference[i]) ** 2)) for i in views]
    return np.mean(psnr), np.mean([ssim_planes(restored[i], reference[i]) for i in views])


def lytro_crops(shared_data):
    """3x3 views of 96x96 px from the middle of each quarter of each scene."""
    fields = [central_views(read_stored(shared_data / "well-lit" / name).views, 3) for name in LYTRO]
    return [
        to_float(views[:, :, y - 48 : y + 48, x - 48 : x + 48])
        for views in fields
        for y, x in product(*((side // 4, 3 * side // 4) for side in views.shape[2:4]))
    ]


def baseline_scores(crops, model):
    """PSNR and SSIM of `pbs`, then of `lfbm5d`."""
    rng, settings = (
        np.random.default_rng(0),
        next(each for each in CLASSICAL if each.name == "pbs").parameters,
    )
    darks = [
        jpeg_round_trip(darken(crop, model, rng).reshape(-1, 96, 3)).reshape(crop.shape) for crop in crops
    ]
    pairs = list(zip(map(to_float, darks), crops, strict=True))
    gain, middle = fit_gain(pairs, None), np.s_[1:2, 1:2]
    each = [
        (
            scores(pbs.restore(dark[middle], **settings), lit[middle]),
            scores(lfbm5d(dark, **gain, sigma=None), lit),
        )
        for dark, lit in pairs
    ]
    return np.mean(each, axis=0)


def test_the_presets_come_near_table_iii(shared_data):
    crops = lytro_crops(shared_data)
    measured = np.array([baseline_scores(crops, sensor_preset(level)) for level in TABLE_III])
    gaps = np.abs(measured[..., 1] - list(TABLE_III.values()))
    print(
        f"\nPSNR and SSIM by level and method:\n{measured.round(3)}\nRMS gap {np.sqrt(np.mean(gaps**2)):.3f}"
    )
    assert np.sqrt(np.mean(gaps**2)) < 0.14
    assert gaps[:, 1].max() < 0.08


@pytest.fixture(scope="module")
def real_and_twin(shared_data, tmp_path_factory):
    """LRT's pairs, and their references darkened by the model that is fitted to the two book scenes."""
    root, tested = tmp_path_factory.mktemp("twin"), ["toy1", "toy2"]
    (real,) = ingest(shared_data / "lrt-pairs", test=tested, root=root)
    options = {"layout": "interleaved", "grid": (7, 7), "test": tested, "root": root}
    return real, synth(shared_data / "lrt-pairs/Normal", name="twin", like=real.name, **options)


def correlations(dark, reference):
    """Spatial, colour and angular correlation where the reference is flat, in RGB; then the first and last in
    luma. It shares no code with the fit."""
    dark, reference = (field - ndimage.uniform_filter(field, (0, 0, 9, 9, 0)) for field in (dark, reference))
    texture = ndimage.uniform_filter(np.mean(reference**2, axis=(0, 1, 4)), 5)
    flat = texture < np.quantile(texture, 0.4)
    noise = (dark - reference * np.vdot(dark, reference) / np.vdot(reference, reference)) * flat[..., None]

    def along(values, *axes):
        return np.mean(
            [
                np.corrcoef(
                    values.take(range(values.shape[axis] - 1), axis).ravel(),
                    np.delete(values, 0, axis).ravel(),
                )[0, 1]
                for axis in axes
            ]
        )

    colour = np.corrcoef(noise.ravel(), np.roll(noise, 1, axis=4).ravel())[0, 1]
    return along(noise, 2, 3), colour, along(noise, 0, 1), along(grey(noise), 2, 3), along(grey(noise), 0, 1)


def test_a_twin_has_the_real_correlations(real_and_twin):
    real, twin = (
        np.array([correlations(*dataset.pair(scene, (3, 3))) for scene in dataset.scenes()])
        for dataset in real_and_twin
    )
    print(
        f"\nreal:\n{real.round(2)}\ntwin:\n{twin.round(2)}\n{real.mean(0).round(2)} {twin.mean(0).round(2)}"
    )
    assert twin.mean(axis=0) == pytest.approx(real.mean(axis=0), abs=0.1)


def leads_over_gain(dataset):
    """LFMerge's SSIM less that of `gain` for each scene, with the gain of the training scenes."""
    gain, window = (
        fit_gain((dataset.pair(scene, (5, 5)) for scene in dataset.scenes("train")), None),
        np.s_[1:-1, 1:-1],
    )
    pairs = (dataset.pair(scene, (7, 7)) for scene in dataset.scenes())
    return np.array(
        [
            scores(lfmerge(dark, **gain), lit[window])[1]
            - scores(amplify(dark[window], **gain), lit[window])[1]
            for dark, lit in pairs
        ]
    )


def test_a_twin_flatters_lfmerge_no_more_than_the_real_pairs(real_and_twin):
    real, twin = map(leads_over_gain, real_and_twin)
    print(f"\nleads on the real pairs {real.round(3)}, on the twin {twin.round(3)}")
    assert twin.mean() == pytest.approx(real.mean(), abs=0.05)
