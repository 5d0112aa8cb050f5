"""Finds the weights that fit a request, and has them trained if there are none. Finding needs no torch."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import get_args

from filelock import Timeout

from l3fbench.data.dataset import Dataset
from l3fbench.data.manifest import Split
from l3fbench.errors import L3FBenchError
from l3fbench.lightfield import covers, default_window
from l3fbench.methods.recipe import deciding_fields
from l3fbench.methods.spec import Budget, Method
from l3fbench.storage.atomic import PARTIAL_PREFIX, folder_lock
from l3fbench.storage.workspace import Workspace
from l3fbench.training.card import Card, SeenScene, load_card
from l3fbench.training.config import (
    SUFFIX,
    TrainConfig,
    TrainingPlan,
    make_plan,
    require_training_scenes,
    sorted_pairs,
)
from l3fbench.training.processes import ALONE, Processes

log = logging.getLogger(__name__)


def choose_plan(
    method: Method, datasets: Sequence[Dataset], workspace: Workspace, config: TrainConfig
) -> TrainingPlan:
    """The training whose weights a row uses, whether or not it has been done.

    Without `budget` and `steps` that is the longest one that is stored, else the quick one; without `seed`
    too, it may be of any seed.
    """
    plan = make_plan(method, datasets, workspace, config)
    if config.budget is None and plan.steps is None:
        plan = longest_trained(plan, any_seed=config.seed is None)
        if plan.recipe.steps <= plan.quick_steps:
            plan = _long_on_default_window(plan, any_seed=config.seed is None) or plan
        _mention_longer_variants(plan)
    return plan


def _long_on_default_window(plan: TrainingPlan, *, any_seed: bool) -> TrainingPlan | None:
    """`train`'s default window serves a smaller one too, so that sharing views costs no long training."""
    rows, columns = zip(*(each.grid for each in plan.datasets), strict=True)
    wider = longest_trained(replace(plan, views=default_window((min(rows), min(columns)))), any_seed=any_seed)
    return wider if covers(wider.views, plan.views) and wider.recipe.steps > plan.quick_steps else None


def usable_weights(plan: TrainingPlan) -> Path | None:
    """The plan's weights, unless they are still to be trained. Outdated ones are kept if they took long."""
    if not plan.path.exists():
        return None
    card = load_card(plan.path)
    if (change := _change_since(card, plan)) is None:
        if plan.precision == "fp32" != card.precision:
            log.info(f"Using {plan.path}, which was trained in bf16. `l3fbench train --force` replaces it.")
        return plan.path
    if not _took_long(card, plan):
        return None
    log.warning(
        f"Using {plan.path}, although {change} since, and marking its row. `l3fbench train --force` renews "
        "it."
    )
    return plan.path


def ensure_weights(
    method: Method, datasets: Sequence[Dataset], workspace: Workspace, config: TrainConfig
) -> Path:
    """The `usable_weights` of `choose_plan`, trained now if there are none."""
    plan = choose_plan(method, datasets, workspace, config)
    return usable_weights(plan) or train_weights(plan)


def training_scenes_differ(card: Card, train_sets: Sequence[Dataset]) -> bool:
    """Whether the card's training or val scenes of one of these datasets are not, by content, its own now."""
    recorded: dict[Split, tuple[SeenScene, ...]] = {"train": card.scenes, "val": card.val_scenes}
    return any(
        {scene.content for scene in scenes if scene.dataset == dataset.name}
        != {scene.content_key(*scene.sources) for scene in sorted_pairs(dataset, split)}
        for dataset in train_sets
        for split, scenes in recorded.items()
    )


def same_code(card: Card, method: Method) -> bool:
    return card.source_hash == (
        method.format1_source_hash if card.format_version == 1 else method.source_hash
    )


def train_weights(plan: TrainingPlan, *, force: bool = False, processes: Processes = ALONE) -> Path:
    """Carry out `plan`, unless its weights are there and up to date; `force` trains them in any case.

    Each of `processes` must call this. The first one takes the lock, decides and writes.
    """
    require_training_scenes(plan)
    scratch = plan.folder / ".unfinished" / plan.path.stem
    with _alone(plan, scratch) if processes.is_first else nullcontext():
        if processes.from_first(lambda: force or _needs_training(plan)):
            from l3fbench.training.trainer import train_network

            train_network(plan, scratch, processes)
    processes.finish()
    return plan.path


def _needs_training(plan: TrainingPlan) -> bool:
    if not plan.path.exists():
        return True
    card = load_card(plan.path)
    change = _change_since(card, plan)
    if change is None and plan.asked_precision == "fp32" != card.precision:
        change = "the precision has changed from bf16 to fp32"
    if change is None:
        log.info(f"{plan.name} is already trained like this, in {card.precision}. --force trains it again.")
        return False
    if _took_long(card, plan):
        raise L3FBenchError(
            f"{plan.path} took {card.steps} steps, but {change} since. Pass --force to replace it, "
            "or --name to keep both."
        )
    log.info(f"The weights of {plan.name} are out of date: {change}.")
    return True


def longest_trained(plan: TrainingPlan, *, any_seed: bool) -> TrainingPlan:
    """The plan of the longest-trained weights with `plan`'s settings and window; `plan` if there are none."""
    fitting = []
    for path, card in _stored_cards(plan).items():
        steps = card.steps if card.budget == "custom" else None
        its_plan = replace(plan, recipe_name=card.recipe_name, steps=steps, seed=card.seed)
        if its_plan.path == path and (any_seed or card.seed == plan.seed):
            fitting.append(its_plan)
    return max(fitting, key=lambda each: (each.recipe.steps, -each.seed), default=plan)


def _stored_cards(plan: TrainingPlan) -> dict[Path, Card]:
    """The method's weights that `train` left in the plan's folder. A user's other files are passed over."""
    paths = [path for name in get_args(Budget) for path in sorted(plan.folder.glob(f"{name}-*{SUFFIX}"))]
    cards = {path: load_card(path) for path in paths}
    return {path: card for path, card in cards.items() if card.method == plan.method.name}


def _mention_longer_variants(plan: TrainingPlan) -> None:
    for path, card in _stored_cards(plan).items():
        if card.steps > plan.recipe.steps:
            log.warning(
                f"Not using {path} ({card.steps} steps), which has another window, seed or settings. "
                f"To use it, pass it with --weights {plan.name}=FILE."
            )


def _change_since(card: Card, plan: TrainingPlan) -> str | None:
    if card.scenes != plan.scenes:
        return "the training scenes have changed"
    if card.val_scenes != plan.val_scenes:
        return "the validation scenes have changed"
    if not same_code(card, plan.method):
        return "the method's code has changed"
    if deciding_fields(card.recipe) != deciding_fields(plan.recipe.flat()):
        return "the recipe has changed"
    return None


def _took_long(card: Card, plan: TrainingPlan) -> bool:
    return card.budget == "paper" or (card.budget == "custom" and card.steps > plan.quick_steps)


@contextmanager
def _alone(plan: TrainingPlan, scratch: Path) -> Iterator[None]:
    """Hold the folder for this plan's unfinished work, once no other process is using it."""
    lock = folder_lock(scratch)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.info(f"Waiting for another process that is training {plan.name}.")
        lock.acquire()
    try:
        for abandoned in scratch.glob(f"{PARTIAL_PREFIX}*"):
            abandoned.unlink()
        yield
    finally:
        lock.release()
