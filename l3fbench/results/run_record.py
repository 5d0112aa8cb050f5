"""run.json: what the numbers of a results folder were measured on, and how."""

from collections.abc import Mapping
from typing import Literal

from pydantic import JsonValue

from l3fbench.results.inputs import USED_KINDS, first_change, of_kinds
from l3fbench.storage.records import Record

# The changes of a row that say how long it was trained and on what, and not what the method is.
BUDGET, TRAIN_ON = "steps", "train_on"
# As the change of `gain`: a method is given its input as bright as its training data was.
TESTED = "tested"


class Overlap(Record):
    """A test scene and a training scene that have something in common."""

    test: str
    train: str
    train_set: str
    # Of the training scene.
    content_id: str
    # The same image, perhaps cropped, mirrored or turned. Otherwise they only share an object.
    same_content: bool
    # The reason that the user gave for accepting a copy.
    confirmed: str | None = None

    @property
    def is_leak(self) -> bool:
        return self.same_content and self.confirmed is None


class DatasetRecord(Record):
    name: str
    synthetic: bool = False
    published_as: str | None = None
    exposure: float | None = None
    # Every test scene, with a hash of its content. A method has a mean only if it has a value for each.
    scenes: dict[str, str]
    excluded: dict[str, str] = {}
    # The dataset's folder, relative to the workspace if it lies inside.
    folder: str | None = None
    # Between its own two splits.
    overlaps: tuple[Overlap, ...] = ()
    # The reference's name, for each of these that shares it with other takes.
    take_of: dict[str, str] = {}
    # In a release: a hash of each test scene's decoded views, which finds it in files that were rewritten.
    pixels: dict[str, str] = {}
    # The default label of each test scene that its paper names.
    paper_names: dict[str, str] = {}
    # The test scenes that are taken for a public dataset's although their content was not recognised.
    unrecognised: tuple[str, ...] = ()
    # The rows and columns of views that all test scenes have, and whether `orient` reordered any.
    grid: tuple[int, int] | None = None
    reordered: bool = False

    def scene_labels(self, renamed: Mapping[str, str]) -> dict[str, str]:
        """Return each test scene's label: the user's, or else its paper's name, or else its own."""
        return {scene: renamed.get(scene, self.paper_names.get(scene, scene)) for scene in self.scenes}

    def take_group(self, scene: str) -> str:
        return self.take_of.get(scene, scene)

    @property
    def take_groups(self) -> list[str]:
        """The `Scene.take_group` of each of `scenes`."""
        return list(map(self.take_group, self.scenes))

    @property
    def scene_count(self) -> int:
        """The number of test scenes, with all takes of a reference as one."""
        return len(set(self.take_groups))


class ProtocolRecord(Record):
    name: str
    version: int = 1
    # A sentence for captions.
    description: str = ""


class MetricRecord(Record):
    name: str
    label: str
    # None for a quantity that is reported and not ranked, such as a predicted amplification.
    higher_is_better: bool | None
    digits: int = 3
    unit: str = ""
    citation: str | None = None


class WeightsRecord(Record):
    sha256: str
    # quick, paper, custom (a changed number of steps), authors (their released file), pretrained (a user's
    # network that loads its own), or external (another file without a card, or fine-tuned from such a file).
    budget: str
    steps: int | None = None
    # Fewer steps than a full schedule: marked wherever the scores are shown.
    short: bool = False
    seed: int | None = None
    # Of the training: fp32 or bf16. None if it was not recorded.
    precision: str | None = None
    trained_on: tuple[str, ...] = ()
    # For the authors' released file and what was fine-tuned from it: what they trained it on.
    # For a pretrained network: the user's PRETRAINED text.
    authors_trained_on: str | None = None
    # Trained before the method's code or the training scenes last changed.
    outdated: bool = False
    # A hash of what decided the training, apart from the seed. None if that is not known.
    training_sha256: str | None = None
    # The training datasets whose references gave detail only, and the gain the tone.
    tone_from_gain: tuple[str, ...] = ()
    # The card's, for the columns of an ablation table.
    recipe: dict[str, JsonValue] = {}


def seed_text(seed: int | None) -> str:
    return "" if seed is None else str(seed)


class MethodRecord(Record):
    """A method as it was set up for one dataset, protocol and seed. A row has one for each of its seeds."""

    dataset: str
    protocol: str
    # The row's name in scores.csv. It differs from `base` for a variant.
    method: str
    base: str
    label: str
    citation: str | None = None
    # A method's fidelity, or "outside" for another program's outputs.
    fidelity: str = "outside"
    # Whether it restores a view from several. None if that is not known.
    joins_views: bool | None = None
    parameters: dict[str, JsonValue] = {}
    # What a variant changes from its base, in parameters and recipe: the columns of an ablation table.
    changes: dict[str, JsonValue] = {}
    weights: WeightsRecord | None = None
    precision: str = "fp32"
    device: str | None = None
    parameter_count: int | None = None
    # Multiply-accumulates of the published layers for one scene.
    operations: float | None = None
    # A built-in method's version. 0 for a user's method that did not run in a process of its own.
    version: int = 1
    # A hash of the method with its parameters and weights, or of another program's outputs. Empty for a row
    # that could not be set up, or that was typed by hand.
    fingerprint: str = ""
    # What it learnt from, beyond the dataset's own training split, that overlaps the test scenes.
    overlaps: tuple[Overlap, ...] = ()
    # The hash of each thing that the row was made from, by `results.inputs`' names. None if typed by hand.
    inputs: dict[str, str] | None = None
    # The arguments of the command that makes the row again. A leading ./ stands for the workspace.
    command: tuple[str, ...] = ()
    # Of the training, or of a user's function. None if no known seed decides the outputs.
    seed: int | None = None
    # The name of the release that the row comes from, and in a release that of its folder of outputs.
    origin: str | None = None
    outputs: str | None = None

    @property
    def row_key(self) -> tuple[str, str, str]:
        return self.dataset, self.protocol, self.method

    @property
    def seed_key(self) -> tuple[str, str, str, str]:
        """`row_key`, and the seed as the tables have it."""
        return (*self.row_key, seed_text(self.seed))

    @property
    def trained_on(self) -> tuple[str, ...]:
        """The datasets that its weights learnt from, or that its parameters were fitted to."""
        if weights := self.weights:
            return tuple(dict.fromkeys(filter(None, [*weights.trained_on, weights.authors_trained_on])))
        if TRAIN_ON in self.changes:
            return tuple(str(self.changes[TRAIN_ON]).split("+"))
        return (self.dataset,) if of_kinds(self.inputs or {}, "training") else ()

    @property
    def design(self) -> tuple[str, frozenset[str]]:
        """The method with its settings as NAME=VALUE, whatever it learnt from and for however long."""
        return self.base, self._changes - self.data_changes

    @property
    def _changes(self) -> frozenset[str]:
        return frozenset(f"{name}={value}" for name, value in self.changes.items() if name != BUDGET)

    @property
    def data_changes(self) -> frozenset[str]:
        """The changes of a cross-dataset test."""
        return self._changes & {f"{TRAIN_ON}={self.changes.get(TRAIN_ON)}", f"gain={TESTED}"}

    def without_training(self, name: str) -> str:
        """Take the budget and the training data out of the brackets of the row's name or label."""
        for change in (f"{each}={self.changes.get(each)}" for each in (TRAIN_ON, BUDGET)):
            name = name.replace(f" ({change})", "").replace(f" {change}", "").replace(f"{change} ", "")
        return name

    def is_variant_of(self, other: "MethodRecord") -> bool:
        """Whether `other` is the same method with only some of this record's changes."""
        # For sets, < means a proper subset. The budget decides only between otherwise equal rows.
        ours, theirs = ((each._changes, BUDGET in each.changes) for each in (self, other))
        return self.base == other.base and theirs < ours

    def _setup(self) -> tuple[object, ...]:
        """All that decides the outputs, apart from the scenes, the seed and what a user's code used."""
        # Of these kinds of row, nothing is known but the fingerprint.
        if self.fidelity == "outside" or self.version == 0 or not self.fingerprint:
            return (self.fingerprint,)
        return self.base, self.version, self.parameters, self.weights and self.weights.sha256, self.precision

    def _same_code(self, other: "MethodRecord") -> bool:
        return first_change(of_kinds(self.inputs or {}, *USED_KINDS), other.inputs or {}) is None

    def same_but_for_seed(self, other: "MethodRecord") -> bool:
        """Whether both are runs of one method, set up and trained alike, so that they may be averaged."""

        def setup(record: MethodRecord) -> tuple[object, ...]:
            changes = {name: value for name, value in record.changes.items() if name not in ("seed", BUDGET)}
            weights = record.weights
            made = (weights.budget, weights.steps, weights.trained_on) if weights else record.parameters
            return record.base, record.version, record.precision, changes, made

        if self.seed is None or other.seed is None:
            return False
        trainings = {each.weights.training_sha256 for each in (self, other) if each.weights} - {None}
        return setup(self) == setup(other) and len(trainings) <= 1 and self._same_code(other)

    def can_share_row(self, other: "MethodRecord") -> bool:
        """Whether `other`, which has the same `row_key`, describes the same method as this record."""
        if self.seed == other.seed:
            return self._setup() == other._setup() and self._same_code(other)
        # A seed whose training failed stays in its row: a mean of the survivors would flatter the method.
        failed = None not in (self.seed, other.seed) and not (self.fingerprint and other.fingerprint)
        return failed or self.same_but_for_seed(other)


class Conditions(Record):
    """A hash of what all methods must share: for a metric, its definition; for a scene, its alignment."""

    dataset: str
    protocol: str
    metric: str | None = None
    scene: str | None = None
    sha256: str
    # As a row's `inputs`, for a user's metric and for one that is fitted to training scenes.
    inputs: dict[str, str] = {}
    # How many of the scene's views are left out of its means, because its reference shows nothing there.
    blank_views: int | None = None
    # For captions: how the protocol departs from the metric's definition.
    note: str = ""

    @property
    def key(self) -> tuple[str, str, str | None, str | None]:
        return self.dataset, self.protocol, self.metric, self.scene


class RunRecord(Record):
    format_version: Literal[3] = 3
    # Versions of l3fbench and its libraries, and the processor, at the latest run into the folder.
    environment: dict[str, str] = {}
    datasets: tuple[DatasetRecord, ...] = ()
    protocols: tuple[ProtocolRecord, ...] = ()
    metrics: tuple[MetricRecord, ...] = ()
    methods: tuple[MethodRecord, ...] = ()
    conditions: tuple[Conditions, ...] = ()
    # The hash of each input at the latest run that used it, and the workspace of the latest run.
    inputs: dict[str, str] = {}
    workspace_id: str | None = None
    # Whether `release` wrote the folder. Then nothing is added to it, and no path in it is followed.
    is_release: bool = False

    @property
    def rows(self) -> dict[tuple[str, str, str], list[MethodRecord]]:
        """The records of each `row_key`, in the order of their seeds."""
        rows: dict[tuple[str, str, str], list[MethodRecord]] = {}
        for record in self.methods:
            rows.setdefault(record.row_key, []).append(record)
        return {key: sorted(records, key=lambda each: each.seed or 0) for key, records in rows.items()}
