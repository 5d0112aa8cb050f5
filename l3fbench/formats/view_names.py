"""Which files of a folder are views, and where their names put them in the grid."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from configparser import ConfigParser, Error as ConfigError
from itertools import combinations, product
from math import isqrt
from pathlib import Path

from l3fbench.errors import L3FBenchError, UsageError
from l3fbench.formats.options import UndecidedError
from l3fbench.formats.suffixes import READ_ONLY_IMAGES, is_image
from l3fbench.lightfield import Grid
from l3fbench.storage.hashing import is_clutter
from l3fbench.wording import grid_text, listed

HCI_PARAMETERS = "parameters.cfg"
_HCI_PREFIX = "input_cam"
_HCI_GRID = (9, 9)
# Stanford's gantry adds the camera's position, as in out_00_01_-859.738525_1022.898743_.png.
_POSITION = re.compile(r"-?\d+\.\d{4,}")
_NUMBER = re.compile(r"\d+")

# File names that mark an image as a view; # stands for a number.
VIEW_SERIES = re.compile(r"input_cam#|(view|sai)_#_#")
# Names that give the column before the row: x2_y3, camx_2_camy_3, xy_2_3, col2_row3, c2r3, h2_v3.
_COLUMN_FIRST = re.compile(
    r"([a-z]*)x[\W_]?#[\W_]*\1?y[\W_]?#|(?<![a-z])x[\W_]?y[\W_]?#[\W_]+#"
    r"|col(umn)?[\W_]?#.*row[\W_]?#"
    r"|(?<![a-z])(c[\W_]?#[\W_]*r|h[\W_]?#[\W_]*v)[\W_]?#|#x[\W_]*#y(?![a-z])"
)
# JPEG Pleno's views are CCC_RRR.ppm.
_PLENO_NAME = re.compile(r"\d{3}_\d{3}\.p[pgn]m", re.IGNORECASE)
_SIGN = re.compile(r"[-+]#")

Places = dict[tuple[int, int], Path]


def _stem(file: Path) -> str:
    return _POSITION.sub("", file.stem).lower()


def numbered_series(folder: Path) -> dict[str, list[Path]]:
    """The folder's images, grouped by what remains of their names without the numbers."""
    series = defaultdict(list)
    for file in sorted(folder.iterdir()):
        if is_image(file) and not is_clutter(file) and not file.is_dir():
            series[_NUMBER.sub("#", _stem(file)) + file.suffix.lower()].append(file)
    usual = {name: files for name, files in series.items() if not name.endswith(READ_ONLY_IMAGES)}
    # Beside views in a usual format, EXR and PGM files are depth maps, and no part of the folder's hash.
    longest = max(map(len, series.values()), default=0)
    return usual if any(2 * len(files) > longest for files in usual.values()) else series


def longest_series(folder: Path) -> list[Path]:
    return max([[], *numbered_series(folder).values()], key=len)


def names_column_first(files: Sequence[Path]) -> bool:
    """Whether the names of a series of views say that their first number is the column."""
    # Only the numbers that vary become #, since a constant one may follow an x by chance.
    pieces = zip(*(re.split(r"(\d+)", _stem(file)) for file in files), strict=True)
    series = "".join(piece[0] if len(set(piece)) == 1 else "#" for piece in pieces)
    return len(files) > 1 and bool(_COLUMN_FIRST.search(series) or _PLENO_NAME.fullmatch(files[0].name))


def member_files(folder: Path) -> list[Path]:
    """The files that affect how a folder is read, which leaves out notes and previews."""
    series = numbered_series(folder).values()
    longest = max(map(len, series), default=0)
    members = [file for files in series if len(files) > 1 or longest == 1 for file in files]
    return sorted(members) + [file for file in [folder / HCI_PARAMETERS] if file.is_file()]


def view_files(folder: Path, key: str | None = None) -> list[Path]:
    """Return the folder's longest series of images, among those whose name starts or ends with `key`."""
    series = numbered_series(folder)
    if not series:
        raise L3FBenchError(f"{folder} holds no images, so it is not a folder of views.")
    wanted = (key or "").lower()
    fitting = [name for name in series if name.startswith(wanted) or name.endswith(wanted)]
    if not fitting:
        raise UsageError(f"No series of views in {folder} fits --key '{key}'. It has: {', '.join(series)}.")
    preferred = [name for name in fitting if name == wanted or name.startswith(_HCI_PREFIX)] or fitting
    longest = max(len(series[name]) for name in preferred)
    candidates = [name for name in preferred if 2 * len(series[name]) > longest]
    signed = [name for name in series if _SIGN.sub("#", name) == _SIGN.sub("#", candidates[0])]
    if len(signed) > 2:
        raise L3FBenchError(f"The names in {folder} have negative numbers. Number the views from 0 or 1.")
    if len(candidates) > 1:
        raise UndecidedError(
            f"{folder} holds more than one series of images: {listed(candidates, most=8)}. "
            f"If one of them is the views, choose it, as in --key '{candidates[0]}'."
        )
    return series[candidates[0]]


def _hci_grid(folder: Path) -> Grid | None:
    path = folder / HCI_PARAMETERS
    if not path.is_file():
        return None
    parameters = ConfigParser()
    try:
        parameters.read(path, encoding="utf-8-sig")
        return parameters.getint("extrinsics", "num_cams_y"), parameters.getint("extrinsics", "num_cams_x")
    except (ConfigError, ValueError) as error:
        raise L3FBenchError(f"Cannot read the grid from {path}: {error}") from None


def _extra_files(folder: Path, grid: Grid, extra: Sequence[Path]) -> L3FBenchError:
    return L3FBenchError(
        f"{folder} has {grid_text(grid)} views and {_extra(len(extra), 'file')}: "
        f"{listed(file.name for file in extra)}. Move {'them' if extra[1:] else 'it'} out of the folder, "
        "or add the views that are missing."
    )


def _extra(count: int, noun: str) -> str:
    return f"one extra {noun}" if count == 1 else f"{count} extra {noun}s"


def _as_full_grid(folder: Path, places: Places) -> list[list[Path]]:
    rows, columns = (range(min(indices), max(indices) + 1) for indices in zip(*places, strict=True))
    missing = len(rows) * len(columns) - len(places)
    if missing:
        in_row, in_column = (Counter(indices) for indices in zip(*places, strict=True))
        kept = [(row, column) for row, column in places if min(in_row[row], in_column[column]) > 1]
        grid = len({row for row, _ in kept}), len({column for _, column in kept})
        if 2 * len(kept) > len(places) > len(kept) == grid[0] * grid[1]:
            raise _extra_files(folder, grid, [file for place, file in places.items() if place not in kept])
        row, column = next(place for place in product(rows, columns) if place not in places)
        raise L3FBenchError(
            f"{folder} lacks {missing} of its {len(rows)}x{len(columns)} views, "
            f"first the one numbered row {row}, column {column}."
        )
    return [[places[row, column] for column in columns] for row in rows]


def _by_row_and_column(files: list[Path], numbers: list[tuple[int, ...]]) -> Places | None:
    """Grid positions from the two numbers in the names that identify every file with the fewest gaps."""
    pairs = [(a, b) for a, b in combinations(numbers, 2) if len(set(zip(a, b, strict=True))) == len(files)]
    # A running count beside the row and column tells the files apart all by itself.
    pairs = [pair for pair in pairs if all(len(set(values)) < len(files) for values in pair)]
    if not pairs:
        return None
    rows, columns = min(pairs, key=lambda pair: len(set(pair[0])) * len(set(pair[1])))
    return dict(zip(zip(rows, columns, strict=True), files, strict=True))


def _grids(count: int) -> list[Grid]:
    """Every grid of `count` views, the squarest first."""
    grids = [(rows, count // rows) for rows in range(1, count + 1) if count % rows == 0]
    return sorted(grids, key=lambda grid: abs(grid[0] - grid[1]))


def _extra_file_advice(files: Sequence[Path]) -> str:
    return f"Move what is no view out of the folder: look first at {files[-1].name} and {files[0].name}."


def undecided_grid(path: Path, count: int, files: Sequence[Path] = ()) -> UndecidedError:
    """Return the error that asks for the grid of `count` views, with hints on extra or missing `files`."""
    grids, side, hint = _grids(count), isqrt(count), ""
    extra, missing = count - side**2, (side + 1) ** 2 - count
    if files and side > 1 and 0 < extra <= min(3, missing):
        hint = f" They may be {side}x{side} and {_extra(extra, 'file')}. {_extra_file_advice(files)}"
        # Beside that, a grid such as 2x13 is too unlikely to offer.
        grids = [grid for grid in grids if max(grid) <= 3 * min(grid) or (min(grid) == 1 and count < 20)]
    elif files and count > 4:
        oblong = [grid for grid in _grids(count - 1) if max(grid) <= 2 * min(grid)]
        hint = f" They may be {side + 1}x{side + 1} with {missing} missing." * (missing <= 3)
        hint += " Every second row may run backwards, or they may be frames without parallax." * (extra == 0)
        if oblong:
            shapes = " or ".join(map(grid_text, oblong))
            hint += f" They may be {shapes} and one extra file. {_extra_file_advice(files)}"
    return UndecidedError(
        f"{path} has {count} images in one sequence, which do not show their grid. If all are views, pass "
        f"--grid with rows x columns{': ' if grids else ''}{', '.join(map(grid_text, grids))}.{hint}"
    )


def _by_count(folder: Path, numbered: dict[int, Path], grid: Grid | None) -> tuple[Places, bool]:
    first, count = min(numbered), len(numbered)
    declared = _hci_grid(folder)
    consecutive = max(numbered) - first + 1 == count
    if numbered[first].name.lower().startswith(_HCI_PREFIX) and (not consecutive or (declared and not grid)):
        # These numbers are places in the whole rig, of which the folder may hold a part.
        return {divmod(number, (declared or _HCI_GRID)[1]): file for number, file in numbered.items()}, True
    files = [numbered[number] for number in sorted(numbered)]
    if not consecutive:
        apart = [file for number, file in numbered.items() if not {number - 1, number + 1} & numbered.keys()]
        run = [number for number, file in numbered.items() if file not in apart]
        rows, columns = grid or (isqrt(len(run)),) * 2
        if len(apart) < len(run) == rows * columns == max(run) - min(run) + 1:
            raise _extra_files(folder, (rows, columns), apart)
        gap = next(number for number in range(first, first + count + 1) if number not in numbered)
        raise L3FBenchError(
            f"{folder} is not a whole set of views: its images are numbered {first} to {max(numbered)}, "
            f"without {gap}. If they are separate scenes, give them one at a time, or to `l3fbench ingest`."
        )
    rows, columns = grid or (isqrt(count),) * 2
    if rows * columns != count:
        if grid is None:
            raise undecided_grid(folder, count, files)
        advice = f" {_extra_file_advice(files)}" * (count > rows * columns)
        raise L3FBenchError(
            f"{folder} has {count} views, but {rows}x{columns} needs {rows * columns}.{advice}"
        )
    return {divmod(number - first, columns): file for number, file in numbered.items()}, grid is not None


def arrange(folder: Path, files: list[Path], grid: Grid | None) -> tuple[list[list[Path]], bool]:
    """The files as rows of views, and whether the grid is explicit rather than guessed from their count."""
    if len(files) == 1 and grid in (None, (1, 1)):
        return [files], True
    in_names = [[int(number) for number in _NUMBER.findall(_stem(file))] for file in files]
    numbers = [values for values in zip(*in_names, strict=True) if len(set(values)) > 1]
    places, stated = _by_row_and_column(files, numbers), True
    if len(in_names[0]) == 2 and VIEW_SERIES.match(_NUMBER.sub("#", _stem(files[0]))):
        # Row and column, even if there is only one of either.
        places = {(row, column): file for (row, column), file in zip(in_names, files, strict=True)}
    if places is None:
        counter = next((values for values in numbers if len(set(values)) == len(files)), None)
        if counter is None:
            raise L3FBenchError(f"The names in {folder} do not number its images as the views of a grid.")
        places, stated = _by_count(folder, dict(zip(counter, files, strict=True)), grid)
    rows = _as_full_grid(folder, places)
    if grid not in (None, (len(rows), len(rows[0]))):
        step = -1 if names_column_first(files) else 1
        named, asked = grid_text((len(rows), len(rows[0]))[::step]), grid_text(grid[::step])
        raise L3FBenchError(f"The names in {folder} give {named} views, not {asked}.")
    return rows, stated


def is_grid_of_views(folder: Path) -> bool:
    """Whether the names alone would let the folder be read as several views."""
    try:
        return len(arrange(folder, view_files(folder), None)[0]) > 1
    except L3FBenchError:
        return False
