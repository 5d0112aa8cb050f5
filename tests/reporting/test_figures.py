import itertools
import shutil
import subprocess

import matplotlib
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex
from matplotlib.text import Text
from PIL import Image

from l3fbench.api.report import report
from l3fbench.geometry.disparity import search_range_of
from l3fbench.lightfield import to_uint8
from l3fbench.reporting import publish
from l3fbench.reporting.choices import Choices, Selection
from l3fbench.reporting.combine import combine
from l3fbench.reporting.figures.drawing import Drawing
from l3fbench.reporting.figures.panels import choose_insets
from l3fbench.reporting.figures.plan import all_drawings
from l3fbench.reporting.figures.sheet import Label, PlacedImage, Sheet
from l3fbench.reporting.figures.style import COLUMN_WIDTH, PAGE_WIDTH, paper_style, save_figure, wrap_text
from l3fbench.reporting.load import load_folder
from l3fbench.reporting.report import Report
from l3fbench.results import previews
from l3fbench.results.run_record import Conditions, MetricRecord, WeightsRecord
from tests.geometry.planted import layered, texture
from tests.programs import require_programs
from tests.reporting.folders import Folder, awkward, generated, sliding_field

KINDS = {
    "comparison",
    "scenes",
    "animation",
    "depth",
    "refocus",
    "errors",
    "views",
    "paired",
    "darkness",
    "cost",
    "contact",
}


def small_run(path, field=None, scenes=2):
    folder = Folder(path).dataset("d", scenes, synthetic=True)
    views = np.arange(9).reshape(3, 3) / 9 if field is None else np.zeros(field.shape[:2])
    folder.method("gain", psnr=[20, 21], seconds=0.1, per_view=views)
    short = WeightsRecord(sha256="", budget="quick", short=True)
    folder.method("net", psnr=[23.456, 25], seconds=3, per_view=-views, weights=short)
    return folder.images(sliding_field() if field is None else field, scenes)


def drawings_of(folder, **choices):
    built = Report(combine([load_folder(folder)]), Choices(**choices))
    return {drawing.name.partition("_")[0]: drawing for drawing in all_drawings(built)}


def drawn(drawing):
    with paper_style():
        return drawing.figure()


def images_of(figure):
    return [each.pixels for each in figure.findobj(PlacedImage)]


def words(figure):
    return " ".join(text.get_text() for text in figure.findobj(Text))


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    # The page has the command that makes it, so equal pages need the same place in their workspaces.
    root = tmp_path_factory.mktemp("figures")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(publish, "thread_count", lambda most: 1)
        return report(small_run(root / "results").save(), root=root)


def test_every_figure_is_vector_pdf_with_embedded_fonts_and_png_at_a_journals_width(reported):
    assert {path.name.partition("_")[0] for path in reported.glob("figures/*")} == KINDS
    for path in reported.glob("figures/*.pdf"):
        assert b"/FontFile2" in path.read_bytes()
        assert b"/Type3" not in path.read_bytes()
        with Image.open(path.with_suffix(".png")) as image:
            assert round(image.width / 300, 2) in (COLUMN_WIDTH, PAGE_WIDTH)


def test_an_image_is_upright_and_fills_its_place_in_both_files(tmp_path):
    require_programs("pdftoppm")
    quarters = np.array([[(255, 0, 0), (0, 255, 0)], [(0, 0, 255), (0, 0, 0)]], np.uint8)
    sheet = Sheet(2, [Label("")], 1)
    sheet.place(quarters, 0.5, 0.2, 1, 0.6)
    save_figure(tmp_path / "a", lambda: sheet.figure)
    subprocess.run(["pdftoppm", "-r", "300", "-png", "-singlefile", "a.pdf", "pdf"], cwd=tmp_path, check=True)
    for name in ("a.png", "pdf.png"):
        with Image.open(tmp_path / name) as file:
            image = np.array(file)
        # Two pixels inside and outside the corners, which lie at x = 150 and 450, and y = 60 and 240.
        assert np.array_equal(image[np.ix_([62, 237], [152, 447])], quarters)
        assert (image[[57, 242]] == 255).all() and (image[:, [147, 452]] == 255).all()


def test_figures_carry_their_caveats_and_the_amplification(reported):
    texts = {kind: words(drawn(each)) for kind, each in drawings_of(reported).items() if kind != "animation"}
    for kind, text in texts.items():
        assert "synthetic" in text, kind
        assert kind == "contact" or ("net†" in text and "†short training" in text), kind
    assert "Input \N{MULTIPLICATION SIGN}20" in texts["contact"]
    assert "23.46" in texts["comparison"]


def test_a_method_keeps_its_colour_whatever_is_hidden(reported):
    legend = drawn(drawings_of(reported, methods=Selection(hidden=("gain",)))["darkness"]).legends[0]
    handle = legend.legend_handles[[text.get_text() for text in legend.texts].index("net†")]
    axes = drawn(drawings_of(reported)["cost"]).axes[0]
    (name,) = (text for text in axes.texts if text.get_text() == "net†")
    (point,) = (line for line in axes.lines if line.get_xydata().tolist() == [list(name.xy)])
    assert to_hex(handle.get_color()) == to_hex(point.get_color()) == to_hex(name.get_color())
    assert handle.get_marker() == point.get_marker()


def test_a_given_inset_shows_those_pixels_and_the_epi_their_line(reported):
    figure = drawn(drawings_of(reported, insets={"s1": ((40, 8, 12),)})["comparison"])
    _, inset, _, horizontal, _ = images_of(figure)[-5:]

    def sampled(image, rows, columns):
        middles = [
            ((np.arange(n) + 0.5) * size / n).astype(int)
            for n, size in zip((rows, columns), image.shape, strict=False)
        ]
        return image[np.ix_(*middles)]

    field = to_uint8(sliding_field())
    assert np.array_equal(sampled(inset, 12, 12), field[1, 1, 8:20, 40:52])
    assert np.array_equal(sampled(horizontal, 3, 24), field[1, :, 13, 34:58])
    assert "s1 of d" in words(figure)


def test_a_comparison_has_the_capture_one_amplified_input_and_boxes_on_one_panel(tmp_path):
    folder, dark = small_run(tmp_path).save(), np.full((3, 3, 48, 64, 3), 4 / 255, np.float32)
    dark[..., :24, :, :] = 200 / 255  # a lamp, which amplifying clips
    previews.save_preview(folder, "d", "l3f", "s0", previews.DARK, dark, amplification=20)
    figure = drawn(drawings_of(folder)["comparison"])
    (axes,) = figure.axes
    assert np.unique(images_of(figure)[0]).tolist() == [4, 200]
    assert [text.get_text() for text in axes.texts if text.get_text()[0].isalpha()] == [
        "Input",
        "gain",
        "net†",
        "Reference",
    ]
    # Each panel frames two insets and two EPIs.
    assert (len(axes.patches), len(axes.lines)) == (4 * 4 + 2, 2)
    assert min(min(line.get_xdata()) for line in axes.lines) > 0.75 * PAGE_WIDTH
    without_gain = drawings_of(folder, methods=Selection(hidden=("gain",)))
    assert "Input Input \N{MULTIPLICATION SIGN}20 net†" in words(drawn(without_gain["comparison"]))
    assert "Input \N{MULTIPLICATION SIGN}20" in words(drawn(without_gain["scenes"]))
    assert all(
        "views are reduced" in text
        for text in (without_gain["animation"].caption, without_gain["animation"].footer)
    )


def test_several_scenes_share_a_figure_in_the_order_given_though_one_lacks_a_method(tmp_path):
    folder = small_run(tmp_path).save()
    previews.preview_path(folder, "d", "l3f", "s0", "gain").unlink()
    (axes,) = drawn(drawings_of(folder, scenes=("s1", "s0"))["scenes"]).axes
    at = {text.get_text(): text.get_position() for text in axes.texts}
    assert at["net†"][0] == at["25.00"][0] == at["23.46"][0]
    assert at["net†"][1] < at["s1"][1] == at["25.00"][1] < at["s0"][1] == at["23.46"][1]
    assert "21.00" in at and "20.00" not in at


def test_automatic_insets_find_the_detail_and_do_not_overlap():
    image = np.full((240, 360, 3), 128, np.uint8)
    random = np.random.default_rng(0)
    image[160:200, 60:100] = random.integers(0, 256, (40, 40, 1))
    image[20:60, 280:320] = random.integers(100, 156, (40, 40, 1))
    assert np.abs(np.subtract(choose_insets(image), [(60, 160, 40), (280, 20, 40)])).max() <= 2


def test_depth_maps_share_the_references_scale(tmp_path):
    folder, field = small_run(tmp_path).save(), sliding_field()
    ramp = np.tile(np.linspace(-1, 1, 64, dtype=np.float32), (48, 1))
    for source, disparity in ((previews.REFERENCE, ramp), ("gain", ramp), ("net", ramp / 100)):
        previews.save_preview(folder, "d", "l3f", "s0", source, field, disparity=disparity)
    gain, net, reference = images_of(drawn(drawings_of(folder)["depth"]))
    assert np.array_equal(gain, reference)
    assert np.ptp(net[..., 1]) < 5 < 200 < np.ptp(reference[..., 1])


def test_depth_maps_show_their_scores_and_the_scored_pixels_of_one_estimator(tmp_path):
    mae = MetricRecord(name="depth-mae", label="Depth MAE", higher_is_better=False, unit="px")
    badpix = MetricRecord(name="depth-badpix", label="BadPix", higher_is_better=False, digits=1)
    run, field = Folder(tmp_path, (mae, badpix)).dataset("d", 1), sliding_field()
    run.method("gain", **{"depth-mae": [0.123], "depth-badpix": [45.6]}).method(
        "net", **{"depth-badpix": [7.8]}
    )
    run.conditions.append(Conditions(dataset="d", protocol="l3f", metric="depth-badpix", sha256="earlier"))
    folder = run.images(field).save()
    assert "45.6" in words(drawn(drawings_of(folder)["depth"]))
    maps = {"disparity": np.zeros((48, 64), np.float32), "scored": np.indices((48, 64))[1] < 16}
    previews.save_preview(folder, "d", "l3f", "s0", "gain", field, **maps)
    previews.save_preview(folder, "d", "l3f", "s0", previews.REFERENCE, field, is_truth=True, **maps)
    drawing = drawings_of(folder)["depth"]
    figure = drawn(drawing)
    assert "Depth MAE (px)" in drawing.caption and "BadPix" not in drawing.caption
    assert "gain 0.123 Ground truth 25% scored" in words(figure) and "net" not in words(figure)
    for image in images_of(figure):
        line = image[0].mean(axis=1)
        assert np.mean(line > line[0] + 50) == pytest.approx(0.75, abs=0.01)


def test_each_refocused_image_is_sharp_in_the_inset_of_its_own_plane(tmp_path):
    right = np.indices((96, 128))[1] >= 64
    field, _ = layered((5, 5), [(texture(1, right.shape), 1, -1), (texture(2, right.shape), right, 1)])
    folder, planes = small_run(tmp_path, field).save(), search_range_of(field).planes
    assert planes == pytest.approx((-1, 1), abs=0.05)
    for source in previews.REFERENCE, "gain":
        previews.save_preview(folder, "d", "l3f", "s0", source, field, focus=planes)
    images = images_of(drawn(drawings_of(folder)["refocus"]))
    # The input and the other method were refocused at other planes, and are left out.
    assert len(images) == 2 * 6
    _, far_in_far, near_in_far, _, far_in_near, near_in_near = (
        np.diff(each / 255, axis=0).std() for each in images[:6]
    )
    assert far_in_far > 2 * far_in_near and near_in_near > 2 * near_in_far


def test_labels_wrap_at_spaces_and_keep_their_marks_whatever_the_users_font():
    with matplotlib.rc_context({"font.family": "monospace", "font.weight": "bold"}):
        assert wrap_text("RetinexNet", 0.64, tail="†") == ["RetinexNet†"]
        assert wrap_text("L3Fnet (channels=64)", 0.9, tail="†") == ["L3Fnet", "(channels=64)†"]
        assert wrap_text("x" * 99, 0.5, lines=1, tail="†")[0].endswith("x…†")


def test_the_animation_circles_through_the_views(reported):
    with Image.open(next(reported.glob("figures/*.gif"))) as animation:
        assert animation.n_frames == 8


def test_single_flat_images_of_one_scene_get_the_figures_that_apply(tmp_path):
    drawings = drawings_of(small_run(tmp_path, np.zeros((1, 1, 9, 7, 3), np.float32), scenes=1).save())
    assert drawings.keys() == KINDS - {"animation", "views", "darkness", "scenes"}
    assert all(drawn(drawing).get_figheight() <= 8 for drawing in drawings.values())


@pytest.mark.filterwarnings("error")
def test_no_label_overlaps_another_or_leaves_the_figure_with_twenty_awkward_methods(tmp_path, monkeypatch):
    drawings = drawings_of(awkward(tmp_path).images(sliding_field(size=(32, 24)), scenes=2).save())
    # Ticks beyond the limits are kept but never drawn, so the texts are gathered by drawing.
    shown = []
    monkeypatch.setattr(Text, "draw", lambda text, renderer: shown.append(text))
    for kind in KINDS - {"animation"}:
        with paper_style():
            figure = drawn(drawings[kind])
            shown.clear()
            FigureCanvasAgg(figure).draw()
            boxes = [
                (text.get_text(), text.get_window_extent().padded(-1.5))
                for text in shown
                if text.get_text() and text.get_visible()
            ]
        assert boxes and figure.get_figheight() <= 8.3
        for name, box in boxes:
            assert figure.bbox.count_contains(box.corners()) == 4, (kind, name)
        for (name, box), (other_name, other) in itertools.combinations(boxes, 2):
            assert not box.overlaps(other), (kind, name, other_name)


def test_only_figures_whose_inputs_changed_are_drawn_again(reported, tmp_path, monkeypatch):
    folder, redrawn = shutil.copytree(reported, tmp_path / "results"), []
    draw = Drawing.draw
    monkeypatch.setattr(Drawing, "draw", lambda self, into: redrawn.append(self.name) or draw(self, into))
    assert generated(report(folder, root=tmp_path)) == generated(reported)
    assert redrawn == []
    previews.save_preview(folder, "d", "l3f", "s1", previews.REFERENCE, 1 - sliding_field())
    report(folder, figures=False)
    assert not list(folder.glob("figures/contact*"))
    assert "contact" not in (folder / "paper.tex").read_text()
    report(folder)
    assert redrawn == ["scenes_d_l3f", "contact_d"]


def test_the_same_results_give_the_same_bytes_from_several_processes(reported, tmp_path, monkeypatch):
    monkeypatch.setattr(publish, "thread_count", lambda most: 2)
    assert generated(report(small_run(tmp_path / "results").save(), root=tmp_path)) == generated(reported)
