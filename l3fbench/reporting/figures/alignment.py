"""The figures of `align`: each scene's shift, and its matches."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from l3fbench.alignment.estimate import OK
from l3fbench.alignment.scenes import SceneAlignment
from l3fbench.alignment.table import central_rows, column_or_scene, has_take_rows
from l3fbench.reporting.figures.drawing import add_footer
from l3fbench.reporting.figures.style import PAGE_WIDTH, PALETTE, paper_style, plain_label, save_png

# Each alignment estimator's label, colour and marker.
_STYLES = {
    "sift": ("SIFT", PALETTE[1], "s"),
    "dense": ("Dense", PALETTE[0], "o"),
    "manual": ("Manual", PALETTE[2], "^"),
}
_MOST_NAMED_SCENES = 30
_MOST_LINES = 50


def _draw_estimates(axes: Axes, rows: pd.DataFrame, scenes: pd.DataFrame, shift: str) -> None:
    places = pd.Series(np.arange(1, len(scenes) + 1), scenes["scene"])
    present = [name for name in _STYLES if (rows["estimator"] == name).any()]
    for order, estimator in enumerate(present):
        label, colour, marker = _STYLES[estimator]
        own = rows[rows["estimator"] == estimator]
        xs = places[own["scene"]].to_numpy() + 0.16 * (order - (len(present) - 1) / 2)
        ok = (own["status"] == OK).to_numpy()
        axes.vlines(xs[ok], 0, own[shift].abs()[ok], color=colour, linewidth=0.5)
        (points,) = axes.plot(xs[ok], own[shift].abs()[ok], marker, color=colour, label=label, markersize=3)
        # An unclipped line without points would count as lying in the page's corner, and wreck the layout.
        points.set(clip_on=False, in_layout=False)
        if not ok.all():
            # At the top, so that a failure is not mistaken for a zero shift.
            top, edge = np.full((~ok).sum(), 0.97), axes.get_xaxis_transform()
            axes.plot(xs[~ok], top, "x", color=colour, transform=edge, label=f"{label}: no valid result")
    truth = pd.to_numeric(scenes[f"planted_{shift}"], errors="coerce").abs().to_numpy()
    if np.isfinite(truth).any():
        axes.hlines(truth, places - 0.35, places + 0.35, color="black", linewidth=0.7, label="Planted")


def _label_scenes(axes: Axes, scenes: pd.DataFrame) -> None:
    axes.set_xlim(0.5, len(scenes) + 0.5)
    if len(scenes) <= _MOST_NAMED_SCENES:
        # Names often differ at their ends, so long ones lose their middle.
        labels = column_or_scene(scenes, "paper_name")
        cut = [name if len(name) <= 16 else f"{name[:7]}…{name[-8:]}" for name in labels]
        names = [*map(plain_label, cut)]
        upright = len(names) * max(map(len, names)) <= 48
        axes.set_xticks(range(1, len(names) + 1), names, rotation=0 if upright else 90, fontsize=7)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set_xlabel("Take" if has_take_rows(scenes) else "Scene")
    tests = int((scenes["split"] == "test").sum())
    if 0 < tests < len(scenes):
        axes.axvspan(0.5, tests + 0.5, color="0.94", linewidth=0, zorder=0, label="Test scenes")


def alignment_figure(width: float, table: pd.DataFrame) -> Figure:
    """Plot |tx| and |ty| of the central view by scene, from alignment.csv; one row of panels per dataset."""
    absent = [name for name in ("split", "synthetic", "planted_tx", "planted_ty") if name not in table]
    table = central_rows(table.reset_index(drop=True)).assign(**dict.fromkeys(absent, ""))
    datasets = table.groupby("dataset", sort=False)
    figure = Figure(figsize=(width, 0.3 + 1.8 * len(datasets)), layout="constrained")
    panels = figure.subplots(len(datasets), 2, sharey="row", squeeze=False)
    for pair, (name, rows) in zip(panels, datasets, strict=True):
        scenes = rows.drop_duplicates("scene")
        scenes = scenes.sort_values("split", key=lambda splits: splits != "test", kind="stable")
        synthetic = " (synthetic)" if (rows["synthetic"].astype(str) == "True").any() else ""
        for axes, shift, direction in zip(pair, ("tx", "ty"), ("horizontal", "vertical"), strict=True):
            _draw_estimates(axes, rows, scenes, shift)
            _label_scenes(axes, scenes)
            axes.set_title(f"{plain_label(str(name))}{synthetic}, {direction}")
            axes.set_ylabel(f"$|t_{shift[1]}|$ (px)")
            axes.grid(axis="y")
        pair[0].set_ylim(0, 1.1 * max(pair[0].get_ylim()[1], 0.1))
    keys = (zip(*axes.get_legend_handles_labels(), strict=True) for axes in panels.flat)
    entries = {label: handle for of_axes in keys for handle, label in of_axes}
    figure.legend(entries.values(), entries, loc="outside upper center", ncols=len(entries), columnspacing=1)
    return figure


@paper_style()
def save_matches(alignment: SceneAlignment, path: Path) -> None:
    """Save a PNG of the central reference (left) and dark view (right), with lines between their matches."""
    dark, reference = alignment.images()[:2]
    sift, first_row = alignment.sift, alignment.table.iloc[0]
    height, width = dark.shape[:2]
    figure = Figure(figsize=(PAGE_WIDTH, min(PAGE_WIDTH * height / (2 * width), PAGE_WIDTH)))
    axes = figure.add_axes((0, 0, 1, 1))
    axes.imshow(np.hstack([reference, dark]), interpolation="nearest")
    axes.set_axis_off()
    axes.set_autoscale_on(False)
    for listed, colour in ((sift.rejected, PALETTE[1]), (sift.kept, PALETTE[2])):
        matches = np.reshape(listed, (-1, 4))
        matches = matches[np.linspace(0, len(matches) - 1, min(len(matches), _MOST_LINES), dtype=int)]
        ends = matches.reshape(-1, 2, 2) + np.array([[width, 0], [0, 0]])
        axes.add_collection(LineCollection(list(ends), colors=colour, linewidths=0.5))
        axes.plot(*ends.reshape(-1, 2).T, "o", color=colour, markersize=2.5, markerfacecolor="none")
    counts = len(sift.kept), len(sift.rejected)
    caption = (
        f"{first_row['dataset']}{' (synthetic)' if first_row['synthetic'] else ''}, {alignment.scene.name}: "
        f"reference, and dark view amplified {alignment.amplification:.3g}\u00d7. "
        f"RANSAC kept {counts[0]} matches (green) and rejected {counts[1]} (orange)"
    )
    if max(counts) > _MOST_LINES:
        caption += f"; at most {_MOST_LINES} of each are drawn"
    save_png(add_footer(figure, caption), path, dpi=180)
