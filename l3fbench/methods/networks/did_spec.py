"""The description and recipes of DID."""

from l3fbench.methods.networks.specs import FOR_RGB, LAMBA_PAPER, QUICK, network_spec

SPEC = network_spec(
    "did",
    build="did:DID",
    label="DID",
    summary="Thirty-two residual blocks on each amplified view.",
    citation="maharjan2019did",
    fidelity="inferred",
    departures=f"{FOR_RGB} It has no upsampler and, like the released code, no squeeze-excitation.",
    parameters={"gain": None},
    receptive_radius=67,
    floats_per_pixel=320,
    quick=QUICK.with_changes(steps=500, patch=32, batch=3),
    paper=LAMBA_PAPER,
)
