"""Tables of the results of `align` and `audit`, by dataset."""

import numpy as np
import pandas as pd

from l3fbench.alignment.table import central_rows, has_take_rows, mean_motions, take_groups
from l3fbench.reporting.notation import format_range
from l3fbench.reporting.tables.model import Cell, Column, Table, number, text_column
from l3fbench.results.folder import OK

SIFT_KEY = "lowe2004sift"


def alignment_summary(lines: pd.DataFrame, sift_key: str | None = SIFT_KEY) -> Table | None:
    """Summarise rows of alignment.csv, for each dataset and estimator."""
    if lines.empty:
        return None
    rows = []
    for (dataset, estimator), tried in central_rows(lines).groupby(["dataset", "estimator"], sort=False):
        motions, sizes = tried[tried.status == OK], mean_motions(tried).iloc[0]
        name = Cell("SIFT", citation=sift_key) if estimator == "sift" else Cell(str(estimator).capitalize())
        means = number(sizes.abs_tx, 2), number(sizes.abs_ty, 2), number(sizes.abs_theta_deg, 3)
        largest = number(np.hypot(motions.tx, motions.ty).max(), 2)
        rows.append([Cell(str(dataset)), name, Cell(f"{sizes.measured} of {sizes.total}"), *means, largest])
    titles = ["Dataset", "Estimator", "Scenes", "|tx| (px)", "|ty| (px)", "|θ| (°)", "Largest shift (px)"]
    by_title = enumerate(zip(titles, *rows, strict=True))
    columns = [Column(Cell(title), cells, words=index < 2) for index, (title, *cells) in by_title]
    notes = ["Central views of the scenes for which the estimator gave a result."]
    notes += ["A scene's takes are averaged first; the largest shift is of one take."] * has_take_rows(lines)
    subject = "Misalignment of the dark captures from their references"
    return Table("alignment", f"{subject}: mean sizes of the shift and the rotation.", columns, notes)


def statistics_summary(rows: pd.DataFrame) -> Table | None:
    """The table for rows of statistics.csv."""
    datasets = list(rows.groupby("dataset", sort=False))
    if not datasets:
        return None
    columns = [text_column("Dataset", [str(label) for label, _ in datasets])]
    has_val = any((lines.split == "val").any() for _, lines in datasets)
    for split in ("train", "val", "test") if has_val else ("train", "test"):
        counts = [number(take_groups(lines[lines.split == split]).nunique(), 0) for _, lines in datasets]
        columns.append(Column(Cell(split.capitalize()), counts, Cell("Scenes")))
    unit = "takes" if has_take_rows(rows) else "scenes"
    for name, title, digits in (
        ("dark_mean", "Dark mean", 4),
        ("dark_max", "Dark maximum", 2),
        ("reference_mean", "Reference mean", 2),
        ("brightness_ratio", "Brightness ratio", 1),
        ("noise_sigma", "Noise \N{GREEK SMALL LETTER SIGMA}", 4),
    ):
        ranges = [Cell(format_range(lines[name].min(), lines[name].max(), digits)) for _, lines in datasets]
        columns.append(Column(Cell(title), ranges, Cell(f"Least and greatest over {unit}")))
    return Table("datasets", "Statistics of the datasets, with white at 1.", columns)
