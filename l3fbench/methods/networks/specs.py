"""Specs and training recipes of the built-in networks. Importing them does not import PyTorch."""

from collections.abc import Mapping
from dataclasses import replace

from l3fbench.methods.networks.single_image_specs import SINGLE_IMAGE_NETWORKS
from l3fbench.methods.recipe import Recipe
from l3fbench.methods.spec import Budget, Method, Network

_NETWORKS = "l3fbench.methods.networks"
_INFERENCE = "l3fbench.methods.inference"
_FIT_GAIN = "l3fbench.methods.classical.gain:fit_gain"
_L3FNET_SIZES = {"stage1_blocks": 4, "stage2_blocks": 6, "channels": 128, "transposed_channels": 128}
_FOR_RGB = "Takes RGB, not raw, times a gain fitted on the training split."

PAPER = Recipe(steps=100_000, learning_rate=1e-4, schedule="constant", adam_beta2=0.999, validation_share=0.1)
# Lamba et al. 2021, section VI-A. They trained their single-frame baselines with the same loss.
_L3FNET_PAPER = PAPER.with_changes(
    patch=180,
    batch=1,
    sampled_views=12,
    early_l1_factor=5.0,
    contextual_weight=0.1,
    weight_penalty=1e-6,
    colour_permutation=True,
)
_SINGLE_FRAME_PAPER = replace(_L3FNET_PAPER, batch=12, own={})
_SQUARED_ERROR_PAPER = PAPER.with_changes(l1_weight=0.0, mse_weight=1.0)

QUICK = Recipe(learning_rate=3e-4, start="gain", ssim_weight=0.5, tone="auto")
_L3FNET_QUICK = QUICK.with_changes(steps=700, patch=40, batch=2, sampled_views=2)

RECIPES: dict[str, Mapping[Budget, Recipe]] = {
    "l3fnet": {"quick": _L3FNET_QUICK, "paper": _L3FNET_PAPER},
    "l3fnet-gamma": {"quick": _L3FNET_QUICK, "paper": _L3FNET_PAPER},
    "pseudo-l3fnet": {
        "quick": QUICK.with_changes(steps=600, patch=240, batch=2, sampled_views=4),
        "paper": _L3FNET_PAPER.with_changes(patch=1800),
    },
    "resnet": {"quick": QUICK.with_changes(steps=700, patch=40, batch=3), "paper": _SINGLE_FRAME_PAPER},
    "sid": {"quick": QUICK.with_changes(steps=900), "paper": _SINGLE_FRAME_PAPER},
    "sgn": {"quick": QUICK.with_changes(steps=1200, learning_rate=7e-4), "paper": _SINGLE_FRAME_PAPER},
    "did": {"quick": QUICK.with_changes(steps=500, patch=32, batch=3), "paper": _SINGLE_FRAME_PAPER},
    "retinexnet": {
        "quick": QUICK.with_changes(
            steps=1200, learning_rate=5e-4, pretraining_share=0.0, freeze_decomposition=False
        ),
        "paper": PAPER.with_changes(
            batch=16, learning_rate=1e-3, pretraining_share=0.5, freeze_decomposition=True
        ),
    },
    "llnet": {
        "quick": QUICK.with_changes(steps=800, patch=34, batch=32, learning_rate=1e-2, pretraining_share=0.0),
        "paper": _SQUARED_ERROR_PAPER.with_changes(patch=17, batch=64, pretraining_share=0.3),
    },
    "4dcnn": {
        "quick": QUICK.with_changes(steps=180, patch=16, batch=1),
        "paper": _SQUARED_ERROR_PAPER.with_changes(patch=96, batch=1),
    },
}

NETWORKS: tuple[Method, ...] = (
    Method(
        name="l3fnet",
        label="L3Fnet",
        summary="Encodes all views once, then restores each view from that and its four neighbours.",
        citation="lamba2021l3fnet",
        fidelity="faithful",
        parameters=_L3FNET_SIZES,
        rings=1,
        network=Network(
            build=f"{_NETWORKS}.l3fnet:L3Fnet",
            takes="field",
            multiple=2,
            recipes=RECIPES["l3fnet"],
            channels_last=True,
            infer=f"{_INFERENCE}.l3fnet:restore_l3fnet",
            checkpoint_views=(8, 8),
        ),
    ),
    Method(
        name="l3fnet-gamma",
        label="L3Fnet-gamma",
        summary="L3Fnet behind a module that predicts an amplification from the histogram.",
        citation="lamba2021l3fnet",
        fidelity="inferred",
        departures="The paper gives neither the histogram's bins nor the module's activations: ours are 256 "
        "bins, ReLU, and a last exponential.",
        parameters={"law": "linear", "bins": 256, **_L3FNET_SIZES},
        pools_datasets=True,
        rings=1,
        network=Network(
            build=f"{_NETWORKS}.l3fnet_gamma:L3FnetGamma",
            takes="field",
            multiple=2,
            recipes=RECIPES["l3fnet-gamma"],
            channels_last=True,
            infer=f"{_INFERENCE}.l3fnet:restore_l3fnet_gamma",
        ),
    ),
    Method(
        name="pseudo-l3fnet",
        label="Pseudo-L3Fnet",
        summary="L3Fnet on one image at a time, rearranged into 10x10 pseudo views.",
        citation="lamba2021l3fnet",
        fidelity="inferred",
        departures="The paper does not give the neighbours of the outermost pseudo views: ours are the "
        "adjacent pixels.",
        parameters={"block": 10, **_L3FNET_SIZES},
        network=Network(
            build=f"{_NETWORKS}.pseudo_l3fnet:PseudoL3Fnet",
            recipes=RECIPES["pseudo-l3fnet"],
            channels_last=True,
            infer=f"{_INFERENCE}.l3fnet:restore_pseudo_l3fnet",
        ),
    ),
    Method(
        name="resnet",
        label="ResNet",
        summary="The L3Fnet paper's single-image baseline: ten residual blocks and a long skip.",
        citation="lamba2021l3fnet",
        fidelity="inferred",
        departures="The paper gives only the blocks and the skip; the layers around them are L3Fnet's.",
        network=Network(
            build=f"{_NETWORKS}.resnet:ResNet",
            multiple=2,
            recipes=RECIPES["resnet"],
            channels_last=True,
            receptive_radius=46,
            floats_per_pixel=260,
        ),
    ),
    Method(
        name="4dcnn",
        label="4D CNN",
        summary="Residual blocks of 3x3x5x5 convolutions over pixels and views, then colour compensation.",
        citation="spie115251h",
        fidelity="inferred",
        departures="Layer details follow HDDRNet. Equation 4 takes the network's luminance: as printed it "
        "undoes the brightening. The colour step's p and lambda are not published: they are fitted on the "
        "training split, and the step is off where it only harms.",
        version=2,
        parameters={"gain": None, "colour": "auto", "saturation": None, "steepness": None},
        fit=_FIT_GAIN,
        network=Network(
            build=f"{_NETWORKS}.cnn4d:CNN4D",
            takes="field",
            recipes=RECIPES["4dcnn"],
            channels_last=True,
            inference_parameters=("colour", "saturation", "steepness"),
            infer=f"{_INFERENCE}.cnn4d:restore_cnn4d",
            fit_inference=f"{_INFERENCE}.colour_fit:fit_colour_step",
        ),
    ),
    Method(
        name="sid",
        label="SID",
        summary="A U-Net on each amplified view.",
        citation="chen2018sid",
        fidelity="faithful",
        departures=_FOR_RGB,
        parameters={"gain": None},
        fit=_FIT_GAIN,
        network=Network(
            build=f"{_NETWORKS}.sid:SID",
            multiple=16,
            recipes=RECIPES["sid"],
            channels_last=True,
            receptive_radius=107,
            floats_per_pixel=220,
        ),
    ),
    Method(
        name="sgn",
        label="SGN",
        summary="A self-guided network on each amplified view, from coarse to fine.",
        citation="gu2019sgn",
        fidelity="faithful",
        departures=_FOR_RGB,
        parameters={"gain": None},
        fit=_FIT_GAIN,
        network=Network(
            build=f"{_NETWORKS}.sgn:SGN",
            multiple=8,
            recipes=RECIPES["sgn"],
            channels_last=True,
            receptive_radius=88,
            floats_per_pixel=200,
        ),
    ),
    Method(
        name="did",
        label="DID",
        summary="Thirty-two residual blocks on each amplified view.",
        citation="maharjan2019did",
        fidelity="inferred",
        departures=f"{_FOR_RGB} It has no upsampler and, like the released code, no squeeze-excitation.",
        parameters={"gain": None},
        fit=_FIT_GAIN,
        network=Network(
            build=f"{_NETWORKS}.did:DID",
            recipes=RECIPES["did"],
            channels_last=True,
            receptive_radius=67,
            floats_per_pixel=320,
        ),
    ),
    Method(
        name="retinexnet",
        label="RetinexNet",
        summary="Splits each view into reflectance and illumination, and relights it.",
        citation="wei2018retinexnet",
        fidelity="faithful",
        departures="Like the released code, it omits the paper's BM3D step on the reflectance.",
        network=Network(
            build=f"{_NETWORKS}.retinexnet:RetinexNet",
            multiple=8,
            recipes=RECIPES["retinexnet"],
            channels_last=True,
            receptive_radius=40,
            floats_per_pixel=520,
        ),
    ),
    Method(
        name="llnet",
        label="LLNet",
        summary="A stacked denoising autoencoder on overlapping 17x17 patches of each view.",
        citation="lore2017llnet",
        fidelity="inferred",
        departures="The colour model of the released code, trained on the dataset's pairs and not on "
        "darkened images.",
        parameters={"gain": None, "stride": 3},
        fit=_FIT_GAIN,
        network=Network(
            build=f"{_NETWORKS}.llnet:LLNet",
            recipes=RECIPES["llnet"],
            channels_last=True,
            inference_parameters=("stride",),
        ),
    ),
    *SINGLE_IMAGE_NETWORKS,
)
