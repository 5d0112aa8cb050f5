"""alignment.csv: one row per scene, estimator and view."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from l3fbench.alignment.estimate import DISAGREEMENT_PIXELS, ESTIMATORS, OK, check_against_dense
from l3fbench.alignment.views import ViewEstimate
from l3fbench.data.dataset import Dataset
from l3fbench.data.manifest import Scene
from l3fbench.geometry.rigid import Rigid, Size
from l3fbench.storage.tables import read_csv

TABLE_NAME = "alignment.csv"

MOTION = ["tx", "ty", "theta_deg"]
_COUNTS = ["row", "column", "matches", "inliers", "pooled_views"]
_EVIDENCE = ["residual_px", "amplification", "significance", "deformation_px"]
_PLANTED = [f"planted_{name}" for name in MOTION]
_MEASURES = [*MOTION, "uncertainty_px", *_EVIDENCE, *_PLANTED, "error_px"]
COLUMNS = [
    *("dataset", "scene", "estimator", "row", "column", *MOTION, "status", "uncertainty_px", "flag"),
    *("matches", "inliers", "pooled_views", *_EVIDENCE),
    *("split", "synthetic", *_PLANTED, "error_px", "content_key"),
]
# The last column of alignment.csv and statistics.csv. It may be absent.
TAKE_COLUMN = "take_of"
# Tables of earlier releases lack these.
OPTIONAL_COLUMNS = [TAKE_COLUMN, "paper_name"]


def planted_motion(scene: Scene) -> Rigid | None:
    """The ground-truth motion of a synthetic scene, or None."""
    planted = scene.planted
    return Rigid(planted.tx, planted.ty, planted.theta_deg) if planted else None


def _disagreement_flag(found: ViewEstimate, same_view: list[ViewEstimate], size: Size) -> str:
    motion = found.estimate.motion
    gaps = {
        other.estimator: motion.distance(other.estimate.motion, size)
        for other in same_view
        if motion and other.estimate.motion
    }
    return "; ".join(f"{gap:.2f} px from {name}" for name, gap in gaps.items() if gap > DISAGREEMENT_PIXELS)


def scene_labels(dataset: Dataset, scene: Scene) -> dict[str, object]:
    """Return the columns that identify a scene in alignment.csv and statistics.csv."""
    return {
        "dataset": dataset.name,
        "scene": scene.name,
        "split": scene.split,
        "synthetic": dataset.manifest.synthetic,
        "content_key": scene.pair_key,
        TAKE_COLUMN: scene.take_of or "",
        "paper_name": scene.paper_name or "",
    }


def scene_rows(dataset: Dataset, scene: Scene, found: list[ViewEstimate]) -> list[dict[str, Any]]:
    """Return one scene's rows of alignment.csv."""
    truth, rows = planted_motion(scene), []
    for each in sorted(found, key=lambda each: ESTIMATORS.index(each.estimator)):
        estimate = each.estimate
        same_view = [other for other in found if (other.row, other.column) == (each.row, each.column)]
        for other in same_view:
            if (each.estimator, other.estimator) == ("sift", "dense"):
                estimate = check_against_dense(estimate, other.estimate, scene.size)
        row = scene_labels(dataset, scene) | {
            "estimator": each.estimator,
            "row": each.row,
            "column": each.column,
            "status": estimate.status,
            "uncertainty_px": estimate.uncertainty,
            "flag": _disagreement_flag(each, same_view, scene.size),
            **estimate.evidence,
        }
        if estimate.motion:
            row |= asdict(estimate.motion)
        if truth:
            row |= dict(zip(_PLANTED, asdict(truth).values(), strict=True))
            row["error_px"] = estimate.motion.distance(truth, scene.size) if estimate.motion else None
        rows.append(row)
    return rows


def _with_column_types(table: pd.DataFrame) -> pd.DataFrame:
    return table.astype(dict.fromkeys(_COUNTS, "Int64") | dict.fromkeys(_MEASURES, "float64")).round(5)


def make_table(rows: list[dict[str, Any]]) -> pd.DataFrame:
    return _with_column_types(pd.DataFrame(rows, columns=COLUMNS + OPTIONAL_COLUMNS))


def read_alignment(path: Path) -> pd.DataFrame:
    numbers = [*_COUNTS, *_MEASURES]
    table = read_csv(path, text=[name for name in COLUMNS if name not in numbers], numbers=numbers)
    table = table.reset_index(drop=True)
    typed = _with_column_types(table.reindex(columns=COLUMNS + OPTIONAL_COLUMNS, fill_value=""))
    return typed.assign(synthetic=table["synthetic"].str.lower() == "true")


def column_or_scene(table: pd.DataFrame, column: str) -> "pd.Series[str]":
    """Return one of the `OPTIONAL_COLUMNS`, with the scene's name wherever it is empty."""
    names = table.reindex(columns=[column])[column].astype(object).fillna("")
    return names.where(names != "", table["scene"]).astype(str).rename("scene")


def take_groups(table: pd.DataFrame) -> "pd.Series[str]":
    """The `Scene.take_group` of each row of alignment.csv or statistics.csv."""
    return column_or_scene(table, TAKE_COLUMN)


def has_take_rows(lines: pd.DataFrame) -> bool:
    """Whether rows of alignment.csv or statistics.csv hold several takes of a scene."""
    return bool((lines.groupby([lines.dataset, take_groups(lines)]).scene.nunique() > 1).any())


def central_rows(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of each scene's central view, which is the middle one of the views that were measured."""
    places = table[["row", "column"]].astype(int)
    by_scene = places.groupby([table["dataset"], table["scene"]])
    middles = (by_scene.transform("min") + by_scene.transform("max")) // 2
    return table[(places == middles).all(axis="columns")]


def mean_motions(table: pd.DataFrame) -> pd.DataFrame:
    """By dataset and estimator, over the rows that are ok: their count, and the mean motion and its size.

    A scene's takes are averaged first, and count once.
    Columns: dataset, estimator, measured, total, tx, ty, theta_deg, abs_tx, abs_ty, abs_theta_deg.
    """
    motions = table[MOTION].where(table["status"] == OK)
    view = [table["dataset"], table["estimator"], take_groups(table), table["row"], table["column"]]
    by_view = motions.join(motions.abs().add_prefix("abs_")).groupby(view, sort=False).mean()
    groups = by_view.groupby(level=["dataset", "estimator"], sort=False)
    counts = pd.DataFrame({"measured": groups["tx"].count(), "total": groups.size()})
    return counts.join(groups.mean()).reset_index()
