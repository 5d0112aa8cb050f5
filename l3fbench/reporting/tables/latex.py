"""LaTeX tables for \\input. They need only booktabs, and are split to fit the page, never scaled."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from math import ceil

from l3fbench.reporting.latex import LatexLabels, replace_unsettable, tex, tex_legend, tex_marks
from l3fbench.reporting.notation import BEST, MISSING, SECOND, Mark
from l3fbench.reporting.tables.model import Cell, Column, Table, column_groups

# Points. The widths are CVPR's, which are narrower than IEEE's.
_COLUMN, _PAGE = 236.0, 496.0
_IEEE_COLUMN = 252.0
# A table's usual width in Times, as a share of its estimate.
_TIMES_SHARE = 0.9
_PADDING = 4
_WIDEST_TEXT = 130.0
_NARROWEST_GROUP = 70.0
_MOST_LINES = 48
_MOST_IN_A_CELL = 3
# Upper bounds for Computer Modern at 8 pt, which is wider than Times.
_LETTERS = {
    ".,:;!'[]|il": 2.4,
    " -fj": 2.85,
    "()Irst": 3.4,
    "0123456789acegoz/*↑↓\N{EN DASH}": 4.3,
    "JSbdhknpquvxy_†‡§": 4.75,
    "EFLPZ": 5.8,
    "MW%m∞—…æœÆŒ": 8.8,
}
_LETTER_WIDTHS = {letter: width for letters, width in _LETTERS.items() for letter in letters}
_OTHER_LETTER = 6.7
_BOLD = 1.16


@lru_cache(maxsize=10_000)
def _text_width(text: str) -> float:
    return sum(_LETTER_WIDTHS.get(each, _OTHER_LETTER) for each in replace_unsettable(text))


def _width(cell: Cell) -> float:
    return _text_width(cell.with_marks + " [00]" * bool(cell.citation)) * (_BOLD if cell.rank == BEST else 1)


def _lines(cell: Cell) -> int:
    # Ragged lines waste a fifth of their width.
    return 1 if _width(cell) <= _WIDEST_TEXT else ceil(1.2 * _width(cell) / _WIDEST_TEXT)


def _overhang(column: Column) -> tuple[Mark, ...]:
    """The longest set of marks on a number in the column. Every cell reserves that space, to align digits."""
    return () if column.words else column.longest_marks


def _spreads(column: Column, row: int) -> str:
    """Return the spreads of a joined cell, such as ±0.10/0.003/0.004. They go beneath it, to save width."""
    texts = [part.half_width(row) for part in column.parts]
    return "±" + "/".join(text or MISSING for text in texts) if any(texts) else ""


def _body_width(column: Column) -> float:
    if column.parts:
        means = sum(_body_width(replace(part, half_widths=())) for part in column.parts)
        spreads = max(_text_width(_spreads(column, row)) for row in range(len(column.cells)))
        return max(means + _text_width("/") * (len(column.parts) - 1), spreads)
    overhang = _overhang(column)
    cells = max(_width(replace(cell, marks=overhang or cell.marks)) for cell in column.cells)
    interval = max((_text_width(f"±.{cell.text}") + 1 for cell in column.half_widths), default=0)
    return min(cells, _WIDEST_TEXT) + interval


def _column_width(column: Column) -> float:
    return max(min(_width(column.title), _WIDEST_TEXT), _body_width(column)) + 2 * _PADDING


def _group_width(columns: Sequence[Column]) -> float:
    return max(_NARROWEST_GROUP, sum(map(_column_width, columns)) - 2 * _PADDING)


def _table_width(columns: Sequence[Column]) -> float:
    spans = (
        max(min(_width(group or Cell()), _group_width(under)) + 2 * _PADDING, sum(map(_column_width, under)))
        for group, under in column_groups(columns)
    )
    return sum(spans) - 2 * _PADDING


def _split_columns(table: Table) -> list[list[Column]]:
    """Split the columns into the fewest even parts that fit the page, keeping groups whole if they fit."""
    label = table.columns[0]
    units: list[list[Column]] = []
    for group, members in column_groups(table.columns[1:]):
        whole = group is not None and _table_width([label, *members]) <= _PAGE
        units += [members] if whole else [[member] for member in members]

    def pack_parts(most_units: int) -> list[list[Column]]:
        parts, held = [[label]], 0
        for unit in units:
            if held and (held == most_units or _table_width(parts[-1] + unit) > _PAGE):
                parts, held = [*parts, [label]], 0
            parts[-1], held = parts[-1] + unit, held + 1
        return parts

    fewest = len(pack_parts(len(units)))
    evenest_first = map(pack_parts, range(ceil(len(units) / fewest), len(units) + 1))
    return next(parts for parts in evenest_first if len(parts) == fewest)


def _split_rows(table: Table, columns: Sequence[Column]) -> list[range]:
    """Split the rows into even ranges that each fit the page's height."""
    heights = [max(map(_lines, cells)) for cells in zip(*(column.cells for column in columns), strict=True)]
    heights = [height + 2 * bool(table.heading_before(row)) for row, height in enumerate(heights)]
    heights = [height + any(_spreads(each, row) for each in columns) for row, height in enumerate(heights)]
    limit = ceil(sum(heights) / ceil(sum(heights) / _MOST_LINES))
    starts, used = [0], 0
    for index, height in enumerate(heights):
        if used >= limit:
            starts, used = [*starts, index], 0
        used += height
    return [range(start, stop) for start, stop in zip(starts, [*starts[1:], len(heights)], strict=True)]


def _cell(cell: Cell, labels: LatexLabels, room: float = _WIDEST_TEXT, *, is_heading: bool = False) -> str:
    wraps = _width(cell) > room
    widest_word = max(map(_text_width, cell.text.split()), default=0)
    # Words stay whole unless one, with the marks and the citation after it, could overrun the room.
    whole = not wraps or widest_word + _width(replace(cell, text="")) <= room
    escape = labels.tex if cell.value is None else tex
    text = escape(cell.text, len(replace_unsettable(cell.text)) if whole else 5)
    if cell.rank == BEST:
        text = r"\textbf{" + (r"\boldmath" if r"\ensuremath" in text else "") + text + "}"
    elif cell.rank == SECOND:
        text = rf"\underline{{{text}}}"
    text += tex_marks(cell.marks) + (rf"~\cite{{{cell.citation}}}" if cell.citation else "")
    if not wraps:
        return text
    position, alignment = ("b", r"\centering") if is_heading else ("t", r"\raggedright")
    return rf"\parbox[{position}]{{{int(room)}pt}}{{{alignment}\strut {text}\strut}}"


def _phantom(latex: str) -> str:
    return rf"\hphantom{{{latex}}}" if latex else ""


def _room_for_marks(column: Column) -> str:
    return _phantom(tex_marks(_overhang(column)))


def _body_cell(column: Column, row: int, labels: LatexLabels, *, is_part: bool = False) -> str:
    if column.parts:
        if all(part.cells[row].text == MISSING for part in column.parts):
            return tex(MISSING)
        return "/".join(_body_cell(part, row, labels, is_part=True) for part in column.parts)
    cell, overhang = column.cells[row], _overhang(column)
    text = _cell(replace(cell, marks=()) if overhang else cell, labels)
    if cell.lacking_digits:
        text += _phantom("." * ("." not in cell.text) + "0" * cell.lacking_digits)
    # Slashes align only if each part is as wide in every row.
    widest = column.longest_text
    if is_part and len(cell.text) + cell.lacking_digits < len(widest):
        text = rf"\hphantom{{{tex(widest)}}}\llap{{{text}}}"
    marks = rf"\rlap{{{tex_marks(cell.marks)}}}" if overhang and cell.marks else ""
    # The spreads of a joined cell are on a line of their own.
    interval = "" if is_part else _interval(column, row)
    return text + (interval + marks if column.half_width(row) else marks + interval) + _room_for_marks(column)


def _interval(column: Column, row: int) -> str:
    if not column.half_widths:
        return ""
    # Padded to the column's longest, so that the means stay aligned.
    half_width, longest = column.half_width(row), column.longest_half_width
    if not half_width:
        return rf"\hphantom{{\,{tex('±')}\,{tex(longest)}}}"
    padding = _phantom("0" * (len(longest) - len(half_width)))
    return rf"\,{tex('±')}\,{padding}{tex(half_width)}"


def _header(columns: Sequence[Column], labels: LatexLabels) -> list[str]:
    titles = " & ".join(_cell(column.title, labels, is_heading=True) for column in columns) + r" \\"
    if not any(column.group for column in columns):
        return [titles]
    spans, rules, first = [], [], 1
    for group, members in column_groups(columns):
        last = first + len(members) - 1
        is_last = last == len(columns)
        if group is None:
            spans += [""] * len(members)
        else:
            title = _cell(group, labels, _group_width(members), is_heading=True)
            spans.append(rf"\multicolumn{{{len(members)}}}{{c{'@{}' * is_last}}}{{{title}}}")
            rules.append(rf"\cmidrule({'l' if is_last else 'lr'}){{{first}-{last}}}")
        first = last + 1
    return [" & ".join(spans) + r" \\", " ".join(rules), titles]


def _tabular(table: Table, rows: range, labels: LatexLabels) -> list[str]:
    columns, body = table.columns, list[str]()
    for row in rows:
        if table.row_groups and (row == rows.start or table.heading_before(row)):
            room = max(_WIDEST_TEXT, _table_width(columns) / 1.2)
            heading = _cell(Cell(table.row_groups[row]), labels, room)
            body += [r"\midrule"] * bool(body)
            body.append(rf"\multicolumn{{{len(columns)}}}{{@{{}}l@{{}}}}{{\textit{{{heading}}}}} \\")
        body.append(" & ".join(_body_cell(column, row, labels) for column in columns) + r" \\")
        if any(spreads := [_spreads(column, row) for column in columns]):
            small = [text and rf"{{\scriptsize {tex(text)}}}" for text in spreads]
            padded = (text + _room_for_marks(each) for text, each in zip(small, columns, strict=True))
            body.append(" & ".join(padded) + r" \\")
    if table.totals and rows.stop == table.length and len(rows) > table.totals:
        body.insert(-table.totals, r"\midrule")
    alignments = "".join("l" if column.words else "c" if column.parts else "r" for column in columns)
    return [
        rf"\setlength{{\tabcolsep}}{{{_PADDING}pt}}%",
        rf"\begin{{tabular}}{{@{{}}{alignments}@{{}}}}",
        r"\toprule",
        *_header(columns, labels),
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}%",
    ]


def _float(table: Table, rows: range, key: str, labels: LatexLabels) -> str:
    tabular = _tabular(table, rows, labels)
    cite = rf"~\cite{{{','.join(table.citations)}}}" if table.citations else ""
    notes = " ".join([*map(labels.tex, table.printed_notes), *tex_legend(table.marks, table.note_level)])

    def content(body: Sequence[str], note_width: str) -> list[str]:
        return [
            r"\centering",
            rf"\caption{{{labels.tex(table.caption.removesuffix('.'))}{cite}.}}",
            rf"\label{{{key}}}",
            r"\footnotesize",
            *body,
            *[r"\par\smallskip", rf"\parbox{{{note_width}}}{{\raggedright {notes}}}"] * bool(notes),
        ]

    # The width of the user's own LaTeX cannot be estimated.
    if _table_width(table.columns) <= _COLUMN and not labels.by_label:
        lines = [r"\begin{table}[tp]", *content(tabular, r"\linewidth"), r"\end{table}"]
    else:
        lines = [
            "% Takes one column if it fits one in this document's font, and else both.",
            r"\ifdefined\LFBtable\else\newsavebox{\LFBtable}\fi",
            r"\sbox{\LFBtable}{\footnotesize",
            *tabular,
            r"}%",
            r"\def\LFBfloat#1#2{\begin{#1}[tp]",
            *content([r"\usebox{\LFBtable}"], "#2"),
            r"\end{#1}}%",
            r"\ifdim\wd\LFBtable>\columnwidth\LFBfloat{table*}{\wd\LFBtable}\else\LFBfloat{table}{\linewidth}\fi",
        ]
    return "\n".join(lines) + "\n"


def _in_one_cell(table: Table) -> Table:
    """Join each group's columns, at most three at a time, as in 22.61/0.700 under the heading PSNR/SSIM."""
    columns = []
    for group, members in column_groups(table.columns):
        size = ceil(len(members) / ceil(len(members) / _MOST_IN_A_CELL)) if group else 1
        for *firsts, last in (members[start : start + size] for start in range(0, len(members), size)):
            # A dataset's marks are the same on all its numbers, so the last one carries them.
            bare = [replace(each, cells=[replace(cell, marks=()) for cell in each.cells]) for each in firsts]
            title = "/".join(re.sub(r"( \(dB\))? (?=[↑↓]$)", "", each.title.text) for each in (*bare, last))
            columns.append(Column(Cell(title), last.cells, group, parts=[*bare, last]) if bare else last)
    return replace(table, columns=columns)


def _room(table: Table) -> tuple[int, bool]:
    """The number of parts side by side, and whether the table is too wide for a column."""
    return len(_split_columns(table)), _table_width(table.columns) * _TIMES_SHARE > _IEEE_COLUMN


def to_latex(table: Table, labels: LatexLabels) -> str:
    """One float, or several numbered parts if the table is wider or taller than a page."""
    if table.one_cell or (table.one_cell is None and _room(_in_one_cell(table)) < _room(table)):
        table = _in_one_cell(table)
    parts = [(columns, rows) for columns in _split_columns(table) for rows in _split_rows(table, columns)]
    floats = []
    for index, (columns, rows) in enumerate(parts, 1):
        place = f" Part {index} of {len(parts)}." if len(parts) > 1 else ""
        part = replace(table, columns=columns, caption=table.caption + place)
        floats.append(_float(part, rows, f"tab:{table.name}" + (f":{index}" if index > 1 else ""), labels))
    return "".join(floats)
