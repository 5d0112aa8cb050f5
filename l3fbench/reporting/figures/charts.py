"""Charts of scores against darkness, against cost and as paired differences, with their captions."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from matplotlib.transforms import Bbox

from l3fbench.reporting.comparisons import PairedResult, paired_metrics, pairs
from l3fbench.reporting.figures.drawing import Drawing, in_parts
from l3fbench.reporting.figures.sheet import Label
from l3fbench.reporting.figures.style import COLUMN_WIDTH, LINE, PAGE_WIDTH, PALETTE, text_width, wrap_text
from l3fbench.reporting.notation import colour_space, heading, in_order, symbols
from l3fbench.reporting.report import ReportRow, ResultGroup
from l3fbench.reporting.tables.cost import networks_timed_apart
from l3fbench.results.run_record import MetricRecord
from l3fbench.storage.workspace import file_name

# Eight shapes against seven colours tell 56 methods apart, in grey print too.
_MARKERS = "osD^vPX*"
_SCATTER_HEIGHT = 2.3
_WIDEST_NAME = 1.25
_MOST_PANELS = 3
_MOST_PAIRS = 22
# Where a point's name may stand, in order of preference: inches away, and towards (right, up).
_LABEL_GAPS = (0.045, 0.15, 0.3)
_LABEL_SIDES = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (1, -1), (-1, 1), (-1, -1)])
_COST_AXES = {
    "seconds": ("time", "Seconds per scene"),
    "gmac": ("operations", "GMAC per scene"),
    "params": ("size", "Parameters (M)"),
}

Point = tuple[float, float]


@dataclass(frozen=True)
class Series(Label):
    """A method's label in a chart. Its index among all methods sets its colour and marker."""

    position: int = 0

    @property
    def style(self) -> dict[str, Any]:
        colour, marker = (each[self.position % len(each)] for each in (PALETTE, _MARKERS))
        return {"color": colour, "marker": marker}

    def name(self, lines: int) -> str:
        return "\n".join(wrap_text(self.text, _WIDEST_NAME, lines=lines, tail=self.tail))


@dataclass(frozen=True)
class Scatter:
    """One panel of scores against another quantity."""

    title: str
    x_label: str
    y_label: str
    # For each method: faint points for single scenes, and runs of solid points that a line joins.
    points: Sequence[tuple[Series, Sequence[Point], Sequence[Sequence[Point]]]]


def _wrap(text: str, width: float) -> str:
    return "\n".join(wrap_text(text, width))


def _scale_x(axes: Axes, values: Sequence[float]) -> None:
    low, high = min(values), max(values)
    if high / low < 6:
        # Too narrow for two labelled ticks, and close enough to linear.
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.margins(x=0.08)
        return
    axes.set_xscale("log")
    steps = (1, 2, 5) if high / low < 15 else (1, 3) if high / low < 100 else (1,)
    axes.xaxis.set_major_locator(LogLocator(subs=steps, numticks=6))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())


def _plot_panels(figure: Figure, panels: Sequence[Scatter]) -> Figure:
    for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        for each, scenes, runs in panel.points:
            axes.plot(*np.transpose(scenes), linestyle="none", ms=2.5, alpha=0.35, mew=0, **each.style)
            for means in runs:
                axes.plot(*np.transpose(means), zorder=3, **each.style)
        _scale_x(axes, [x for _, scenes, runs in panel.points for x, _ in scenes or runs[0]])
        title = _wrap(panel.title, figure.get_figwidth() / len(panels) - 0.7)
        axes.set(title=title, xlabel=panel.x_label, ylabel=_wrap(panel.y_label, 1.7))
        axes.grid()
    return figure


def _label_points(axes: Axes, panel: Scatter) -> bool:
    """Write each name at the nearest free place around its point. Returns False if one finds none."""
    inches = axes.figure.dpi_scale_trans.inverted()
    points = [runs[0][0] for *_, runs in panel.points]
    frame, centres = axes.bbox.transformed(inches), (axes.transData + inches).transform(points)
    taken = [Bbox([centre, centre]).padded(0.03) for centre in centres]
    for (each, *_), point, centre in zip(panel.points, points, centres, strict=True):
        name = each.name(lines=1)
        half = np.array([text_width(name), LINE]) / 2
        for gap, side in product(_LABEL_GAPS, _LABEL_SIDES):
            offset = side * (half + gap)
            box = Bbox([centre + offset - half, centre + offset + half])
            if frame.count_contains(box.corners()) == 4 and not box.count_overlaps(taken):
                break
        else:
            return False
        taken.append(box)
        line = {"arrowstyle": "-", "color": "0.5", "linewidth": 0.4} if gap > _LABEL_GAPS[0] else None
        place: dict[str, Any] = {"textcoords": "offset points", "ha": "center", "va": "center"}
        axes.annotate(name, point, offset * 72, color=each.style["color"], arrowprops=line, **place)
    return True


def labelled_figure(width: float, panels: Sequence[Scatter]) -> Figure:
    """Draw panels that have one point for each method, with its name beside it or, failing that, a legend."""
    figure = _plot_panels(Figure((width, _SCATTER_HEIGHT + 0.2), layout="constrained"), panels)
    for axes in figure.axes:
        axes.margins(0.15, 0.1)
    figure.draw_without_rendering()
    return figure if all(map(_label_points, figure.axes, panels)) else scatter_figure(width, panels)


def scatter_figure(width: float, panels: Sequence[Scatter]) -> Figure:
    """Draw the panels side by side, under one legend."""
    series = list(dict.fromkeys(each for panel in panels for each, *_ in panel.points))
    widest = min(_WIDEST_NAME, max(text_width(each.text + each.tail) for each in series))
    columns, names = min(len(series), int(width / (widest + 0.42))), [each.name(lines=2) for each in series]
    row_height = (max(name.count("\n") for name in names) + 1) * LINE + 0.04
    height = _SCATTER_HEIGHT + math.ceil(len(series) / columns) * row_height
    figure = Figure((width, height), layout="constrained")
    keys = [Line2D([], [], linestyle="none", **each.style) for each in series]
    figure.legend(
        keys, names, loc="outside upper center", ncols=columns, handletextpad=0.1, columnspacing=0.8
    )
    return _plot_panels(figure, panels)


# The dataset, the quantity on the axis, and each method's result.
PairedPanel = tuple[str, str, Sequence[PairedResult | None]]


def paired_figure(
    width: float, panels: Sequence[Sequence[PairedPanel | None]], series: Sequence[Series]
) -> Figure:
    """Draw paired differences. `panels` has a column for each dataset, with a panel for each metric."""
    figure = Figure((width, len(panels[0]) * (0.135 * len(series) + 0.72) + 0.2), layout="constrained")
    grid = figure.subplots(len(panels[0]), len(panels), squeeze=False, sharey=True)
    room = (width - _WIDEST_NAME - 0.2) / len(panels) - 0.15
    for axes, panel in zip(grid.T.flat, (panel for column in panels for panel in column), strict=True):
        if panel is None:
            axes.set_xticks([])
            continue
        dataset, quantity, results = panel
        axes.axvline(0, color="0.4", linewidth=0.6)
        for place, (each, pair) in enumerate(zip(series, results, strict=True)):
            if pair:
                ticks = pair.gap.per_scene
                axes.plot(ticks, [place] * len(ticks), "|", color="0.55", mew=0.6, ms=5)
                axes.plot(pair.gap.interval(), [place] * 2, color=each.style["color"])
                axes.plot(pair.gap.mean, place, **each.style)
        axes.set(title=_wrap(dataset, room), xlabel=_wrap(quantity, room))
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    grid[0, 0].set_yticks(range(len(series)), [each.name(lines=1) for each in series])
    grid[0, 0].set_ylim(len(series) - 0.4, -0.6)
    return figure


def _series(groups: Sequence[ResultGroup]) -> dict[str, Series]:
    """Return each method's series by name, with the marks that it has in any of the groups."""
    series: dict[str, Series] = {}
    for row in (row for group in groups for row in group.rows):
        marks = in_order([*row.marks, *series.get(row.name, row).marks])
        series[row.name] = Series(row.label, tuple(marks), position=row.position)
    return series


def _datasets_and_protocol(groups: Sequence[ResultGroup]) -> str:
    protocol = groups[0].protocol
    return f"{', '.join(group.label for group in groups)}, protocol {protocol.name}{colour_space(protocol)}"


def _metrics(groups: Sequence[ResultGroup]) -> list[MetricRecord]:
    return list({metric.name: metric for group in groups for metric in paired_metrics(group)}.values())[:2]


def _chart(
    name: str, caption: str, draw: Callable[..., Figure], groups: Sequence[ResultGroup], *data: Any
) -> Drawing:
    """Describe a chart of these groups. The first of `data` has an item for each panel across the page."""
    width = COLUMN_WIDTH if len(data[0]) == 1 else PAGE_WIDTH
    marks = [mark for group in groups for row in group.rows for mark in row.marks]
    return Drawing(name, caption, draw, width, data, _datasets_and_protocol(groups), marks)


def _darkness_panel(groups: Sequence[ResultGroup], metric: MetricRecord) -> Scatter:
    scenes: dict[str, list[Point]] = defaultdict(list)
    # A line joins datasets only if they hold the same scenes, at different exposures.
    means: dict[str, dict[frozenset[str], list[Point]]] = defaultdict(lambda: defaultdict(list))
    for group in groups:
        darkness, takes = group.per_scene(group.results.darkness, "dark_mean"), group.dataset.take_groups
        for row in group.rows:
            values = group.values(row, metric)
            usable = np.isfinite(values) & (darkness > 0)
            scenes[row.name] += zip(darkness[usable].tolist(), values[usable].tolist(), strict=True)
            if usable.all():
                mean = group.mean_over(group.scenes, darkness), group.estimate(row, metric).mean
                means[row.name][frozenset(takes)].append(mean)
    series = {name: each for name, each in _series(groups).items() if scenes[name]}
    points = [(each, scenes[name], [*map(sorted, means[name].values())]) for name, each in series.items()]
    return Scatter("", "Mean of the dark input (white is 1)", heading(metric), points)


def darkness_drawings(groups: Sequence[ResultGroup]) -> Iterator[Drawing]:
    panels = [panel for metric in _metrics(groups) if (panel := _darkness_panel(groups, metric)).points]
    if panels and sum(len(group.scenes) for group in groups) > 1:
        name, where = f"darkness_{file_name(groups[0].protocol.name)}", _datasets_and_protocol(groups)
        points = "takes" if any(group.has_takes for group in groups) else "scenes"
        caption = f"Score against darkness on {where}. Faint points are {points}, solid ones datasets' means."
        yield _chart(name, caption, scatter_figure, groups, panels)


def cost_drawings(groups: Sequence[ResultGroup]) -> Iterator[Drawing]:
    """Plot the first metric against the chosen cost. Default: time, or GMAC if times do not compare."""
    apart = networks_timed_apart([row for group in groups for row in group.rows])
    chosen = groups[0].report.choices.cost_axis or ("gmac" if apart else "seconds")
    quantity, axis = _COST_AXES[chosen]

    def cost(group: ResultGroup, row: ReportRow) -> float:
        if chosen == "seconds":
            return math.nan if row in apart else group.mean_seconds(row)
        count, unit = (row.record.operations, 1e9) if chosen == "gmac" else (row.record.parameter_count, 1e6)
        return (count or 0) / unit

    def panel(group: ResultGroup, part: Sequence[ResultGroup] = ()) -> Scatter:
        metric, series = paired_metrics(group)[0], _series(part or [group])
        points = [(row.name, cost(group, row), group.estimate(row, metric).mean) for row in group.rows]
        usable = [(series[name], (), [[(x, y)]]) for name, x, y in points if x > 0 and math.isfinite(y)]
        return Scatter(group.label, axis, heading(metric), usable)

    plotted = [each for each in groups if paired_metrics(each) and len(panel(each).points) > 1]
    for name, part in in_parts(f"cost_{file_name(groups[0].protocol.name)}", plotted, _MOST_PANELS):
        devices = sorted({row.record.device for group in part for row in group.rows if row.record.device})
        caption = f"Quality against {quantity} on {_datasets_and_protocol(part)}."
        if chosen == "gmac":
            caption += " GMAC: billions of multiply-accumulates, counted on the published layers."
        if chosen == "seconds" and apart:
            caption += " The built-in networks run on faster layers, and are left out."
        if chosen == "seconds" and len(devices) > 1:
            caption += f" The times are from different devices: {'; '.join(devices)}."
        yield _chart(name, caption, labelled_figure, part, [panel(each, part) for each in part])


def paired_drawings(groups: Sequence[ResultGroup]) -> Iterator[Drawing]:
    found = {group.key: pairs(group) for group in groups}

    def panel(group: ResultGroup, metric: MetricRecord, methods: Sequence[str]) -> PairedPanel | None:
        if metric not in paired_metrics(group):
            return None
        quantity = f"Gap to {group.against.label}{symbols(group.against.marks)} in {heading(metric)}"
        return group.label, quantity, [found[group.key].get((method, metric.name)) for method in methods]

    paired = [group for group in groups if found[group.key]]
    for stem, part in in_parts(f"paired_{file_name(groups[0].protocol.name)}", paired, _MOST_PANELS):
        series, with_pairs = _series(part), {method for group in part for method, _ in found[group.key]}
        compared = [method for method in series if method in with_pairs]
        ticks = "scenes" + ", each with its takes averaged" * any(group.has_takes for group in part)
        caption = (
            f"Paired differences on {_datasets_and_protocol(part)}. Ticks are {ticks}; a symbol is their "
            "mean, and its bar the 95% interval, which is not corrected for the number of comparisons."
        )
        # Parts split by method must not get the same file name as parts split by dataset.
        prefix = f"{stem}_methods" if len(compared) > _MOST_PAIRS else stem
        for name, methods in in_parts(prefix, compared, _MOST_PAIRS):
            panels = [[panel(group, metric, methods) for metric in _metrics(part)] for group in part]
            yield _chart(name, caption, paired_figure, part, panels, [*map(series.get, methods)])
