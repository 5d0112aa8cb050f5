"""The description and recipes of L3Fnet."""

from l3fbench.methods.networks.specs import LAMBA_PAPER, QUICK, network_spec

SIZES = {"stage1_blocks": 4, "stage2_blocks": 6, "channels": 128, "transposed_channels": 128}
L3FNET_QUICK = QUICK.with_changes(steps=700, patch=40, batch=2, sampled_views=2)
L3FNET_PAPER = LAMBA_PAPER.with_changes(batch=1, sampled_views=12)

SPEC = network_spec(
    "l3fnet",
    build="l3fnet:L3Fnet",
    infer="l3fnet_fast:restore_field",
    label="L3Fnet",
    summary="Encodes all views once, then restores each view from that and its four neighbours.",
    citation="lamba2021l3fnet",
    fidelity="faithful",
    parameters=SIZES,
    rings=1,
    takes="field",
    multiple=2,
    checkpoint_views=(8, 8),
    quick=L3FNET_QUICK,
    paper=L3FNET_PAPER,
)
