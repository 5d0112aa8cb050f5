"""Tables and figures in a two-column IEEEtran paper, as an author would include them."""

import re

import numpy as np
import pytest

from l3fbench.api.report import report
from l3fbench.reporting import publish
from l3fbench.results.run_record import ProtocolRecord, WeightsRecord
from tests.programs import require_programs, require_tex_files
from tests.reporting.folders import LPIPS, PSNR, SSIM, Folder, read_table, sliding_field, text_of
from tests.reporting.test_paper import faults, output, typeset

PAPER = r"""\documentclass[journal]{IEEEtran}\usepackage{booktabs,graphicx}\input{macros}
\begin{document}\title{A paper}\author{An author}\maketitle\section{Results}
%s
\bibliographystyle{IEEEtran}\bibliography{../mine,references}\end{document}"""
PROTOCOL = ProtocolRecord(name="5x5", description="The central 5x5 views, whole and unrounded.")
# Label, citation, whether it joins views, and millions of parameters.
METHODS = {
    "gain": ("Gain", None, False, 0),
    "lime": ("LIME", "guo2017lime", False, 0),
    "lfbm5d": ("LFBM5D", "alain2017lfbm5d", True, 0),
    "sid": ("SID", "chen2018sid", False, 7.76),
    "sgn": ("SGN", "gu2019sgn", False, 3.9),
    "retinexnet": ("RetinexNet", "wei2018retinexnet", False, 0.44),
    "l3fnet": ("L3Fnet", "lamba2021l3fnet", True, 3.72),
    "msp": ("MSP", "wang2023msp", True, 1.19),
    "lrt": ("LRT", "zhang2023lrt", True, 1.47),
}
VARIANTS = [{}, {"attention": False}, {"flips": False}, {"width": 32}]
MY_BIB = """@string{cvpr = "Conference on Computer Vision and Pattern Recognition"}
@InProceedings{Chen:18, author = {Chen, Chen}, title = "Learning to see in the dark",
  booktitle = cvpr, year = 2018}
@article{doe-2026, author = {Doe, Jane}, title = {A Rival}, journal = {A Journal}, year = {2026}}
"""


LEVELS = {"L3F-20": 21, "L3F-50": 19, "L3F-100": 17}


def leaderboard(path, variant=""):
    """Invented scores of ten methods on three levels, with three seeds, variants and cross-dataset tests."""
    protocol = PROTOCOL.model_copy(update={"name": f"5x5{variant}"})
    random, folder = np.random.default_rng(0), Folder(path, (PSNR, SSIM, LPIPS), protocol)

    def add(name, level, millions=0, trained_on=None, **about):
        for seed in range(3) if millions else [None]:
            # Matching brightness helps the weak methods most.
            lift = {"": 0, "+aligned": 0.2, "+matched": 1.8 if name == "lime" else 0.9}[variant]
            psnr = level + lift + random.normal(0, 0.1) + np.linspace(-2, 2, 9) + random.normal(0, 0.2, 9)
            source, short = trained_on or folder.current.name, name == "lrt"
            recipe = {"flips": True} | about.get("changes", {})
            weights = WeightsRecord(
                sha256=f"{source}{seed}",
                budget="paper",
                steps=9,
                short=short,
                trained_on=(source,),
                recipe=recipe,
            )
            cost = {"weights": weights, "parameter_count": int(millions * 1e6), "operations": millions * 2e11}
            scores = {"psnr": psnr, "ssim": psnr / 32, "lpips": 1 - psnr / 30}
            folder.method(name, seed=seed, **scores, **about, **(cost if millions else {}))

    for name, level in LEVELS.items():
        folder.dataset(name, 9, published_as=name)
        for index, (method, (label, citation, joins_views, millions)) in enumerate(METHODS.items()):
            add(method, level + index / 2, millions, label=label, citation=citation, joins_views=joins_views)
        own = {"base": "mine", "fidelity": "user", "joins_views": True}
        for index, changes in enumerate(VARIANTS if name == "L3F-100" else VARIANTS[:1]):
            suffix = "".join(f" ({key}={value})" for key, value in changes.items())
            parameters = {"attention": True, "width": 64} | changes
            add("mine" + suffix, level + 5 - index / 3, 2.1, changes=changes, parameters=parameters, **own)
        for source in sorted(LEVELS.keys() - {name}):
            add(f"mine (train_on={source})", level + 2, 2.1, source, changes={"train_on": source}, **own)
    return folder.save() if variant else folder.images(sliding_field(), scenes=3).save()


def compiled(folder, opening, *names):
    """The log and the text of a paper that includes these files."""
    prose = "Some words fill the column, so that floats have somewhere to go. " * 60
    source = PAPER % (opening + "".join(f"\\input{{{name}}}\n{prose}\n\n" for name in names))
    typeset(folder, source)
    assert not re.search("warning|error", output("bibtex", "mine", folder=folder), re.I)
    typeset(folder, source)
    log = typeset(folder, source)
    return log, " ".join(output("pdftotext", "-layout", "mine.pdf", "-", folder=folder).split())


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    require_programs("pdflatex", "bibtex", "pdftotext")
    require_tex_files("IEEEtran.cls")
    root = tmp_path_factory.mktemp("ieee")
    for variant in ("", "+matched", "+aligned"):
        leaderboard(root / f"results{variant}", variant)
    (root / "mine.bib").write_text(MY_BIB)
    (root / "others.csv").write_text(
        "Method;Dataset;Metric;Value;Source\n"
        + "".join(
            f"{method};L3F-{level};{metric};{value};{source}\n"
            for method, source, values in [
                ("PBS", "zhang2018pbs", "20,8 0,68 16,48 0,53 13,94 0,38"),
                ("Rival", "doe-2026", "25,95 0,7 24,02 0,781 22,1 0,79"),
            ]
            for level, pair in zip((20, 50, 100), np.reshape(values.split(), (3, 2)), strict=True)
            for metric, value in zip(("PSNR", "SSIM"), pair, strict=True)
        )
    )
    return root


def written(root, out, folders="results", **options):
    options |= {"out": root / out, "rename": {"mine": "Ours"}, "bib": root / "mine.bib"}
    return report(*sorted(root.glob(folders)), **options)


def test_a_papers_tables_and_figures_need_no_edit(workspace, monkeypatch):
    # Only the figures that the paper includes are drawn.
    figures, every = ["scenes_L3F-100_5x5", "cost_5x5"], publish.all_drawings
    monkeypatch.setattr(publish, "all_drawings", lambda r: [d for d in every(r) if d.name in figures])
    out = written(workspace, "paper", "results*", cost_axis="params")
    tables = ["results_5x5", "ablation_mine_L3F-100_5x5", "cross_5x5", "breakdown_L3F-100_5x5"]
    opening = r"Means: \LFBmean{L3F-100}{Ours}{PSNR}, \LFBmean{L3F-100}{mine (width=32)}{psnr}. "
    log, text = compiled(out, opening, *(f"tables/{x}" for x in tables), *(f"figures/{x}" for x in figures))
    assert faults(log) == [] and "undefined" not in log
    assert "TABLE IV" in text and "TABLE V" not in text and "Fig. 2." in text and "unrounded" not in text
    main, ablation = (read_table(out, name) for name in tables[:2])
    assert len(main) == 10 and ablation.Variant.tolist() == ["Ours", "V1", "V2", "V3"]
    assert "Means: {:.2f}, {:.2f}.".format(*ablation["PSNR (dB)"][[0, 3]]) in text
    assert re.search("Single-image methods Gain .*RetinexNet .* Light-field methods LFBM5D ", text)
    assert text.count("Learning to see in the dark") == 1
    assert r"\cite{Chen:18}" in text_of(out, "tables/results_5x5.tex")
    assert re.search(r"V3 +✓ +✓ +32 +\d", text_of(out, f"tables/{tables[1]}.md").replace("|", ""))
    assert "The ranking changes under +matched (PSNR, SSIM)." in text_of(out, f"tables/{tables[3]}.tex")
    for name in tables:
        caption, _, notes = text_of(out, f"tables/{name}.md").split("\n\n")
        assert "in RGB" in caption and len(notes.split()) <= 25


def test_quoted_rows_and_latex_labels_need_no_edit(workspace):
    options = {"quoted": workspace / "others.csv", "latex_label": {"mine": r"\textbf{Ours}$_\alpha$"}}
    log, text = compiled(written(workspace, "quoting", figures=False, **options), "", "tables/results_5x5")
    assert faults(log) == [] and re.search(r"Quoted results PBS.*\[\d+\].* 20\.80/0\.68 ?/", text)


def test_a_table_takes_one_column_if_it_fits_one(workspace):
    out = written(workspace, "small", figures=False, datasets=["L3F-100"], metrics=["psnr", "ssim"])
    assert "LFBtable" in text_of(out, "tables/ablation_mine_L3F-100_5x5.tex")  # too close to estimate
    announce = r"\AddToHook{env/table/begin}{\typeout{ONE}}\AddToHook{env/table*/begin}{\typeout{BOTH}}"
    names = "ablation_mine_L3F-100_5x5", "published_msp", "cost_L3F-100_5x5", "paired_L3F-100_5x5"
    log = typeset(out, PAPER % (announce + "Text." + "".join(rf"\input{{tables/{name}}}" for name in names)))
    assert faults(log) == []
    assert re.findall("^(ONE|BOTH)$", log, re.M) == ["ONE", "ONE", "ONE", "BOTH"]
