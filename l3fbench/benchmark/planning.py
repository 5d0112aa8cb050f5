"""What each row of a run learns from, and fitting or training it before anything is restored."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from l3fbench import progress
from l3fbench.benchmark.experiment import Experiment
from l3fbench.benchmark.records import weights_record
from l3fbench.benchmark.rows import RowSpec
from l3fbench.benchmark.setup import MISORDERED, EvalSetup
from l3fbench.benchmark.staleness import row_inputs
from l3fbench.benchmark.workers import Slot, Workers, keep_busy
from l3fbench.curation.leakage import confirm_command, split_overlaps
from l3fbench.curation.validation import validate
from l3fbench.data import l3f
from l3fbench.data.dataset import Dataset
from l3fbench.data.index import dataset_names, open_dataset
from l3fbench.errors import L3FBenchError, UsageError
from l3fbench.methods.fitting import fit_model, fitted_parameters
from l3fbench.methods.process import MethodFailedError, method_process
from l3fbench.methods.registry import BUILT_IN
from l3fbench.methods.restorer import network_facts
from l3fbench.methods.self_loading import own_checkpoint
from l3fbench.results.run_record import TESTED, Overlap
from l3fbench.storage.workspace import Workspace
from l3fbench.training.card import read_card
from l3fbench.training.config import TrainingPlan
from l3fbench.training.seen import released_overlaps, weights_overlaps
from l3fbench.training.weights import choose_weights, given_or_pretrained, train_weights

# Each dataset of a run, with its rows.
Plan = list[tuple[EvalSetup, list[RowSpec]]]

# PyTorch's random numbers belong to the process, and a Dask worker may have several threads.
_ONE_TRAINING_AT_A_TIME = threading.Lock()


def plan_rows(rows: list[RowSpec], setups: list[EvalSetup], experiment: Experiment) -> Plan:
    """Give each row its training data and its weights on each dataset, and check both. Nothing is trained."""
    everyone = list({setup.dataset.name: setup.dataset for setup in setups}.values())
    plan = []
    for setup in setups:
        choose = partial(_with_data_and_weights, setup, everyone, experiment)
        planned = _with_shared_trainings([_failing_alone(choose, row) for row in rows])
        _require_equal_training(planned)
        plan.append((setup, [_with_overlaps_of_weights(setup, row) for row in planned]))
    return plan


def prepare_rows(plan: Plan, workers: Workers) -> Plan:
    """Train each network that has no weights, then fit each row's open parameters and hash its inputs."""
    due = (row.due_training for _, rows in plan for row in rows if not row.failure)
    untrained = {each.path: each for each in due if each}
    errors = _train_all(list(untrained.values()), workers)

    def prepare(setup: EvalSetup, row: RowSpec) -> RowSpec:
        if row.weights and row.weights.path in errors:
            raise errors[row.weights.path]
        return _with_tested_gain(setup, _with_parameters(setup, row, workers.device))

    prepared = []
    for setup, rows in plan:
        fitted = [_failing_alone(partial(prepare, setup), row) for row in rows]
        prepared.append((setup, [replace(row, inputs=row_inputs(row, setup)) for row in fitted]))
    return prepared


def _failing_alone(step: Callable[[RowSpec], RowSpec], row: RowSpec) -> RowSpec:
    """Return `step(row)`. An error becomes this row's failure, unless it shows that the command is wrong."""
    try:
        return row if row.failure else step(row)
    except L3FBenchError as error:
        # A file or a setting that the user named is a wrong call, which stops the run.
        is_wrong_call = isinstance(row.given_weights, Path) or isinstance(error, UsageError)
        if is_wrong_call and not isinstance(error, MethodFailedError):
            raise
        return replace(row, failure=str(error))


def _with_data_and_weights(
    setup: EvalSetup, everyone: list[Dataset], experiment: Experiment, row: RowSpec
) -> RowSpec:
    method, scored, workspace, views = row.method, setup.dataset, setup.workspace, setup.protocol.views
    across_views = method.reads_several_views(views)
    if across_views and any(scene.name in setup.misordered for scene in setup.scenes):
        raise L3FBenchError(MISORDERED)
    # A file of weights holds the parameters that the user did not set.
    needs_file = method.network is not None and (row.given_weights is not None or not method.pretrained)
    own = {name: value for name, value in row.settings.items() if name in method.parameters}
    row = replace(row, parameters=own if needs_file else {**method.parameters, **own})
    trains = needs_file and row.given_weights is None
    if trains or (not needs_file and method.fit and None in row.parameters.values()):
        train_sets = _train_sets(row, scored, everyone, workspace, trains=trains)
        overlaps = [_check_train_set(each, scored, trains, across_views) for each in train_sets]
        row = replace(row, train_sets=tuple(train_sets), overlaps=tuple(chain(*overlaps)))
    if method.network is None:
        return row
    weights = given_or_pretrained(method, row.given_weights, scored)
    if weights is None:
        name = row.given_name or method.name
        options = row.settings, experiment.budget, experiment.steps, row.seed, experiment.precision
        request = TrainingPlan(method, name, row.train_sets, workspace, views, *options)
        weights = choose_weights(request, scored)
    row = replace(row, weights=weights)
    if weights.source in ("given", "released") and weights.path:
        row_facts(setup, row)  # raises now, before any training, if the weights do not fit
        learnt_here = (card := read_card(weights.path)) and scored.name in card.datasets
        return replace(row, train_sets=(scored,) if learnt_here else (), overlaps=())
    if row.due_training:
        _require_no_own_checkpoint(row.due_training)
    return row


def _with_shared_trainings(rows: list[RowSpec]) -> list[RowSpec]:
    """Rows whose trainings would differ only in their names share one, by preference the method's."""

    def training(row: RowSpec) -> Path | None:
        return replace(row.due_training, name=row.method.name).path if row.due_training else None

    owners = sorted(rows, key=lambda row: row.given_name not in (None, row.method.name))
    shared = {training(row): row.weights for row in reversed(owners)}
    return [replace(row, weights=shared[training(row)]) if training(row) else row for row in rows]


def _with_overlaps_of_weights(setup: EvalSetup, row: RowSpec) -> RowSpec:
    """Existing weights say what they have seen. If that is a test scene, the whole run stops."""
    if row.failure or row.due_training:
        return row
    if row.weights_file:
        found = weights_overlaps(row.weights_file, setup.dataset, setup.workspace)
    elif row.method.pretrained:
        found = released_overlaps(row.name, row.method.pretrained, setup.dataset, setup.workspace)
    else:
        return row
    return replace(row, overlaps=tuple(found))


def _require_no_own_checkpoint(plan: TrainingPlan) -> None:
    """Training a published network further by accident would put another method under its name."""
    if plan.method.user is None or plan.method.user.pretrained is False:
        return
    with method_process(plan.method, None) as (process, _):
        checkpoint = process.call(own_checkpoint, plan.method, plan.parameters, plan.views)
    if checkpoint:
        raise UsageError(
            f"{plan.name} loads {checkpoint} by itself. Should it be scored as it is, or trained further? To "
            f'score it, say in its file what it learnt from, as in PRETRAINED = "LOL-v1". To train it, set '
            "PRETRAINED = False, or use `l3fbench train`."
        )


def _has_training_pairs(dataset: Dataset) -> bool:
    return any(scene.reference for scene in dataset.scenes("train"))


def _train_sets(
    row: RowSpec, scored: Dataset, everyone: list[Dataset], workspace: Workspace, *, trains: bool
) -> list[Dataset]:
    """The datasets whose training scenes the row learns from. `everyone` is all the datasets of the run."""
    if row.train_on:
        return [open_dataset(name, workspace) for name in row.train_on]
    if not trains:
        return [scored]
    pools = row.method.pools_datasets
    if scored.name == "L3F-wild" and set(l3f.LEVELS) <= set(dataset_names(workspace)):
        # As in the paper. A network for one level takes the darkest.
        return [open_dataset(name, workspace) for name in list(l3f.LEVELS)[0 if pools else -1 :]]
    if pools and (pooled := list(filter(_has_training_pairs, everyone))):
        return pooled
    if not _has_training_pairs(scored):
        raise L3FBenchError(
            f"{scored.name} has no training scenes. Move some there with `l3fbench split`, or pass "
            f"--train-on DATASET or --weights {row.method.name}=FILE."
        )
    return [scored]


def _check_train_set(train_set: Dataset, scored: Dataset, trains: bool, across_views: bool) -> list[Overlap]:
    """Validate the scenes to learn from, and return what they share with the test scenes. A leak raises."""
    if not _has_training_pairs(train_set):
        return []
    validate(train_set, "train", across_views=across_views)
    if trains and train_set.scenes("val"):
        validate(train_set, "val", across_views=across_views)
    overlaps = split_overlaps(scored, train_set)
    for leak in (each for each in overlaps if each.is_leak):
        kind = "validation" if train_set.scene(leak.train).split == "val" else "training"
        raise L3FBenchError(
            f"The test scene '{leak.test}' of {scored.name} is the {kind} scene '{leak.train}' of "
            f"{train_set.name}. Give both datasets the same split with `l3fbench split`, exclude one of the "
            f"two, or accept that in every table with {confirm_command(scored, leak)}."
        )
    return overlaps


def _require_equal_training(rows: list[RowSpec]) -> None:
    """Without a budget each seed takes its longest stored weights, and those may differ."""
    for name in dict.fromkeys(row.name for row in rows):
        plans = [row.weights.plan for row in rows if row.name == name and row.weights and row.weights.plan]
        if len({(each.recipe_name, each.recipe.steps) for each in plans}) > 1:
            longest = max(plans, key=lambda each: each.recipe.steps)
            steps = f" --steps {longest.recipe.steps}" * (longest.budget == "custom")
            raise UsageError(
                f"Seed {longest.seed} of {longest.name} is trained for {longest.recipe.steps} steps, and not "
                f"every other seed is. Pass --budget {longest.recipe_name}{steps} to train them alike."
            )


def _train(plan: TrainingPlan, device: str | None, threads: int | None) -> Iterator[L3FBenchError]:
    """Carry out one training, and yield its error if it has one."""
    try:
        with nullcontext() if ":" in str(device) else _ONE_TRAINING_AT_A_TIME:
            train_weights(replace(plan, device=device or "cpu"))
    except L3FBenchError as error:
        yield error


def _train_all(plans: Sequence[TrainingPlan], workers: Workers) -> dict[Path, L3FBenchError]:
    """Train on each GPU or Dask worker at once, or else in turn. Returns the errors, by file of weights."""
    # Longest first, so that no worker starts a long one when the others are finishing.
    waiting = sorted(plans, key=lambda plan: -plan.recipe.steps)
    errors: dict[Path, L3FBenchError] = {}

    def train_next(slot: Slot) -> bool:
        try:
            plan = waiting.pop(0)
        except IndexError:
            return False
        errors.update((plan.path, error) for error in slot.run(_train, plan))
        advance()
        return True

    if plans:
        gpus = workers.gpus()[: len(plans)]
        with progress.bar("Training", len(plans)) as advance, workers.slots(0 if gpus else 1, gpus) as slots:
            keep_busy(slots[: len(plans)], train_next, waiting.clear)
    return errors


def row_facts(setup: EvalSetup, row: RowSpec) -> dict[str, object]:
    return network_facts(row.model(setup.protocol.views), sorted(setup.scored_sizes), setup.workspace.cache)


def _with_tested_gain(setup: EvalSetup, row: RowSpec) -> RowSpec:
    """For gain=tested, scale the input by the scored dataset's gain over that of the training data."""
    if row.changes.get("gain") != TESTED:
        return row
    learnt_from = row.train_sets
    if row.given_weights and (weights := row.weights_record):
        names = filter(None, weights.trained_on or [weights.authors_trained_on])
        learnt_from = tuple(open_dataset(name, setup.workspace) for name in names)
    tested, trained = (
        fitted_parameters(BUILT_IN["gain"], {"gain": None}, each)["gain"]
        for each in ([setup.dataset], learnt_from)
    )
    if not (tested and trained):
        raise L3FBenchError(
            f"gain={TESTED} needs training pairs or an exposure ratio, both in {setup.dataset.name} and in "
            f"the datasets that {row.method.name} is known to have learnt from."
        )
    return replace(row, input_scale=tested / trained, gain_sets=(setup.dataset, *learnt_from))


def _with_parameters(setup: EvalSetup, row: RowSpec, device: str) -> RowSpec:
    """Fit the parameters that are still open, and look at a network with its weights."""
    parameters = fit_model(row.model(setup.protocol.views), row.train_sets, device)
    row = replace(row, parameters=parameters, weights_record=weights_record(row, setup.workspace))
    if row.method.network and row.weights_record:
        # Where no seed was chosen, the weights tell.
        return replace(row, facts=row_facts(setup, row), seed=row.weights_record.seed)
    return row
