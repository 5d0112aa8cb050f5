"""The description and recipes of Zero-DCE."""

from l3fbench.methods.networks.specs import PAPER, network_spec

_RECIPE = PAPER.with_changes(
    steps=50_000, patch=256, batch=8, weight_decay=1e-4, gradient_clip=0.1, flips=False
)

SPEC = network_spec(
    "zero-dce",
    build="zero_dce:ZeroDCE",
    label="Zero-DCE",
    summary="Eight brightening curves for each pixel, learnt without references. It does not denoise.",
    citation="guo2020zerodce",
    fidelity="faithful",
    departures="Its authors count 200 epochs of their own images; the number of steps is ours.",
    receptive_radius=7,
    floats_per_pixel=260,
    quick=_RECIPE.with_changes(steps=300, patch=64, batch=4, learning_rate=5e-4, validation_share=0.0),
    paper=_RECIPE,
)
