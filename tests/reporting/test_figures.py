import itertools
import shutil

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex
from matplotlib.text import Text
from PIL import Image

from l3fbench.api.report import report
from l3fbench.reporting.choices import Choices, Selection
from l3fbench.reporting.combine import combine
from l3fbench.reporting.figures.drawing import Drawing
from l3fbench.reporting.figures.plan import all_drawings
from l3fbench.reporting.figures.style import COLUMN_WIDTH, PAGE_WIDTH, paper_style
from l3fbench.reporting.load import load_folder
from l3fbench.reporting.report import Report
from l3fbench.results import previews
from l3fbench.results.run_record import WeightsRecord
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


def words(figure):
    return " ".join(text.get_text() for text in figure.findobj(Text))


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    return report(small_run(tmp_path_factory.mktemp("figures")).save())


def test_every_figure_is_vector_pdf_with_embedded_fonts_and_png_at_a_journals_width(reported):
    assert {path.name.partition("_")[0] for path in reported.glob("figures/*")} == KINDS
    for path in reported.glob("figures/*.pdf"):
        assert b"/FontFile2" in path.read_bytes()
        assert b"/Type3" not in path.read_bytes()
        with Image.open(path.with_suffix(".png")) as image:
            assert round(image.width / 300, 2) in (COLUMN_WIDTH, PAGE_WIDTH)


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


def test_no_label_overlaps_another_or_leaves_the_figure_with_twenty_awkward_methods(tmp_path):
    drawings = drawings_of(awkward(tmp_path).images(sliding_field(size=(32, 24)), scenes=2).save())
    for kind in KINDS - {"animation"}:
        with paper_style():
            figure = drawn(drawings[kind])
            canvas, shown = FigureCanvasAgg(figure), []
            canvas.draw()
            # Ticks beyond the limits are kept but never drawn, so the texts are gathered by drawing.
            for text in figure.findobj(Text):
                text.draw = lambda renderer, text=text, shown=shown: shown.append(text)
            figure.set_layout_engine("none")
            canvas.draw()
            boxes = [
                (text.get_text(), text.get_window_extent().padded(-1.5))
                for text in shown
                if text.get_text() and text.get_visible()
            ]
        assert figure.get_figheight() <= 8.3
        for name, box in boxes:
            assert figure.bbox.count_contains(box.corners()) == 4, (kind, name)
        for (name, box), (other_name, other) in itertools.combinations(boxes, 2):
            assert not box.overlaps(other), (kind, name, other_name)


def test_only_figures_whose_inputs_changed_are_drawn_again(reported, tmp_path, monkeypatch):
    folder, redrawn = shutil.copytree(reported, tmp_path / "moved"), []
    draw = Drawing.draw
    monkeypatch.setattr(Drawing, "draw", lambda self, into: redrawn.append(self.name) or draw(self, into))
    assert generated(report(folder)) == generated(reported)
    assert redrawn == []
    previews.save_preview(folder, "d", "l3f", "s1", previews.REFERENCE, 1 - sliding_field())
    report(folder, figures=False)
    assert not list(folder.glob("figures/contact*"))
    assert "contact" not in (folder / "paper.tex").read_text()
    report(folder)
    assert redrawn == ["scenes_d_l3f", "contact_d"]


def test_the_same_results_give_the_same_bytes(reported, tmp_path):
    assert generated(report(small_run(tmp_path).save())) == generated(reported)
