"""Tables of numbers quoted from papers. They are kept separate, and shown only if their dataset was used."""

import tomllib
from collections.abc import Iterator
from importlib.resources import files
from itertools import repeat
from typing import Any

from l3fbench.reporting.report import AMPLIFICATION, Report, ReportRow, ResultGroup
from l3fbench.reporting.tables.building import method_column
from l3fbench.reporting.tables.model import Cell, Column, Table, number, text_column

_COMPARED = {"psnr": "PSNR (dB) ↑", "ssim": "SSIM ↑"}


def published_sources() -> dict[str, dict[str, Any]]:
    return tomllib.loads(files("l3fbench.reporting").joinpath("published.toml").read_text(encoding="utf-8"))


def _applies(source: dict[str, Any], group: ResultGroup) -> bool:
    """Whether the source's numbers are for the group's dataset, and that has the views which they need."""
    dataset = group.dataset
    has_views = dataset.grid is None or min(dataset.grid) >= source.get("views", 1)
    return dataset.published_as in source["datasets"] and has_views and not dataset.synthetic


def published_scene_columns(group: ResultGroup, summaries: int) -> tuple[list[Column], list[str]]:
    """Return the L3Fnet paper's scores of each scene and their notes, if the group has that paper's protocol.

    The columns follow the group's scenes, and end in `summaries` empty cells.
    """
    source = published_sources()["l3fnet-scenes"]
    if group.protocol.name != "l3f" or not _applies(source, group) or not group.dataset.paper_names:
        return [], []
    scores = {name: texts for name, _, *texts in source["rows"]}
    lines = [scores.get(group.dataset.paper_names.get(scene)) for scene in group.scenes] + [None] * summaries
    columns = []
    for index, (method, metric) in enumerate(title.split() for title in source["columns"]):
        cells = [number(float(line[index]), 2) if line else Cell() for line in lines]
        citation = group.report.bibliography.key_for(source["source"])
        columns.append(Column(Cell(f"{metric} ↑"), cells, Cell(f"{method}, published", citation=citation)))
    return columns, ["Published columns are quoted from Table VI of the L3Fnet paper, and are not ranked."]


def published_tables(report: Report) -> Iterator[Table]:
    groups, key_for = report.groups, report.bibliography.key_for
    beside = {
        None: groups,
        "variants": [group for group in groups if any(row.record.changes for row in group.all_rows.values())],
        "amplification": [group for group in groups if AMPLIFICATION in (one.name for one in group.metrics)],
    }
    for name, source in published_sources().items():
        fitting = [group for group in beside[source.get("needs")] if _applies(source, group)]
        present = {group.dataset.published_as for group in fitting}
        labels, citations, *numbers = zip(*source["rows"], strict=True)
        headings = [(dataset, title) for dataset in source["datasets"] for title in source["columns"]]
        columns = [
            Column(Cell(title), [Cell(text) for text in texts], Cell(dataset))
            for (dataset, title), texts in zip(headings, numbers, strict=True)
            if dataset in present
        ]
        if columns:
            rows = [Cell(label, citation=key_for(key)) for label, key in zip(labels, citations, strict=True)]
            yield Table(
                f"published_{name}",
                f"{source['caption']}.",
                [Column(Cell(source["label"]), rows, words=True), *columns],
                ["Quoted, and not measured here.", *filter(None, [source.get("note")])],
                citations=[*filter(None, [key_for(source["source"])])],
                context={"source": source["caption"]},
            )


def _measured_cell(group: ResultGroup, row: ReportRow, name: str) -> Cell:
    metric = next((each for each in group.metrics if each.name == name), None)
    return number(group.estimate(row, metric).mean, metric.digits) if metric else number(None, 0)


def _published_cell(source: dict[str, Any], group: ResultGroup, index: int) -> Cell:
    """Return the PSNR (`index` 0) or SSIM (1) that `source` gives for its released weights on a dataset."""
    (row,) = (each for each in source["rows"] if each[0] == source["released"]["row"])
    return Cell(row[2 + source["datasets"].index(group.dataset.published_as) * len(_COMPARED) + index])


def reproduction_table(report: Report) -> Table | None:
    """Compare the authors' weights, on the dataset that they were trained for, with their paper's scores."""
    released = (each for each in published_sources().values() if "released" in each)
    sources = {each["released"]["method"]: each for each in released}
    found = [
        (group, row, sources[row.record.base])
        for group in report.groups
        for row in group.rows
        if (weights := row.record.weights)
        and (weights.budget, weights.authors_trained_on) == ("authors", group.dataset.published_as)
        and row.record.base in sources
        and _applies(sources[row.record.base], group)
        # The weights were trained on the published order of views.
        and not group.dataset.reordered
    ]
    if not found:
        return None
    groups, rows, papers = zip(*found, strict=True)
    here, there = Cell("Measured"), Cell("Published")
    columns = [method_column(rows), text_column("Dataset", [group.label for group in groups])]
    columns.append(text_column("Protocol", [group.protocol.name for group in groups], here))
    for name, title in _COMPARED.items():
        columns.append(Column(Cell(title), [*map(_measured_cell, groups, rows, repeat(name))], here))
    columns.append(text_column("Protocol", [each["released"]["protocol"] for each in papers], there))
    for index, title in enumerate(_COMPARED.values()):
        columns.append(Column(Cell(title), [*map(_published_cell, papers, groups, repeat(index))], there))
    keys = dict.fromkeys(report.bibliography.key_for(each["source"]) for each in papers)
    notes = ["The two are comparable only where their protocols agree."]
    notes += dict.fromkeys(f"{each['caption']}. {each['note']}" for each in papers)
    caption = "The authors' released weights: means measured here, beside the published ones."
    return Table("reproduction", caption, columns, notes, citations=[*filter(None, keys)])
