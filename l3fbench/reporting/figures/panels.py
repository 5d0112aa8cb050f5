"""The previews of one scene as labelled panels, and the choice of scenes and insets for figures."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from l3fbench.geometry.warping import ImageArray
from l3fbench.lightfield import grey, to_float
from l3fbench.metrics.registry import DEPTH
from l3fbench.reporting.choices import MOST_INSETS, Inset, inset_keys
from l3fbench.reporting.combine import stale_metrics
from l3fbench.reporting.figures.sheet import Label
from l3fbench.reporting.notation import TIMES, format_number
from l3fbench.reporting.report import GAIN, ReportRow, ResultGroup
from l3fbench.results.previews import DARK, REFERENCE, Image8, Preview
from l3fbench.results.run_record import MetricRecord

# The source of the dark input without amplification.
CAPTURE = "(capture)"


@dataclass(frozen=True)
class Panel:
    """One labelled image in a figure: the input, a method's output or the reference."""

    # A method's name, CAPTURE, DARK or REFERENCE.
    source: str
    label: Label
    preview: Preview

    @property
    def unscored(self) -> "Panel":
        return replace(self, label=replace(self.label, detail=""))


def input_label(preview: Preview) -> str:
    factor = preview.amplification
    return "Input" if factor == 1 else f"Input {TIMES}{float(f'{factor:.3g}'):g}"


def score_names(group: ResultGroup) -> str:
    return " / ".join(metric.label for metric in group.headline[:2])


def _scores_text(group: ResultGroup, row: ReportRow, scene: str, metrics: Sequence[MetricRecord]) -> str:
    place = list(group.scenes).index(scene)
    scores = [(group.values(row, metric)[place], metric.digits) for metric in metrics]
    has_value = not all(math.isnan(value) for value, _ in scores)
    return " / ".join(format_number(*each) for each in scores) if has_value else ""


def panels_of(group: ResultGroup, scene: str) -> list[Panel]:
    """Panels of the input, each method with its scores, and the reference, where they have previews."""
    panels = []
    if preview := group.preview(scene, DARK):
        panels.append(Panel(DARK, Label(input_label(preview)), preview))
    for row in group.rows:
        detail = _scores_text(group, row, scene, group.headline[:2])
        if preview := group.preview(scene, row.name):
            panels.append(Panel(row.name, Label(row.label, row.marks, detail), preview))
    if preview := group.preview(scene, REFERENCE):
        panels.append(Panel(REFERENCE, Label("Reference"), preview))
    # A run that was interrupted after its scene changed may have left previews of another size.
    return [panel for panel in panels if panel.preview.size == panels[0].preview.size]


def of_methods(panels: Sequence[Panel]) -> list[Panel]:
    """The panels that show a method's output."""
    return [panel for panel in panels if panel.source not in (CAPTURE, DARK, REFERENCE)]


def guide_panel(panels: Sequence[Panel]) -> Panel:
    """The panel on which insets are chosen and outlined: the reference, or else the first bright one."""
    return min(panels, key=lambda panel: (panel.source != REFERENCE, panel.source == CAPTURE))


def without_second_gain(group: ResultGroup, panels: Sequence[Panel]) -> list[Panel]:
    """Drop the amplified input if `gain` is among the panels, since that is the amplified input too."""
    gains = {row.name for row in group.rows if row.record.base == GAIN and not row.record.changes}
    has_gain = any(panel.source in gains for panel in panels)
    return [panel for panel in panels if not (has_gain and panel.source == DARK)]


def compared_panels(group: ResultGroup, panels: Sequence[Panel]) -> list[Panel]:
    """The panels of a comparison, which starts with the input as it was captured, if its preview has that."""
    rest = without_second_gain(group, panels)
    if panels[0].source != DARK or (capture := panels[0].preview.as_captured()) is None:
        return rest
    first = replace(panels[0], source=CAPTURE, label=Label(input_label(capture)), preview=capture)
    return [first, *(panel for panel in rest if panel.preview is not capture)]


def depth_panels(
    group: ResultGroup, scene: str, panels: Sequence[Panel]
) -> tuple[list[Panel], list[MetricRecord]]:
    """The panels with a disparity map, labelled with their depth scores, and the metrics of those scores.

    A folder from release 0.1.0 may also hold another estimator's. Those are used only if there are no others.
    """
    current = any(panel.preview.has_scored for panel in of_methods(panels))
    run, rows = group.results.run, {row.name: row for row in group.rows}
    # Every version of depth-mae is of the fixed estimator.
    stale = {each for each in stale_metrics(run) if each[2] != "depth-mae"}
    scored = {metric for name, metric in group.scores if name in rows}
    fitting = {name for name in scored if current != ((*group.key, name) in stale)}
    metrics = [each for one in DEPTH if one.name in fitting for each in run.metrics if each.name == one.name]

    def with_depth_label(panel: Panel) -> Panel:
        if panel.source in rows:
            label = replace(panel.label, detail=_scores_text(group, rows[panel.source], scene, metrics))
        else:
            share = f"{panel.preview.scored_mask().mean():.0%} scored" if current else ""
            label = Label("Ground truth" if panel.preview.is_truth else panel.label.text, detail=share)
        return replace(panel, label=label)

    mapped = [each for each in panels if each.preview.has_disparity and each.preview.has_scored == current]
    return [*map(with_depth_label, mapped)], metrics


def figure_scenes(group: ResultGroup) -> list[str]:
    """The scenes that the user named, or else the first with the most previews, whatever its scores."""
    choices = group.report.choices
    scenes = {key: scene for scene in group.scenes for key in inset_keys(group.dataset.name, scene)[:2]}
    if named := [scenes[key] for key in [*choices.scenes, *choices.insets] if key in scenes]:
        return list(dict.fromkeys(named))
    counts = {}
    for scene in group.scenes:
        counts[scene] = sum(group.preview(scene, row.name) is not None for row in group.rows)
        if counts[scene] == len(group.rows):
            break
    return [max(counts, key=counts.__getitem__)] if any(counts.values()) else []


def insets_of(group: ResultGroup, scene: str) -> tuple[list[Inset], list[str]]:
    """Return the user's insets that lie within a scene's views, and an error message for each other one."""
    insets, inside, problems = group.report.choices.insets, [], []
    keys = inset_keys(group.dataset.name, scene)
    for x, y, side in next((insets[key] for key in keys if key in insets), ()):
        for height, width in [panel.preview.size for panel in panels_of(group, scene)[:1]]:
            if x + side <= width and y + side <= height:
                inside.append((x, y, side))
            else:
                problems.append(
                    f"The inset {x},{y},{side} extends beyond {scene} of {group.dataset.name}, "
                    f"which is {width} px wide and {height} px high."
                )
    return inside, problems


def _detail(image: Image8) -> ImageArray:
    smooth = cv2.GaussianBlur(grey(to_float(image)), (0, 0), 1.0)
    # The square root prefers texture all over a square to one strong edge.
    return np.sqrt(np.hypot(cv2.Sobel(smooth, cv2.CV_32F, 1, 0), cv2.Sobel(smooth, cv2.CV_32F, 0, 1)))


def _square_means(plane: ImageArray, side: int) -> ImageArray:
    """The mean of every square of `side` px, indexed by its top left corner."""
    return cv2.blur(plane, (side, side), anchor=(0, 0))[: len(plane) - side + 1, : plane.shape[1] - side + 1]


def _inset_side(image: Image8) -> int:
    shorter = min(image.shape[:2])
    return max(1, shorter // 6, min(32, shorter // 3))


def focus_insets(far: Image8, near: Image8) -> list[Inset]:
    """Return two insets: where `far` is most clearly sharper than `near`, and where the reverse holds."""
    side = _inset_side(far)
    lead = _square_means(_detail(far) ** 4 - _detail(near) ** 4, side)
    corners = (np.unravel_index(index, lead.shape) for index in (lead.argmax(), lead.argmin()))
    return [(int(left), int(top), side) for top, left in corners]


def choose_insets(image: Image8, given: Sequence[Inset] = ()) -> list[Inset]:
    """Insets (x, y, side) for a (y, x, RGB) image: `given`, then the most detailed non-overlapping squares.

    Pass the reference or the input as `image`, so that the choice favours no method.
    """
    side = given[0][2] if given else _inset_side(image)
    by_corner = _square_means(_detail(image), side)
    boxes = list(given)
    while len(boxes) < MOST_INSETS:
        for x, y, taken in boxes:
            by_corner[max(0, y - side + 1) : y + taken, max(0, x - side + 1) : x + taken] = -1
        top, left = np.unravel_index(by_corner.argmax(), by_corner.shape)
        boxes.append((int(left), int(top), side))
    return boxes
