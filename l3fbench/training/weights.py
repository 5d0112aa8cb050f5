"""The rules for which weights a network gets, and training them where there are none.

Choosing needs no PyTorch.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, get_args

from filelock import Timeout

from l3fbench.data.dataset import Dataset
from l3fbench.errors import L3FBenchError
from l3fbench.lightfield import Grid, covers
from l3fbench.methods.process import Here, first_device, load_user_code, method_process
from l3fbench.methods.released import AuthorsWeights, parse_weights, release_path, releases_of, weights_file
from l3fbench.methods.spec import Budget, Method
from l3fbench.progress import log
from l3fbench.storage.atomic import PARTIAL_PREFIX, folder_lock
from l3fbench.storage.hashing import hash_values
from l3fbench.storage.workspace import PathLike, Workspace, file_name
from l3fbench.training.card import Card, load_card, read_card
from l3fbench.training.config import (
    SUFFIX,
    TrainingPlan,
    require_training_scenes,
    require_valid_options,
    training_window,
)
from l3fbench.training.processes import ALONE, Processes
from l3fbench.training.staleness import weights_change
from l3fbench.wording import grid_text

Cards = dict[Path, Card]


@dataclass(frozen=True)
class Weights:
    """Where a network's weights come from."""

    # given: a file that the user named. released: the authors' file. pretrained: the network loads its own.
    # stored: `train` left them in the workspace. untrained: `plan` has still to be carried out.
    source: Literal["given", "released", "pretrained", "stored", "untrained"]
    path: Path | None = None
    plan: TrainingPlan | None = None


def given_or_pretrained(
    method: Method, given: PathLike | AuthorsWeights | None, scored: Dataset | None
) -> Weights | None:
    """Return the weights that the user named, or else those that the network loads itself, or else None."""
    if given is None:
        return Weights("pretrained") if method.pretrained else None
    level = (scored.manifest.published_as or scored.name) if scored else None
    file = weights_file(method.name, given, level)
    return Weights("given" if isinstance(parse_weights(given), Path) else "released", file)


def choose_weights(request: TrainingPlan, scored: Dataset) -> Weights:
    """Return the weights that `run` scores on the dataset `scored`, where none are given. Nothing is trained.

    The first of these applies: the training that a budget or steps ask for; stored weights that trained
    longer than the quick budget; the authors' weights for this very dataset, unless an option asks for a
    training; other stored weights; a quick training. Stored weights are stale once their scenes, recipe or
    code have changed. Short ones are then trained again, and long ones are used and marked.
    """
    require_valid_options(request)
    plan = _asked_or_longest_stored(request)
    options = request.asked_budget, request.asked_steps, request.asked_seed
    elsewhere = any(each.folder != scored.folder for each in request.datasets)
    wants_training = request.asked_settings or elsewhere or any(each is not None for each in options)
    if not wants_training and (file := _authors_file(plan.method, request.views, scored, plan.recipe.steps)):
        return Weights("released", file)
    return _stored_or_untrained(plan, "run")


def weights_to_restore(
    method: Method,
    views: Grid | None,
    settings: Mapping[str, Any],
    dataset: Dataset | None,
    workspace: Workspace,
) -> Path | None:
    """Return the weights that `restore` uses where none are given, or None if that is not clear.

    The order is that of `choose_weights`, without its trainings.
    """
    cards = workspace_cards(method, dataset, workspace)
    path = _only_kind(method, views, settings, cards)
    own_steps = cards[path].steps if path else 0
    if dataset and not settings and (released := _authors_file(method, views, dataset, own_steps)):
        return released
    if path and (change := weights_change(cards[path], method, [dataset] if dataset else [], workspace)):
        log.warning(f"Using {path}, although {change} since. `l3fbench train --force` renews it.")
    return path


def workspace_cards(method: Method, dataset: Dataset | None, workspace: Workspace) -> Cards:
    """Return all the method's stored weights that were trained on `dataset`, or on any if that is None."""
    cards = _stored_cards(method, workspace.baselines.glob(f"*/*/*{SUFFIX}"))
    return {path: card for path, card in cards.items() if not dataset or dataset.name in card.datasets}


def _stored_cards(method: Method, paths: Iterator[Path]) -> Cards:
    """The method's weights among `paths`. A user's other files are passed over, but a damaged one raises."""
    own_folder, names = file_name(method.name), tuple(f"{budget}-" for budget in get_args(Budget))
    named = (path for path in sorted(paths) if path.name.startswith(names))
    cards = {path: load_card(path) if path.parts[-3] == own_folder else read_card(path) for path in named}
    return {path: card for path, card in cards.items() if card and card.method == method.name}


def _longest(cards: Cards) -> Path | None:
    """The weights that trained longest and, of those, the ones with the lowest seed."""
    return max(cards, key=lambda path: (cards[path].steps, -cards[path].seed), default=None)


def _only_kind(method: Method, views: Grid | None, settings: Mapping[str, Any], cards: Cards) -> Path | None:
    """The longest of the weights that fit the parameters, or None if they differ in more than that."""
    free = method.network.inference_parameters if method.network else ()
    asked = {name: value for name, value in settings.items() if name not in free}

    def fits(parameters: Mapping[str, object]) -> bool:
        return hash_values({name: parameters.get(name) for name in asked}) == hash_values(asked)

    cards = {path: card for path, card in cards.items() if fits(card.parameters)}
    cards = {path: card for path, card in cards.items() if card.views == views} or cards
    kinds = {hash_values(c.name, c.datasets, c.views, c.settings, c.init_sha256) for c in cards.values()}
    return _longest(cards) if len(kinds) == 1 else None


def longest_stored(like: TrainingPlan) -> TrainingPlan:
    """The plan of the longest stored training with the settings and window of `like`, or else `like`."""
    cards = _stored_cards(like.method, like.folder.glob(f"*{SUFFIX}"))
    plans = {
        path: replace(
            like, asked_budget=card.recipe_name, asked_seed=card.seed, asked_steps=card.custom_steps
        )
        for path, card in cards.items()
        if like.asked_seed in (None, card.seed)
    }
    path = _longest({path: cards[path] for path, plan in plans.items() if plan.path == path})
    return like if path is None else plans[path]


def _asked_or_longest_stored(request: TrainingPlan) -> TrainingPlan:
    """A named row's own training, unless the same or a longer one is stored under another name."""
    plan = _planned_training(request)
    if request.name == request.method.name:
        return plan
    alike = request.workspace.baselines.glob(f"*/{plan.folder.name}/{plan.path.name}")
    others = [replace(plan, name=card.name) for card in _stored_cards(request.method, alike).values()]
    others.append(_planned_training(replace(request, name=request.method.name)))
    stored = [each for each in (plan, *others) if each.path.exists()]
    return max(stored, key=lambda each: each.recipe.steps, default=plan)


def _planned_training(request: TrainingPlan) -> TrainingPlan:
    """The training that was asked for or, without a budget and steps, the longest stored one like it."""
    if request.asked_budget is not None or request.steps is not None:
        return request
    chosen = longest_stored(request)
    # `train`'s default window serves a smaller one too, so that sharing views costs no long training.
    wider = longest_stored(replace(request, views=training_window(request.datasets)))
    only_wider_is_long = chosen.recipe.steps <= request.method.quick_steps < wider.recipe.steps
    if only_wider_is_long and covers(wider.views, request.views):
        chosen = wider
    cards = _stored_cards(request.method, request.folder.glob(f"*{SUFFIX}"))
    for path in (path for path, card in cards.items() if card.steps > chosen.recipe.steps):
        log.warning(
            f"Not using {path} ({cards[path].steps} steps), which has another window, seed or settings. "
            f"To use it, pass it with --weights {request.name}=FILE."
        )
    return chosen


def _authors_file(method: Method, views: Grid | None, scored: Dataset, own_steps: int) -> Path | None:
    """Return the authors' file for `scored` and `views`, unless the user's own weights trained for long."""
    release = releases_of(method.name).get(scored.manifest.published_as or "")
    if release is None or own_steps > method.quick_steps:
        return None
    window, margin = method.network.checkpoint_views if method.network else None, 2 * method.rings
    try:
        if window and views and not covers(window, views):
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


def _stored_or_untrained(plan: TrainingPlan, command: Literal["run", "train"]) -> Weights:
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
