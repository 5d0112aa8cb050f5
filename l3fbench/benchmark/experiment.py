"""What to run, from the command line, Python or a TOML file."""

import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, InstanceOf, JsonValue, PositiveInt, ValidationError, field_validator

from l3fbench.errors import L3FBenchError, UsageError, unknown_choice
from l3fbench.methods.released import AuthorsWeights, parse_weights
from l3fbench.methods.spec import Budget, Precision
from l3fbench.storage.records import FormatVersion, Record, describe_invalid
from l3fbench.storage.workspace import PathLike


def shipped_experiments() -> dict[str, Path]:
    return {file.stem: file for file in sorted((Path(__file__).parent / "experiments").glob("*.toml"))}


def name_list(names: Any) -> Any:
    """Names or paths as a list of text. They may be typed as on the command line: "a,b"."""
    if isinstance(names, str | Path):
        return [name.strip() for name in str(names).split(",") if name.strip()]
    if isinstance(names, list | tuple):
        return [str(name) if isinstance(name, Path) else name for name in names]
    return names


class MethodEntry(Record):
    """A method, or a variant of one, as the user asks for it."""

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
    format_version: FormatVersion = 3
    description: str = ""
    methods: tuple[MethodEntry, ...] = ()
    datasets: tuple[str, ...] = ()
    metrics: tuple[str, ...] = ()
    protocol: str | tuple[str, ...] | None = None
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


def load_experiment(file: Path | None, methods: Sequence[str] | None, **options: Any) -> Experiment:
    """The experiment in `file`, if any, with the options that are not None. `methods` picks or adds rows."""
    experiment = Experiment() if file is None else read_experiment(file)
    given = {name: value for name, value in options.items() if value is not None}
    if "seed" in given or "seeds" in given:
        given = {"seed": None, "seeds": None} | given
    if methods is not None:
        given["methods"] = []
        for name in name_list(methods):
            named = [each for each in experiment.methods if name == (each.name or each.method)]
            given["methods"] += named or [MethodEntry(method=name)]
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
