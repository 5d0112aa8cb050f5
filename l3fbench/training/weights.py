"""The one rule for which weights a network gets, and training them where there are none.

Choosing needs no PyTorch.
"""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, get_args

from filelock import Timeout

from l3fbench.data.dataset import Dataset
from l3fbench.errors import L3FBenchError, UsageError
from l3fbench.lightfield import covers
from l3fbench.methods.process import Here, first_device, load_user_code, method_process
from l3fbench.methods.released import AuthorsWeights, release_path, releases_of, weights_file
from l3fbench.methods.spec import Budget, Method
from l3fbench.storage.atomic import PARTIAL_PREFIX, folder_lock
from l3fbench.storage.hashing import hash_values
from l3fbench.storage.workspace import PathLike, Workspace, file_name
from l3fbench.training.card import Card, load_card, read_card
from l3fbench.training.config import (
    SUFFIX,
    TrainConfig,
    TrainingPlan,
    make_plan,
    require_training_scenes,
    training_window,
)
from l3fbench.training.processes import ALONE, Processes
from l3fbench.training.staleness import weights_change
from l3fbench.wording import grid_text

log = logging.getLogger(__name__)

Command = Literal["run", "restore", "train"]
Cards = dict[Path, Card]


@dataclass(frozen=True)
class Weights:
    """Where a network's weights come from."""

    # given: a file that the user named. released: the authors' file. pretrained: the network loads its own.
    # stored: `train` left them in the workspace. untrained: `plan` has still to be carried out.
    source: Literal["given", "released", "pretrained", "stored", "untrained"]
    path: Path | None = None
    plan: TrainingPlan | None = None


class UnclearWeightsError(UsageError):
    """`restore` found no stored weights, or several that differ in more than their steps and seed."""

    def __init__(self, cards: Cards) -> None:
        super().__init__("It is not clear which weights are meant.")
        self.cards = cards


def choose_weights(
    command: Literal["run", "restore"],
    method: Method,
    config: TrainConfig,
    train_sets: Sequence[Dataset],
    workspace: Workspace,
    given: PathLike | AuthorsWeights | None = None,
    scored: Dataset | None = None,
) -> Weights:
    """Return the weights that `command` uses for `method` on the dataset `scored`. Nothing is trained.

    The first of these applies: the weights that were given; those that the network loads itself; the
    training that a budget or steps ask for; stored weights that trained longer than the quick budget; the
    authors' weights for this very dataset; other stored weights; a quick training. `train` always has a
    budget, so `train_weights` goes straight to `_stored_or_untrained`, which checks for stale weights.
    """
    if given is not None:
        level = (scored.manifest.published_as or scored.name) if scored else None
        file = weights_file(method.name, given, level)
        return Weights("released" if isinstance(given, AuthorsWeights) else "given", file)
    if method.pretrained:
        return Weights("pretrained")
    if command == "restore":
        cards = _stored_cards(method, workspace.baselines.glob(f"*/*/*{SUFFIX}"))
        cards = {path: card for path, card in cards.items() if not scored or scored.name in card.datasets}
        path, plan = _only_kind(method, config, cards), None
        is_long = path is not None and cards[path].steps > method.quick_steps
    else:
        plan = _under_any_name(make_plan(method, train_sets, workspace, config), config)
        is_long = plan.recipe.steps > method.quick_steps
    if scored and not is_long and (released := _authors_file(method, config, train_sets, scored)):
        return Weights("released", released)
    if plan is not None:
        return _stored_or_untrained(plan, command)
    if path is None:
        raise UnclearWeightsError(cards)
    if change := weights_change(cards[path], method, train_sets, workspace):
        log.warning(f"Using {path}, although {change} since. `l3fbench train --force` renews it.")
    return Weights("stored", path)


def _stored_cards(method: Method, paths: Iterator[Path]) -> Cards:
    """The method's weights among `paths`. A user's other files are passed over, but a damaged one raises."""
    own_folder, names = file_name(method.name), tuple(f"{budget}-" for budget in get_args(Budget))
    named = (path for path in sorted(paths) if path.name.startswith(names))
    cards = {path: load_card(path) if path.parts[-3] == own_folder else read_card(path) for path in named}
    return {path: card for path, card in cards.items() if card and card.method == method.name}


def _longest(cards: Cards) -> Path | None:
    """The weights that trained longest and, of those, the ones with the lowest seed."""
    return max(cards, key=lambda path: (cards[path].steps, -cards[path].seed), default=None)


def _only_kind(method: Method, config: TrainConfig, cards: Cards) -> Path | None:
    """The longest of the weights that fit the parameters, or None if they differ in more than that."""
    free = method.network.inference_parameters if method.network else ()
    asked = {name: value for name, value in config.settings.items() if name not in free}

    def fits(parameters: Mapping[str, object]) -> bool:
        return hash_values({name: parameters.get(name) for name in asked}) == hash_values(asked)

    cards = {path: card for path, card in cards.items() if fits(card.parameters)}
    cards = {path: card for path, card in cards.items() if card.views == config.views} or cards
    kinds = {hash_values(c.name, c.datasets, c.views, c.settings, c.init_sha256) for c in cards.values()}
    return _longest(cards) if len(kinds) == 1 else None


def longest_stored(like: TrainingPlan, seed: int | None) -> TrainingPlan:
    """The plan of the longest stored training with the settings and window of `like`, or else `like`."""
    cards = _stored_cards(like.method, like.folder.glob(f"*{SUFFIX}"))
    plans = {
        path: replace(like, recipe_name=card.recipe_name, seed=card.seed, steps=card.custom_steps)
        for path, card in cards.items()
        if seed in (None, card.seed)
    }
    path = _longest({path: cards[path] for path, plan in plans.items() if plan.path == path})
    return like if path is None else plans[path]


def _under_any_name(asked: TrainingPlan, config: TrainConfig) -> TrainingPlan:
    """A named row's own training, unless the same or a longer one is stored under another name."""
    plan = _planned_training(asked, config)
    if asked.name == asked.method.name:
        return plan
    alike = asked.workspace.baselines.glob(f"*/{plan.folder.name}/{plan.path.name}")
    others = [replace(plan, name=card.name) for card in _stored_cards(asked.method, alike).values()]
    others.append(_planned_training(replace(asked, name=asked.method.name), config))
    stored = [each for each in (plan, *others) if each.path.exists()]
    return max(stored, key=lambda each: each.recipe.steps, default=plan)


def _planned_training(asked: TrainingPlan, config: TrainConfig) -> TrainingPlan:
    """The training that was asked for or, without a budget and steps, the longest stored one like it."""
    if config.budget is not None or asked.steps is not None:
        return asked
    chosen = longest_stored(asked, config.seed)
    # `train`'s default window serves a smaller one too, so that sharing views costs no long training.
    wider = longest_stored(replace(asked, views=training_window(asked.datasets)), config.seed)
    only_wider_is_long = chosen.recipe.steps <= asked.method.quick_steps < wider.recipe.steps
    if only_wider_is_long and covers(wider.views, asked.views):
        chosen = wider
    cards = _stored_cards(asked.method, asked.folder.glob(f"*{SUFFIX}"))
    for path in (path for path, card in cards.items() if card.steps > chosen.recipe.steps):
        log.warning(
            f"Not using {path} ({cards[path].steps} steps), which has another window, seed or settings. "
            f"To use it, pass it with --weights {asked.name}=FILE."
        )
    return chosen


def _authors_file(
    method: Method, config: TrainConfig, train_sets: Sequence[Dataset], scored: Dataset
) -> Path | None:
    """The file that the authors trained on `scored`, unless an option asks for a training."""
    release = releases_of(method.name).get(scored.manifest.published_as or "")
    options = config.budget, config.steps, config.seed
    elsewhere = any(each.folder != scored.folder for each in train_sets)
    if release is None or config.settings or elsewhere or any(each is not None for each in options):
        return None
    window, margin = method.network.checkpoint_views if method.network else None, 2 * method.rings
    try:
        if window and config.views and not covers(window, config.views):
            raise L3FBenchError(
                f"The authors' weights of {method.name} restore {grid_text(window)} views, and so need "
                f"--protocol {grid_text(window)}."
            )
        if window and not covers(scored.grid, read := (window[0] + margin, window[1] + margin)):
            raise L3FBenchError(
                f"The authors' weights of {method.name} read {grid_text(read)} views, and {scored.name} has "
                f"{grid_text(scored.grid)}."
            )
        return release_path(release)
    except L3FBenchError as error:
        log.warning(f"{error} Its row has quick training instead.")
        return None


def _stored_or_untrained(plan: TrainingPlan, command: Command) -> Weights:
    """Stale weights are trained again, unless they took long: then `run` marks them and `train` stops."""
    if not plan.path.exists():
        return Weights("untrained", plan.path, plan)
    card = load_card(plan.path)
    change = weights_change(card, plan.method, plan.datasets, plan.workspace)
    if change is None and command == "train" and plan.asked_precision == "fp32" != card.precision:
        change = "the precision has changed from bf16 to fp32"
    if change is None:
        if command == "train":
            log.info(
                f"{plan.name} is already trained like this, in {card.precision}. --force trains it again."
            )
        elif plan.precision == "fp32" != card.precision:
            log.info(f"Using {plan.path}, which was trained in bf16. `l3fbench train --force` replaces it.")
    elif card.budget == "quick" or (card.budget == "custom" and card.steps <= plan.method.quick_steps):
        if command == "train":
            log.info(f"The weights of {plan.name} are stale: {change}.")
        return Weights("untrained", plan.path, plan)
    elif command == "train":
        raise L3FBenchError(
            f"{plan.path} took {card.steps} steps, but {change} since. Pass --force to replace it, "
            "or --name to keep both."
        )
    else:
        log.warning(
            f"Using {plan.path}, although {change} since, and marking its row. `l3fbench train --force` "
            "renews it."
        )
    return Weights("stored", plan.path, plan)


def train_weights(plan: TrainingPlan, *, force: bool = False, processes: Processes = ALONE) -> Path:
    """Carry out `plan`, unless its weights are there and current; `force` trains them in any case.

    Each of `processes` must call this. The first one takes the lock, decides and writes.
    """
    require_training_scenes(plan)
    scratch = plan.folder / ".unfinished" / plan.path.stem
    with _exclusive_use(plan, scratch) if processes.is_first else nullcontext():
        # Decided under the lock, since another command may have trained them meanwhile.
        is_due = processes.is_first and (force or _stored_or_untrained(plan, "train").source == "untrained")
        if any(processes.gathered(is_due)):
            with _training_process(plan, processes) as (process, device):
                process.call(_train, replace(plan, device=device), scratch, processes)
    processes.finish()
    return plan.path


@contextmanager
def _training_process(plan: TrainingPlan, processes: Processes) -> Iterator[tuple[Here, str]]:
    """The process that trains, and its device. Those of `torchrun` run nothing else already."""
    if processes.count > 1:
        if plan.method.user:
            load_user_code(Here(plan.method.name), plan.method.user, plan.device)
        yield Here(plan.method.name), plan.device
        return
    device = first_device(plan.device)
    # PyTorch's optimisers import its compiler, which takes seconds.
    modules = ["l3fbench.training.trainer", "torch._dynamo", "torch.utils.tensorboard"]
    with method_process(plan.method, device, apart=device != "cpu", modules=modules) as started:
        yield started


def _train(plan: TrainingPlan, scratch: Path, processes: Processes) -> None:
    from l3fbench.training.trainer import train_network

    train_network(plan, scratch, processes)


@contextmanager
def _exclusive_use(plan: TrainingPlan, scratch: Path) -> Iterator[None]:
    """Hold the folder for this plan's unfinished work, once no other process is using it."""
    lock = folder_lock(scratch)
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        log.info(f"Waiting for another process that is training {plan.name}.")
        held = lock.acquire()
    with held:
        for abandoned in scratch.glob(f"{PARTIAL_PREFIX}*"):
            abandoned.unlink()
        yield
