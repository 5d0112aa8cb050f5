"""The description and recipes of LLNet."""

from l3fbench.methods.networks.specs import PAPER, QUICK, network_spec

SPEC = network_spec(
    "llnet",
    build="llnet:LLNet",
    label="LLNet",
    summary="A stacked denoising autoencoder on overlapping 17x17 patches of each view.",
    citation="lore2017llnet",
    fidelity="inferred",
    departures="The colour model of the released code, trained on the dataset's pairs and not on darkened "
    "images.",
    parameters={"gain": None, "stride": 3},
    inference_parameters=("stride",),
    quick=QUICK.with_changes(steps=800, patch=34, batch=32, learning_rate=1e-2, pretraining_share=0.0),
    paper=PAPER.with_changes(patch=17, batch=64, l1_weight=0.0, mse_weight=1.0, pretraining_share=0.3),
)
