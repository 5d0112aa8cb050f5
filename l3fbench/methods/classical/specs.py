"""The specs of the methods that need no training."""

from dataclasses import replace
from functools import partial
from typing import Any

from l3fbench.methods.spec import Method

_CLASSICAL = "l3fbench.methods.classical"
PBS_SMOOTHING: dict[str, Any] = {"smoothness": 0.8, "iterations": 3}
_TONES = "black", "white", "gamma", "saturation", "red", "blue"
_faithful = partial(Method, fidelity="faithful")

_LFMERGE = Method(
    "lfmerge",
    "LFMerge",
    "Merges all views along the dark field's own disparity, denoises the rest, and amplifies.",
    fidelity="ours",
    version=5,
    needs_true_parallax=True,
    parameters={"strength": 1.0, "gain": None},
    rings=1,
    fit=f"{_CLASSICAL}.gain:fit_gain",
    function=f"{_CLASSICAL}.lfmerge.pipeline:lfmerge",
)

_LFMERGE_FIT = replace(
    _LFMERGE,
    name="lfmerge-fit",
    label="LFMerge-fit",
    summary="LFMerge with a tone curve of seven numbers, fitted on the training split.",
    parameters={**_LFMERGE.parameters, **dict.fromkeys(_TONES)},
    fit=f"{_CLASSICAL}.lfmerge.tones:fit_tones",
)

CLASSICAL: tuple[Method, ...] = (
    _faithful(
        "gain",
        "Gain",
        "One factor: fitted on the training split, else the exposure ratio, else automatic.",
        parameters={"gain": None},
        function=f"{_CLASSICAL}.gain:amplify",
        fit=f"{_CLASSICAL}.gain:fit_gain",
    ),
    _faithful(
        "gamma",
        "Gamma",
        "Gamma correction: each value to the power 1 / gamma.",
        parameters={"gamma": 2.2},
        function=f"{_CLASSICAL}.tone_curves:correct_gamma",
    ),
    _faithful(
        "he",
        "HE",
        "Histogram equalisation of each view's HSV value.",
        function=f"{_CLASSICAL}.tone_curves:equalise",
    ),
    _faithful(
        "clahe",
        "CLAHE",
        "Contrast-limited adaptive histogram equalisation of each view's HSV value.",
        citation="zuiderveld1994clahe",
        departures="scikit-image's implementation, which first stretches the view to the full range.",
        parameters={"clip_limit": 0.01, "tiles": 8},
        function=f"{_CLASSICAL}.tone_curves:equalise_adaptively",
    ),
    _faithful(
        "lime",
        "LIME",
        "Divides each view by a structure-aware estimate of its illumination.",
        citation="guo2017lime",
        departures="The paper's sped-up solver with its third weighting, without the optional BM3D step.",
        parameters={"smoothness": 0.15, "sigma": 2.0, "gamma": 0.7},
        function=f"{_CLASSICAL}.lime:restore",
    ),
    Method(
        "wvm",
        "WVM",
        "Weighted variational split of each view into reflectance and illumination.",
        citation="fu2016wvm",
        fidelity="inferred",
        departures="Not checked against the authors' code. The weights vary over the image, so the Fourier "
        "solve preconditions conjugate gradients; at most `iterations` rounds.",
        parameters={"c1": 0.01, "c2": 0.1, "penalty": 1.0, "tolerance": 1e-3, "gamma": 2.2, "iterations": 30},
        function=f"{_CLASSICAL}.wvm:restore",
    ),
    Method(
        "pbs",
        "PBS",
        "Illumination of each view under colour, detail and exposure constraints.",
        citation="zhang2018pbs",
        fidelity="approximate",
        departures="No code is public. Relative total variation by reweighting; the colour constraint is a "
        "projection, and of the detail constraint only its rule for flat regions is kept, as a penalty. "
        "Its gamma is fitted on the training split.",
        version=2,
        parameters={**PBS_SMOOTHING, "gamma": None},
        fit=f"{_CLASSICAL}.pbs:fit_gamma",
        function=f"{_CLASSICAL}.pbs:restore",
    ),
    Method(
        "lfbm5d",
        "LFBM5D",
        "Gain, then hard-threshold and Wiener filtering of 5D groups of patches.",
        citation="alain2017lfbm5d",
        fidelity="inferred",
        departures="The authors' Lytro preset, with the plain angular DCT and not the shape-adaptive one. "
        "Noise is estimated on flat patches, for each opponent colour and at low frequencies.",
        parameters={"gain": None, "sigma": None},
        filters_across_views=True,
        function=f"{_CLASSICAL}.lfbm5d:restore",
        fit=f"{_CLASSICAL}.gain:fit_gain",
    ),
    _LFMERGE,
    _LFMERGE_FIT,
)
