"""The description and recipes of ResNet."""

from l3fbench.methods.networks.specs import LAMBA_PAPER, QUICK, network_spec

SPEC = network_spec(
    "resnet",
    build="resnet:ResNet",
    label="ResNet",
    summary="The L3Fnet paper's single-image baseline: ten residual blocks and a long skip.",
    citation="lamba2021l3fnet",
    fidelity="inferred",
    departures="The paper gives only the blocks and the skip; the layers around them are L3Fnet's.",
    multiple=2,
    receptive_radius=46,
    floats_per_pixel=260,
    quick=QUICK.with_changes(steps=700, patch=40, batch=3),
    paper=LAMBA_PAPER,
)
