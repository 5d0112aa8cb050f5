"""The format-independent table model: `Cell`, `Column` and `Table`."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby

from l3fbench.reporting.notation import Mark, NoteLevel, format_number, in_order, symbols

MOST_NOTE_WORDS = 25


@dataclass(frozen=True)
class Cell:
    text: str = ""
    # Unrounded, for CSV and sorting. None in a text cell.
    value: float | None = None
    rank: int = 0
    marks: tuple[Mark, ...] = ()
    # A key of the report's bibliography.
    citation: str | None = None
    # The dataset, protocol, scene and method whose image the cell opens in the page's viewer.
    opens: tuple[str, str, str, str] | None = None
    # A quoted number may have fewer decimals than its column. LaTeX leaves room for this many more.
    lacking_digits: int = 0

    @property
    def with_marks(self) -> str:
        """The text followed by the symbols of its marks."""
        return self.text + symbols(self.marks)


def number(value: float | None, digits: int, *, signed: bool = False) -> Cell:
    """A numeric cell, printed with `digits` decimals. None and NaN print as a dash."""
    value = math.nan if value is None else float(value)
    return Cell(format_number(value, digits, signed=signed), value)


@dataclass(frozen=True)
class Column:
    title: Cell
    cells: Sequence[Cell]
    # A heading that spans adjacent columns with the same group.
    group: Cell | None = None
    # True for text, which is left-aligned. Numbers are right-aligned.
    words: bool = False
    # What is printed after each cell and a plus-minus sign, and its name in a CSV's heading.
    half_widths: Sequence[Cell] = ()
    half_width_name: str = "std over seeds"
    # For LaTeX: the columns whose numbers share this one's cells, between slashes.
    parts: Sequence["Column"] = ()

    def half_width(self, row: int) -> str:
        return self.half_widths[row].text if self.half_widths else ""

    @cached_property
    def longest_text(self) -> str:
        return max((cell.text for cell in self.cells), key=len)

    @cached_property
    def longest_marks(self) -> tuple[Mark, ...]:
        return max((cell.marks for cell in self.cells), key=len)

    @cached_property
    def longest_half_width(self) -> str:
        return max((cell.text for cell in self.half_widths), key=len)


def text_column(title: str, texts: Iterable[str], group: Cell | None = None) -> Column:
    return Column(Cell(title), [Cell(text) for text in texts], group, words=True)


@dataclass(frozen=True)
class Table:
    """A table with its caption and notes. The first column labels the rows."""

    name: str
    caption: str
    columns: Sequence[Column]
    # What a reader needs to read the table, the most important first.
    notes: Sequence[str] = ()
    # Further notes, which only the full level prints.
    details: Sequence[str] = ()
    note_level: NoteLevel = "short"
    # Works that the caption cites.
    citations: Sequence[str] = ()
    # Leading columns for the CSV, which has no caption to carry them.
    context: Mapping[str, str] = field(default_factory=dict)
    # How many of the last rows are summaries of the others, set under a rule and not sorted.
    totals: int = 0
    # The heading of each row's group, or none at all. A group's rows are adjacent.
    row_groups: Sequence[str] = ()
    # Whether LaTeX joins each column group's numbers in one cell. None joins them if that saves room.
    one_cell: bool | None = False

    @property
    def length(self) -> int:
        return len(self.columns[0].cells)

    def _cells(self) -> Iterator[Cell]:
        for column in self.columns:
            yield from (column.title, column.group or Cell(), *column.cells)

    @property
    def marks(self) -> list[Mark]:
        return in_order(mark for cell in self._cells() for mark in cell.marks)

    @property
    def citation_keys(self) -> set[str]:
        return {*self.citations, *(cell.citation for cell in self._cells() if cell.citation)}

    def heading_before(self, row: int) -> str | None:
        """The heading of the group that starts at this row, if one does."""
        groups = self.row_groups
        return groups[row] if groups and (row == 0 or groups[row] != groups[row - 1]) else None

    @property
    def printed_notes(self) -> list[str]:
        """The notes of the table's level. Short ones are those that fit beside the legend of every mark."""
        if self.note_level != "short":
            return [*self.notes, *self.details] if self.note_level == "full" else []
        kept, room = [], MOST_NOTE_WORDS - sum(len(mark.words.split()) for mark in self.marks)
        for note in self.notes:
            if len(note.split()) <= room:
                kept.append(note)
                room -= len(note.split())
        return kept

    @property
    def foot(self) -> list[str]:
        """The printed notes, then the legend of the marks."""
        legend = [mark.symbol + mark.legend(self.note_level) for mark in self.marks]
        return self.printed_notes + legend * (self.note_level != "none")


def column_groups(columns: Sequence[Column]) -> list[tuple[Cell | None, list[Column]]]:
    """Runs of adjacent columns that share a group heading, each with that heading."""
    return [(group, list(members)) for group, members in groupby(columns, lambda column: column.group)]
