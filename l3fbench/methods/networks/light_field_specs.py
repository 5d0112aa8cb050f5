"""Specs and training recipes of MSP, PFInet, DCUNet and LRT. Importing them does not import PyTorch."""

from dataclasses import replace

from l3fbench.methods.networks.specs import PAPER, QUICK
from l3fbench.methods.recipe import Recipe
from l3fbench.methods.spec import Method, Network


def _network(name: str, build: str, multiple: int, quick: Recipe, paper: Recipe) -> Network:
    return Network(
        build=f"l3fbench.methods.networks.{name}:{build}",
        takes="field",
        multiple=multiple,
        recipes={"quick": quick, "paper": paper},
        infer=f"l3fbench.methods.inference.light_fields:restore_{name}",
        channels_last=True,
        checkpoint_views=(5, 5),
    )


_MSP = _network(
    "msp",
    "MSP",
    multiple=2,
    quick=QUICK.with_changes(steps=400, patch=24, batch=1),
    # From biubiubiiu/MSP, a rewrite: the authors released no training code.
    paper=PAPER.with_changes(
        steps=180_000, patch=128, batch=1, schedule="cosine", min_learning_rate=1e-6, ssim_weight=1.0
    ),
)
_PFINET = _network(
    "pfinet",
    "PFInet",
    multiple=4,
    quick=QUICK.with_changes(steps=100, patch=16, batch=1),
    # 500 epochs of 96 patches from each of L3F's 18 training scenes.
    paper=PAPER.with_changes(steps=216_000, patch=64, batch=4, l1_weight=0.0, ssim_weight=1.0),
)
_DCUNET = _network(
    "dcunet",
    "DCUNet",
    multiple=1,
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
_LRT_PAPER = PAPER.with_changes(
    patch=256,
    batch=2,
    learning_rate=1e-3,
    schedule="step",
    step_share=1 / 6,
    step_factor=0.9,
    sampled_views=0,
    l1_weight=5.0,
    ssim_weight=1.0,
)
_LRT_QUICK = QUICK.with_changes(
    steps=100, patch=128, batch=1, sampled_views=3, learning_rate=1e-3, l1_weight=5.0, ssim_weight=1.0
)
# LRT pads its own input, and its weights fit any window.
_LRT = replace(_network("lrt", "LRT", 1, _LRT_QUICK, _LRT_PAPER), channels_last=False, checkpoint_views=None)

LIGHT_FIELD_NETWORKS: tuple[Method, ...] = (
    Method(
        name="msp",
        label="MSP",
        summary="Amplifies the field, then refines it from rows, columns and neighbourhoods of views.",
        citation="wang2023msp",
        fidelity="faithful",
        departures="The authors released no training code; the recipe is that of a public rewrite.",
        network=_MSP,
    ),
    Method(
        name="pfinet",
        label="PFInet",
        summary="Spatial, angular and two epipolar representations of the field that update one another.",
        citation="luo2024pfinet",
        fidelity="faithful",
        departures="The released code mixes the samples of a batch, so its scores depend on the batching. "
        "Ours does not, and equals it at a batch of one.",
        network=_PFINET,
    ),
    Method(
        name="dcunet",
        label="DCUNet",
        summary="Three unfolded steps that each estimate the illumination, the noise and a prior.",
        citation="lyu2023dcunet",
        fidelity="faithful",
        network=_DCUNET,
    ),
    Method(
        name="lrt",
        label="LRT",
        summary="A U-Net with attention across views that denoises, brightens and then adds detail.",
        citation="zhang2023lrt",
        fidelity="faithful",
        departures="Trained on the dataset's pairs, not with the authors' darkening, and without the "
        "terms on a noiseless dark field where the data has none. Views are padded to a multiple of 64.",
        network=_LRT,
    ),
)
