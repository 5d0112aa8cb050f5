"""What the specs of the built-in networks share. No spec imports PyTorch."""

from dataclasses import fields
from typing import Any

from l3fbench.methods.recipe import Recipe
from l3fbench.methods.spec import Method, Network

FOR_RGB = "Takes RGB, not raw, times a gain fitted on the training split."

QUICK = Recipe(learning_rate=3e-4, start="gain", ssim_weight=0.5, tone="auto")
PAPER = Recipe(steps=100_000, learning_rate=1e-4, schedule="constant", adam_beta2=0.999, validation_share=0.1)
# Lamba et al. 2021, section VI-A. They trained L3Fnet and its single-frame baselines with the same loss.
LAMBA_PAPER = PAPER.with_changes(
    patch=180,
    batch=12,
    early_l1_factor=5.0,
    contextual_weight=0.1,
    weight_penalty=1e-6,
    colour_permutation=True,
)


def network_spec(name: str, *, quick: Recipe, paper: Recipe, **given: Any) -> Method:
    """Return a built-in network's spec, `given` any fields of `Method` and `Network`.

    Code is named as "module:name" within this package. A parameter `gain` is fitted on the training split.
    """
    for code in given.keys() & {"build", "infer", "fit_inference"}:
        given[code] = f"{__package__}.{given[code]}"
    own = {each.name: given.pop(each.name) for each in fields(Network) if each.name in given}
    network = Network(recipes={"quick": quick, "paper": paper}, **{"channels_last": True, **own})
    fit = "l3fbench.methods.classical.gain:fit_gain" if "gain" in given.get("parameters", ()) else None
    return Method(name, network=network, fit=fit, **given)
