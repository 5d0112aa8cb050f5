"""The figures of depth in docs/validation.md, on real data. `pytest -m slow -s` on this file prints them."""

import cv2
import numpy as np
import pytest

from l3fbench.formats.options import ReadOptions
from l3fbench.formats.pfm import read_pfm
from l3fbench.formats.reading import read_stored
from l3fbench.geometry.accuracy import absolute_errors, badpix, hci_measures
from l3fbench.geometry.disparity import estimate_disparity, search_range_of
from l3fbench.lightfield import central_views, grey, to_float, to_uint8
from l3fbench.methods.classical.lfmerge.pipeline import lfmerge
from l3fbench.metrics.comparison import Comparison, Subject
from l3fbench.metrics.geometric import depth_mae, depth_mae_detail
from l3fbench.metrics.ssim import ssim_planes
from tests.geometry.planted import blurred, faded, jittered, lenslet_noise, repeated

pytestmark = pytest.mark.slow
PAIRS = ("book1", "book2", "toy1", "toy2")


def hci(shared_data, name, side):
    folder = shared_data / "hci" / name
    views = to_float(central_views(read_stored(folder, ReadOptions()).views, side))
    return views, read_pfm(folder / "gt_disp_lowres.pfm")


def saved_with_noise(views, sigma):
    return to_float(to_uint8(views + lenslet_noise(views.shape, sigma)))


def errors(outputs, reference, truth=None):
    return np.array([depth_mae(Comparison(Subject(views), reference, truth)).value for views in outputs])


@pytest.mark.parametrize("name", ["cotton", "backgammon-crop"])
def test_depth_mae_rises_with_noise(shared_data, name):
    views, truth = hci(shared_data, name, 7)
    reference, ladder = Subject(central_views(views, 5)), []
    for sigma in (0.01, 0.03, 0.1):
        ringed = saved_with_noise(views, sigma)
        noisy = central_views(ringed, 5)
        ladder.append(
            errors([noisy, blurred(noisy, 1), blurred(noisy, 2), lfmerge(ringed, gain=1)], reference, truth)
        )
    (clean,) = errors([reference.views], reference, truth)
    print(name, f"clean {clean:.3f}; input, blurred by 1 and by 2 px, LFMerge:\n", np.round(ladder, 3))
    assert clean < ladder[0][0] < ladder[1][0] < ladder[2][0]
    given, *denoised, merged = ladder[-1]
    if name == "cotton":
        assert merged < min(denoised) and max(denoised) < given
    else:
        # No denoiser is clearly ahead on these thin spikes, so only a fall behind the input is caught.
        assert merged < 1.05 * given


@pytest.fixture(scope="module")
def real_pairs(shared_data):
    """Each pair's 5x5 views: the input and LFMerge's output, both amplified, and the reference."""

    def restored(name):
        paths = (shared_data / "lrt-pairs" / role / f"{name}.jpeg" for role in ("Input", "Normal"))
        dark, lit = (to_float(read_stored(path, ReadOptions("interleaved", (7, 7))).views) for path in paths)
        gain = float(lit.mean() / dark.mean())
        return (central_views(dark, 5) * gain).clip(0, 1), lfmerge(dark, gain=gain), central_views(lit, 5)

    return {name: restored(name) for name in PAIRS}


def test_on_detail_the_input_scores_much_better_and_lost_parallax_no_better(real_pairs):
    def both_errors(views, reference):
        comparison = Comparison(Subject(views), reference)
        return depth_mae(comparison).value, depth_mae_detail(comparison).value

    table = []
    for given, merged, lit in real_pairs.values():
        reference = Subject(lit)
        table.append([both_errors(each, reference) for each in (given, merged, repeated(lit))])
    given, _, flat = means = np.mean(table, axis=0)
    print("Input, LFMerge, repeated; on all pixels and on detail:\n", means.round(3))
    assert given[1] < 0.6 * given[0] and flat[1] > 0.9 * flat[0]


def test_depth_mae_on_real_pairs(real_pairs):
    table = [
        errors(
            [given, blurred(given, 1), merged, jittered(lit), repeated(lit), faded(given), faded(lit)],
            Subject(lit),
        )
        for given, merged, lit in real_pairs.values()
    ]
    print("Input, blurred, LFMerge, jittered, repeated, faded input, faded reference:\n", np.round(table, 3))
    given, _, merged, *broken = means = np.mean(table, axis=0)
    print(means.round(3))
    assert merged < given < min(broken)


def median_parallax(views, reference):
    """The median disparity of the reference's more detailed 64 px tiles, from OpenCV's ECC translations."""
    lumas, detail = grey(blurred(views, 1)), grey(blurred(reference[2:3, 2:3], 1))[0, 0]
    tiles = [np.s_[y : y + 64, x : x + 64] for y in range(0, 384, 64) for x in range(0, 512, 64)]
    tiles.sort(key=lambda tile: -min(np.diff(detail[tile], axis=axis).std() for axis in (0, 1)))
    steps, found = np.array([*np.ndindex(5, 5)]) - 2, []
    for tile in tiles[:15]:
        central, start = lumas[2, 2][tile], np.eye(2, 3, dtype=np.float32)
        shifts = [
            cv2.findTransformECC(central, lumas[index][tile], start.copy(), cv2.MOTION_TRANSLATION)[1][
                ::-1, 2
            ]
            for index in np.ndindex(5, 5)
        ]
        found.append(-np.sum(steps * shifts) / np.sum(steps**2))
    return np.median(found)


@pytest.mark.parametrize("name", PAIRS)
def test_lfmerge_keeps_the_inputs_parallax(real_pairs, name):
    given, kept, lit = (median_parallax(views, real_pairs[name][2]) for views in real_pairs[name])
    print(f"{name}: input {given:.3f}, LFMerge {kept:.3f}, reference {lit:.3f}")
    assert kept == pytest.approx(given, rel=0.03)


# The limits are the measured values, less 0.02 dB and 0.002 for another processor's rounding.
@pytest.mark.parametrize(
    ("name", "psnr", "ssim"),
    [("book1", 19.29, 0.789), ("book2", 23.88, 0.841), ("toy1", 29.64, 0.899), ("toy2", 30.045, 0.906)],
)
def test_lfmerge_holds_its_scores(real_pairs, name, psnr, ssim):
    _, merged, lit = real_pairs[name]
    reached = -10 * np.log10(((merged - lit) ** 2).mean(axis=(2, 3, 4))).mean()
    similarity = np.mean([ssim_planes(merged[index], lit[index]) for index in np.ndindex(5, 5)])
    print(f"{name}: {reached:.3f} dB, {similarity:.4f}")
    assert reached >= psnr and similarity >= ssim


@pytest.mark.parametrize(("name", "limit"), [("antinous-lower", 5), ("cotton", 2.4), ("backgammon-crop", 5)])
def test_the_robust_estimator_on_clean_scenes(shared_data, name, limit):
    views, truth = hci(shared_data, name, 9)
    measures = hci_measures(absolute_errors(estimate_disparity(views).values, truth))
    print(name, np.round(list(measures.values()), 2))
    assert measures["BadPix(0.07)"] <= limit
    assert search_range_of(views).labels[[0, -1]] == pytest.approx([truth.min(), truth.max()], abs=1)


@pytest.mark.parametrize(
    ("name", "clean", "noisy"),
    [("antinous-lower", 5, 48.2), ("cotton", 4.0, 28.5), ("backgammon-crop", 5.6, 27.8)],
)
def test_the_robust_estimator_holds_its_error_under_shared_noise(shared_data, name, clean, noisy):
    views, truth = hci(shared_data, name, 5)
    found = [
        badpix(absolute_errors(estimate_disparity(each).values, truth))
        for each in (views, saved_with_noise(views, 0.03))
    ]
    print(name, np.round(found, 2))
    assert found[0] <= clean and found[1] <= noisy
