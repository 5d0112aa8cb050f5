"""What each row of a run learns from, and fitting or training it before anything is scored."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

from l3fbench.benchmark.default_weights import default_authors_weights
from l3fbench.benchmark.experiment import Experiment, ResolvedRow
from l3fbench.benchmark.restorer import window_to_compute
from l3fbench.benchmark.setup import MISORDERED, EvalSetup
from l3fbench.benchmark.trainings import train_all
from l3fbench.benchmark.workers import Workers
from l3fbench.curation.leakage import confirm_command, split_overlaps
from l3fbench.curation.validation import validate
from l3fbench.data.dataset import Dataset
from l3fbench.data.index import dataset_names, open_dataset
from l3fbench.errors import L3FBenchError, UsageError
from l3fbench.methods.fitting import fitted_parameters, fitted_to_weights
from l3fbench.methods.released import weights_file
from l3fbench.results.run_record import Overlap
from l3fbench.storage.hashing import code_version, hash_values
from l3fbench.storage.workspace import Workspace
from l3fbench.training.card import read_card
from l3fbench.training.config import TrainConfig, TrainingPlan
from l3fbench.training.seen import weights_overlaps
from l3fbench.training.weights import choose_plan, usable_weights

_L3F_LEVELS = ("L3F-20", "L3F-50", "L3F-100")


@dataclass
class RowPlan:
    """One seed of a row on one dataset. `plan_rows` makes it; `train_missing` fills in what is learnt."""

    row: ResolvedRow
    setup: EvalSetup
    # A function's parameters, where None is still to be fitted; or those of a network that the user set.
    parameters: dict[str, Any]
    weights: Path | None
    train_sets: list[Dataset] = field(default_factory=list)
    # The training that gives its weights, unless the user gave them.
    training: TrainingPlan | None = None
    # What the test scenes share with all that it learns from.
    overlaps: list[Overlap] = field(default_factory=list)
    # Why the row gets no scores. The other rows go on.
    failure: str | None = None
    # Where none was chosen for a network, its weights tell.
    seed: int | None = None

    @property
    def needs_training(self) -> bool:
        return self.row.method.network is not None and self.weights is None

    @property
    def changeable_weights(self) -> Path | None:
        """Weights that were named or trained. The authors' are pinned by hash, wherever they are kept."""
        return self.weights if self.row.weights or self.training else None

    @property
    def needs_fitting(self) -> bool:
        method = self.row.method
        return method.network is None and method.fit is not None and None in self.parameters.values()


@contextmanager
def failing_alone(plan: RowPlan) -> Iterator[None]:
    """Record an error as this row's failure, unless it shows that the whole command is wrong."""
    method = plan.row.method
    try:
        yield
    except L3FBenchError as error:
        # A file or a setting that the user named is a wrong call, which stops the run.
        if plan.row.weights is not None or isinstance(error, UsageError):
            raise
        plan.failure = str(error)
    except Exception as error:
        if isinstance(error, OSError):
            raise
        plan.failure = f"{method.name} raised {type(error).__name__}: {error}"


def _has_training_pairs(dataset: Dataset) -> bool:
    return any(scene.reference for scene in dataset.scenes("train"))


def _train_sets(
    row: ResolvedRow, scored: Dataset, everyone: list[Dataset], workspace: Workspace
) -> list[Dataset]:
    """The datasets whose training scenes the row learns from. `everyone` is all the datasets of the run."""
    if row.train_on:
        return [open_dataset(name, workspace) for name in row.train_on]
    if row.method.network is None:
        return [scored]
    pools = row.method.pools_datasets
    if scored.name == "L3F-wild" and set(_L3F_LEVELS) <= set(dataset_names(workspace)):
        # As in the paper. A network for one level takes the darkest.
        return [open_dataset(name, workspace) for name in _L3F_LEVELS[0 if pools else -1 :]]
    if pools and (pooled := list(filter(_has_training_pairs, everyone))):
        return pooled
    if not _has_training_pairs(scored):
        raise L3FBenchError(
            f"{scored.name} has no training scenes. Move some there with `l3fbench split`, or pass "
            f"--train-on DATASET or --weights {row.method.name}=FILE."
        )
    return [scored]


def _require_no_leak(train_set: Dataset, scored: Dataset) -> list[Overlap]:
    overlaps = split_overlaps(scored, train_set)
    for leak in (each for each in overlaps if each.is_leak):
        kind = "validation" if train_set.scene(leak.train).split == "val" else "training"
        raise L3FBenchError(
            f"The test scene '{leak.test}' of {scored.name} is the {kind} scene '{leak.train}' of "
            f"{train_set.name}. Give both datasets the same split with `l3fbench split`, exclude one of the "
            f"two, or accept that in every table with {confirm_command(scored, leak)}."
        )
    return overlaps


def _validate(plan: RowPlan, everyone: list[Dataset], workspace: Workspace) -> None:
    row, scored = plan.row, plan.setup.dataset
    if row.method.needs_true_parallax and any(
        scene.name in plan.setup.misordered for scene in plan.setup.scenes
    ):
        raise L3FBenchError(MISORDERED)
    if row.authors is not None:
        plan.weights = weights_file(row.method.name, row.authors, scored.name)
    if plan.weights is not None:
        network_facts(row, plan.weights, plan.setup)
        trained_on = (read_card(plan.weights) or {}).get("datasets", ())
        plan.train_sets = [scored] if scored.name in trained_on else []
    elif plan.needs_training or plan.needs_fitting:
        plan.train_sets = _train_sets(row, scored, everyone, workspace)
        for train_set in filter(_has_training_pairs, plan.train_sets):
            validate(train_set, "train")
            if plan.needs_training and train_set.scenes("val"):
                validate(train_set, "val")
            plan.overlaps += _require_no_leak(train_set, scored)


def plan_rows(
    rows: list[ResolvedRow],
    setups: list[EvalSetup],
    experiment: Experiment,
    workspace: Workspace,
    device: str,
) -> list[RowPlan]:
    """Each row on each dataset, with its training data and any existing weights checked.

    Nothing is trained.
    """
    plans = []
    for row, setup in product(rows, setups):
        own = [_plan_seed(row, setup, seed, setups, experiment, workspace, device) for seed in row.seeds]
        _require_equal_training(own)
        plans += own
    return plans


def _require_equal_training(plans: list[RowPlan]) -> None:
    """Without a budget each seed takes its longest stored weights, and those may differ."""
    trainings = [plan.training for plan in plans if plan.training]
    if len({(each.recipe_name, each.recipe.steps) for each in trainings}) > 1:
        longest = max(trainings, key=lambda each: each.recipe.steps)
        steps = f" --steps {longest.recipe.steps}" * (longest.budget == "custom")
        raise UsageError(
            f"Seed {longest.seed} of {longest.name} is trained for {longest.recipe.steps} steps, and not "
            f"every other seed is. Pass --budget {longest.recipe_name}{steps} to train them alike."
        )


def _plan_seed(
    row: ResolvedRow,
    setup: EvalSetup,
    seed: int | None,
    setups: list[EvalSetup],
    experiment: Experiment,
    workspace: Workspace,
    device: str,
) -> RowPlan:
    defaults = {} if row.method.network else dict(row.method.parameters)
    plan = RowPlan(row, setup, defaults | row.set_parameters, row.weights, failure=row.broken)
    plan.seed = (seed or 0) if row.method.is_users_function else seed
    if plan.failure is None:
        with failing_alone(plan):
            _validate(plan, [each.dataset for each in setups], workspace)
            if plan.needs_training:
                config = TrainConfig(
                    setup.protocol.views,
                    settings=row.settings,
                    budget=experiment.budget,
                    steps=experiment.steps,
                    seed=seed,
                    device=device,
                    precision=experiment.precision,
                )
                plan.training = choose_plan(row.method, plan.train_sets, workspace, config)
                released = not row.train_on and default_authors_weights(plan.training, config, setup.dataset)
                if released:
                    plan.weights, plan.training, plan.train_sets = released, None, []
                else:
                    plan.weights = usable_weights(plan.training)
    if plan.failure is None and plan.weights is not None:
        plan.overlaps = weights_overlaps(plan.weights, setup.dataset, workspace)
    return plan


def train_missing(plans: list[RowPlan], workers: Workers, workspace: Workspace) -> None:
    """Fit each function's open parameters, and train each network that has no weights.

    This can take hours.
    """
    for plan in plans:
        if plan.failure is None and plan.needs_fitting:
            with failing_alone(plan):
                plan.parameters = fitted_parameters(plan.row.method, plan.parameters, plan.train_sets)
    waiting = [
        (plan, plan.training) for plan in plans if plan.training and not (plan.failure or plan.weights)
    ]
    # Several rows may need the same weights.
    distinct = {training.path: training for _, training in waiting}
    for path, error in train_all(list(distinct.values()), workers, workspace):
        for plan in (plan for plan, training in waiting if training.path == path):
            with failing_alone(plan):
                if error is not None:
                    raise error
                plan.weights = path


def fit_inference(plans: list[RowPlan], device: str) -> None:
    """Fit what a network leaves open until it has its weights."""
    for plan in plans:
        if plan.failure is None and plan.weights is not None:
            with failing_alone(plan):
                plan.parameters = fitted_to_weights(
                    plan.row.method,
                    plan.weights,
                    plan.parameters,
                    plan.train_sets,
                    plan.setup.protocol.views,
                    device,
                )


def network_facts(row: ResolvedRow, weights: Path, setup: EvalSetup) -> dict[str, Any]:
    """The `parameters`, `parameter_count` and `operations` of a network. Weights that do not fit it raise."""
    method, protocol, cache = row.method, setup.protocol, setup.dataset.cache
    areas = [protocol.area(scene.size) for scene in setup.scenes]
    sizes = sorted((rows.stop - rows.start, columns.stop - columns.start) for rows, columns in areas)

    def inspect() -> dict[str, Any]:
        # Imported here, so that repeating a finished run does not load PyTorch.
        from l3fbench.methods.inference.operations import count_operations
        from l3fbench.methods.networks.checkpoints import load_network

        loaded = load_network(method, weights, row.set_parameters, protocol.views)
        views = window_to_compute(method, loaded.views, protocol.views)
        try:
            each = {size: count_operations(method, loaded, views, size) for size in set(sizes)}
            operations = sum(each[size] for size in sizes) / len(sizes)
        except (RuntimeError, NotImplementedError):  # a user's network may need values, not shapes alone
            operations = None
        count = sum(parameter.numel() for parameter in loaded.module.parameters())
        return {"parameters": loaded.parameters, "parameter_count": count, "operations": operations}

    code = method.name, method.source_hash, code_version()
    key = hash_values(code, cache.file_hash(weights), row.set_parameters, protocol.views, sizes)
    return dict(cache.value("networks", key, inspect))
