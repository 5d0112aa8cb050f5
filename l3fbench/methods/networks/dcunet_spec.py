"""The description and recipes of DCUNet."""

from l3fbench.methods.networks.specs import PAPER, QUICK, network_spec

SPEC = network_spec(
    "dcunet",
    build="dcunet:DCUNet",
    infer="dcunet:restore_field",
    label="DCUNet",
    summary="Three unfolded steps that each estimate the illumination, the noise and a prior.",
    citation="lyu2023dcunet",
    fidelity="faithful",
    takes="field",
    checkpoint_views=(5, 5),
    # In float32: over the axes of a small window its maps are tiny, where oneDNN's bf16 gradients are wrong.
    quick=QUICK.with_changes(
        steps=80, patch=12, batch=1, schedule="one-cycle", learning_rate=2e-3, mixed_precision=False
    ),
    # 10,000 epochs of one patch from each of 18 scenes, at the authors' rate for L3F-50 and L3F-100.
    paper=PAPER.with_changes(
        steps=90_000,
        patch=32,
        batch=2,
        schedule="one-cycle",
        ssim_weight=0.1,
        perceptual_weight=1.0,
        vgg="vgg16",
        flips=False,
    ),
)
