"""`train`, `restore` and `measure`: use one method or metric without running a benchmark."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from l3fbench.benchmark.user_metrics import open_metric
from l3fbench.curation.findings import address
from l3fbench.curation.validation import validate
from l3fbench.curation.view_order import chosen_orientation, ordered_views, switches
from l3fbench.data.captures import require_outside_captures
from l3fbench.data.dataset import Dataset
from l3fbench.data.discover import Capture, list_captures
from l3fbench.data.index import open_dataset, open_datasets
from l3fbench.errors import L3FBenchError, UsageError
from l3fbench.formats.options import ReaderOptions, ReadOptions
from l3fbench.formats.reading import read_options, read_stored, read_unscaled
from l3fbench.formats.suffixes import is_array_file, is_image
from l3fbench.formats.view_names import numbered_series
from l3fbench.formats.writing import check_output, require_apart, write_field
from l3fbench.lightfield import Grid, LightField, StoredViews, checked_field, covers, grid_of, to_float
from l3fbench.methods.fitting import fit_model
from l3fbench.methods.registry import find_method
from l3fbench.methods.released import releases_of, weights_file
from l3fbench.methods.restorer import Model, restore_field
from l3fbench.methods.spec import Budget, Method, require_precision, split_settings
from l3fbench.metrics import measuring
from l3fbench.metrics.comparison import Comparison, NoValueError, Score, Subject
from l3fbench.progress import log, track
from l3fbench.reporting.figures.loss import save_loss_curve
from l3fbench.storage.workspace import PathLike, Workspace
from l3fbench.training.card import Card, load_card, readable_card_path
from l3fbench.training.config import (
    TrainingPlan,
    require_training_scenes,
    require_valid_options,
    training_window,
)
from l3fbench.training.logs import log_path, write_log
from l3fbench.training.processes import Processes
from l3fbench.training.weights import (
    given_or_pretrained,
    longest_stored,
    train_weights,
    weights_to_restore,
    workspace_cards,
)
from l3fbench.wording import grid_text, option_words


@dataclass(frozen=True)
class Trained:
    """The result of `train`: the weights file, its model card and its loss curve."""

    weights: Path
    card: Card
    # The card as JSON, and the loss curve as an image and as CSV.
    card_file: Path
    curve_file: Path
    log_file: Path


def train(
    method: str,
    dataset: PathLike | Sequence[PathLike],
    *,
    budget: Budget = "quick",
    steps: int | None = None,
    settings: Mapping[str, Any] | None = None,
    views: Grid | None = None,
    seed: int = 0,
    precision: str | None = None,
    device: str = "auto",
    name: str | None = None,
    init: PathLike | None = None,
    force: bool = False,
    root: PathLike = ".",
) -> Trained:
    """Train a network on the training split of one or more datasets, or resume an interrupted training.

    `steps` rescales the budget's training recipe to that many steps, and `settings` overrides fields of the
    recipe or parameters of the network. `views` is the central window, by default the one that `run` scores.
    `name` is the table row that the weights belong to, by default the method's name. Existing weights that
    are up to date are kept unless `force` is set. `init` is a checkpoint to fine-tune. `precision` is
    "fp32" or "bf16"; by default the paper budget takes fp32, and the quick one bf16 where that is native.
    Under `torchrun`, all processes share this one training.
    """
    workspace, processes = Workspace.at(root), Processes.of_torchrun()
    device = processes.join(device)
    with processes.first_goes_first():
        entry = find_method(method, workspace)
        datasets = open_datasets(dataset, workspace)
        window = (views[0], views[1]) if views else training_window(datasets)
        first = None if init is None else weights_file(method, init, datasets[0].name)
        options = settings or {}, budget, steps, seed, precision, device, first
        plan = TrainingPlan(entry, name or entry.name, datasets, workspace, window, *options)
        require_valid_options(plan)
        if precision == "bf16" != plan.precision:
            raise UsageError(f"The recipe of {method} has mixed_precision=false, which rules out bf16.")
        require_training_scenes(plan)
        for each in plan.datasets:
            validate(each, "train", across_views=entry.reads_several_views(window))
            if each.scenes("val"):
                validate(each, "val", across_views=entry.reads_several_views(window))
    weights = train_weights(plan, force=force, processes=processes)

    card, curve_file = load_card(weights), weights.with_suffix(".png")
    trained = Trained(weights, card, readable_card_path(weights), curve_file, log_path(weights))
    if not processes.is_first:
        return trained
    save_loss_curve(card, curve_file)
    write_log(weights, card.curve)
    same_settings = TrainingPlan(entry, plan.name, datasets, workspace, window, plan.settings)
    preferred = longest_stored(same_settings).path
    if init is not None:
        log.info(f"`run` scores fine-tuned weights only when given them: --weights {method}={weights}")
    elif preferred != weights:
        log.info(f"Unless it is given these weights, `run` uses {preferred}, which trained at least as long.")
    return trained


def restore(
    dark: PathLike | StoredViews,
    output: PathLike | None = None,
    *,
    method: str,
    weights: PathLike | None = None,
    dataset: PathLike | None = None,
    views: Grid | None = None,
    settings: Mapping[str, Any] | None = None,
    precision: str = "fp32",
    device: str = "auto",
    transpose: bool = False,
    flip_rows: bool = False,
    flip_columns: bool = False,
    serpentine: str | None = None,
    root: PathLike = ".",
    **reading: Unpack[ReaderOptions],
) -> LightField | list[Path]:
    """Restore a dark light field, given as a path or a (row, column, y, x, RGB) array.

    `views` is the central window to restore: by default the one that the weights were trained for, else every
    view. `dataset` is the dataset that a gain is fitted on, or that the stored weights were trained on;
    nothing is trained here. Returns (row, column, y, x, RGB) float32 in [0, 1], and also writes it to
    `output` if that is given. A folder of scenes is restored into the folder `output`, a file for each
    scene, and those files are returned.

    `weights` is a file, or "authors" for the one that the authors released.
    `transpose` to `serpentine` correct the order of views, as for `orient`; the result is in the new order.
    """
    workspace = Workspace.at(root)
    require_precision(precision)
    options = read_options(reading)
    entry = find_method(method, workspace)
    if entry.network is None and weights is not None:
        raise UsageError(f"{method} is not a network, so it takes no weights.")
    parameters, recipe_changes = split_settings(entry, settings or {})
    if recipe_changes:
        raise UsageError(f"{', '.join(recipe_changes)} is for `l3fbench train`.")
    target = None if output is None else Path(output).expanduser()
    train_sets = [] if dataset is None else [open_dataset(dataset, workspace)]
    if target is not None:
        check_output(target)
        require_outside_captures(target, workspace, train_sets)
    orientation = chosen_orientation(transpose, flip_rows, flip_columns, serpentine)

    def read(source: Path | StoredViews, index: int | None = None) -> StoredViews:
        if isinstance(source, Path):
            label, capture = str(source), read_stored(source, replace(options, index=index), ask=True).views
        else:
            label, capture = "The input", checked_field(source)
        capture = (
            ordered_views(label, capture, orientation) if entry.uses_parallax else orientation.apply(capture)
        )
        if views is not None and not covers(grid_of(capture), views):
            raise L3FBenchError(f"{label} has {grid_text(grid_of(capture))} views, not {grid_text(views)}.")
        return capture

    source, scenes = dark if isinstance(dark, np.ndarray) else Path(dark).expanduser(), []
    if isinstance(source, Path) and target is not None:
        require_apart(source, target)
        scenes = _scenes_in(source, target, options)
    capture = read(scenes[0].path, scenes[0].index) if scenes else read(source)
    file = None
    if entry.network is not None:
        own, scored = {name: parameters[name] for name in settings or {}}, next(iter(train_sets), None)
        if given := given_or_pretrained(entry, weights, scored):
            file = given.path
        elif file := weights_to_restore(entry, views, own, scored, workspace):
            log.info(f"Using {file}")
        else:
            chosen = {"method": method, "views": views and grid_text(views), **options.as_text()}
            chosen |= {"precision": precision} if precision != "fp32" else {}
            chosen |= {"device": device} if device != "auto" else {}
            call = None if isinstance(dark, np.ndarray) or output is None else [dark, output]
            words = call and ["restore", *call, *option_words(chosen), *switches(orientation)]
            raise _ask_for_weights(entry, views, own, scored, words, workspace)
        # A file of weights holds the parameters that the user did not set.
        parameters = own if file else parameters
    parameters = fit_model(Model(entry, views or grid_of(capture), parameters, file), train_sets, device)

    def restore_one(capture: StoredViews, path: Path | None) -> LightField:
        model = Model(entry, views or grid_of(capture), parameters, file, precision)
        restoration = restore_field(model, capture, device, trained_window=views is None)
        for name, value in restoration.measurements.items():
            log.info(f"{name.capitalize()}: {value:.3g}")
        if path is not None:
            write_field(path, restoration.views)
        return restoration.views

    if not scenes or target is None:
        return restore_one(capture, target)
    # Arrays stay unrounded, and a JPEG would lose detail.
    paths = [target / f"{each.name}{'.npy' if is_array_file(each.path) else '.png'}" for each in scenes]
    for scene, path in track(list(zip(scenes, paths, strict=True)), "Restoring"):
        restore_one(capture if scene is scenes[0] else read(scene.path, scene.index), path)
    return paths


def _scenes_in(source: Path, target: Path, options: ReadOptions) -> list[Capture]:
    """The scenes of a folder that is to be restored into a folder. Empty if `source` is one light field."""
    if not source.is_dir() or is_image(target) or is_array_file(target):
        return []
    series = max(numbered_series(source).values(), key=len, default=[])
    if options.layout is None and len(series) > 1:
        # Numbered images are views, unless they are mosaics.
        try:
            if grid_of(read_unscaled(series[0], ReadOptions()).views) == (1, 1):
                return []
        except L3FBenchError:
            return []
    return [each for each in list_captures(source, options) if each.path != source]


def _ask_for_weights(
    method: Method,
    views: Grid | None,
    settings: Mapping[str, Any],
    dataset: Dataset | None,
    call: Sequence[PathLike] | None,
    workspace: Workspace,
) -> UsageError:
    """The error that offers a command for each of the stored weights, and one to train new ones.

    `call` has the arguments of this `restore`, unless only Python can make it.
    """

    def command(words: Sequence[PathLike], **options: object) -> str:
        root = None if workspace == Workspace.at(".") else workspace.root
        return shlex.join(["l3fbench", *map(str, words), *option_words(options | {"root": root})])

    free = method.network.inference_parameters if method.network else ()
    kept = {name: value for name, value in settings.items() if name in free}
    cards, choices = workspace_cards(method, dataset, workspace), ""
    for file, card in cards.items():
        choice = command(call, weights=file, set=kept) if call else f"weights={str(file)!r}"
        choices += f"\n  # {card.summary}\n  {choice}"
    name, window = address(dataset) if dataset else "DATASET", views and grid_text(views)
    training = command(["train", method.name], dataset=name, views=window, set=settings)
    if cards:
        problem = f"It is not clear which weights of {method.name} are meant. Choose:{choices}"
        return UsageError(f"{problem}\nOr train new ones:\n  {training}")
    problem = f"{method.name} has no weights trained {f'on {dataset.name}' if dataset else 'here'}."
    released = ", or --weights authors" * bool(releases_of(method.name))
    return UsageError(f"{problem} It needs --weights FILE{released}, or a training:\n  {training}")


def measure(
    metric: str, restored: StoredViews, reference: StoredViews | None = None, *, root: PathLike = "."
) -> Score:
    """Compute a metric on (row, column, y, x, RGB) light fields: uint8, uint16, or floats in [0, 1].

    Returns a `Score` with `.value` and `.per_view`.
    """
    entry = open_metric(metric, Workspace.at(root))
    if reference is not None and np.shape(reference) != np.shape(restored):
        raise UsageError(f"The shapes differ: {np.shape(restored)} and {np.shape(reference)}.")
    truth = None if reference is None else Subject(to_float(checked_field(reference)))
    try:
        return measuring.measure(entry, Comparison(Subject(to_float(checked_field(restored))), truth))
    except NoValueError as reason:
        raise L3FBenchError(f"{entry.name} has no value here: {reason}") from None
