"""The outputs that published programs really leave behind."""

import logging

import numpy as np
import pytest

from l3fbench.data.manifest import Orientation
from l3fbench.errors import L3FBenchError
from tests.benchmark.external.building import checked, make_dataset, poor_outputs, save_arrays, save_image
from tests.benchmark.external.test_reading import EVEN, FIVE, TRIMMED, as_views, assert_reads
from tests.formats.fields import tiled

CUT = np.s_[*FIVE, :64, 2:94]


def as_pfinet(folder, fields):
    for number, views in enumerate(fields):
        save_image(folder / f"{number}_IMG_PRED.png", tiled(views[CUT]))
    return folder


@pytest.mark.parametrize("previews", [True, False])
def test_basiclfsrs_views_are_scored_not_its_previews(tmp_path, dataset, one_scene, references, previews):
    for name, views in references.items():
        as_views(tmp_path / name / "views", views[FIVE], "View" if previews else name)
        if previews:
            save_image(tmp_path / name / f"{name}_CenterView.bmp", views[4, 4])
            save_image(tmp_path / name / f"{name}_SAI.bmp", tiled(views[FIVE] // 2))
    assert_reads(checked(tmp_path, dataset), references, FIVE)
    assert_reads(checked(tmp_path / "toy", one_scene), references, FIVE)


@pytest.mark.parametrize("with_references", [True, False])
def test_pfinets_noisy_outputs_are_matched_by_content(tmp_path, pairs, caplog, with_references):
    kept = {name: (dark, reference if with_references else None) for name, (dark, reference) in pairs.items()}
    restored = {name: poor_outputs(*pairs[name], None)["gain"]() for name in ("cup", "toy", "Book 2")}
    folder = as_pfinet(tmp_path / "outputs", restored.values())
    with caplog.at_level(logging.INFO, "l3fbench"):
        outputs = checked(folder, make_dataset(tmp_path / "dataset", kept), bounds=TRIMMED)
    assert_reads(outputs, restored, CUT)
    assert "0_IMG_PRED.png is cup" in caplog.text


def test_an_excluded_scenes_output_may_have_any_number(tmp_path, pairs, references):
    dataset = make_dataset(tmp_path / "dataset", pairs, toy={"excluded": "moved"})
    folder = as_pfinet(tmp_path / "outputs", [references[name] for name in ("cup", "toy", "Book 2")])
    assert_reads(checked(folder, dataset, bounds=TRIMMED), references, CUT)


def test_where_content_does_not_decide_names_are_asked_for(tmp_path, pairs, references):
    dataset = make_dataset(tmp_path / "dataset", {"a": pairs["toy"], "b": pairs["toy"], "cup": pairs["cup"]})
    fields = {"cup": references["cup"], "b": references["toy"], "a": references["toy"] // 2}
    folder = as_pfinet(tmp_path / "outputs", fields.values())
    with pytest.raises(
        L3FBenchError, match=r"of 1_IMG_PRED.png, 2_IMG_PRED.png does not decide which is a, b"
    ):
        checked(folder, dataset, bounds=TRIMMED)
    (folder / "1_IMG_PRED.png").rename(folder / "b.png")
    (folder / "2_IMG_PRED.png").rename(folder / "a.png")
    assert_reads(checked(folder, dataset, bounds=TRIMMED, saved_by="pfinet"), fields, CUT)


def test_no_scene_is_blamed_for_a_missing_output_of_pfinet(tmp_path, dataset, references):
    with pytest.raises(L3FBenchError, match="2 numbered outputs for 3 test scenes"):
        checked(as_pfinet(tmp_path, [references["cup"], references["toy"]]), dataset, bounds=TRIMMED)


@pytest.mark.parametrize("views", [(8, 8), (1, 1)])
def test_the_two_views_of_l3fnets_released_script_are_explained(tmp_path, one_scene, references, views):
    save_image(tmp_path / "1_IMG_PRED.png", np.hstack(references["toy"][[5, 4], [2, 5], :64, :96]))
    with pytest.raises(L3FBenchError, match="only views 12 and 35"):
        checked(tmp_path, one_scene, views, EVEN)


def test_msp_is_said_to_save_nothing(tmp_path, one_scene):
    with pytest.raises(L3FBenchError, match="MSP's code saves none"):
        checked(tmp_path, one_scene, saved_by="msp")


def test_a_serpentine_correction_follows_the_window_that_was_saved(tmp_path, pairs, references):
    stored = [views.copy() for views in pairs["toy"]]
    for views in stored:
        views[1::2] = views[1::2, ::-1]
    orientation = Orientation(serpentine="odd-rows")
    dataset = make_dataset(tmp_path / "wound", {"toy": stored}, toy={"orientation": orientation})
    # This window starts on an odd row.
    assert_reads(
        checked(save_arrays(tmp_path / "out", {"toy": stored[1][1:8, 1:8]}), dataset), references, FIVE
    )
    with pytest.raises(L3FBenchError, match="no block of neighbouring views"):
        checked(save_arrays(tmp_path / "out", {"toy": stored[1][1:, 1:]}), dataset)


def test_outputs_in_the_order_of_an_uncorrected_serpentine_dataset_are_scored(tmp_path, pairs):
    for name, pair in pairs.items():
        dark, reference = (Orientation(serpentine="odd-rows").apply(views) for views in pair)
        dataset = make_dataset(tmp_path / name, {name: (dark, reference)})
        folder = save_arrays(tmp_path / name / "out", {name: reference[FIVE]})
        assert_reads(checked(folder, dataset), {name: reference}, FIVE)
