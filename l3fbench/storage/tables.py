"""Reading and writing CSV so that neither pandas nor a spreadsheet takes a name for a number or formula."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice, product
from pathlib import Path
from unicodedata import normalize

import pandas as pd

from l3fbench.errors import L3FBenchError
from l3fbench.storage.atomic import write_text

# Spreadsheets evaluate cells that start like this. A leading apostrophe, removed on reading, prevents it.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_SEPARATORS = ",;\t"
# How far down the header may lie, below a title or an export's details.
_HEADER_LINES = 30
# Control characters other than white space, and the zero-width ones that come with pasted text.
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1b\x7f\u200b\ufeff]")
_NO_VALUE = ("", "-", "\N{EN DASH}", "\N{EM DASH}", "na", "n/a", "#n/a")
# 1,234 and 1.234: the mark may be a decimal one, or group thousands.
_TWO_READINGS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[+-]?\d{1,3}([., '])\d{3}(\1\d{3})*(?!\1)[.,]\d+")


def _escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def write_csv(path: Path, table: pd.DataFrame) -> None:
    escaped = table.rename(columns=_escape_formula)
    for column in escaped.select_dtypes(exclude=["number", "bool"]):
        escaped[column] = escaped[column].map(_escape_formula)
    write_text(path, escaped.to_csv(index=False, lineterminator="\n"))


def tidy_name(text: str) -> str:
    """A typed name in Unicode NFC, with single spaces and no invisible characters."""
    return " ".join(normalize("NFC", _INVISIBLE.sub("", text)).split())


def fold_name(text: str) -> str:
    """Return a key that is equal for names that differ only in case, spacing or Unicode form."""
    return tidy_name(normalize("NFKC", text).casefold())


def with_one_spelling(names: "pd.Series[str]", known: Collection[str] = ()) -> "pd.Series[str]":
    """Respell each name as in `known`, or else as its most frequent spelling among `names`."""
    spellings: dict[str, str] = {}
    for name in (*known, *(name for name, _ in Counter(names).most_common())):
        spellings.setdefault(fold_name(name), name)
    return names.map(lambda name: name if name in known else spellings[fold_name(name)])


def _column_name(cell: str) -> str:
    return fold_name(_unescape_formula(cell)).replace(" ", "_")


def _records(
    text: str, separator: str, first: int, padded: bool, path: Path
) -> Iterator[tuple[int, list[str]]]:
    """The records from line `first` on, each with the line on which it starts."""
    lines = islice(io.StringIO(text, newline=""), first - 1, None)
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=padded, strict=not padded), first
    try:
        for cells in reader:
            yield line, cells
            line = first + reader.line_num
    except csv.Error as error:
        raise L3FBenchError(f"{path}, line {line}: {error}. Check its quotation marks.") from None


def _find_header(text: str, columns: Sequence[str]) -> tuple[int, str, bool]:
    """The first line that names the most of `columns`, its separator, and whether spaces follow that."""
    lines = list(islice(io.StringIO(text, newline=""), _HEADER_LINES))

    def count_columns(place: tuple[int, str]) -> int:
        cells = lines[place[0]].split(place[1])
        return len({_column_name(cell.strip().strip('"')) for cell in cells} & {*columns})

    index, separator = max(product(range(len(lines)), _SEPARATORS), key=count_columns)
    return index + 1, separator, f"{separator} " in lines[index]


def read_cells(path: Path, columns: Sequence[str], optional: Sequence[str] = ()) -> pd.DataFrame:
    """The rows of a CSV that has these columns, as text and indexed by their line in the file.

    Cells are separated by commas, semicolons or tabs. Lines above the header, and empty rows, are skipped.
    Column names are put in lower case, with _ for spaces. An `optional` column that is absent is empty.
    """
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise L3FBenchError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise L3FBenchError(f"Cannot read {path} as UTF-8: {error}. Save it as 'CSV UTF-8'.") from None
    if not text.strip():
        raise L3FBenchError(f"Cannot read {path}: it is empty.")
    first, separator, padded = _find_header(text, columns)
    records = _records(text, separator, first, padded, path)
    _, heading = next(records)
    header = list(map(_column_name, heading))
    unclear = [name for name in columns if header.count(name) != 1]
    if unclear := unclear + [name for name in optional if header.count(name) > 1]:
        raise L3FBenchError(
            f"Line {first} of {path} must name each of these columns once: {', '.join(unclear)}. "
            f"It has: {', '.join(header)}."
        )
    rows, width = {}, len(header)
    # Most cells repeat a few names, which then share one string.
    unescaped = cache(_unescape_formula)
    for line, cells in records:
        if "".join(cells[width:]).strip():
            raise L3FBenchError(
                f"{path}: Expected {width} fields in line {line}, but it has {len(cells)}. "
                f"Put a value that contains {separator!r} in quotation marks."
            )
        # Files that were joined repeat their header.
        if "".join(cells).strip() and cells != heading:
            rows[line] = [*map(unescaped, cells[:width]), *[""] * (width - len(cells))]
    table = pd.DataFrame(list(rows.values()), index=list(rows), columns=header, dtype=str)
    table = table.assign(**{name: "" for name in optional if name not in header})
    return table.loc[:, ~table.columns.duplicated() & (table.columns != "")]


def _decimal_mark(text: str) -> str | None:
    marks = re.findall("[.,]", text)
    return marks[-1] if marks and not _TWO_READINGS.fullmatch(text) else None


def _number(text: str, decimal_marks: Collection[str | None]) -> float:
    """Parse a cell. `decimal_marks`, from the file's unambiguous numbers, decide how to read 1,234."""
    if text in _NO_VALUE:
        return float("nan")
    if _TWO_READINGS.fullmatch(text):
        mark = text[-4]
        if ({*decimal_marks} - {None} or {"."}) != {mark}:
            raise ValueError(f"may be {text.replace(mark, '.')} or {text.replace(mark, '')}")
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise ValueError("is not a number") from None


def read_csv(path: Path, *, text: Sequence[str], numbers: Sequence[str]) -> pd.DataFrame:
    """`read_cells`, with the columns `numbers` as floats. All others stay text, including `007` and `NA`.

    Numbers may have decimal commas. One that could be read in two ways is an error that names its line.
    """
    table = read_cells(path, [*text, *numbers])
    with suppress(ValueError):
        return table.replace({column: {"": "nan"} for column in numbers}).astype(
            dict.fromkeys(numbers, float)
        )
    texts = table[[*numbers]].map(lambda text: fold_name(text).replace("\N{MINUS SIGN}", "-"))
    marks = set(map(_decimal_mark, texts.to_numpy().ravel()))
    for column in numbers:
        values = []
        for line, typed, tidy in zip(table.index, table[column], texts[column], strict=True):
            try:
                values.append(_number(tidy, marks))
            except ValueError as problem:
                raise L3FBenchError(
                    f"{path}, line {line}: {column} '{typed}' {problem}. Write numbers like 1234.5."
                ) from None
        table[column] = values
    return table
