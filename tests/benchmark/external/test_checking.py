"""Planted mistakes are named, and poor outputs pass."""

import re
import tracemalloc

import cv2
import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from l3fbench.errors import L3FBenchError
from l3fbench.formats.options import ReadOptions, UndecidedError
from l3fbench.metrics.comparison import Comparison, Subject
from l3fbench.metrics.measuring import measure
from l3fbench.metrics.registry import METRICS
from tests.benchmark.external.building import (
    checked,
    each_view,
    make_dataset,
    poor_outputs,
    save_arrays,
    save_image,
    shifted,
)
from tests.formats.fields import tiled

FIVE = np.s_[2:7, 2:7]
POOR = list(poor_outputs(*np.ones((2, 1, 1, 1, 1, 3), np.uint8), None))


def in_text_order(views):
    return views.reshape(25, *views.shape[2:])[sorted(range(25), key=str)].reshape(views.shape)


MISTAKES = {
    "transposed view axes;": lambda views: views[FIVE].swapaxes(0, 1),
    "rows of views flipped": lambda views: views[FIVE][::-1],
    "columns of views flipped": lambda views: views[FIVE][:, ::-1],
    "both view axes flipped": lambda views: views[FIVE][::-1, ::-1],
    r"off centre by \+1 in rows and \+0 in columns": lambda views: views[3:8, 2:7],
    "off centre by -2 in rows and -2 in columns": lambda views: views[:5, :5],
    "2 steps apart": lambda views: views[::2, ::2],
    "another order": lambda views: in_text_order(views[FIVE]),
    "mirrored left to right": lambda views: views[*FIVE, :, ::-1],
    "upside down": lambda views: views[*FIVE, ::-1],
    "red and blue exchanged": lambda views: views[*FIVE, ..., ::-1],
    "3x3 views of 65x97 px, which do not cover.*--protocol single": lambda views: views[3:6, 3:6],
    "views of 60x90 px, but 'toy' needs 65x97 or 64x96": lambda views: views[*FIVE, :60, :90],
    "has 10x9 views, but 'toy' has 9x9": lambda views: np.concatenate([views, views[:1]]),
}


@pytest.mark.parametrize("message", MISTAKES)
@pytest.mark.parametrize("method", ["gain", "washed out"])
def test_a_mistake_is_named(tmp_path, one_scene, pairs, method, message):
    restored = poor_outputs(*pairs["toy"], None)[method]()
    with pytest.raises(L3FBenchError, match=f"toy.npy .*{message}"):
        checked(save_arrays(tmp_path, {"toy": MISTAKES[message](restored)}), one_scene)


@pytest.mark.parametrize("method", POOR)
@pytest.mark.parametrize("with_references", [True, False])
def test_a_poor_output_passes(tmp_path, pairs, method, with_references):
    pairs = {name: pairs[name] for name in ("toy", "cup")}
    kept = {name: (dark, reference if with_references else None) for name, (dark, reference) in pairs.items()}
    dataset, rng = make_dataset(tmp_path / "dataset", kept), np.random.default_rng(0)
    fields = {
        name: poor_outputs(*(views[FIVE] for views in pair), rng)[method]() for name, pair in pairs.items()
    }
    for name, field in fields.items():
        np.save(tmp_path / f"{name}_out.npy", field[:, :, :64, :96])
    outputs = checked(tmp_path, dataset, bounds=(0, 0, 64, 96))
    np.testing.assert_allclose(
        outputs.field(dataset.scene("cup")) * 255, fields["cup"][:, :, :64, :96], atol=1e-4
    )


@pytest.mark.parametrize("with_references", [True, False])
def test_shuffled_files_are_told_what_they_show(tmp_path, pairs, with_references):
    kept = {name: (dark, reference if with_references else None) for name, (dark, reference) in pairs.items()}
    dataset = make_dataset(tmp_path / "dataset", kept)
    for number, name in enumerate(["cup", "Book 2", "toy"]):
        restored = poor_outputs(*(views[FIVE] for views in pairs[name]), None)["gain"]()
        save_image(tmp_path / "outputs" / f"{number}_IMG_PRED.png", tiled(restored))
    with pytest.raises(L3FBenchError) as stop:
        checked(tmp_path / "outputs", dataset, saved_by="plain")
    assert [line.strip() for line in str(stop.value).splitlines()[1:]] == [
        "0_IMG_PRED.png shows 'cup', not 'toy'",
        "2_IMG_PRED.png shows 'toy', not 'cup'",
    ]


def test_an_output_of_a_training_scene_or_of_none_is_refused(tmp_path, pairs, references):
    dataset = make_dataset(
        tmp_path / "dataset", {name: pairs[name] for name in ("toy", "cup")}, cup={"split": "train"}
    )
    for shown, message in [("cup", "shows 'cup', not 'toy'"), ("Book 2", "does not show 'toy'")]:
        with pytest.raises(L3FBenchError, match=message):
            checked(save_arrays(tmp_path / "outputs", {"toy": references[shown]}), dataset)


@pytest.mark.parametrize("method", ["gain", "washed out"])
def test_an_area_cut_from_another_corner_is_refused(tmp_path, one_scene, pairs, method):
    restored = poor_outputs(*pairs["toy"], None)[method]()
    save_arrays(tmp_path, {"toy": restored[*FIVE, :64, :92]})
    with pytest.raises(L3FBenchError, match="cut from row 0 and column 0"):
        checked(tmp_path, one_scene, bounds=(0, 2, 64, 94))


def test_a_window_off_centre_shows_even_in_a_scene_of_one_depth(tmp_path, references):
    wall = references["toy"][4, 4]
    views = np.array([[shifted(wall, 0.8 * c, 0.8 * r) for c in range(-3, 4)] for r in range(-3, 4)])
    dataset = make_dataset(tmp_path / "dataset", {"wall": (views // 8, views)})
    checked(save_arrays(tmp_path / "outputs", {"wall": views[1:6, 1:6]}), dataset)
    with pytest.raises(L3FBenchError, match=r"off centre by \+0 in rows and -1 in columns"):
        checked(save_arrays(tmp_path / "outputs", {"wall": views[1:6, :5]}), dataset)


def test_a_resized_mosaic_is_refused(tmp_path, one_scene, references):
    save_image(
        tmp_path / "toy.png", tiled(each_view(lambda view: cv2.resize(view, (50, 30)), references["toy"]))
    )
    with pytest.raises(L3FBenchError, match="270x450 px, which is no grid of views of 65x97"):
        checked(tmp_path, one_scene)


def test_memory_does_not_grow_with_the_scenes(tmp_path, pairs):
    peaks = []
    for count in (2, 8):
        names = [f"scene{number}" for number in range(count)]
        dataset = make_dataset(tmp_path / f"dataset{count}", dict.fromkeys(names, pairs["toy"]))
        folder = save_arrays(tmp_path / f"outputs{count}", dict.fromkeys(names, pairs["toy"][1]))
        tracemalloc.start()
        checked(folder, dataset, (3, 3))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def read_image(path):
    return cv2.imread(str(path))[..., ::-1]


@pytest.fixture(scope="module")
def lol(shared_data, tmp_path_factory):
    pairs = {
        path.stem: [
            read_image(shared_data / "lol" / side / path.name)[None, None] for side in ("low", "high")
        ]
        for path in sorted((shared_data / "lol/high").iterdir())
    }
    return make_dataset(tmp_path_factory.mktemp("lol") / "dataset", pairs)


def test_zero_dce_on_lol_scores_as_in_scikit_image(shared_data, lol):
    outputs = checked(shared_data / "lol/zero-dce", lol, (1, 1))
    assert len(lol.scenes()) == 10
    for scene in lol.scenes():
        comparison = Comparison(Subject(outputs.field(scene)), Subject(lol.field(scene, "reference")))
        pair = [read_image(shared_data / "lol" / side / f"{scene.name}.png") for side in ("high", "zero-dce")]
        ssim = structural_similarity(
            *pair, gaussian_weights=True, use_sample_covariance=False, channel_axis=-1
        )
        assert measure(METRICS["ssim"], comparison).value == pytest.approx(ssim, abs=1e-4)
        assert measure(METRICS["psnr"], comparison).value == pytest.approx(
            peak_signal_noise_ratio(*pair), abs=1e-4
        )


def test_every_shuffled_lol_image_is_recognised(shared_data, lol, tmp_path):
    names = [scene.name for scene in lol.scenes()]
    shown = dict(zip(names, np.roll(names, 2), strict=True))
    for name, other in shown.items():
        (tmp_path / f"{name}.png").write_bytes((shared_data / "lol/zero-dce" / f"{other}.png").read_bytes())
    with pytest.raises(L3FBenchError) as stop:
        checked(tmp_path, lol, (1, 1))
    for name, other in shown.items():
        # 22 and 23 are two exposures of one scene.
        assert re.search(
            f" {name}.png shows '{'2[23]' if other in ('22', '23') else other}'", str(stop.value)
        )


def test_real_captures_that_share_their_objects_are_told_apart(shared_data, tmp_path):
    def views(side, name):
        mosaic = read_image(next((shared_data / "lrt-pairs" / side).glob(f"{name}*")))
        return np.array([[mosaic[row::7, column::7] for column in range(1, 6)] for row in range(1, 6)])

    pairs = {name: (views("Input", name), views("Normal", name)) for name in ("book1", "book2")}
    dataset = make_dataset(tmp_path / "dataset", pairs)
    first, second = (poor_outputs(*pair, None)["gain"]() for pair in pairs.values())
    checked(save_arrays(tmp_path / "outputs", {"book1": first, "book2": second}), dataset)
    with pytest.raises(
        L3FBenchError, match=r"(?s)book1.npy shows 'book2'.*book2.npy has transposed view axes"
    ):
        checked(save_arrays(tmp_path / "outputs", {"book1": second, "book2": second.swapaxes(0, 1)}), dataset)


@pytest.mark.parametrize("grid", [(1, 5), (2, 1), (2, 2), (3, 5)])
@pytest.mark.parametrize("size", [(6, 9), (24, 32), (65, 97)])
def test_odd_grids_and_tiny_views_pass(tmp_path, pairs, grid, size):
    dark, reference = (views[: grid[0], : grid[1], : size[0], : size[1]] for views in pairs["toy"])
    dataset = make_dataset(tmp_path / "dataset", {"toy": (dark, reference)})
    poor = poor_outputs(dark, reference, np.random.default_rng(0))
    for method in ("gain", "washed out", "jittered", "black"):
        restored = poor[method]()
        save_image(tmp_path / "toy.png", tiled(restored))
        try:
            outputs = checked(tmp_path / "toy.png", dataset, grid)
        except UndecidedError:
            assert size != (65, 97), "only tiny views may leave the layout open"
            outputs = checked(tmp_path / "toy.png", dataset, grid, options=ReadOptions(layout="tiled"))
        np.testing.assert_allclose(outputs.field(dataset.scene("toy")) * 255, restored, atol=1e-4)
