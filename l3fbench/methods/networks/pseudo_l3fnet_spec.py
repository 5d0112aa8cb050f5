"""The description and recipes of Pseudo-L3Fnet."""

from l3fbench.methods.networks.l3fnet_spec import L3FNET_PAPER, SIZES
from l3fbench.methods.networks.specs import QUICK, network_spec

SPEC = network_spec(
    "pseudo-l3fnet",
    build="pseudo_l3fnet:PseudoL3Fnet",
    infer="pseudo_l3fnet:restore_field",
    label="Pseudo-L3Fnet",
    summary="L3Fnet on one image at a time, rearranged into 10x10 pseudo views.",
    citation="lamba2021l3fnet",
    fidelity="inferred",
    departures="The paper does not give the neighbours of the outermost pseudo views: ours are the adjacent "
    "pixels.",
    parameters={"block": 10, **SIZES},
    quick=QUICK.with_changes(steps=600, patch=240, batch=2, sampled_views=4),
    paper=L3FNET_PAPER.with_changes(patch=1800),
)
