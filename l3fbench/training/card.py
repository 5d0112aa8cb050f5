"""The card: how a file of weights was made. It is stored inside the file, and readably beside it."""

import json
from pathlib import Path
from typing import Literal

from pydantic import JsonValue, ValidationError
from safetensors import SafetensorError, safe_open

from l3fbench.errors import L3FBenchError
from l3fbench.lightfield import Grid
from l3fbench.methods.spec import Budget
from l3fbench.storage.atomic import write_text
from l3fbench.storage.migration import migrate_card
from l3fbench.storage.records import Record, describe_invalid
from l3fbench.wording import grid_text


class SeenScene(Record):
    dataset: str
    scene: str
    dark_sha256: str
    reference_sha256: str
    # The array in the reference's file, where a file holds several.
    key: str | None
    # A hash of both files and of how they are read.
    content: str
    # Validated on, and given no gradient. Unlike a val scene, a held-out training scene still fits the gain.
    held_out: bool

    @property
    def reference_id(self) -> str:
        return f"{self.reference_sha256} {self.key or ''}".strip()


class CurvePoint(Record):
    step: int
    phase: str
    # The mean since the previous point.
    loss: float
    # Means over the whole validation scenes; None at the steps between validations.
    validation_psnr: float | None
    validation_ssim: float | None = None
    # The same mean for each named term of the loss.
    terms: dict[str, float] = {}


class Card(Record):
    format_version: Literal[3] = 3
    method: str
    name: str
    # custom is `recipe_name` with another number of steps.
    budget: Literal["quick", "paper", "custom"]
    recipe_name: Budget
    steps: int
    short: bool
    seed: int
    views: Grid
    # What was set apart from the defaults, in parameters and recipe.
    settings: dict[str, JsonValue]
    recipe: dict[str, JsonValue]
    datasets: tuple[str, ...]
    scenes: tuple[SeenScene, ...]
    # What a user's network used while it trained; see `results.inputs`.
    inputs: dict[str, str]

    parameters: dict[str, JsonValue]
    # The recipe's patch, fitted to the scenes and to the network.
    patch: int
    # The factor that the network's first weights multiplied by, if the recipe's start is `gain`.
    start_gain: float | None
    # The datasets whose references gave detail only, and the gain the tone.
    tone_from_gain: tuple[str, ...]
    # The hub name and hash of the network behind the recipe's contextual or perceptual loss.
    features: dict[str, str] | None
    environment: dict[str, str]
    curve: tuple[CurvePoint, ...]
    # A small grey image of each scene that the weights saw, by its reference's hash and key. Scoring compares
    # them with the test scenes.
    thumbnails: dict[str, str] = {}

    # For fine-tuned weights: the hash of the first weights, and the scenes that they and their forebears saw.
    init_sha256: str | None = None
    inherited: tuple[SeenScene, ...] = ()
    # Some of those weights had no card, so `inherited` may be incomplete.
    unrecorded_start: bool = False
    # If the earliest were their authors' released ones: what those were trained on.
    authors_trained_on: str | None = None

    val_scenes: tuple[SeenScene, ...] = ()
    # False where the curve's validation PSNR is of patches.
    validated_whole: bool = False
    # The step that the weights are from, if validation chose it.
    best_step: int | None = None

    @property
    def seen(self) -> tuple[SeenScene, ...]:
        """Every scene that the weights can depend on."""
        return (*self.scenes, *self.val_scenes, *self.inherited)

    @property
    def summary(self) -> str:
        """What tells these weights from the method's others."""
        settings = [f"{name}={value}" for name, value in self.settings.items()] or ["default settings"]
        trained = f"{self.name} on {'+'.join(self.datasets)}{', fine-tuned' if self.init_sha256 else ''}"
        views = f"{grid_text(self.views)} views"
        return ", ".join([trained, *settings, views, f"{self.steps} steps", f"seed {self.seed}"])

    @property
    def custom_steps(self) -> int | None:
        """The steps, if they were not the recipe's own."""
        return self.steps if self.budget == "custom" else None

    @property
    def precision(self) -> str:
        return self.environment["precision"]


def read_card(weights: Path) -> Card | None:
    """The card inside a file of weights, read without torch; None if `train` did not write the file."""
    try:
        with safe_open(weights, "numpy") as file:
            card = json.loads((file.metadata() or {}).get("l3fbench", "{}")).get("card")
        return Card.model_validate(migrate_card(card)) if card else None
    except SafetensorError:
        return None
    except ValidationError as error:
        raise describe_invalid(weights, error) from None


def load_card(weights: Path) -> Card:
    """The card of weights that must have one."""
    if (card := read_card(weights)) is None:
        raise L3FBenchError(f"{weights} is damaged, or was not written by `l3fbench train`. Move it away.")
    return card


def readable_card_path(weights: Path) -> Path:
    return weights.with_suffix(".json")


def write_readable_card(weights: Path, card: Card, seconds: float, waiting_seconds: float) -> None:
    """Only this copy has the timings, so that equal training gives files of weights with equal hashes."""
    content = card.model_dump(mode="json", exclude={"thumbnails"})
    content["timing"] = {
        "seconds": round(seconds, 2),
        "share_waiting_for_data": round(waiting_seconds / seconds, 4),
    }
    content["curve"] = content.pop("curve")
    write_text(readable_card_path(weights), json.dumps(content, indent=2) + "\n")
