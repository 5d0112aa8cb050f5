"""The description and recipes of PFInet."""

from l3fbench.methods.networks.specs import PAPER, QUICK, network_spec

SPEC = network_spec(
    "pfinet",
    build="pfinet:PFInet",
    infer="pfinet:restore_field",
    label="PFInet",
    summary="Spatial, angular and two epipolar representations of the field that update one another.",
    citation="luo2024pfinet",
    fidelity="faithful",
    departures="The released code mixes the samples of a batch, so its scores depend on the batching. Ours "
    "does not, and equals it at a batch of one.",
    takes="field",
    multiple=4,
    checkpoint_views=(5, 5),
    quick=QUICK.with_changes(steps=100, patch=16, batch=1),
    # 500 epochs of 96 patches from each of L3F's 18 training scenes.
    paper=PAPER.with_changes(steps=216_000, patch=64, batch=4, l1_weight=0.0, ssim_weight=1.0),
)
