"""Renders the report page and the alignment inspection page, each as one HTML file."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from l3fbench.alignment import estimate, manual_points, sift
from l3fbench.alignment.estimate import OK
from l3fbench.alignment.scenes import OVERRULED, SAME_POINT_PIXELS, SceneAlignment, best_estimator
from l3fbench.alignment.table import MOTION, central_rows
from l3fbench.data.dataset import Dataset
from l3fbench.geometry.rigid import rms_radius
from l3fbench.reporting.choices import MOST_INSETS
from l3fbench.reporting.figures.drawing import Drawing
from l3fbench.reporting.html.viewer import Viewer, data_url
from l3fbench.reporting.report import Report
from l3fbench.reporting.tables.model import Column, Table, column_groups
from l3fbench.results.previews import encode_jpeg
from l3fbench.storage.atomic import atomic_file
from l3fbench.storage.workspace import Workspace

# In a command, page.js replaces this word by the folder in which the reader's copy of the page lies.
PAGE_FOLDER = "REPORT_FOLDER"

_TEMPLATES = Environment(
    loader=PackageLoader("l3fbench.reporting", "html"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def shareable_path(path: Path, workspace: Workspace, placeholder: str = PAGE_FOLDER) -> str:
    """Return `path` for a command on a page. Pages are shared, so they name no path outside the workspace."""
    portable = workspace.portable(path)
    return portable if portable.startswith("./") else placeholder


def _first_order(column: Column) -> str:
    """Return the sort order that puts a column's best value first. A gap is sorted like its metric."""
    heading = column.group if column.group and column.title.text == "Gap" else column.title
    return "descending" if "↑" in heading.text else "ascending"


def page(
    report: Report, sections: Mapping[str, Sequence[Table]], drawings: Sequence[Drawing], viewer: Viewer
) -> str:
    """The text of index.html. `sections` maps each section's title to its tables."""
    helpers = {"column_groups": column_groups, "first_order": _first_order, "most_insets": MOST_INSETS}
    template = _TEMPLATES.get_template("index.html", globals=helpers)
    return template.render(report=report, sections=sections, drawings=drawings, viewer=viewer)


def _result_cells(row: Mapping[Any, Any], used: str | None) -> list[str]:
    numbers = ["" if math.isnan(row[name]) else f"{row[name]:z.3f}" for name in MOTION]
    notes = ["used" if row["estimator"] == used else row["status"], row["flag"]]
    return [row["estimator"], *numbers, "; ".join(filter(None, notes))]


def _inspection_scene(alignment: SceneAlignment) -> dict[str, Any]:
    matched, manual, table = alignment.sift, alignment.manual_points, central_rows(alignment.table)
    rows, used = {row["estimator"]: row for row in table.to_dict("records")}, best_estimator(table)
    points, dense = manual.matches, rows["dense"]
    # Matches that SIFT refused are not offered, or one tick would record them as a person's.
    if not len(points) and rows["sift"]["status"] == OK:
        points = np.round(matched.kept, 3)
    has_dense = dense["status"] in (OK, OVERRULED)
    has_failed_points = "manual" in rows and rows["manual"]["status"] != OK
    return {
        "name": alignment.scene.name,
        "label": alignment.scene.label,
        "key": alignment.key,
        "size": alignment.scene.size,
        "radius": rms_radius(alignment.scene.size),
        "amplification": f"{alignment.amplification:.3g}",
        "images": [data_url(encode_jpeg(image, 92), "jpeg") for image in alignment.images()],
        "matches": np.round(matched.kept + matched.rejected, 5).tolist(),
        "given": {
            "points": [[*point, number] for number, point in enumerate(points.tolist(), 1)],
            "inspected": len(manual.matches) > 0,
            "insist": manual.insist,
        },
        "dense": {name: dense[name] for name in (*MOTION, "uncertainty_px")} if has_dense else None,
        "doubtful": used is None or has_failed_points or bool((table["flag"] != "").any()),
        "results": [_result_cells(row, used) for row in rows.values()],
    }


def write_inspection_page(
    path: Path, dataset: Dataset, alignments: Sequence[SceneAlignment], command: list[str]
) -> None:
    """The HTML page on which the user checks alignments and picks points for `command`, scene by scene."""
    text = _TEMPLATES.get_template("inspection.html").stream(
        title=dataset.name + (" (synthetic)" if dataset.manifest.synthetic else ""),
        data={
            "dataset": dataset.name,
            "command": command,
            "tolerance": estimate.INLIER_PIXELS,
            "disagreement": estimate.DISAGREEMENT_PIXELS,
            "click_error": estimate.CLICK_PIXELS,
            "largest_uncertainty": estimate.LARGEST_UNCERTAINTY,
            "least_inliers": sift.LEAST_INLIERS,
            "same_point": SAME_POINT_PIXELS,
            "coordinates": manual_points.COORDINATES,
            "yes": manual_points.YES,
            "no": manual_points.NO,
        },
        scenes=map(_inspection_scene, alignments),
    )
    with atomic_file(path) as scratch:
        text.dump(str(scratch), "utf-8")
