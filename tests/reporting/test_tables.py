import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from l3fbench.api.report import report
from l3fbench.errors import L3FBenchError
from l3fbench.methods.registry import BUILT_IN
from l3fbench.metrics.registry import METRICS
from l3fbench.reporting.bibliography import entries
from l3fbench.reporting.choices import Choices
from l3fbench.reporting.combine import combine
from l3fbench.reporting.figures.charts import cost_drawings
from l3fbench.reporting.load import load_folder
from l3fbench.reporting.report import Report
from l3fbench.reporting.summary import summarise
from l3fbench.reporting.tables.published import published_sources
from l3fbench.results.folder import read_results
from l3fbench.results.run_record import WeightsRecord
from tests.reporting.folders import TABLE_VI, TABLE_VI_SCENES, Folder, awkward, read_table, table_vi, text_of

HEADER = "dataset,scene,method,protocol,metric,value,status"


def tables_of(folder, **options):
    return report(folder.save(), figures=False, **options)


def test_the_papers_table_vi_gives_its_means_and_gap(tmp_path):
    out = tables_of(table_vi(tmp_path))
    results = text_of(out, "tables/results_l3f.tex")
    assert r"SID~\cite{chen2018sid} & 20.75 \\" in results
    assert r"L3Fnet~\cite{lamba2021l3fnet} & \textbf{22.60} \\" in results
    assert "views, with outputs truncated to 8 bits (protocol l3f)." in results
    assert "not significant" not in results
    assert "| L3Fnet | +1.86 | 0.40 | 0.004 | better |" in text_of(out, "tables/paired_L3F-100_l3f.md")
    assert "| Mean | 20.75 | **22.60** |" in text_of(out, "tables/scenes_L3F-100_l3f.md")
    assert read_table(out, "results_l3f")["L3F-100 PSNR (dB)"][1] == pytest.approx(
        np.mean(TABLE_VI["l3fnet"])
    )
    assert set(re.findall(r"@\w+\{(\w+)", text_of(out, "references.bib"))) == {
        "chen2018sid",
        "lamba2021l3fnet",
    }


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n") + "\r\n,,,,,,\r\n",
        lambda text: text.replace(",", ", ").replace("ok", "OK"),
        lambda text: text.replace(",ok", ","),
    ],
)
def test_a_bare_scores_file_is_enough_however_it_was_saved(tmp_path, retype):
    lines = [
        f"L3F-100,{scene},{method},l3f,psnr,{value},ok\n"
        for method, values in TABLE_VI.items()
        for scene, value in zip(TABLE_VI_SCENES, values, strict=True)
    ]
    (tmp_path / "scores.csv").write_bytes(retype(f"{HEADER}\n{''.join(lines)}").encode())
    out = report(tmp_path)
    assert "| l3fnet◊ | +1.86 | 0.40 | 0.004 | better |" in text_of(out, "tables/paired_L3F-100_l3f.md")
    # A name is no proof that this is the published dataset.
    assert not list(out.glob("tables/published*"))


def test_two_values_for_one_score_are_refused(tmp_path):
    (tmp_path / "scores.csv").write_text(f"{HEADER}\nd,s,m,p,psnr,1,ok\nd,s,m,p,psnr,2,ok\n")
    with pytest.raises(L3FBenchError, match=r"scores\.csv has two different rows"):
        report(tmp_path)


def test_a_method_that_lacks_a_scene_has_no_mean_rank_or_gap(tmp_path):
    folder = Folder(tmp_path).dataset("d", 3).method("gain", psnr=[10, 11, 12]).method("b", psnr=[20, 21, 22])
    folder.method("failed", psnr=[50, np.nan, 50]).method("unfinished", psnr=[50, 50, None])
    folder.scores.append(("d", "since excluded", "gain", "l3f", "psnr", 99.0, "ok", ""))
    out = tables_of(folder)
    summary = summarise(read_results(out)).set_index("method")
    assert summary["mean"].tolist() == pytest.approx([11, 21, np.nan, np.nan], nan_ok=True)
    assert summary.status["failed"] == "1 of 3 scenes lack a value: failed: out of memory"
    assert summary.status["unfinished"].endswith("not run")
    assert "| b | **21.00** |\n| failed | \N{EN DASH} |" in text_of(out, "tables/results_l3f.md")
    assert read_table(out, "paired_d_l3f")["PSNR (dB) Gap"].isna().tolist() == [False, True, True]
    assert "failed/psnr" not in text_of(out, "macros.tex")


def test_intervals_are_over_scenes_whatever_the_views_say(tmp_path):
    out = tables_of(
        Folder(tmp_path).dataset("d", 3).method("a", psnr=[10, 11, 12], per_view=np.zeros((8, 8)))
    )
    # Student's t for two degrees of freedom is 4.303.
    assert "| a | 11.00 ± 2.48 |" in text_of(out, "tables/metrics_d_l3f.md")


def test_a_lead_that_is_not_significant_and_too_few_scenes_are_said(tmp_path):
    base, jitter = np.arange(8.0) + 10, np.array([1, -1] * 4)
    folder = Folder(tmp_path).dataset("many", 8).method("gain", psnr=base, mse=base)
    folder.method("close", psnr=base + jitter + 0.1, mse=base + 5 + jitter)
    folder.dataset("few", 5).method("gain", psnr=base).method("close", psnr=base + 9)
    out = tables_of(folder)
    notes = text_of(out, "tables/paired_few_l3f.md") + text_of(out, "tables/paired_many_l3f.md")
    assert "Too few scenes on few to tell" in notes
    assert "not significant (paired test, p \\> 0.05): close over gain in PSNR on many." in notes
    paired = read_table(out, "paired_many_l3f")
    assert (paired["PSNR (dB) Verdict"][0], paired["MSE Verdict"][0]) == ("not significant", "worse")
    assert "Too few scenes" in text_of(out, "tables/paired_few_l3f.tex")


def test_a_verdict_is_the_same_whichever_rows_and_metrics_are_shown(tmp_path):
    random, lead = np.random.default_rng(0), np.array([5, 4, 6, 3, 5, -2, 4, -1, 2]) / 10
    folder = Folder(tmp_path).dataset("d", 9).method("gain", psnr=np.zeros(9), ssim=np.zeros(9))
    folder.method("net", psnr=lead, ssim=lead)
    for index in range(8):
        folder.method(f"m{index}", psnr=random.normal(0, 1, 9), ssim=random.normal(0, 1, 9))
    every, few = (
        read_table(tables_of(folder, **options), "paired_d_l3f").filter(like="PSNR").iloc[0]
        for options in ({}, {"methods": ["gain", "net"], "metrics": ["psnr"]})
    )
    assert every.tolist() == few.tolist()
    exact = stats.permutation_test([lead], np.mean, permutation_type="samples").pvalue
    assert few["PSNR (dB) p"] == pytest.approx(exact) and exact < 0.05 < few["PSNR (dB) Corr. p"]
    assert few["PSNR (dB) Verdict"] == "not significant after correction"
    assert "all 9 methods that were evaluated (8 not shown)" in text_of(tmp_path, "tables/paired_d_l3f.md")


def test_protocols_never_share_a_table(tmp_path):
    lines = "d,s,a,l3f,psnr,20,ok\nd,s,b,l3f,psnr,21,ok\nd,s,c,l3f+matched,psnr,30,ok\n"
    (tmp_path / "scores.csv").write_text(f"{HEADER}\n{lines}")
    out = report(tmp_path, figures=False)
    assert "| b◊ | **21.00** |" in text_of(out, "tables/results_l3f.md")
    assert read_table(out, "results_l3f+matched").Method.tolist() == ["c"]
    assert "{mean//d/a/" in text_of(out, "macros.tex") and "{mean//d/c/" not in text_of(out, "macros.tex")
    (tmp_path / "scores.csv").write_text(f"{HEADER}\n{lines.replace('l3f+matched', '5x5')}")
    assert "{mean//d/" not in text_of(report(tmp_path, figures=False), "macros.tex")


def test_every_caveat_reaches_every_format(tmp_path):
    caveats = {
        "short training": {"weights": WeightsRecord(sha256="", budget="quick", short=True)},
        "external weights": {"weights": WeightsRecord(sha256="", budget="external")},
        "tone": {"weights": WeightsRecord(sha256="", budget="paper", tone_from_gain=("d",))},
        "approximate": {"fidelity": "approximate"},
        "outside outputs": {"fidelity": "outside"},
        "bf16": {"precision": "bf16"},
    }
    folder = Folder(tmp_path).dataset("d", 2, synthetic=True).method("gain", psnr=[1, 2], seconds=1)
    for index, fields in enumerate(caveats.values()):
        folder.method(f"m{index}", psnr=[3, 4], seconds=1, base="gain", changes={"x": index}, **fields)
    out = tables_of(folder, rename={"d": "Level 20"}, methods=["gain", *(f"m{n}" for n in range(6))])
    files = [*out.glob("tables/*"), out / "index.html"]
    assert len(files) == 6 * 3 + 2
    for path in files:
        text = (
            path.read_text(encoding="utf-8").lower().replace("outputs of another program", "outside outputs")
        )
        assert "published recipe" not in text
        assert [word for word in [*caveats, "synthetic"] if word not in text] == [], path.name


def test_a_mark_of_one_dataset_goes_on_its_numbers(tmp_path):
    folder = Folder(tmp_path).dataset("x", 1).method("net", psnr=[20])
    folder.dataset("y", 1).method(
        "net", psnr=[10], weights=WeightsRecord(sha256="", budget="quick", short=True)
    )
    out = tables_of(folder)
    assert "| net | 20.00 | 10.00† |" in text_of(out, "tables/results_l3f.md")
    assert read_table(out, "results_l3f").marks[0] == "short training on y"


def test_variants_give_an_ablation_table_and_amplification_gives_ranges(tmp_path):
    folder = Folder(tmp_path).dataset("d", 2).method("other", psnr=[30, 30])
    weights = WeightsRecord(sha256="", budget="paper", steps=9, recipe={"flips": True})
    folder.method(
        "net",
        psnr=[20, 22],
        parameters={"width": 128},
        parameter_count=3_724_835,
        amplification=[1.4, 1.7],
        weights=weights,
    )
    folder.method(
        "thin", base="net", psnr=[19, 19], changes={"width": 64, "flips": False}, parameter_count=1_400_000
    )
    out = tables_of(folder)
    ablation = text_of(out, "tables/ablation_net_d_l3f.md")
    assert (
        "| net | 128 | ✓ | 3.72 | **21.00** |\n| thin | 64 | \N{MULTIPLICATION SIGN} | 1.40 | 19.00 |"
        in ablation
    )
    assert "| net | d | 1.40\N{EN DASH}1.70 |" in text_of(out, "tables/amplification_l3f.md")
    assert "Amplification" not in text_of(out, "tables/metrics_d_l3f.md")


def test_cost_is_per_scene_and_needs_every_scene(tmp_path):
    folder = Folder(tmp_path).dataset("d", 2).method("a", psnr=[1, 2], seconds=12.34, operations=2.5e12)
    folder.method("b", psnr=[1, 2], seconds=1).costs.pop()
    cost = text_of(tables_of(folder), "tables/cost_d_l3f.md").replace("\N{EN DASH}", "none")
    assert "| a | 2500 | 12.3 | 501 |\n| b | none | none | none |" in cost


def test_a_dataset_without_references_shows_the_metrics_that_it_has(tmp_path):
    lines = "wild,s,a,p,psnr,,no reference\nwild,s,a,p,niqe,4,ok\nwild,s,b,p,niqe,3,ok\n"
    (tmp_path / "scores.csv").write_text(f"{HEADER}\n{lines}")
    results = text_of(report(tmp_path, figures=False), "tables/results_p.md")
    assert "| Method | wild NIQE ↓ |" in results
    assert "| b◊ | **3.00** |" in results


def test_a_run_in_which_everything_failed_still_reports(tmp_path):
    out = report(Folder(tmp_path).dataset("d", 2).method("a", psnr=[np.nan] * 2).save())
    assert "out of memory" in read_table(out, "summary").status[0]


def test_published_numbers_stand_apart_and_only_beside_their_dataset(tmp_path):
    real = tables_of(table_vi(tmp_path / "real", published_as="L3F-100"))
    assert {path.stem for path in real.glob("tables/published*")} == {
        "published_l3fnet",
        "published_l3fnet-scenes",
        "published_msp",
    }
    table = read_table(real, "published_l3fnet").set_index("Method")
    assert table.loc["L3Fnet"].tolist()[1:] == [22.61, 0.70]
    assert "Second-hand" in text_of(real, "tables/published_msp.tex")
    assert "22.61" not in text_of(real, "tables/results_l3f.tex")
    for name, fields in (("unnamed", {}), ("made", {"published_as": "L3F-100", "synthetic": True})):
        assert not list(tables_of(table_vi(tmp_path / name, **fields)).glob("tables/published*"))


def test_released_weights_are_measured_beside_their_published_scores(tmp_path):
    def released(level):
        return WeightsRecord(sha256="0", budget="authors", authors_trained_on=level)

    folder = Folder(tmp_path)
    for level in ("L3F-50", "L3F-100"):
        folder.dataset(level, 2, published_as=level)
        folder.method("l3fnet", psnr=[20, 21], ssim=[0.5, 0.6], weights=released("L3F-100"))
        folder.method("msp", psnr=[22, 24], ssim=[0.7, 0.8], weights=released(level))
    table = read_table(tables_of(folder), "reproduction")
    assert table.to_numpy().tolist() == [
        ["msp", "L3F-50", "l3f", 23, 0.75, "msp", 24.10, 0.78],
        ["l3fnet", "L3F-100", "l3f", 20.5, 0.55, "l3f", 22.61, 0.70],
        ["msp", "L3F-100", "l3f", 23, 0.75, "msp", 22.75, 0.73],
    ]


def test_published_numbers_are_those_of_the_papers(shared_data):
    papers = {"lamba2021l3fnet": "l3fnet.txt", "spie115251h": "4dcnn.txt"}
    for source in published_sources().values():
        if source["source"] not in papers or source.get("needs") == "amplification":
            continue
        lines = (
            (shared_data.parent / "papers" / papers[source["source"]])
            .read_text(encoding="utf-8")
            .splitlines()
        )
        for label, _, *cells in source["rows"]:
            in_order = re.compile(".*".join(map(re.escape, cells)))
            name = "" if source.get("needs") else label.replace("4D CNN", "Proposed")
            assert any(name in line and in_order.search(line) for line in lines), label


def test_the_bibliography_has_every_work_that_the_package_cites():
    cited = {entry.citation for entry in (*BUILT_IN.values(), *METRICS.values())}
    for source in published_sources().values():
        cited |= {source["source"], *(row[1] for row in source["rows"])}
    assert cited - {None, ""} <= entries().keys()


def test_names_stay_text_in_spreadsheets_markdown_and_file_names(tmp_path):
    out = tables_of(awkward(tmp_path / "results"))
    [results] = out.glob("tables/results_*.csv")
    assert "'=1+1" in pd.read_csv(results).Method.tolist()
    assert "<script>" not in results.with_suffix(".md").read_text(encoding="utf-8")
    assert {
        line.replace("\\|", "").count("|")
        for line in results.with_suffix(".md").read_text("utf-8").splitlines()
    } == {0, 4}
    assert all(re.fullmatch(r"[\w+.-]+", path.name, re.ASCII) for path in tmp_path.rglob("*"))
    assert [path.name for path in tmp_path.iterdir()] == ["results"]


def test_an_align_or_audit_folder_reports_alone_or_merged(tmp_path):
    (tmp_path / "align").mkdir()
    (tmp_path / "align" / "alignment.csv").write_text(
        "dataset,scene,estimator,row,column,tx,ty,theta_deg,status,synthetic\n"
        "d,a,sift,7,7,3,-4,0.1,ok,True\nd,b,sift,7,7,-1,0,-0.3,ok,True\n"
        "d,c,sift,7,7,,,,too few matches,True\n"
    )
    (tmp_path / "audit").mkdir()
    (tmp_path / "audit" / "statistics.csv").write_text(
        "dataset,scene,split,dark_mean,dark_max,reference_mean,brightness_ratio,noise_sigma\n"
        "d,a,train,0.0026,0.04,,,0.001\nd,b,test,0.0084,0.16,,,0.001\n"
    )
    alone = report(tmp_path / "align")
    assert "| d (synthetic) | SIFT | 2 of 3 | 2.00 | 2.00 | 0.200 | 5.00 |" in text_of(
        alone, "tables/alignment.md"
    )
    assert (alone / "figures/misalignment.pdf").is_file()
    results = table_vi(tmp_path / "run").save()
    merged = report(results, tmp_path / "align", tmp_path / "audit", figures=False, root=tmp_path)
    assert "| 1 | 1 | 0.0026\N{EN DASH}0.0084 | 0.04\N{EN DASH}0.16 |" in text_of(
        merged, "tables/datasets.md"
    )
    assert {"alignment.tex", "results_l3f.tex"} <= {path.name for path in merged.glob("tables/*")}


def test_a_pretrained_row_is_marked_and_says_what_it_learnt_from(tmp_path):
    weights = WeightsRecord(sha256="0", budget="pretrained", authors_trained_on="LOL_v1 & 50% more")
    folder = Folder(tmp_path).dataset("D", 2).method("mine", fidelity="user", weights=weights, psnr=[20, 21])
    report(folder.save(), figures=False)
    assert "| mine▷ | 20.50 |" in text_of(tmp_path, "tables/results_l3f.md")
    report(tmp_path, figures=False, notes="full")
    latex = text_of(tmp_path, "tables/results_l3f.tex")
    assert r"mine on D: pretrained weights, trained on LOL\_v1 \& 50\% more." in latex
    assert [*summarise(read_results(tmp_path)).marks] == ["pretrained weights, trained on LOL_v1 & 50% more"]


@pytest.mark.parametrize("fidelity", ["user", "faithful"])
def test_built_in_networks_are_never_timed_beside_a_users(tmp_path, fidelity):
    weights, folder = WeightsRecord(sha256="0", budget="paper"), Folder(tmp_path).dataset("d", 2)
    folder.method("gain", psnr=[1, 2], seconds=1)
    folder.method("sid", psnr=[3, 4], seconds=2, weights=weights, parameter_count=7_000_000, operations=5e9)
    folder.method("other", psnr=[5, 6], seconds=3, weights=weights, operations=8e9, fidelity=fidelity)
    cost = read_table(tables_of(folder), "cost_d_l3f").set_index("Method")
    (chart,) = cost_drawings(Report(combine([load_folder(tmp_path)]), Choices()).groups)
    (axes,) = chart.figure().axes
    plotted = [x for line in axes.lines for x in line.get_xdata()]
    assert cost.loc["sid", ["Params (M)", "GMAC"]].tolist() == [7, 5] and cost.GMAC["other"] == 8
    if fidelity == "user":
        assert cost[["Time (s)", "Memory (MB)"]].dropna(how="all").index.tolist() == ["gain", "other"]
        apart = read_table(tmp_path, "builtin_cost_d_l3f")
        assert apart[["Method", "Time (s)", "Memory (MB)"]].to_numpy().tolist() == [["sid", 2, 501]]
        assert "folded and faster layers" in text_of(tmp_path, "tables/builtin_cost_d_l3f.tex")
        assert (axes.get_xlabel(), plotted) == ("GMAC per scene", [5, 8])
    else:
        assert cost["Time (s)"].tolist() == plotted == [1, 2, 3]
        assert not list(tmp_path.glob("tables/builtin*"))
