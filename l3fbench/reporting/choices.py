"""report.json: the user's report options. They are saved in the folder and apply to later reports."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import NonNegativeInt, PositiveInt, TypeAdapter, ValidationError

from l3fbench.errors import UsageError, unknown_choice
from l3fbench.progress import log
from l3fbench.reporting.load import ReportInput
from l3fbench.reporting.notation import NoteLevel
from l3fbench.results.run_record import MethodRecord
from l3fbench.storage.records import FormatVersion, Record, read_record
from l3fbench.storage.tables import fold_name

CHOICES_NAME = "report.json"
EVERY_SCENE = "*"
MOST_INSETS = 2
_SAVED_AS_GIVEN = {"one_cell", "cost", "row_groups", "notes", "cost_axis"}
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


@dataclass(frozen=True)
class _Spellings:
    """Finds the names that the user means, who may type a name or its label."""

    # Pairs of a name and a label of it.
    labels: list[tuple[str, str]]
    scenes: Collection[str]

    def names(self, kind: str, typed: str | Iterable[str], known: Collection[str]) -> tuple[str, ...]:
        """Return the `known` names that are meant, each once. Raises for an unknown or ambiguous text."""
        names = []
        for text in [typed] if isinstance(typed, str) else typed:
            labelled = {name for name, label in self.labels if fold_name(label) == fold_name(text)}
            meant = [text] if text in known else sorted(labelled.intersection(known))
            if not meant:
                raise unknown_choice(kind, text, known)
            # A scene may have another name in each dataset.
            if len(meant) > 1 and not set(meant).issubset(self.scenes):
                raise UsageError(f"'{text}' is the label of {' and '.join(meant)}. Give one of these.")
            names += meant
        return tuple(dict.fromkeys(names))

    def by_name(self, kind: str, typed: Mapping[str, Any], known: Collection[str]) -> dict[str, Any]:
        return {name: value for text, value in typed.items() for name in self.names(kind, text, known)}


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
    for option, kind, words in ("notes", "level of notes", NoteLevel), ("cost_axis", "cost axis", CostAxis):
        if option in given and given[option] not in get_args(words):
            raise unknown_choice(kind, given[option], get_args(words))
    changes = {name: value for name, value in given.items() if name in _SAVED_AS_GIVEN}
    spellings = _Spellings(labels, known["scene"])
    for option, field in (("rename", "rename"), ("latex_label", "latex_labels"), ("group", "groups")):
        names = known["method"] if option == "group" else chain(*known.values())
        texts = spellings.by_name("name", given.get(option, {}), [*names, *quoted])
        changes[field] = {name: text for name, text in (getattr(saved, field) | texts).items() if text}
        if option == "rename":
            spellings.labels.extend(texts.items())  # the other options may use the new labels
    for name, latex in given.get("latex_label", {}).items():
        _require_whole_latex(name, latex)
    for kind, option in (("method", "methods"), ("dataset", "datasets"), ("metric", "metrics")):
        if option in given:
            if not (shown := spellings.names(kind, given[option], known[kind])):
                raise UsageError(f"Choose at least one {kind}: {', '.join(known[kind])}.")
            hidden = tuple(name for name in known[kind] if name not in shown)
            changes[option] = Selection(shown=shown, hidden=hidden)
        elif left_out := ", ".join(name for name in known[kind] if name in getattr(saved, option).hidden):
            log.info(f"{CHOICES_NAME} leaves out {left_out}. `report --reset` shows every {kind}.")
    if "against" in given:
        methods = changes.get("methods", saved.methods).select(known["method"])
        changes["against"] = spellings.names("method", given["against"], methods)[0]
    if "scenes" in given:
        scenes = changes["scenes"] = spellings.names("scene", given["scenes"], known["scene"])
        # An earlier inset would bring its scene back into the figures.
        dropped = {key for each in keys if each[1] not in scenes for key in each[:2]}
        changes["insets"] = {key: boxes for key, boxes in saved.insets.items() if key not in dropped}
    if "inset" in given:
        typed = given["inset"] if isinstance(given["inset"], Mapping) else {EVERY_SCENE: given["inset"]}
        by_scene = spellings.by_name("scene", typed, dict.fromkeys(chain(*keys)))
        changes["insets"] = {scene: _parse_boxes(boxes) for scene, boxes in by_scene.items()}
    return saved.model_copy(update=changes)
