"""Cleaning the rows of scores.csv that a person typed, which are those that run.json does not describe."""

import logging
import re
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from l3fbench.errors import L3FBenchError
from l3fbench.results.folder import OK, ROW_KEY, SEED
from l3fbench.results.run_record import RunRecord
from l3fbench.storage.tables import fold_name, tidy_name, with_one_spelling
from l3fbench.wording import listed

log = logging.getLogger(__name__)

SCORE_KEY = [*ROW_KEY, "metric"]

_TOTAL = r"((grand |sub-?)?totals?|sum|means?|averages?|avg|overall)"
_QUALIFIER = r"( (of|over|across) .*| ?[(\u00b1].*)?[.:]?"
_TOTAL_NAME = re.compile(_TOTAL + _QUALIFIER)
# These names mark a summary only as a dataset or scene, since a method may be a median filter.
_STATISTIC_NAME = re.compile(r"(median|std|std\.? ?dev|standard deviation|all scenes)" + _QUALIFIER)


def recorded_names(run: RunRecord) -> dict[str, list[str]]:
    return {
        "dataset": [dataset.name for dataset in run.datasets],
        "scene": [scene for dataset in run.datasets for scene in dataset.scenes],
        "method": [method.method for method in run.methods],
        "protocol": [protocol.name for protocol in run.protocols],
        "metric": [metric.name for metric in run.metrics],
    }


def _is_summary(row: "pd.Series[str]", recorded: dict[str, list[str]]) -> bool:
    names = {column: fold_name(row[column]) for column in SCORE_KEY if row[column] not in recorded[column]}
    if any(_STATISTIC_NAME.fullmatch(names.get(column, "")) for column in ("dataset", "scene")):
        return True
    if any(name.fullmatch(fold_name(row[SEED])) for name in (_TOTAL_NAME, _STATISTIC_NAME)):
        return True
    if not (row["scene"] or row["metric"]):  # a spreadsheet's subtotal, such as "L3F-20 Total"
        return any(re.search(rf"\b{_TOTAL}\b", name) for name in names.values())
    return any(_TOTAL_NAME.fullmatch(names.get(column, "")) for column in ("dataset", "scene", "method"))


def _without_summaries(rows: pd.DataFrame, recorded: dict[str, list[str]], path: Path) -> pd.DataFrame:
    lines = [line for line, row in rows.iterrows() if _is_summary(row, recorded)]
    if lines:
        log.warning(
            f"{path}, line {listed(lines)}: left out as a total or mean, since the report computes its own. "
            "If a dataset, scene or method really has such a name, give it another."
        )
    return rows.drop(index=lines)


def _require_names(rows: pd.DataFrame, path: Path) -> None:
    """Refuse an empty name in a column that has others. It could mean "as above", or mark a total."""
    for column in SCORE_KEY:
        blank = rows.index[rows[column] == ""]
        if 0 < len(blank) < len(rows):
            raise L3FBenchError(f"{path}, line {blank[0]}: {column} is empty. Fill it in, or remove the row.")


def _scene_spellings(rows: pd.DataFrame, run: RunRecord) -> "pd.Series[str]":
    recorded: dict[object, Collection[str]] = {dataset.name: dataset.scenes for dataset in run.datasets}
    scenes = rows["scene"].copy()
    for dataset, names in rows.groupby("dataset")["scene"]:
        scenes.loc[names.index] = with_one_spelling(names, recorded.get(dataset, ()))
    return scenes


def with_typed_rows_cleaned(scores: pd.DataFrame, run: RunRecord, path: Path) -> pd.DataFrame:
    """Drop the totals and notes from `scores`, which is indexed by line, and spell each name one way."""
    described = [(method.dataset, method.protocol, method.method) for method in run.methods]
    is_described = pd.MultiIndex.from_frame(scores[["dataset", "protocol", "method"]]).isin(described)
    if is_described.all():
        return scores
    recorded, rows = recorded_names(run), scores[~is_described].copy()
    for column in SCORE_KEY:
        rows[column] = rows[column].where(rows[column].isin(recorded[column]), rows[column].map(tidy_name))
    rows["status"] = [OK if fold_name(text).rstrip(".") == OK else tidy_name(text) for text in rows["status"]]
    is_note = rows["value"].isna() & ((rows[SCORE_KEY] != "").sum(axis="columns") <= 1)
    rows = _without_summaries(rows[~is_note], recorded, path)
    _require_names(rows, path)
    for column in ("dataset", "method", "protocol", "metric"):
        rows[column] = with_one_spelling(rows[column], recorded[column])
    rows["scene"] = _scene_spellings(rows, run)
    return pd.concat([scores[is_described], rows]).sort_index()
