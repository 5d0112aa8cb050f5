"""The spec of a row, and resolving an experiment's entries into rows."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from l3fbench.benchmark.experiment import Experiment, MethodEntry
from l3fbench.benchmark.external.outputs import ExternalOutputs
from l3fbench.benchmark.released_outputs import ReleasedOutputs
from l3fbench.data.dataset import Dataset
from l3fbench.errors import L3FBenchError, UsageError, unknown_choice
from l3fbench.lightfield import Grid, default_window
from l3fbench.methods.registry import BrokenMethodError, find_method
from l3fbench.methods.released import AuthorsWeights
from l3fbench.methods.restorer import Model
from l3fbench.methods.spec import Method, split_settings
from l3fbench.progress import log
from l3fbench.results.inputs import Inputs
from l3fbench.results.run_record import BUDGET, TESTED, TRAIN_ON, MethodRecord, Overlap, WeightsRecord
from l3fbench.storage.hashing import hash_values
from l3fbench.storage.workspace import Workspace
from l3fbench.training.card import read_card
from l3fbench.training.config import TrainingPlan
from l3fbench.training.weights import Weights
from l3fbench.wording import grid_text, listed

# Gives the arguments that run one entry alone, from the entry and its settings.
CommandOf = Callable[[MethodEntry, Mapping[str, Any]], list[str]]


@dataclass(frozen=True)
class RowSpec:
    """One seed of a row of the tables. Each stage of a run returns a copy with more of it filled in."""

    # What was asked for, from `resolve_rows`.
    name: str
    label: str
    method: Method
    # Parameters and recipe fields that the user set, converted to their types.
    settings: dict[str, Any] = field(default_factory=dict)
    # All that makes this a variant: settings, its weights' settings, the seed and the data to learn from.
    changes: dict[str, Any] = field(default_factory=dict)
    given_weights: Path | AuthorsWeights | None = None
    # The name that the user gave the row, under which its weights are stored.
    given_name: str | None = None
    train_on: tuple[str, ...] = ()
    # None stands for no chosen seed.
    seed: int | None = None
    precision: str = "fp32"
    # The arguments of the command that makes this row alone.
    command: tuple[str, ...] = ()
    # Another program's outputs, which take the place of a method.
    outputs: ExternalOutputs | ReleasedOutputs | None = None
    # If they are a release's, its record of the row.
    released: MethodRecord | None = None

    # What it learns from on one dataset, from `plan_rows`.
    weights: Weights | None = None
    train_sets: tuple[Dataset, ...] = ()
    overlaps: tuple[Overlap, ...] = ()

    # What it has learnt, from `prepare_rows`. `facts` are a network's, from `network_facts`.
    parameters: dict[str, Any] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)
    weights_record: WeightsRecord | None = None
    # For gain=tested: the factor on its input, and the datasets whose gains gave that.
    input_scale: float = 1.0
    gain_sets: tuple[Dataset, ...] = ()
    inputs: Inputs = field(default_factory=dict)

    # Why it gets no scores. The other rows go on.
    failure: str | None = None

    def model(self, views: Grid) -> Model:
        return Model(self.method, views, self.parameters, self.weights_file, self.precision)

    @property
    def weights_file(self) -> Path | None:
        return self.weights.path if self.weights else None

    @property
    def due_training(self) -> TrainingPlan | None:
        return self.weights.plan if self.weights and self.weights.source == "untrained" else None

    @property
    def scaling(self) -> dict[str, float]:
        """The factor on its input as a parameter, if there is one."""
        return {"input_scale": self.input_scale} if self.input_scale != 1 else {}

    @property
    def fingerprint(self) -> str:
        """A hash of the method with its parameters, weights and seed."""
        weights = self.weights_record and self.weights_record.sha256
        method = self.method.name, self.method.version
        return hash_values(method, self.parameters | self.scaling, weights, self.precision, self.seed)


def resolve_rows(
    experiment: Experiment, workspace: Workspace, commands: CommandOf, stored: Collection[str] = ()
) -> list[RowSpec]:
    """Return a spec for each entry and seed. A wrong name or setting raises here, before any work starts.

    `stored` has the names of the rows that the results folder holds already.
    """
    if not experiment.methods:
        raise UsageError("Name the methods, as in --methods gain,sid,l3fnet. `l3fbench list` shows them all.")
    if experiment.seed is not None and experiment.seeds:
        raise UsageError("Give either seed or seeds, not both.")
    rows = [_resolve_entry(entry, experiment, workspace) for entry in experiment.methods]
    # A budget is in a name only to tell two rows of the run apart, or if the folder has that name already.
    plain = [_named(row, entry, BUDGET) for entry, row in zip(experiment.methods, rows, strict=True)]
    rows = [
        row if row.name in stored or [each.name for each in plain].count(short.name) > 1 else short
        for row, short in zip(rows, plain, strict=True)
    ]
    names = [row.name for row in rows]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise UsageError(f"Two rows are named '{repeated[0]}'. Give each variant a `name` of its own.")
    settable = dict.fromkeys(name for row in rows for name in _settable(row.method))
    for name in experiment.set:
        is_tested_gain = any(row.changes.get(name) == TESTED for row in rows)
        if name not in settable and not is_tested_gain and not any(row.failure for row in rows):
            raise unknown_choice("setting", name, settable)
    return [
        replace(row, seed=seed, command=tuple(commands(entry, row.settings | row.changes)))
        for entry, row in zip(experiment.methods, rows, strict=True)
        for seed in _seeds(row, experiment)
    ]


def _settable(method: Method) -> list[str]:
    return [*method.parameters, *(method.network.recipe_types if method.network else ())]


def _is_trained_here(row: RowSpec) -> bool:
    return row.method.network is not None and row.given_weights is None and not row.method.pretrained


def _seeds(row: RowSpec, experiment: Experiment) -> Sequence[int | None]:
    """Built-in functions draw no random numbers, and some networks are trained already: both run once."""
    if row.method.is_users_function:
        return sorted(set(experiment.seeds or [0]))
    return sorted(set(experiment.seeds or ())) or [experiment.seed] if _is_trained_here(row) else [None]


def _named(row: RowSpec, entry: MethodEntry, left_out: str = "") -> RowSpec:
    """Give a row the name and label of its entry, or else its method's with its changes in brackets."""
    changed = " ".join(f"{name}={value}" for name, value in sorted(row.changes.items()) if name != left_out)
    suffix = f" ({changed})" if changed else ""
    label = entry.label or entry.name or (row.method.label or row.method.name) + suffix
    return replace(row, name=entry.name or row.method.name + suffix, label=label, given_name=entry.name)


def _resolve_entry(entry: MethodEntry, experiment: Experiment, workspace: Workspace) -> RowSpec:
    name = entry.name or entry.method
    try:
        method = find_method(entry.method, workspace)
    except BrokenMethodError as error:
        return RowSpec(name, entry.label or name, Method(entry.method), failure=str(error))
    if entry.weights is not None and method.network is None:
        raise UsageError(f"{method.name} is not a network, so it takes no weights.")
    if entry.file and not entry.file.is_file():
        raise L3FBenchError(f"The weights file {entry.weights} does not exist.")
    row = RowSpec(name, name, method, given_weights=entry.file.resolve() if entry.file else entry.weights)
    asked = {name: value for name, value in experiment.set.items() if name in _settable(method)} | entry.set
    if wants_tested_gain := (experiment.set | entry.set).get("gain") == TESTED:
        asked.pop("gain", None)
    parameters, recipe_changes = split_settings(method, asked)
    if not _is_trained_here(row):
        if own := [name for name in recipe_changes if name in entry.set]:
            raise UsageError(f"{own[0]} is for training, but the weights of {method.name} are given.")
        recipe_changes = {}
    for recipe in method.network.recipes.values() if method.network else ():
        recipe.with_changes(**recipe_changes)  # a recipe checks its own values
    settings = {name: parameters[name] for name in asked if name in parameters} | recipe_changes
    changes = {name: value for name, value in settings.items() if value != method.parameters.get(name, ...)}
    if entry.file and (card := read_card(entry.file)):
        changes = card.settings | changes
    if entry.train_on and entry.weights is None and (_is_trained_here(row) or method.fit):
        changes[TRAIN_ON] = "+".join(Path(name).name for name in entry.train_on)
    if experiment.seed and _is_trained_here(row):
        changes["seed"] = experiment.seed
    if wants_tested_gain and (entry.weights or TRAIN_ON in changes):
        changes["gain"] = TESTED
    elif entry.set.get("gain") == TESTED:
        raise UsageError(
            f"{name}.gain={TESTED} is for a method that learns from --train-on or has --weights."
        )
    precision = (experiment.precision if method.network else None) or "fp32"
    row = replace(row, settings=settings, changes=changes, train_on=entry.train_on, precision=precision)
    return _named(row, entry)


def _own_window(row: RowSpec) -> Grid | None:
    """The views that a row's weights restore, or else those of its publication. None if any will do."""
    network = row.method.network
    if network is None or network.takes != "field":
        return None
    if isinstance(row.given_weights, Path) and (card := read_card(row.given_weights)):
        return card.views
    return None if row.method.user and _is_trained_here(row) else network.checkpoint_views


def shared_protocol(asked: str, rows: Sequence[RowSpec], dataset: Dataset) -> str:
    """Return the protocol `asked`. If that leaves the views open, they are those that all rows restore."""
    if asked.partition("+")[0].strip() or not dataset.scenes():
        return asked
    default = default_window(dataset.grid)
    windows = {row.name: window for row in rows if (window := _own_window(row))}
    heights, widths = zip(default, *windows.values(), strict=True)
    shared = min(heights), min(widths)
    if shared == default:
        return asked
    own = listed(f"{name} restores {grid_text(window)}" for name, window in windows.items())
    log.info(
        f"Scoring {dataset.name} on the views that all methods share, protocol {grid_text(shared)}: {own}."
    )
    return grid_text(shared) + asked
