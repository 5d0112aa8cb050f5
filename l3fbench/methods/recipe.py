"""The recipe: the settings with which a network is trained."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from l3fbench.errors import UsageError


@dataclass(frozen=True)
class Recipe:
    """Training hyperparameters. The defaults suit a small network.

    A setting named `*_share` is a fraction, so a schedule scales with `steps`. A new field's default must
    keep the earlier behaviour, because stored recipes without the field get that default.
    """

    steps: int = 500
    # Patch size in pixels, and patches per step.
    patch: int = 48
    batch: int = 4

    learning_rate: float = 1e-3
    optimizer: Literal["adam", "adamw"] = "adam"
    weight_decay: float = 0.0
    # The largest norm of all gradients together; 0 leaves them unclipped.
    gradient_clip: float = 0.0
    # decay: a short warm-up, then linear decay to zero. one-cycle: PyTorch's, peaking at `learning_rate`.
    # authors: the `rate` of the network's phases.
    schedule: Literal["constant", "decay", "cosine", "one-cycle", "step", "authors"] = "decay"
    # Where the cosine ends.
    min_learning_rate: float = 0.0
    # The step schedule multiplies the rate by `step_factor` after each such fraction of the steps.
    step_share: float = 0.25
    step_factor: float = 0.5
    # Adam's second-moment decay. The usual 0.999 averages over more steps than a short run has.
    adam_beta2: float = 0.95
    # gain: initialise the network to multiply by the data's gain, and scale the learning rates to match.
    start: Literal["default", "gain"] = "default"
    # Allow bf16, which the quick budget then uses on devices that support it. The weights stay float32.
    mixed_precision: bool = True

    l1_weight: float = 1.0
    # The L1 weight is multiplied by this during the first `early_share` of the steps.
    early_l1_factor: float = 1.0
    early_share: float = 0.2
    mse_weight: float = 0.0
    ssim_weight: float = 0.0
    contextual_weight: float = 0.0
    perceptual_weight: float = 0.0
    vgg: Literal["vgg19", "vgg16"] = "vgg19"
    # Weight of the L1 penalty on the network's parameters.
    weight_penalty: float = 0.0

    flips: bool = True
    colour_permutation: bool = False
    # Target brightness and colour: those of the reference, or of the dark scene times the gain. auto uses the
    # reference if each training scene's tone can be predicted from the other scenes.
    tone: Literal["reference", "gain", "auto"] = "reference"
    # Fraction of the scenes to validate on. What the val split lacks of it is held out of the training split.
    validation_share: float = 0.0
    # Steps between validations; 0 chooses them from `steps`.
    validation_interval: int = 0
    # The weights to store: those of the last step, or those with the highest validation PSNR.
    keep: Literal["last", "best"] = "last"

    # The switches that only this network's hooks apply. Each can be read as an attribute, like a field.
    own: Mapping[str, Any] = field(default_factory=dict, hash=False)

    @classmethod
    def of(cls, flat: Mapping[str, Any]) -> "Recipe":
        """Build a recipe from named values. A name that is not a field becomes one of its own switches."""
        shared = {name: value for name, value in flat.items() if name in FIELD_TYPES}
        return cls(**shared, own={name: value for name, value in flat.items() if name not in shared})

    def flat(self) -> dict[str, Any]:
        """Return the fields and the own switches in one dict."""
        return {name: getattr(self, name) for name in FIELD_TYPES} | dict(self.own)

    def with_changes(self, **changes: Any) -> "Recipe":
        return Recipe.of(self.flat() | changes)

    def __getattr__(self, name: str) -> Any:
        # Through `vars`, because unpickling asks for attributes before `own` exists.
        own = vars(self).get("own", {})
        if name not in own:
            raise AttributeError(f"The recipe has no '{name}'. Declare your own switch in QUICK_RECIPE.")
        return own[name]

    def __post_init__(self) -> None:
        for name, value in self.flat().items():
            kind = FIELD_TYPES.get(name, type(value))
            if name in self.own and kind not in (bool, int, float, str):
                raise UsageError(f"The switch {name} must be a number, a string, True or False.")
            if kind not in (int, float):
                continue
            least = 1 if name in ("steps", "patch", "batch") else 0
            if not (math.isfinite(value) and value >= least):
                raise UsageError(f"{name} must be a number of at least {least}, not {value}.")
            if (name.endswith("_share") or name == "adam_beta2") and value >= 1:
                raise UsageError(f"{name} must be below 1, not {value}.")
            if name in ("learning_rate", "step_share", "step_factor") and not value:
                raise UsageError(f"{name} must be above 0.")
        if self.min_learning_rate > self.learning_rate:
            raise UsageError("min_learning_rate must not be above learning_rate.")
        if not any(getattr(self, name) for name in _LOSS_WEIGHTS):
            raise UsageError(f"One of {', '.join(_LOSS_WEIGHTS)} must be above 0.")


FIELD_TYPES: dict[str, Any] = {each.name: each.type for each in fields(Recipe) if each.name != "own"}
_LOSS_WEIGHTS = ("l1_weight", "mse_weight", "ssim_weight", "contextual_weight", "perceptual_weight")
# The fields that `training_step` replaces.
LOSS_SETTINGS = (*_LOSS_WEIGHTS, "early_l1_factor", "early_share", "vgg")
# The fields that belong to one schedule.
SCHEDULE_SETTINGS = {"min_learning_rate": "cosine", "step_share": "step", "step_factor": "step"}
# The fields that `configure_optimizers` replaces.
OPTIMISER_SETTINGS = (
    "learning_rate",
    "optimizer",
    "weight_decay",
    "adam_beta2",
    "schedule",
    *SCHEDULE_SETTINGS,
)


def deciding_fields(flat: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values of a flat recipe that bear on the weights and differ from the defaults.

    A network's own switch at 0 or False counts as absent.
    """
    defaults = Recipe().flat()
    deciding = {name: value for name, value in flat.items() if value != defaults.get(name, 0)}
    if "keep" not in deciding:
        # Validation changes the weights only where it chooses among them.
        deciding.pop("validation_interval", None)
    return deciding
