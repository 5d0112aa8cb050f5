"""The tables of a results folder, and the checks on a folder that is read or added to."""

import math
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from l3fbench.errors import L3FBenchError, UsageError
from l3fbench.results.run_record import RunRecord, seed_text
from l3fbench.storage.migration import migrate_run
from l3fbench.storage.records import read_record
from l3fbench.storage.tables import read_csv, write_csv

Keys = set[tuple[Any, ...]]

OK = "ok"
ROW_KEY = ["dataset", "scene", "method", "protocol"]
# Text, and empty for a method without one. A file may lack the column.
SEED = "seed"
SEED_KEY = ["dataset", "protocol", "method", SEED]


@dataclass(frozen=True)
class TableFile:
    name: str
    columns: tuple[str, ...]
    numbers: tuple[str, ...]

    def read(self, folder: Path) -> pd.DataFrame:
        """The table, or an empty one if the folder has none."""
        if not (folder / self.name).exists():
            return self.of([])
        text = [column for column in self.columns if column not in (*self.numbers, SEED)]
        table = read_csv(folder / self.name, text=text, numbers=self.numbers)
        if SEED in self.columns:
            # pandas writes 1 as 1.0 in a column with gaps.
            typed = table[SEED] if SEED in table else [""] * len(table)
            table[SEED] = pd.Series([each.strip().removesuffix(".0") for each in typed], table.index, str)
        return table

    def of(self, rows: list[tuple[object, ...]]) -> pd.DataFrame:
        return pd.DataFrame(rows, columns=list(self.columns)).astype(dict.fromkeys(self.numbers, float))


SCORES = TableFile("scores.csv", (*ROW_KEY, "metric", "value", "status", SEED), ("value",))
# Rows and columns count from 0 in the capture's whole grid.
VIEWS = TableFile(
    "views.csv", (*ROW_KEY, "metric", "row", "column", "value", SEED), ("row", "column", "value")
)
COSTS = TableFile("costs.csv", (*ROW_KEY, "seconds", "peak_mb", SEED), ("seconds", "peak_mb"))
# Mean of the scored dark views, in [0, 1].
DARKNESS = TableFile("darkness.csv", ("dataset", "scene", "protocol", "dark_mean"), ("dark_mean",))


@dataclass(frozen=True)
class Results:
    """A results folder in memory."""

    folder: Path
    run: RunRecord
    scores: pd.DataFrame
    views: pd.DataFrame
    costs: pd.DataFrame
    darkness: pd.DataFrame

    @property
    def tables(self) -> tuple[pd.DataFrame, ...]:
        return self.scores, self.views, self.costs, self.darkness

    def write_tables(self) -> None:
        views = self.views.astype({"row": int, "column": int})
        tables = {VIEWS: views, COSTS: self.costs, DARKNESS: self.darkness, SCORES: self.scores}
        for file, table in tables.items():
            write_csv(self.folder / file.name, table)

    def without(self, columns: Sequence[str], keys: Keys) -> "Results":
        """These results without the lines whose `columns` are among `keys`, nor those rows' records."""
        methods = self.run.methods
        if list(columns) == SEED_KEY[: len(columns)]:
            methods = tuple(each for each in methods if each.seed_key[: len(columns)] not in keys)
        tables = (without(each, columns, keys) for each in self.tables)
        return Results(self.folder, self.run.model_copy(update={"methods": methods}), *tables)


def read_run(folder: Path) -> RunRecord:
    path = folder / "run.json"
    return read_record(path, RunRecord, migrate_run) if path.exists() else RunRecord()


def _with_seeds(table: pd.DataFrame, run: RunRecord) -> pd.DataFrame:
    """Give each line that has no seed that of its row's oldest record."""
    oldest = {record.row_key: seed_text(record.seed) for record in reversed(run.methods)}
    seeds = [seed or oldest.get((*row,), "") for *row, seed in row_keys(table, SEED_KEY)]
    return table.assign(seed=pd.Series(seeds, table.index, str))


def require_no_links_out(release: Path) -> None:
    for link in filter(Path.is_symlink, release.rglob("*")):
        if not Path(os.path.realpath(link)).is_relative_to(release.resolve()):
            raise L3FBenchError(
                f"{link} is a link out of the release, and is not followed. Use a whole copy."
            )


def require_own_rows(
    folder: Path, names: Collection[str], *, external: bool, release: str | None = None
) -> None:
    """Refuse to replace a row by one of the same name from elsewhere: a method, a program or a release."""
    for row in read_run(folder).methods:
        is_external = row.fidelity == "outside" or row.origin is not None
        if row.method in names and (is_external, row.origin) != (external, release):
            origin = "of another program's outputs" if is_external else "that l3fbench ran"
            origin = f"from the release {row.origin}" if row.origin else origin
            raise UsageError(f"{folder} has a row '{row.method}' {origin}. Choose another name, or --out.")


def read_results(folder: Path) -> Results:
    run = read_run(folder)
    if run.is_release:
        require_no_links_out(folder)
        rows = tuple(each.model_copy(update={"origin": folder.resolve().name}) for each in run.methods)
        run = run.model_copy(update={"methods": rows})
    scores, views, costs = (_with_seeds(table.read(folder), run) for table in (SCORES, VIEWS, COSTS))
    return Results(folder, run, scores, views, costs, DARKNESS.read(folder))


def agree(stated: pd.Series, measured: pd.Series, digits: pd.Series, share: float = 1.0) -> pd.Series:
    """Whether scores differ by at most half of the last decimal that tables show, or 0.01% if that is more.

    For PSNR that is 0.005 dB. `share` scales it.
    """
    tolerance = (0.5 / 10.0**digits).clip(lower=1e-4 * measured.abs().replace(math.inf, 0))
    return (stated == measured) | ((stated - measured).abs() <= share * tolerance)


def row_keys(table: pd.DataFrame, columns: Sequence[str]) -> list[tuple[Any, ...]]:
    """The values of `columns` in each line."""
    return list(zip(*(table[column].tolist() for column in columns), strict=True))


def without(table: pd.DataFrame, columns: Sequence[str], keys: Keys) -> pd.DataFrame:
    """The lines whose values in `columns` are not among `keys`; all of them if the table lacks a column."""
    if not keys or not set(columns) <= set(table.columns):
        return table
    return table.loc[[key not in keys for key in row_keys(table, columns)]]


def without_repeated_seeds(results: Results) -> Results:
    """Keep only the first seed of each function whose seeds all gave the same scores.

    It draws no random numbers, so a spread of zero over its seeds would claim a test that was never made.
    """
    repeated: Keys = set()
    for key, records in results.run.rows.items():
        is_trained = any(each.weights and each.weights.budget != "pretrained" for each in records)
        if len(records) > 1 and not is_trained:
            own = results.scores[[line == key for line in row_keys(results.scores, SEED_KEY[:3])]]
            values = own.groupby(["scene", "metric"]).value
            if (values.nunique(dropna=False) == 1).all() and (values.size() == len(records)).all():
                repeated |= {each.seed_key for each in records[1:]} if own.value.notna().any() else set()
    return results.without(SEED_KEY, repeated)
