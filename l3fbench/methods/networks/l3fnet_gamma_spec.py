"""The description and recipes of L3Fnet-gamma."""

from l3fbench.methods.networks.l3fnet_spec import L3FNET_PAPER, L3FNET_QUICK, SIZES
from l3fbench.methods.networks.specs import network_spec

SPEC = network_spec(
    "l3fnet-gamma",
    build="l3fnet_gamma:L3FnetGamma",
    infer="l3fnet_gamma:restore_field",
    label="L3Fnet-gamma",
    summary="L3Fnet behind a module that predicts an amplification from the histogram.",
    citation="lamba2021l3fnet",
    fidelity="inferred",
    departures="The paper gives neither the histogram's bins nor the module's activations: ours are 256 "
    "bins, ReLU, and a last exponential.",
    parameters={"law": "linear", "bins": 256, **SIZES},
    pools_datasets=True,
    rings=1,
    takes="field",
    multiple=2,
    quick=L3FNET_QUICK,
    paper=L3FNET_PAPER,
)
