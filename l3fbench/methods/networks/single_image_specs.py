"""Specs and recipes of the single-image networks that came after the L3Fnet paper's comparison."""

from l3fbench.methods.recipe import Recipe
from l3fbench.methods.spec import Method, Network

_NETWORKS = "l3fbench.methods.networks"
_INFERENCE = "l3fbench.methods.inference.global_attention"

_PAPER = Recipe(batch=8, schedule="authors", adam_beta2=0.999, validation_share=0.1)
_QUICK = Recipe(start="gain", ssim_weight=0.5, tone="auto")
_ZERO_DCE_PAPER = _PAPER.with_changes(
    steps=50_000,
    patch=256,
    learning_rate=1e-4,
    schedule="constant",
    weight_decay=1e-4,
    gradient_clip=0.1,
    flips=False,
)

SINGLE_IMAGE_NETWORKS: tuple[Method, ...] = (
    Method(
        name="retinexformer",
        label="Retinexformer",
        summary="Lights each view up, then restores it with a U-net of attention between channels.",
        citation="cai2023retinexformer",
        fidelity="faithful",
        departures="Its authors' optional scaling to the reference's mean is the +matched protocol here.",
        network=Network(
            build=f"{_NETWORKS}.retinexformer:Retinexformer",
            multiple=4,
            recipes={
                "quick": _QUICK.with_changes(steps=300, patch=32, batch=3, mixup=0.0),
                "paper": _PAPER.with_changes(
                    steps=150_000, patch=128, learning_rate=2e-4, gradient_clip=0.01, mixup=1.2
                ),
            },
            channels_last=True,
            infer=f"{_INFERENCE}:restore_retinexformer",
        ),
    ),
    Method(
        name="zero-dce",
        label="Zero-DCE",
        summary="Eight brightening curves for each pixel, learnt without references. It does not denoise.",
        citation="guo2020zerodce",
        fidelity="faithful",
        departures="Its authors count 200 epochs of their own images; the number of steps is ours.",
        network=Network(
            build=f"{_NETWORKS}.zero_dce:ZeroDCE",
            recipes={
                "quick": _ZERO_DCE_PAPER.with_changes(
                    steps=300, patch=64, batch=4, learning_rate=5e-4, validation_share=0.0
                ),
                "paper": _ZERO_DCE_PAPER,
            },
            channels_last=True,
            receptive_radius=7,
            floats_per_pixel=260,
        ),
    ),
    Method(
        name="iat",
        label="IAT",
        summary="A local factor and offset for each pixel, then one colour matrix and gamma for each view.",
        citation="cui2022iat",
        fidelity="faithful",
        departures="The LOL-v1 model. Its second phase trains on squares of 400 px in place of whole images; "
        "the first phase's 256 px, and the start of the global branch as the identity, are ours.",
        network=Network(
            build=f"{_NETWORKS}.iat:IAT",
            recipes={
                "quick": _QUICK.with_changes(steps=600, patch=32, learning_rate=4e-3, pretraining_share=0.0),
                # 600 epochs of LOL-v1's 485 pairs.
                "paper": _PAPER.with_changes(
                    steps=36_600,
                    patch=400,
                    learning_rate=1e-4,
                    weight_decay=1e-4,
                    pretraining_share=1 / 3,
                ),
            },
            channels_last=True,
            infer=f"{_INFERENCE}:restore_iat",
        ),
    ),
)
