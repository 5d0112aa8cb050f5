"""The description and recipes of 4D CNN."""

from l3fbench.methods.networks.specs import PAPER, QUICK, network_spec

SPEC = network_spec(
    "4dcnn",
    build="cnn4d:CNN4D",
    infer="cnn4d_fast:restore_field",
    fit_inference="cnn4d_colour:fit_colour_step",
    label="4D CNN",
    summary="Residual blocks of 3x3x5x5 convolutions over pixels and views, then colour compensation.",
    citation="spie115251h",
    fidelity="inferred",
    departures="Layer details follow HDDRNet. Equation 4 takes the network's luminance: as printed it undoes "
    "the brightening. The colour step's p and lambda are not published: they are fitted on the training "
    "split, and the step is off where it only harms.",
    version=2,
    parameters={"gain": None, "colour": "auto", "saturation": None, "steepness": None},
    takes="field",
    inference_parameters=("colour", "saturation", "steepness"),
    quick=QUICK.with_changes(steps=180, patch=16, batch=1),
    paper=PAPER.with_changes(patch=96, batch=1, l1_weight=0.0, mse_weight=1.0),
)
