"""What goes into which table: notes, variants, cross-dataset tests and the breakdown; labels in options."""

import shutil

import numpy as np
import pytest
from matplotlib.text import Text

from l3fbench.api.report import report
from l3fbench.errors import UsageError
from l3fbench.reporting.choices import Choices
from l3fbench.reporting.combine import combine
from l3fbench.reporting.figures.plan import all_drawings
from l3fbench.reporting.figures.style import paper_style
from l3fbench.reporting.load import load_folder
from l3fbench.reporting.report import Report
from l3fbench.results.run_record import Overlap, ProtocolRecord, WeightsRecord
from tests.reporting.folders import LPIPS, MSE, PSNR, SSIM, Folder, read_table, text_of

LEAK = Overlap(test="s0", train="t", train_set="x", content_id="", same_content=True, confirmed="on purpose")


def trained(on, sha256=None, **fields):
    return WeightsRecord(sha256=sha256 or on, budget="paper", trained_on=(on,), **fields)


def notes_of(out, name):
    return "".join(text_of(out, f"tables/{name}.md").split("\n\n")[2:])


def crowded(path):
    folder = Folder(path, (PSNR, SSIM, MSE, LPIPS)).dataset("d", 2, excluded={"bad": "blurred"})
    scores = {metric: [1, 2] for metric in folder.metrics}
    folder.method("gain", label="Gain", **scores).method("pbs", fidelity="approximate", **scores)
    folder.method("leaky", weights=trained("x"), overlaps=(LEAK,), **scores)
    for seed in range(3):
        folder.method("net", label="Net", seed=seed, weights=trained("d", short=True), **scores)
    variant = {"base": "net", "label": "Net (size=(1, 2))", "changes": {"size": [1, 2]}}
    return folder.method("net (size=(1, 2))", **variant, **scores).save()


def test_short_notes_keep_every_mark_and_the_rest_is_in_one_file(tmp_path):
    out = report(crowded(tmp_path), figures=False)
    for table in out.glob("tables/*.md"):
        assert table.stem.startswith("paired") or len(notes_of(out, table.stem).split()) <= 25
    assert notes_of(out, "results_l3f").strip() == (
        "±: standard deviation over 3 seeds. 1 scene of d excluded. Best in bold. "
        "†Short training. ▷Other training data. !Saw test scenes. ‡Approximate."
    )
    leak = "also occur in the training data of leaky: s0 (on purpose)"
    assert leak in text_of(out, "notes.md") and leak in notes_of(out, "paired_d_l3f")
    assert leak in notes_of(report(out, figures=False, notes="full"), "results_l3f")
    report(out, figures=False, notes="none")
    assert not any(notes_of(out, table.stem) for table in out.glob("tables/*.md"))
    assert "| leaky▷! |" in text_of(out, "tables/results_l3f.md") and leak in text_of(out, "notes.md")
    with pytest.raises(UsageError, match="short"):
        report(out, notes="some")


@pytest.mark.parametrize(
    ("level", "legend"), [("short", "Short training.}"), ("full", "full schedule.}"), ("none", "means.}")]
)
def test_figures_follow_the_level_of_notes(tmp_path, level, legend):
    made = Report(combine([load_folder(crowded(tmp_path))]), Choices(notes=level))
    (drawing,) = (each for each in all_drawings(made) if each.name == "darkness_l3f")
    latex = drawing.to_latex(made.latex_labels)
    assert legend[:-1] in latex and "in RGB" in latex
    assert bool(drawing.footer) == ("training" in latex) == (level != "none")


def test_a_cell_holds_at_most_three_metrics_under_their_names(tmp_path):
    out = report(crowded(tmp_path), figures=False, one_cell=True, metrics=["psnr", "ssim", "mse", "lpips"])
    latex = text_of(out, "tables/results_l3f.tex").replace(r"\ensuremath", "")
    assert r"Method & PSNR{{\uparrow}}/SSIM{{\uparrow}} & MSE{{\downarrow}}/LPIPS{{\downarrow}} \\" in latex


def test_a_variant_is_in_the_ablation_and_elsewhere_only_if_named(cli, tmp_path):
    out = crowded(tmp_path / "r")

    def shown(*options):
        assert cli("report", "r", "--no-figures", *options).status == 0
        assert len(read_table(out, "ablation_net_d_l3f")) == 2
        return read_table(out, "results_l3f").Method.tolist()

    assert shown() == ["Gain", "pbs", "leaky", "Net"]
    assert shown("--methods", "Net (size=(1, 2)),NET") == ["Net (size=(1, 2))", "Net"]
    assert shown("--methods", "Gain,Ours", "--rename", "Net=Ours", "--against", "Ours") == ["Gain", "Ours"]
    assert shown("--methods", "Ours (size=(1, 2))", "--against", "net (size=(1, 2))") == [
        "Ours (size=(1, 2))"
    ]
    assert shown("--reset", "--rename", "s1=Park", "--scenes", "Park", "--methods", "gain") == ["Gain"]
    assert '"s1"\n' in text_of(out, "report.json")
    unclear = cli("report", "r", "--rename", "pbs=Net", "--methods", "Net")
    assert unclear.status == 2 and "label of net and pbs" in unclear.output


def test_the_same_weights_are_one_row_under_whatever_name_they_were_scored(tmp_path):
    folder, moved = Folder(tmp_path), {"base": "net", "changes": {"train_on": "a"}}
    folder.dataset("a", 1).method("he", psnr=[9]).method("net", psnr=[30], weights=trained("a"))
    folder.dataset("b", 1).method("he", psnr=[8]).method("net", psnr=[25], weights=trained("b"))
    folder.method("net (train_on=a)", psnr=[20], weights=trained("a"), **moved)
    out = report(folder.save(), figures=False)
    cross = read_table(out, "cross_l3f").fillna(0).iloc[:, 1:].to_numpy().tolist()
    assert cross == [["net", "a", 30, 20], ["net", "b", 0, 25]]
    assert len(read_table(out, "results_l3f")) == 2 and not list(out.glob("tables/ablation*"))
    report(out, figures=False, methods=["he", "net (train_on=a)"])
    assert "| net (train\\_on=a) | **30.00** | **20.00**▷ |" in text_of(out, "tables/results_l3f.md")
    assert "other training data" in text_of(out, "tables/summary.csv")


def test_one_pretrained_row_gets_no_cross_dataset_table_and_a_tiny_network_its_size(tmp_path):
    weights = WeightsRecord(sha256="", budget="pretrained", authors_trained_on="LOL-v1")
    folder = Folder(tmp_path).dataset("d", 1).method("net", psnr=[9], weights=weights, parameter_count=12)
    out = report(folder.save(), figures=False)
    assert not list(out.glob("tables/cross*"))
    assert "| net▷ | 0.000012 |" in text_of(out, "tables/cost_d_l3f.md")


def test_the_breakdown_says_where_the_ranking_changes_and_sets_only_the_same_weights_side_by_side(tmp_path):
    scores = {"": (20, 21, 22), "+aligned": (20.2, 21.2, 22.2), "+matched": (23, 22, 30)}
    for variant, means in scores.items():
        protocol = ProtocolRecord(name=f"5x5+luma{variant}", description="The central 5x5 views.")
        folder = Folder(tmp_path / f"r{variant}", protocol=protocol).dataset("d", 1)
        for name, mean in zip("abc", means, strict=True):
            folder.method(name, psnr=[mean], weights=trained("d", "retrained" * (mean == 30)))
        folder.save()
    out = report(*tmp_path.glob("r*"), out=tmp_path / "all", figures=False)
    caption, table, _ = (
        text_of(out, "tables/breakdown_d_5x5+luma.md").replace("\N{EN DASH}", "-").split("\n\n")
    )
    assert "The ranking changes under +matched (PSNR). Evaluated on the Y channel" in caption
    assert table.splitlines()[2:] == [
        "| a | 20.00 | **23.00** | 20.20 | 2 | 1 | 2 |",
        "| b | <ins>21.00</ins> | 22.00 | <ins>21.20</ins> | 1 | 2 | 1 |",
        "| c | **22.00** | - | **22.20** | - | - | - |",
    ]
    assert "In PSNR under +matched, a passes b." in text_of(out, "notes.md")


def test_a_merged_folder_is_reported_again_from_its_sources(tmp_path):
    def save(folder, name, value):
        return Folder(folder).dataset("d", 1).method(name, psnr=[value]).save()

    sources = [save(tmp_path / "old" / name, name, 20) for name in "ab"]
    report(*sources, out=tmp_path / "old/paper", figures=False)
    moved = shutil.move(tmp_path / "old", tmp_path / "new")
    save(moved / "b", "b", 25)
    for options in ({"reset": True}, {}, {"out": tmp_path / "copy"}):
        out = report(moved / "paper", figures=False, **options)
        assert read_table(out, "results_l3f")["d PSNR (dB)"].tolist() == [20, 25]


@pytest.mark.parametrize(("axis", "first"), [("seconds", 3), ("gmac", 5), ("params", 7)])
def test_the_cost_figure_has_the_chosen_axis_and_names_that_do_not_overlap(tmp_path, axis, first):
    folder = Folder(tmp_path).dataset("d", 1)
    for index, (scale, psnr) in enumerate([(1, 20), (4, 22), (4.2, 22.02), (9, 24)]):
        cost = {"seconds": 3 * scale, "operations": 5e9 * scale, "parameter_count": int(7e6 * scale)}
        folder.method(f"Method {index}", psnr=[psnr], **cost)
    made = Report(combine([load_folder(folder.save())]), Choices(cost_axis=axis))
    with paper_style():
        (axes,) = next(each for each in all_drawings(made) if each.name == "cost_l3f").figure().axes
        axes.figure.draw_without_rendering()
        boxes = [Text.get_window_extent(text) for text in axes.texts]
    assert axes.texts[0].get_text() == "Method 0" and np.allclose(axes.texts[0].xy, (first, 20))
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * 4
