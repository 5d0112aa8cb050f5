"""The 4D CNN's colour step, and the fit of its p and lambda, which the paper does not give."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from scipy.special import expit

from l3fbench.errors import UsageError, unknown_choice
from l3fbench.lightfield import LightField, Window, central_views, grey, grid_of, take_views
from l3fbench.methods.inference.adapter import restore_with_network
from l3fbench.methods.networks.checkpoints import LoadedNetwork
from l3fbench.methods.spec import Method

# Readings of equation 4: scale by the dark image's luminance (as printed), by the network's, or skip it.
READINGS = ("printed", "network", "none")
# Avoids division by zero on black pixels and empty channels.
TINY = 1e-6
SATURATIONS = (0.4, 0.55, 0.7, 0.85, 1.0, 1.15)
STEEPNESSES = (0.0, 1.0, 3.0, 10.0, 30.0, 100.0)
# Whole scenes would take minutes each. The step reads a scene's means, so the crops are spread over it.
_CROPS, _CROP_SIDE = 4, 24


@dataclass(frozen=True)
class ColourCompensation:
    """The paper's colour post-processing. `saturation` is its p and `steepness` its lambda.

    Both apply to image values in [0, 1].
    """

    reading: str
    saturation: float
    steepness: float

    @classmethod
    def of(cls, colour: str, saturation: float | None, steepness: float | None) -> "ColourCompensation":
        """Build the step from parameters that may be None. `auto` turns it off unless a value is set."""
        if colour == "auto":
            colour = "none" if saturation is None and steepness is None else "network"
        return cls(
            colour, 0.85 if saturation is None else saturation, 1.0 if steepness is None else steepness
        )

    def __post_init__(self) -> None:
        if self.reading not in READINGS:
            raise unknown_choice("colour", self.reading, ("auto", *READINGS))
        if not (0 <= self.saturation <= 10 and 0 <= self.steepness < float("inf")):
            raise UsageError("saturation must be from 0 to 10, and steepness must be finite and at least 0.")

    def apply(self, restored: LightField, dark: LightField) -> None:
        """Compensate `restored` in place, using means and maxima over all views to keep them consistent."""
        if self.reading == "none":
            return
        np.clip(restored, 0, 1, out=restored)
        positions = list(np.ndindex(restored.shape[:2]))
        means = np.mean([restored[at].mean(axis=(0, 1), dtype=np.float64) for at in positions], axis=0)
        maxima = restored.max(axis=(0, 1, 2, 3))
        ratios = means.max() / np.maximum(means, TINY) - 1
        for at in positions:
            view = restored[at]
            compensated = view + ratios * (1 - expit(self.steepness * (view - means))) * maxima
            luminance = np.maximum(grey(view), TINY)[..., None]
            target = grey(dark[at])[..., None] if self.reading == "printed" else luminance
            restored[at] = (compensated / luminance) ** self.saturation * target


def _crops(field: LightField) -> LightField:
    """Return a mosaic of evenly spread crops of each view."""
    for axis in (2, 3):
        if field.shape[axis] > _CROPS * _CROP_SIDE:
            centres = (np.arange(_CROPS) + 0.5) * field.shape[axis] / _CROPS
            starts = (centres - _CROP_SIDE / 2).astype(int)
            field = field.take((starts[:, None] + np.arange(_CROP_SIDE)).ravel(), axis)
    return field


def best_step(
    scenes: Iterable[tuple[LightField, LightField, LightField]], parameters: dict[str, Any]
) -> ColourCompensation:
    """Return the colour step with the best mean PSNR on (dark, network output, reference) scenes.

    Values that `parameters` set are kept. Turning the step off is a candidate only if they set none.
    """
    colour, saturation, steepness = (parameters[name] for name in ("colour", "saturation", "steepness"))
    steps = [ColourCompensation.of(colour, saturation, steepness)] + [
        ColourCompensation("network" if colour == "auto" else colour, *values)
        for values in product(
            SATURATIONS if saturation is None else [saturation],
            STEEPNESSES if steepness is None else [steepness],
        )
    ]
    log_errors = np.zeros(len(steps))
    for dark, restored, reference in scenes:
        for index, step in enumerate(steps):
            compensated = restored.copy()
            step.apply(compensated, dark)
            log_errors[index] += np.log(np.mean((compensated.clip(0, 1) - reference) ** 2) + 1e-10)
    return steps[int(log_errors.argmin())]


def fit_colour_step(
    method: Method, loaded: LoadedNetwork, pairs: Iterable[tuple[LightField, LightField]], device: str
) -> dict[str, Any]:
    """Fit `colour`, `saturation` and `steepness` to these weights. Without pairs, `auto` becomes `none`."""
    module: Any = loaded.module
    if module.compensation.reading == loaded.parameters["colour"] == "none":
        return {}
    module.compensation = replace(module.compensation, reading="none")

    def scene(dark: LightField, reference: LightField) -> tuple[LightField, LightField, LightField]:
        dark = _crops(take_views(dark, Window.central(grid_of(dark), module.block)))
        restored, _ = restore_with_network(method, loaded, dark, device=device)
        return central_views(dark, 1), central_views(restored, 1), _crops(central_views(reference, 1))

    step = best_step((scene(*pair) for pair in pairs), loaded.parameters)
    if step.reading == "none":
        return {"colour": "none"}
    return {"colour": step.reading, "saturation": step.saturation, "steepness": step.steepness}
