"""alignment.csv: one row per scene, estimator and view."""

from itertools import product
from pathlib import Path

import pandas as pd

from l3fbench.alignment.estimate import DISAGREEMENT_PIXELS, OK
from l3fbench.alignment.views import Estimates
from l3fbench.data.dataset import Dataset
from l3fbench.data.manifest import Scene
from l3fbench.geometry.rigid import Rigid
from l3fbench.geometry.warping import Step, view_steps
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


def scene_table(dataset: Dataset, scene: Scene, by_step: dict[Step, Estimates]) -> pd.DataFrame:
    """Return one scene's rows of alignment.csv."""
    rows, places = [], view_steps(scene.oriented_grid)
    for name, (step, found) in product(("sift", "dense", "manual"), by_step.items()):
        if estimate := found.get(name):
            gaps = (
                f"{gap:.2f} px from {other}"
                for other, rival in found.items()
                if estimate.motion and rival.motion
                if (gap := estimate.motion.distance(rival.motion, scene.size)) > DISAGREEMENT_PIXELS
            )
            cells = {"row": places[step][0], "column": places[step][1], "flag": "; ".join(gaps)}
            cells |= estimate.columns(name, planted_motion(scene), scene.size) | estimate.evidence
            rows.append(scene_labels(dataset, scene) | cells)
    return _with_columns(pd.DataFrame(rows))


def _with_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Give a table the columns of alignment.csv, in their order and with their types."""
    types = dict.fromkeys(_COUNTS, "Int64") | dict.fromkeys(_MEASURES, "float64") | {"synthetic": "bool"}
    table = table.assign(**{name: "" for name in OPTIONAL_COLUMNS if name not in table})
    return table.reindex(columns=COLUMNS + OPTIONAL_COLUMNS).astype(types).round(5)


def read_alignment(path: Path) -> pd.DataFrame:
    """Return the rows of an alignment.csv, or none if there is no such file."""
    if not path.exists():
        return _with_columns(pd.DataFrame())
    numbers = [*_COUNTS, *_MEASURES]
    table = read_csv(path, text=[name for name in COLUMNS if name not in numbers], numbers=numbers)
    table["synthetic"] = table["synthetic"].str.lower() == "true"
    return _with_columns(table.reset_index(drop=True))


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
