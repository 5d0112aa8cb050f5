"""report.json: the user's report options. They are saved in the folder and apply to later reports."""

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import NonNegativeInt, PositiveInt, TypeAdapter, ValidationError

from l3fbench.errors import UsageError, unknown_choice
from l3fbench.reporting.load import ReportInput
from l3fbench.reporting.notation import NoteLevel
from l3fbench.results.run_record import MethodRecord
from l3fbench.storage.records import FormatVersion, Record, read_record
from l3fbench.storage.tables import fold_name

logger = logging.getLogger(__name__)

CHOICES_NAME = "report.json"
EVERY_SCENE = "*"
MOST_INSETS = 2
_SAVED_AS_GIVEN = {"against", "one_cell", "cost", "row_groups", "notes", "cost_axis"}
CostAxis = Literal["seconds", "gmac", "params"]
# Left, top and side of a square, in pixels of a view.
Inset = tuple[NonNegativeInt, NonNegativeInt, PositiveInt]
Insets = Inset | Sequence[Inset] | Mapping[str, Inset | Sequence[Inset]]


class Selection(Record):
    """Which methods, datasets or metrics to show, and in what order."""

    shown: tuple[str, ...] = ()
    # Names that were available but not selected. Names that a later run adds are shown, at the end.
    hidden: tuple[str, ...] = ()

    def select(self, names: Collection[str]) -> list[str]:
        """The `names` to show, in order: the selected ones, then any others that are not hidden."""
        chosen = [name for name in self.shown if name in names]
        return list(dict.fromkeys(chosen + [name for name in names if name not in self.hidden]))


class Choices(Record):
    format_version: FormatVersion = 3
    # The results folders of a report that has a folder of its own, as paths from that folder.
    sources: tuple[str, ...] = ()
    methods: Selection = Selection()
    datasets: Selection = Selection()
    metrics: Selection = Selection()
    rename: dict[str, str] = {}
    against: str | None = None
    scenes: tuple[str, ...] = ()
    # By one of the `inset_keys`.
    insets: dict[str, tuple[Inset, ...]] = {}
    # Paths from the folder of report.json. The files are read again for each report.
    quoted: str | None = None
    bib: str | None = None
    latex_labels: dict[str, str] = {}
    # The main table's layout. None leaves it to the report.
    one_cell: bool | None = None
    cost: bool | None = None
    row_groups: bool | None = None
    groups: dict[str, str] = {}
    notes: NoteLevel = "short"
    cost_axis: CostAxis | None = None


def read_choices(folder: Path) -> Choices:
    return read_record(folder / CHOICES_NAME, Choices) if (folder / CHOICES_NAME).exists() else Choices()


def _require_known(kind: str, given: str | Collection[str], choices: Collection[str]) -> tuple[str, ...]:
    names = (given,) if isinstance(given, str) else tuple(dict.fromkeys(given))
    for name in names:
        if name not in choices:
            raise unknown_choice(kind, name, choices)
    return names


def inset_keys(dataset: str, scene: str) -> tuple[str, str, str, str]:
    """The keys under which a scene's insets may be given, most specific first. Two name the scene itself."""
    return f"{dataset}/{scene}", scene, f"{dataset}/", EVERY_SCENE


def _parse_boxes(given: object) -> tuple[Inset, ...]:
    try:
        valid = TypeAdapter[Inset | list[Inset]](Inset | list[Inset]).validate_python(given)
    except ValidationError:
        raise UsageError(f"An inset is X,Y,SIZE in whole pixels, such as 120,80,48, not {given}.") from None
    boxes = tuple(valid) if isinstance(valid, list) else (valid,)
    if len(boxes) > MOST_INSETS:
        raise UsageError(f"A scene takes at most {MOST_INSETS} insets, not {len(boxes)}.")
    return boxes


def _require_whole_latex(name: str, latex: str) -> None:
    """Refuse a label with an open brace, an open $ or a %, which would swallow the rest of the table."""
    rest, count = re.sub(r"\\.", "", latex), 1
    is_closed = rest.count("$") % 2 == 0 and not re.search(r"[%&#\\]", rest)
    while count:
        rest, count = re.subn(r"\{[^{}]*\}", "", rest)
    if not is_closed or re.search("[{}]", rest):
        raise UsageError(
            f"The LaTeX label of {name}, {latex}, must close each brace and $, and escape each %, & and #."
        )


def _with_stored_names(
    options: Mapping[str, Any], known: Mapping[str, Sequence[str]], labels: Sequence[tuple[str, str]]
) -> dict[str, Any]:
    """Replace each label in the options by its name. `labels` has pairs of a name and a label of it."""

    def stored(typed: str, names: Collection[str]) -> list[str]:
        meant = sorted({name for name, label in labels if fold_name(label) == fold_name(typed)} & {*names})
        if typed in names or not meant:
            return [typed]
        # A scene may have another name in each dataset.
        if len(meant) > 1 and not set(meant) <= set(known["scene"]):
            raise UsageError(f"'{typed}' is the label of {' and '.join(meant)}. Give one of these.")
        return meant

    given, every = dict(options), {*chain(*known.values())}
    for option, value in options.items():
        if isinstance(value, Mapping):
            given[option] = {name: each for typed, each in value.items() for name in stored(typed, every)}
        elif option == "against":
            given[option] = stored(value, known["method"])[0]
        elif option in ("methods", "datasets", "metrics", "scenes"):
            names = [value] if isinstance(value, str) else value
            given[option] = [name for typed in names for name in stored(typed, known[option[:-1]])]
    return given


def apply_options(
    saved: Choices,
    options: Mapping[str, Any],
    combined: ReportInput,
    recorded: Sequence[MethodRecord],
    quoted: Sequence[str],
    shown_as: Sequence[tuple[str, str]],
) -> Choices:
    """Return `saved` changed by the `options` of `l3fbench.report`, in which None changes nothing.

    An unknown name is an error. The options may also name `quoted` rows, and `recorded` ones that are stale.
    A label stands for its name. `shown_as` has each name with its label under the `saved` choices.
    """
    given, known = {name: value for name, value in options.items() if value is not None}, dict(combined.names)
    for kind in ("method", "dataset"):
        known[kind] = list(dict.fromkeys([*known[kind], *(getattr(row, kind) for row in recorded)]))
    labels = [*shown_as, *((row.method, row.label) for row in recorded)]
    keys = []
    for dataset in combined.results.run.datasets:
        for scene, label in dataset.scene_labels(saved.rename).items():
            keys.append(inset_keys(dataset.name, scene))
            labels.append((scene, dataset.paper_names.get(scene, scene)))
            labels.append((keys[-1][0], f"{dataset.name}/{label}"))
    spelt = known | {"other": [*quoted, *chain(*keys)]}
    renamed = _with_stored_names({"rename": given.get("rename", {})}, spelt, labels)
    given = _with_stored_names(given | renamed, spelt, [*labels, *renamed["rename"].items()])
    _require_known("level of notes", given.get("notes", ()), get_args(NoteLevel))
    _require_known("cost axis", given.get("cost_axis", ()), get_args(CostAxis))
    changes = {name: value for name, value in given.items() if name in _SAVED_AS_GIVEN}
    for kind, option in (("method", "methods"), ("dataset", "datasets"), ("metric", "metrics")):
        if option in given:
            if not (shown := _require_known(kind, given[option], known[kind])):
                raise UsageError(f"Choose at least one {kind}: {', '.join(known[kind])}.")
            hidden = tuple(name for name in known[kind] if name not in shown)
            changes[option] = Selection(shown=shown, hidden=hidden)
        elif left_out := ", ".join(name for name in known[kind] if name in getattr(saved, option).hidden):
            logger.info(f"{CHOICES_NAME} leaves out {left_out}. `report --reset` shows every {kind}.")
    for option, field in (("rename", "rename"), ("latex_label", "latex_labels"), ("group", "groups")):
        if texts := given.get(option):
            names = known["method"] if option == "group" else chain(*known.values())
            _require_known("name", texts, [*names, *quoted])
            changes[field] = {name: text for name, text in {**getattr(saved, field), **texts}.items() if text}
    for name, latex in given.get("latex_label", {}).items():
        _require_whole_latex(name, latex)
    if "scenes" in given:
        scenes = changes["scenes"] = _require_known("scene", given["scenes"], known["scene"])
        # An earlier inset would bring its scene back into the figures.
        dropped = {key for each in keys if each[1] not in scenes for key in each[:2]}
        changes["insets"] = {key: boxes for key, boxes in saved.insets.items() if key not in dropped}
    if "inset" in given:
        by_scene = given["inset"] if isinstance(given["inset"], Mapping) else {EVERY_SCENE: given["inset"]}
        _require_known("scene", by_scene, dict.fromkeys(chain(*keys)))
        changes["insets"] = {scene: _parse_boxes(boxes) for scene, boxes in by_scene.items()}
    choices = saved.model_copy(update=changes)
    _require_known("method", given.get("against", ()), choices.methods.select(known["method"]))
    return choices
