"""The description and recipes of SID."""

from l3fbench.methods.networks.specs import FOR_RGB, LAMBA_PAPER, QUICK, network_spec

SPEC = network_spec(
    "sid",
    build="sid:SID",
    label="SID",
    summary="A U-Net on each amplified view.",
    citation="chen2018sid",
    fidelity="faithful",
    departures=FOR_RGB,
    parameters={"gain": None},
    multiple=16,
    receptive_radius=107,
    floats_per_pixel=220,
    quick=QUICK.with_changes(steps=900),
    paper=LAMBA_PAPER,
)
