"""What to run, from the command line, Python or a TOML file, resolved into the rows of the tables."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, InstanceOf, JsonValue, PositiveInt, ValidationError, field_validator

from l3fbench.errors import L3FBenchError, UsageError, unknown_choice
from l3fbench.methods.plugins import BrokenMethodError
from l3fbench.methods.registry import find_method
from l3fbench.methods.released import AuthorsWeights, parse_weights
from l3fbench.methods.spec import Budget, Method, Precision, split_settings
from l3fbench.storage.records import FormatVersion, Record, describe_invalid
from l3fbench.storage.workspace import PathLike, Workspace
from l3fbench.training.card import read_card


def shipped_experiments() -> dict[str, Path]:
    return {file.stem: file for file in sorted((Path(__file__).parent / "experiments").glob("*.toml"))}


def name_list(names: Any) -> Any:
    """Names or paths as a list of text. They may be typed as on the command line: "a,b"."""
    if isinstance(names, str | Path):
        return [name.strip() for name in str(names).split(",") if name.strip()]
    if isinstance(names, list | tuple):
        return [str(name) if isinstance(name, Path) else name for name in names]
    return names


class Row(Record):
    """One row of the tables: a method, or a variant of one."""

    method: str
    # The row's name in scores.csv. Default: the method's, with what `set` changes.
    name: str | None = Field(default=None, min_length=1)
    label: str | None = None
    # Parameters and recipe fields.
    set: dict[str, JsonValue] = {}
    weights: InstanceOf[AuthorsWeights] | Path | None = None
    train_on: tuple[str, ...] = ()

    _lists = field_validator("train_on", mode="before")(name_list)

    @field_validator("weights", mode="before")
    @classmethod
    def _authors_is_no_file(cls, weights: Any) -> Any:
        return parse_weights(weights) if isinstance(weights, str) else weights

    @property
    def file(self) -> Path | None:
        return self.weights if isinstance(self.weights, Path) else None


class Experiment(Record):
    format_version: FormatVersion = 2
    description: str = ""
    methods: tuple[Row, ...] = ()
    datasets: tuple[str, ...] = ()
    metrics: tuple[str, ...] = ()
    protocol: str | None = None
    budget: Budget | None = None
    steps: PositiveInt | None = None
    # A seed other than 0 makes a variant, whereas the `seeds` of a method share its row.
    seed: int | None = None
    seeds: tuple[Annotated[int, Field(ge=0, lt=2**63)], ...] | None = Field(default=None, min_length=1)
    # None: inference in fp32, and training as the budget says.
    precision: Precision | None = None
    # Recipe fields and parameters for every row that has them.
    set: dict[str, JsonValue] = {}

    _lists = field_validator("datasets", "metrics", "seeds", mode="before")(name_list)

    @field_validator("methods", mode="before")
    @classmethod
    def _names_are_rows(cls, rows: Any) -> Any:
        rows = name_list(rows)
        if not isinstance(rows, list | tuple):
            return rows
        return [{"method": row} if isinstance(row, str) else row for row in rows]


def experiment_file(name_or_path: str | Path) -> Path:
    path, shipped = Path(name_or_path).expanduser(), shipped_experiments()
    if path.is_file() or path.suffix.lower() == ".toml":
        return path
    if str(name_or_path) not in shipped:
        raise unknown_choice("experiment", str(name_or_path), shipped)
    return shipped[str(name_or_path)]


def read_experiment(path: Path) -> Experiment:
    """The experiment in a TOML file. Its weights files are relative to that file."""
    try:
        experiment = Experiment.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        raise describe_invalid(path, error) from None
    except (OSError, ValueError) as error:
        raise L3FBenchError(f"Cannot read {path} as UTF-8 TOML: {error}") from None
    rows = [
        row.model_copy(update={"weights": path.parent / row.file}) if row.file else row
        for row in experiment.methods
    ]
    return experiment.model_copy(update={"methods": tuple(rows)})


def with_options(experiment: Experiment, methods: list[str] | None, **options: Any) -> Experiment:
    """The experiment with the options that are not None. `methods` picks among its rows, or adds some."""
    given = {name: value for name, value in options.items() if value is not None}
    if "seed" in given or "seeds" in given:
        given = {"seed": None, "seeds": None} | given
    if methods is not None:
        given["methods"] = [
            row
            for name in methods
            for row in [each for each in experiment.methods if name == (each.name or each.method)]
            or [Row(method=name)]
        ]
    try:
        return Experiment.model_validate({**dict(experiment), **given})
    except ValidationError as error:
        problem = error.errors()[0]
        raise UsageError(f"--{problem['loc'][0]} cannot be '{problem['input']}': {problem['msg']}.") from None


def with_row_options(
    experiment: Experiment,
    weights: Mapping[str, PathLike],
    settings: Mapping[str, Any],
    train_on: list[str] | None,
) -> Experiment:
    """The experiment with `--weights`, `--set` and `--train-on` given to the rows that they name."""
    names = [row.name or row.method for row in experiment.methods]
    by_row: dict[str, dict[str, Any]] = {}
    for target, value in settings.items():
        row_name, _, setting = target.rpartition(".")
        by_row.setdefault(row_name, {})[setting] = value
    shared = by_row.pop("", {})
    for name in (*weights, *by_row):
        if name not in names:
            raise unknown_choice("method of this run", name, names)
    rows = []
    for name, row in zip(names, experiment.methods, strict=True):
        update = {
            "set": row.set | by_row.get(name, {}),
            "weights": parse_weights(weights[name]) if name in weights else row.weights,
            "train_on": tuple(train_on or row.train_on),
        }
        rows.append(row.model_copy(update=update))
    return experiment.model_copy(update={"methods": tuple(rows), "set": experiment.set | shared})


@dataclass(frozen=True)
class ResolvedRow:
    """A `Row` with its method looked up, its settings checked and its name decided."""

    name: str
    label: str
    method: Method
    # Parameters and recipe fields that the user set, converted to their types.
    settings: dict[str, Any]
    weights: Path | None = None
    train_on: tuple[str, ...] = ()
    # All that makes this a variant: settings, its weights' settings, the seed and the data to learn from.
    changes: dict[str, Any] = field(default_factory=dict)
    # Why the user's method cannot be loaded.
    broken: str | None = None
    # None stands for no chosen seed.
    seeds: tuple[int | None, ...] = (None,)
    # In place of `weights`. Which file that is may depend on the dataset.
    authors: AuthorsWeights | None = None

    @property
    def set_parameters(self) -> dict[str, Any]:
        return {name: value for name, value in self.settings.items() if name in self.method.parameters}


def _settable(method: Method) -> list[str]:
    return [*method.parameters, *(method.network.recipe_types if method.network else ())]


def _changes(row: Row, method: Method, settings: dict[str, Any], seed: int | None) -> dict[str, Any]:
    changes = {name: value for name, value in settings.items() if value != method.parameters.get(name, ...)}
    if row.weights is not None:
        return ((row.file and read_card(row.file)) or {}).get("settings", {}) | changes
    if row.train_on and (method.network or method.fit):
        changes["train_on"] = "+".join(Path(name).name for name in row.train_on)
    if seed and method.network:
        changes["seed"] = seed
    return changes


def _seeds(row: Row, method: Method, experiment: Experiment) -> tuple[int | None, ...]:
    """Built-in functions draw no random numbers, and given weights are trained already: both run once."""
    trained = method.network is not None and row.weights is None
    if experiment.seeds and (trained or method.is_users_function):
        return tuple(sorted(set(experiment.seeds)))
    return (experiment.seed if trained else None,)


def _resolved(row: Row, experiment: Experiment, workspace: Workspace) -> ResolvedRow:
    try:
        method = find_method(row.method, workspace)
    except BrokenMethodError as error:
        name = row.name or row.method
        return ResolvedRow(name, row.label or name, Method(row.method), {}, broken=str(error))
    asked = {name: value for name, value in experiment.set.items() if name in _settable(method)} | row.set
    parameters, recipe_changes = split_settings(method, asked)
    if row.weights is not None:
        if method.network is None:
            raise UsageError(f"{method.name} is not a network, so it takes no weights.")
        if row.file and not row.file.is_file():
            raise L3FBenchError(f"The weights file {row.weights} does not exist.")
        if own := [name for name in recipe_changes if name in row.set]:
            raise UsageError(f"{own[0]} is for training, but the weights of {method.name} are given.")
        recipe_changes = {}
    for recipe in method.network.recipes.values() if method.network else ():
        recipe.with_changes(**recipe_changes)  # a recipe checks its own values
    settings = {name: parameters[name] for name in asked if name in parameters} | recipe_changes
    if experiment.steps is not None and "steps" in settings:
        raise UsageError(f"The steps of {method.name} are given twice: as a setting, and for the whole run.")
    changes = _changes(row, method, settings, experiment.seed)
    changed = " ".join(f"{name}={value}" for name, value in sorted(changes.items()))
    suffix = f" ({changed})" if changed else ""
    name, label = row.name or method.name + suffix, row.label or row.name or method.label + suffix
    weights, seeds = row.file and row.file.resolve(), _seeds(row, method, experiment)
    resolved = ResolvedRow(name, label, method, settings, weights, row.train_on, changes, seeds=seeds)
    return replace(resolved, authors=row.weights) if isinstance(row.weights, AuthorsWeights) else resolved


def resolve_rows(experiment: Experiment, workspace: Workspace) -> list[ResolvedRow]:
    """Every row of the experiment. A wrong name or setting raises here, before any work starts."""
    if not experiment.methods:
        raise UsageError("Name the methods, as in --methods gain,sid,l3fnet. `l3fbench list` shows them all.")
    if experiment.seed is not None and experiment.seeds:
        raise UsageError("Give either seed or seeds, not both.")
    rows = [_resolved(row, experiment, workspace) for row in experiment.methods]
    names = [row.name for row in rows]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise UsageError(f"Two rows are named '{repeated[0]}'. Give each variant a `name` of its own.")
    settable = dict.fromkeys(name for row in rows for name in _settable(row.method))
    for name in experiment.set:
        if name not in settable and not any(row.broken for row in rows):
            raise unknown_choice("setting", name, settable)
    return rows
