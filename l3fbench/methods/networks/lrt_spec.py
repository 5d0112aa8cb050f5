"""The description and recipes of LRT."""

from l3fbench.methods.networks.specs import PAPER, QUICK, network_spec

_IN_BOTH = {"learning_rate": 1e-3, "l1_weight": 5.0, "ssim_weight": 1.0}

SPEC = network_spec(
    "lrt",
    build="lrt:LRT",
    infer="lrt:restore_field",
    label="LRT",
    summary="A U-Net with attention across views that denoises, brightens and then adds detail.",
    citation="zhang2023lrt",
    fidelity="faithful",
    departures="Trained on the dataset's pairs, not with the authors' darkening, and without the terms on a "
    "noiseless dark field where the data has none. Views are padded to a multiple of 64.",
    takes="field",
    channels_last=False,
    quick=QUICK.with_changes(steps=100, patch=128, batch=1, sampled_views=3, **_IN_BOTH),
    paper=PAPER.with_changes(
        patch=256, batch=2, schedule="step", step_share=1 / 6, step_factor=0.9, sampled_views=0, **_IN_BOTH
    ),
)
