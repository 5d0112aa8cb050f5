"""Quoted numbers, the user's bibliography and LaTeX, and the layouts of the main table."""

import shutil

import numpy as np
import pytest

from l3fbench.api.report import report
from l3fbench.errors import L3FBenchError
from l3fbench.methods.classical.specs import CLASSICAL
from l3fbench.methods.networks import NETWORKS
from l3fbench.reporting.bibliography import Bibliography
from tests.programs import require_programs
from tests.reporting.folders import Folder, read_table, table_vi, text_of
from tests.reporting.test_paper import output

HEADER = "method,dataset,metric,value,source\n"
MAIN = "tables/results_l3f"


def quoting(tmp_path, lines, header=HEADER, **options):
    (tmp_path / "others.csv").write_text(header + lines, encoding="utf-8")
    return report(
        table_vi(tmp_path / "results").save(), figures=False, quoted=tmp_path / "others.csv", **options
    )


def test_a_quoted_row_is_marked_cited_ranked_and_in_no_test(tmp_path):
    plain = report(table_vi(tmp_path / "plain").save(), figures=False)
    out = quoting(
        tmp_path, "MSP,l3f-100,PSNR (dB),22.75,wang2023msp\nsid,L3F-100,psnr,17.8,Doe et al. 2026\n"
    )
    text = text_of(out, f"{MAIN}.md")
    assert (
        "| MSP∘ | **22.75** |\n| sid (Doe et al. 2026)∘ | 17.8 |\n| SID | 20.75 |" in text and "±" not in text
    )
    assert r"\cite{wang2023msp} & \textbf{22.75}" in text_of(out, f"{MAIN}.tex")
    assert "wang2023msp" in text_of(out, "references.bib")
    assert read_table(out, "results_l3f").loc[0, ["source", "marks"]].tolist() == ["wang2023msp", "quoted"]
    assert r"\LFBset{best//L3F-100/psnr}{MSP" in text_of(out, "macros.tex")
    for name in ("paired_L3F-100_l3f.tex", "metrics_L3F-100_l3f.tex", "summary.csv"):
        assert text_of(out, f"tables/{name}") == text_of(plain, f"tables/{name}")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("a,L3F-100,psnr,20,x\na,L3F-100,PSNR,21,x\n", "line 3: x already gives another psnr for a"),
        ("a,L3F-100,psnr,20,\n", "line 2: source is empty"),
        ("a,L3F-100,psnr,20 ± 1,x\n", "line 2: value '20 ± 1' is not a number"),
    ],
)
def test_an_unclear_quoted_line_is_refused(tmp_path, lines, message):
    with pytest.raises(L3FBenchError, match=message):
        quoting(tmp_path, lines)
    assert not (tmp_path / "results/report.json").exists()


def test_quoted_lines_about_other_settings_and_unknown_keys_are_reported(tmp_path, caplog):
    lines = "a,L3F-10,psnr,30,x,\nb,L3F-100,psnr,30,x,5x5\n"
    lines += "c,L3F-100,psnr,21,wang2023mps,l3f\nd,L3F-100,psnr,-,x,\n"
    out = quoting(tmp_path, lines, HEADER.replace("\n", ",protocol\n"))
    assert read_table(out, "results_l3f").Method.tolist() == ["c (wang2023mps)", "SID", "L3Fnet"]
    for words in ("Did you mean 'L3F-100'?", "Unknown protocol '5x5'", "Did you mean 'wang2023msp'?"):
        assert words in caplog.text


def test_the_files_hold_are_read_again_and_can_be_dropped(cli, tmp_path):
    (tmp_path / "old").mkdir()
    quoting(tmp_path / "old", "a,L3F-100,psnr,20,x\n")
    moved = shutil.move(tmp_path / "old", tmp_path / "new")
    (moved / "others.csv").write_text(HEADER + "a,L3F-100,psnr,21.5,x\n")
    for out in (None, tmp_path / "some/where"):
        assert "21.5" in text_of(report(moved / "results", out=out, figures=False), f"{MAIN}.md")
    (moved / "others.csv").unlink()
    assert "others.csv is not a file" in " ".join(cli("report", "new/results").output.split())
    assert cli("report", "new/results", "--quoted", "", "--no-figures").status == 0
    assert "21.5" not in text_of(moved / "results", f"{MAIN}.md")


def test_the_users_bibliography_is_cited_and_never_overwritten(tmp_path, caplog):
    require_programs("pdflatex", "bibtex", "pdftotext")
    folder = table_vi(tmp_path / "results").method("net", psnr=np.arange(9), citation="me:2027").save()
    report(folder, figures=False)
    assert "'me:2027' is in no bibliography" in caplog.text
    caplog.clear()
    bib = tmp_path / "references.bib"
    bib.write_text(
        '@string{me = "Zed Myself"}\n@misc{me:2027, author = me, title = {My Network}}\n'
        "@misc{chen2018sid, title = {My Own Entry}}\n"
    )
    report(folder, figures=False, bib=bib, pdf=True)
    assert "no bibliography" not in caplog.text and r"net~\cite{me:2027}" in text_of(folder, f"{MAIN}.tex")
    text = output("pdftotext", "paper.pdf", "-", folder=folder)
    assert "Myself" in text and "My own entry" in text and "Harnessing" in text and "[?]" not in text
    with pytest.raises(L3FBenchError, match="The report writes"):
        report(folder, out=tmp_path, bib=bib)


def test_only_a_latex_label_is_latex(cli, tmp_path):
    folder = Folder(tmp_path / "r").dataset("d", 6).method("net", psnr=np.arange(6))
    folder.method("big", label="net $x$", psnr=np.arange(6) + 1).save()
    labels = ["--latex-label", r"net=\textsc{Net}$_{k=2}$", "--latex-label", r"psnr=PSNR$_Y$"]
    assert cli("report", "r", *labels, "--no-figures").status == 0
    out = report(tmp_path / "r", figures=False)
    table = text_of(out, f"{MAIN}.tex")
    assert r"{\textsc{Net}$_{k=2}$} & 2.50" in table and r"net \ensuremath{{\$}}x" in table
    assert r"{PSNR$_Y$} (dB)" in table and "textsc" not in text_of(out, f"{MAIN}.md")
    assert r"Difference from {\textsc{Net}$_{k=2}$} on d" in text_of(out, "tables/paired_d_l3f.tex")
    assert r"\LFBset{name//d/net}{{\textsc{Net}" in text_of(out, "macros.tex")
    for wrong in (r"\textbf{x", "50%", "$x"):
        assert cli("report", "r", "--latex-label", f"net={wrong}").status == 2


def four_methods(path):
    folder = Folder(path).dataset("d", 2)
    for name in "abcd":
        cost = {"parameter_count": 2_000_000, "operations": 5e9} if name in "ab" else {}
        folder.method(name, psnr=[20, 22], ssim=[0.5, 0.6], joins_views=name in "bd", **cost)
    return folder.save()


def test_rows_are_grouped_unless_that_would_undo_the_chosen_order(tmp_path):
    def shown(**options):
        table = read_table(
            report(four_methods(tmp_path), figures=False, reset=True, **options), "results_l3f"
        )
        return "".join(table.Method), [heading[0] for heading in table.get("group", [])]

    assert shown() == ("acbd", [*"SSLL"])
    assert shown(methods=[*"dbca"]) == ("dbca", [*"LLSS"])
    assert shown(methods=[*"abcd"]) == shown(row_groups=False) == ("abcd", [])
    assert shown(group={"b": "Ours"}) == ("acbd", [*"SSOL"])


def test_cost_and_one_cell_follow_their_options(tmp_path):
    out = report(four_methods(tmp_path), figures=False, one_cell=True)
    table = text_of(out, f"{MAIN}.tex")
    assert r"a & 2.00 & 5.00 & \textbf{21.00}/\textbf{0.550} \\" in table
    assert r"GMAC & PSNR\ensuremath{{\uparrow}}/SSIM\ensuremath{{\uparrow}} \\" in table
    assert r"a & \textbf{21.00}/" in text_of(report(out, figures=False, cost=False), f"{MAIN}.tex")


def test_built_in_methods_know_their_kind():
    kinds = {method.name: method.joins_views for method in (*CLASSICAL, *NETWORKS)}
    assert all(kinds[name] for name in ("lfbm5d", "lfmerge", "l3fnet", "4dcnn"))
    assert {kinds[name] for name in ("gain", "lime", "sid", "pseudo-l3fnet")} == {False}


def test_two_entries_without_a_title_are_not_one_work(tmp_path):
    (tmp_path / "mine.bib").write_text("@misc{site, note = {A web page}}\n")
    assert Bibliography.read(tmp_path / "mine.bib").key_for("spie115251h") == "spie115251h"
