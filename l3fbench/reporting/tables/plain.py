"""Writes tables as Markdown, and as CSV with unrounded numbers."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import pandas as pd

from l3fbench.reporting.notation import BEST, SECOND, Mark, symbols
from l3fbench.reporting.tables.model import Cell, Column, Table


def escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", " ".join(text.split()))


def _markdown_cell(column: Column, row: int) -> str:
    cell = column.cells[row]
    text = {BEST: "**{}**", SECOND: "<ins>{}</ins>"}.get(cell.rank, "{}").format(escape_markdown(cell.text))
    interval = f" ± {spread}" if (spread := column.half_width(row)) else ""
    return text + escape_markdown(symbols(cell.marks)) + interval


def to_markdown(table: Table) -> str:
    headings = ([cell.with_marks for cell in (each.group, each.title) if cell] for each in table.columns)
    titles = [escape_markdown(" ".join(each)) for each in headings]
    lines = [titles, [":--" if column.words else "--:" for column in table.columns]]
    for row in range(table.length):
        if heading := table.heading_before(row):
            lines.append([f"*{escape_markdown(heading)}*", *[""] * (len(titles) - 1)])
        lines.append([_markdown_cell(column, row) for column in table.columns])
    grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    blocks = escape_markdown(table.caption), grid, escape_markdown(" ".join(table.foot))
    return "\n\n".join(filter(None, blocks)) + "\n"


def notes_file(tables: Iterable[Table]) -> str:
    """Return every note of every table as Markdown, under the table's name."""
    feet = {table.name: replace(table, note_level="full").foot for table in tables}
    lists = {name: "".join(f"- {escape_markdown(note)}\n" for note in foot) for name, foot in feet.items()}
    return "\n".join(["# Notes\n", *(f"## `{name}`\n\n{notes}" for name, notes in lists.items() if notes)])


def _in_words(cell: Cell) -> str:
    return cell.text + "".join(f" [{mark.words}]" for mark in cell.marks)


def to_frame(table: Table) -> pd.DataFrame:
    """The table as a DataFrame for CSV. Marks are spelt out, in their heading or in a last column."""
    named: list[tuple[str, list[Any]]] = [(key, [text] * table.length) for key, text in table.context.items()]
    marks: list[list[str]] = [[] for _ in range(table.length)]
    for column in table.columns:
        title = " ".join(_in_words(cell) for cell in (column.group, column.title) if cell)
        # Without arrows the headings are ASCII, which every spreadsheet reads alike.
        title = re.sub(" [↑↓]", "", title)
        named.append((title, [cell.text if cell.value is None else cell.value for cell in column.cells]))
        if column.half_widths:
            named.append((f"{title} {column.half_width_name}", [cell.value for cell in column.half_widths]))
        place = f" on {column.group.text}" if column.group else ""
        for row, cell in enumerate(column.cells):
            marks[row] += [mark.words + place for mark in cell.marks]
    if table.row_groups:
        named.append(("group", [*table.row_groups]))
    sources = [cell.citation if Mark.QUOTED in cell.marks else None for cell in table.columns[0].cells]
    if any(sources):
        named.append(("source", [*sources]))
    if any(marks):
        named.append(("marks", ["; ".join(dict.fromkeys(words)) for words in marks]))
    frame = pd.DataFrame(dict(enumerate(cells for _, cells in named)))
    taken: list[str] = []
    for title, _ in named:
        taken.append(title if title not in taken else f"{title} ({len(taken) + 1})")
    return frame.set_axis(taken, axis="columns")
