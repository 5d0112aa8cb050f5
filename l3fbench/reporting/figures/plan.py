"""Which figures a report gets, in order, and the captions of those that are made of images."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count, islice

import numpy as np
from matplotlib.figure import Figure

from l3fbench.alignment.table import has_take_rows
from l3fbench.reporting.figures import charts, images
from l3fbench.reporting.figures.alignment import alignment_figure
from l3fbench.reporting.figures.drawing import Drawing, in_parts
from l3fbench.reporting.figures.panels import (
    CAPTURE,
    Panel,
    compared_panels,
    depth_panels,
    figure_scenes,
    guide_panel,
    input_label,
    insets_of,
    of_methods,
    panels_of,
    score_names,
    without_second_gain,
)
from l3fbench.reporting.figures.sheet import MOST_TILES, Label, most_rows, sheet_width
from l3fbench.reporting.figures.style import COLUMN_WIDTH, PAGE_WIDTH
from l3fbench.reporting.notation import Mark, colour_space, count_text, format_number, with_unit
from l3fbench.reporting.report import GAIN, Report, ResultGroup
from l3fbench.results.previews import DARK, REFERENCE
from l3fbench.results.run_record import MetricRecord
from l3fbench.storage.workspace import file_name

_MOST_CONTACTS = 30
_MOST_IN_A_COLUMN = 15
_MOST_ALIGNED = 3
# Of the figure with a row for each scene.
_DEFAULT_SCENES = 3
_MOST_IN_A_ROW = 8


def _marks(panels: Sequence[Panel]) -> list[Mark]:
    return [mark for panel in panels for mark in panel.label.marks]


def _unit(group: ResultGroup) -> str:
    return "take" if group.has_takes else "scene"


def _comparison_caption(group: ResultGroup, subject: str, panels: Sequence[Panel]) -> str:
    guide = guide_panel(panels)
    marked = f"marked on {'the reference' if guide.source == REFERENCE else guide.label.text}"
    scores = score_names(group) + colour_space(group.protocol)
    shown = f"Below each image are enlargements of the two regions {marked}, and its {scores}."
    if max(guide.preview.grid) > 1:
        shown = (
            f"Below each central view are the enlarged regions and epipolar-plane images {marked}, and "
            f"{scores} over all views."
        )
    caption = f"Visual comparison on {subject}. {shown}"
    if any(len(group.all_rows[panel.source].seeds) > 1 for panel in of_methods(panels)):
        caption += " With several seeds, images are from the first and scores are means."
    return caption


def _scenes_drawings(group: ResultGroup) -> Iterator[Drawing]:
    """Yield the figures with a row for each scene: those named, or else the first three with outputs."""
    named = [scene for scene in group.report.choices.scenes if scene in group.scenes]
    candidates = ((scene, panels_of(group, scene)) for scene in named or _takes_in_turn(group))
    found = ((scene, panels) for scene, panels in candidates if of_methods(panels))
    scenes = dict(islice(found, len(named) or _DEFAULT_SCENES))
    if len(scenes) < 2:
        return
    sources = {panel.source for panels in scenes.values() for panel in panels}
    rows = [row.name for row in group.rows if row.name in sources]
    # Three columns of every part are the capture, `gain` or the amplified input, and the reference.
    has_gain = all(len(without_second_gain(group, each)) < len(each) for each in scenes.values())
    gain = [name for name in rows if has_gain and name == GAIN]
    stem = f"scenes_{group.slug}"
    others = [name for name in rows if name not in gain]
    for name, methods in in_parts(stem, others, _MOST_IN_A_ROW - 3) or [(stem, [])]:
        order = [CAPTURE, DARK, *(each for each in rows if each in (*gain, *methods)), REFERENCE]
        shown = {scene: [each for each in panels if each.source in order] for scene, panels in scenes.items()}
        by_scene = {
            scene: {each.source: each for each in compared_panels(group, panels)}
            for scene, panels in shown.items()
            if of_methods(panels)
        }
        yield from _scene_rows(group, name, order, by_scene)


def _scene_rows(
    group: ResultGroup, stem: str, order: Sequence[str], by_scene: dict[str, dict[str, Panel]]
) -> Iterator[Drawing]:
    """The figures of `by_scene`, which has each scene's panels by source, with columns in `order`."""
    examples = {source: panel for panels in by_scene.values() for source, panel in panels.items()}
    columns = [examples[source] for source in order if source in examples]
    headings = [Label("Amplified") if one.source == DARK else one.unscored.label for one in columns]
    width = sheet_width(len(columns))
    shape = images.tile_shape([each.preview for own in by_scene.values() for each in own.values()])
    parts = in_parts(stem, list(by_scene.items()), most_rows(width, len(columns), *shape))
    for number, (_, part) in enumerate(parts, 1):
        lines = [
            (group.scenes[scene], [own.get(each.source) for each in columns], insets_of(group, scene)[0])
            for scene, own in part
        ]
        subject = f"{count_text(len(part), _unit(group))} of {group.label}"
        name, caption = stem + f"_rows_{number}" * (number > 1), _comparison_caption(group, subject, columns)
        figure, marks = images.scenes_figure, _marks(columns)
        yield Drawing(name, caption, figure, width, (headings, lines), group.setting, marks)


def _scene_drawings(group: ResultGroup, scene: str, panels: Sequence[Panel], name: str) -> Iterator[Drawing]:
    setting, first = f"{group.scenes[scene]} of {group.setting}", panels[0].preview

    def describe(caption: str, draw: Callable[..., Figure], shown: Sequence[Panel], *more: object) -> Drawing:
        kind, width = draw.__name__.removesuffix("_figure"), sheet_width(len(shown))
        return Drawing(f"{kind}_{name}", caption, draw, width, (shown, *more), setting, _marks(shown))

    compared = compared_panels(group, panels)
    caption = _comparison_caption(group, f"{_unit(group)} {group.scenes[scene]} of {group.label}", compared)
    yield describe(caption, images.comparison_figure, compared, insets_of(group, scene)[0])
    unscored = [one.unscored for one in without_second_gain(group, panels)]
    if len(first.rows) * len(first.columns) > 1:
        reduced = "The views are reduced: shrunk, JPEG-compressed and in 256 colours, which hides noise"
        caption = f"A circuit through the views of {setting}. {reduced}."
        still = describe(caption, images.animation_figure, unscored)
        yield images.Animation(**vars(replace(still, setting=f"{setting}. {reduced}")))
    with_depth, metrics = depth_panels(group, scene, panels)
    if of_methods(with_depth):
        caption = f"Disparity of {setting}, by one estimator and on one scale."
        if metrics:
            caption += f" The numbers are the scene's {' / '.join(map(with_unit, metrics))}."
        if with_depth[0].preview.has_scored:
            caption += " Pale pixels are not scored."
        yield describe(caption, images.depth_figure, with_depth)
    if focus := next((panel.preview.focus for panel in of_methods(panels) if panel.preview.focus), None):
        caption = (
            f"Scene {setting}, refocused from all scored views at a disparity of {focus[0]:z.2f} px (above, "
            f"far) and {focus[1]:z.2f} px (below, near), with two enlarged insets."
        )
        refocused = [one for one in unscored if one.preview.focus == focus]
        yield describe(caption, images.refocus_figure, refocused)
    if panels[-1].source == REFERENCE:
        caption = f"Error in {setting}, averaged over RGB. Errors beyond the scale have its last colour."
        yield describe(caption, images.errors_figure, of_methods(unscored), panels[-1].preview)


def _view_grids(group: ResultGroup, metric: MetricRecord) -> dict[str, list[list[float]]]:
    """Each method's (row, column) grid of mean scores over scenes; NaN unless every scene's is finite."""
    lines = group.part_of(group.results.views)
    lines, view = lines[lines.metric == metric.name], ["method", "row", "column"]
    by_scene = lines.groupby([*view, lines.scene.map(group.dataset.take_group)]).value.mean()
    means = by_scene.groupby(view).mean()
    means = means.where((lines.groupby(view).value.count() == len(group.scenes)) & np.isfinite(means))
    grids = {str(method): own.droplevel("method").unstack() for method, own in means.groupby("method")}
    return {method: grid.to_numpy().tolist() for method, grid in grids.items() if grid.count().sum() > 1}


def _views_drawings(group: ResultGroup) -> Iterator[Drawing]:
    with_views = ((metric, grids) for metric in group.headline if (grids := _view_grids(group, metric)))
    for metric, grids in islice(with_views, 1):
        means = {row.name: group.estimate(row, metric).mean for row in group.rows}
        rows = [row for row in group.rows if row.name in grids and math.isfinite(means[row.name])]
        title = f"{with_unit(metric)} of the view minus the method's mean"
        caption = (
            f"{metric.label}{colour_space(group.protocol)} by view on {group.setting}, averaged over "
            f"{count_text(group.dataset.scene_count, 'scene')}. Each method's mean is beneath its name."
        )
        for name, part in in_parts(f"views_{group.slug}", rows, MOST_TILES):
            scores = {row.name: format_number(means[row.name], metric.digits) for row in part}
            labels = [Label(row.label, row.marks, scores[row.name]) for row in part]
            marks = [mark for row in part for mark in row.marks]
            width = COLUMN_WIDTH if len(part) <= _MOST_IN_A_COLUMN else PAGE_WIDTH
            arguments = labels, [grids[row.name] for row in part], title
            yield Drawing(name, caption, images.views_figure, width, arguments, group.setting, marks)


def image_drawings(group: ResultGroup) -> Iterator[Drawing]:
    for scene in figure_scenes(group):
        panels = panels_of(group, scene)
        dark, reference = ([one for one in panels if one.source == source] for source in (DARK, REFERENCE))
        for name, methods in in_parts(f"{group.slug}_{file_name(scene)}", of_methods(panels), MOST_TILES - 3):
            yield from _scene_drawings(group, scene, [*dark, *methods, *reference], name)
    yield from _scenes_drawings(group)
    yield from _views_drawings(group)


def _takes_in_turn(group: ResultGroup) -> list[str]:
    """Return the takes in an order that has every scene's first take before any second take."""
    counts = defaultdict[str, Iterator[int]](count)
    turns = {take: next(counts[group.dataset.take_group(take)]) for take in group.scenes}
    return sorted(turns, key=turns.__getitem__)


def contact_drawings(group: ResultGroup) -> Iterator[Drawing]:
    shown = set(_takes_in_turn(group)[:_MOST_CONTACTS])
    scenes = [
        (Label(label, detail=input_label(dark)), dark, group.preview(scene, REFERENCE))
        for scene, label in group.scenes.items()
        if scene in shown and (dark := group.preview(scene, DARK))
    ]
    if not scenes:
        return
    which = "The" if len(scenes) == len(group.scenes) else f"{len(scenes)} of the {len(group.scenes)}"
    halves = "input on the left and the reference on the right" if scenes[0][2] else "inputs"
    caption = f"{which} test {_unit(group)}s of {group.label}: the amplified {halves}."
    name = f"contact_{file_name(group.dataset.name)}"
    yield Drawing(name, caption, images.contact_figure, sheet_width(len(scenes)), (scenes,), group.label)


def all_drawings(report: Report) -> list[Drawing]:
    """Every figure of the report, in order. None is drawn yet."""
    drawings = [each for group in report.groups for each in image_drawings(group)]
    kinds = [each.function for each in drawings]
    drawings.sort(key=lambda each: kinds.index(each.function))
    for plan in (charts.paired_drawings, charts.darkness_drawings, charts.cost_drawings):
        drawings += [each for groups in report.by_protocol() for each in plan(groups)]
    # One sheet for each dataset, whatever the number of its protocols.
    drawings += {each.name: each for group in report.groups for each in contact_drawings(group)}.values()
    aligned = report.select_lines(report.combined.alignment)
    for name, labels in in_parts("misalignment", list(aligned.dataset.unique()), _MOST_ALIGNED):
        lines = aligned[aligned.dataset.isin(labels)].reset_index(drop=True)
        unit = "take" if has_take_rows(lines) else "scene's dark capture"
        caption = f"Misalignment of each {unit} from its reference, on {', '.join(labels)}."
        drawings.append(Drawing(name, caption, alignment_figure, PAGE_WIDTH, (lines,)))
    return [replace(each, note_level=report.choices.notes) for each in drawings]
