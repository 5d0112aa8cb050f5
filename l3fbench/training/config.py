"""What is to be trained, on which scenes, and the name of the file that will hold it."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, get_args

from l3fbench.curation.leakage import confirm_command, find_copies, find_overlaps, identify
from l3fbench.data.dataset import Dataset
from l3fbench.data.manifest import Scene, Split
from l3fbench.errors import L3FBenchError, UsageError, unknown_choice
from l3fbench.lightfield import Grid, default_window
from l3fbench.methods.recipe import Recipe, deciding_fields
from l3fbench.methods.released import identify_release
from l3fbench.methods.spec import Budget, Method, require_precision, split_settings
from l3fbench.storage.hashing import hash_file, hash_values
from l3fbench.storage.workspace import Workspace
from l3fbench.training.card import SeenScene, read_card

SUFFIX = ".safetensors"


def authors_trained_on(weights: Path) -> str | None:
    """What these weights, or those that they were fine-tuned from, learnt from at their authors'."""
    if (card := read_card(weights)) is not None:
        return card.authors_trained_on
    release = identify_release(weights)
    return release.trained_on if release else None


@dataclass
class TrainingPlan:
    """One training: the options as the user gave them, and all that follows from them. No image is read."""

    method: Method
    # The row that the weights belong to.
    name: str
    datasets: Sequence[Dataset]
    workspace: Workspace
    # The window of views to restore.
    views: Grid
    # Parameters of the network, and fields of the recipe.
    asked_settings: Mapping[str, Any] = field(default_factory=dict)
    asked_budget: Budget | None = None
    asked_steps: int | None = None
    asked_seed: int | None = None
    # None: as the budget says. Like the device, it is no part of the weights' name.
    asked_precision: str | None = None
    device: str = "auto"
    # A checkpoint to fine-tune.
    init: Path | None = None

    def __post_init__(self) -> None:
        if self.method.network is None:
            raise UsageError(f"{self.method.name} is not a network, so there is nothing to train.")
        if self.init and not self.init.is_file():
            raise UsageError(f"--init needs a file of weights, and {self.init} is none.")
        self.network = self.method.network
        self.datasets = sorted({each.folder: each for each in self.datasets}.values(), key=lambda d: d.name)
        self.recipe_name: Budget = self.asked_budget or "quick"
        self.seed = self.asked_seed or 0

        # The checkpoint has a card only if `train` wrote it.
        self.init_card = read_card(self.init) if self.init else None
        self.init_sha256 = hash_file(self.init) if self.init else None
        earlier = self.init_card.settings if self.init_card else {}
        kept = {name: value for name, value in earlier.items() if name in self.method.parameters}
        # Parameters that are None are still to be fitted.
        self.parameters, self.recipe_changes = split_settings(self.method, {**kept, **self.asked_settings})
        if "steps" in self.recipe_changes and self.asked_steps is not None:
            raise UsageError(
                f"The steps of {self.method.name} are given twice: with --steps, and as a setting."
            )
        # None leaves the recipe's own.
        self.steps: int | None = self.recipe_changes.pop("steps", self.asked_steps)
        self._unchanged_recipe = self.network.recipes.get(self.recipe_name, Recipe())
        length = {} if self.steps is None else {"steps": self.steps}
        self.recipe = self._unchanged_recipe.with_changes(**self.recipe_changes, **length)

    @property
    def folder(self) -> Path:
        return self.workspace.weights_folder(self.name, "+".join(each.name for each in self.datasets))

    @property
    def budget(self) -> Literal["quick", "paper", "custom"]:
        return self.recipe_name if self.recipe.steps == self._unchanged_recipe.steps else "custom"

    @property
    def short(self) -> bool:
        """Fewer steps than the published recipe or, where there is none, no more than the quick one."""
        paper = self.network.recipes.get("paper")
        return self.recipe.steps < paper.steps if paper else self.recipe.steps <= self.method.quick_steps

    @property
    def precision(self) -> str | None:
        """None leaves it to the device: bf16 where that is native."""
        if not self.recipe.mixed_precision:
            return "fp32"
        # The published recipes are in float32.
        exact = self.recipe_name == "paper" and "mixed_precision" not in self.recipe_changes
        return self.asked_precision or ("fp32" if exact else None)

    @property
    def settings(self) -> dict[str, Any]:
        """All that the user changed and that bears on training, as a card holds it."""
        changed = {key: each for key, each in self.parameters.items() if each != self.method.parameters[key]}
        # Spelling out a recipe's own value must not cost a second training.
        own = self._unchanged_recipe.flat()
        changed |= {
            name: value
            for name, value in self.recipe_changes.items()
            if value != own.get(name) and (name != "validation_interval" or self.recipe.keep == "best")
        }
        return self.as_on_card(changed)

    def as_on_card(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return named values as JSON holds them, without the parameters that only inference uses."""
        trained = {key: each for key, each in values.items() if key not in self.network.inference_parameters}
        return json.loads(json.dumps(trained))

    @property
    def path(self) -> Path:
        parts = [self.recipe_name, f"{self.views[0]}x{self.views[1]}"]
        if self.budget == "custom":
            parts.append(f"{self.recipe.steps}steps")
        if self.seed:
            parts.append(f"seed{self.seed}")
        if self.init_sha256:
            parts.append(f"from{self.init_sha256[:10]}")
        if self.settings or self.name != self.method.name:
            parts.append(hash_values(self.method.name, self.settings)[:10])
        return self.folder / ("-".join(parts) + SUFFIX)

    @cached_property
    def pairs(self) -> list[tuple[Dataset, Scene]]:
        """The scenes of the training split."""
        return [(dataset, scene) for dataset in self.datasets for scene in sorted_pairs(dataset, "train")]

    @cached_property
    def val_pairs(self) -> list[tuple[Dataset, Scene]]:
        return [(dataset, scene) for dataset in self.datasets for scene in sorted_pairs(dataset, "val")]

    @cached_property
    def scenes(self) -> tuple[SeenScene, ...]:
        """The card's entries for `pairs`."""
        # By name, so that one scene at several light levels is held out at all of them, whatever the seed.
        names = sorted({scene.take_group for _, scene in self.pairs}, key=hash_values)
        in_val = len({scene.take_group for _, scene in self.val_pairs})
        wanted = math.ceil(round(self.recipe.validation_share * (len(names) + in_val), 9))
        held_out = names[: max(0, min(wanted - in_val, len(names) - 1))]
        return tuple(seen_scene(owner, scene, scene.take_group in held_out) for owner, scene in self.pairs)

    @cached_property
    def val_scenes(self) -> tuple[SeenScene, ...]:
        """The card's entries for `val_pairs`."""
        return tuple(seen_scene(dataset, scene, held_out=True) for dataset, scene in self.val_pairs)

    @property
    def validation_pairs(self) -> list[tuple[Dataset, Scene]]:
        """All that is validated on: the val split, and the training scenes that are held out."""
        held_out = [pair for pair, seen in zip(self.pairs, self.scenes, strict=True) if seen.held_out]
        return self.val_pairs + held_out

    @property
    def fingerprint(self) -> str:
        """A hash of all that an interrupted training must share with the one that continues it."""
        scenes = [scene.model_dump() for scene in (*self.scenes, *self.val_scenes)]
        recipe = deciding_fields(self.recipe.flat())
        return hash_values(self.path.name, recipe, scenes)


def sorted_pairs(dataset: Dataset, split: Split) -> list[Scene]:
    """The scenes of `split` that have a reference, in an order that does not depend on the manifest's."""
    return sorted((scene for scene in dataset.scenes(split) if scene.reference), key=lambda scene: scene.name)


def seen_scene(dataset: Dataset, scene: Scene, held_out: bool = False) -> SeenScene:
    """Return a card's entry for a scene. Raises if its files have changed since they were ingested."""
    reference = dataset.source(scene, "reference")
    sources = scene.dark, reference
    for source in sources:
        # Finished weights stay usable where the training files have been put away.
        if dataset.path(source).exists():
            dataset.verified_path(source)
    return SeenScene(
        dataset=dataset.name,
        scene=scene.name,
        dark_sha256=scene.dark.sha256,
        reference_sha256=reference.sha256,
        key=reference.options.key,
        content=scene.content_key(*sources),
        held_out=held_out,
    )


def training_window(datasets: Sequence[Dataset]) -> Grid:
    """The default window of views that all the datasets have."""
    return default_window((min(each.grid[0] for each in datasets), min(each.grid[1] for each in datasets)))


def require_window(dataset: Dataset, views: Grid) -> None:
    rows, columns = dataset.grid
    if not (1 <= views[0] <= rows and 1 <= views[1] <= columns):
        raise UsageError(f"{dataset.name} has {rows}x{columns} views, and no {views[0]}x{views[1]} window.")


def require_valid_options(plan: TrainingPlan) -> None:
    """Raise `UsageError` for an option that the method or the datasets cannot meet."""
    budget, name = plan.asked_budget, plan.method.name
    if budget is not None and budget not in get_args(Budget):
        raise unknown_choice("budget", budget, get_args(Budget))
    if budget == "paper" and budget not in plan.network.recipes:
        raise UsageError(f"{name} has no paper recipe. Give it one, or lengthen its own with --steps.")
    if plan.asked_precision is not None:
        require_precision(plan.asked_precision)
    if not 0 <= plan.seed < 2**63:
        raise UsageError(f"A seed is a whole number from 0 to 2^63 - 1, not {plan.seed}.")
    for dataset in plan.datasets:
        require_window(dataset, plan.views)
    if plan.init and "start" in plan.recipe_changes:
        raise UsageError("start would have no effect, as --init gives the first weights. Leave it out.")


def require_training_scenes(plan: TrainingPlan) -> None:
    for dataset in plan.datasets:
        if not any(owner is dataset for owner, _ in plan.pairs):
            raise L3FBenchError(
                f"{dataset.name} has no training scenes with references, so {plan.name} cannot be trained on "
                "it. Make a training split by naming the test scenes (`l3fbench ingest ... --test a,b`), "
                f"or pass weights that were trained elsewhere (`--weights {plan.name}=FILE`)."
            )
    keeps_best = plan.recipe.keep == "best"
    if (keeps_best or plan.recipe_changes.get("validation_interval")) and not plan.validation_pairs:
        raise UsageError(
            f"{'keep=best' if keeps_best else 'validation_interval'} needs scenes to validate {plan.name} "
            "on, and test scenes never serve for that. Move some with `l3fbench split "
            f"{plan.datasets[0].name} val SCENE`, or hold some out with --set validation_share=0.1."
        )
    train = [identify(*pair, read=False) for pair in plan.pairs]
    val = [identify(*pair, read=False) for pair in plan.val_pairs]
    for copy, original in find_copies(val, train):
        raise L3FBenchError(
            f"Cannot train {plan.name}: the validation scene '{copy.name}' of {copy.dataset} is the training "
            f"scene '{original.name}' of {original.dataset}. Give both the same split with `l3fbench split`."
        )
    for dataset in plan.datasets:
        for leak in (each for each in find_overlaps(dataset, train + val, read=False) if each.is_leak):
            raise L3FBenchError(
                f"Cannot train {plan.name}: '{leak.test}' of {dataset.name} is a test scene, and its files "
                "are among the training or validation scenes too. Give it the same split in every dataset, "
                f"or accept that with {confirm_command(dataset, leak)}."
            )
