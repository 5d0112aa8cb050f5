"""The description and recipes of SGN."""

from l3fbench.methods.networks.specs import FOR_RGB, LAMBA_PAPER, QUICK, network_spec

SPEC = network_spec(
    "sgn",
    build="sgn:SGN",
    label="SGN",
    summary="A self-guided network on each amplified view, from coarse to fine.",
    citation="gu2019sgn",
    fidelity="faithful",
    departures=FOR_RGB,
    parameters={"gain": None},
    multiple=8,
    receptive_radius=88,
    floats_per_pixel=200,
    quick=QUICK.with_changes(steps=1200, learning_rate=7e-4),
    paper=LAMBA_PAPER,
)
