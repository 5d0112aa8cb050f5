"""The registry of metrics. A spec refers to its code by name, so listing metrics imports none of it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from l3fbench.errors import unknown_choice
from l3fbench.storage.workspace import Workspace


@dataclass(frozen=True)
class Metric:
    """The spec of a metric: how to compute it and how to show it in tables."""

    name: str
    label: str
    summary: str
    # None for a user's metric that cannot be loaded.
    higher_is_better: bool | None
    # "package.module:name" of a function from a `Comparison` to a `Score`.
    function: str
    # Decimals in tables.
    digits: int = 3
    unit: str = ""
    needs_reference: bool = True
    # Undefined on a single image.
    needs_views: bool = False
    # A key of the report's bibliography.
    citation: str | None = None
    # Passed to the function after the comparison.
    arguments: tuple[str, ...] = ()
    # Change it whenever the metric's values change, so that old and new ones never share a table. For
    # external code, it names the release.
    version: str = ""
    # What loading a user's metric used; see `results.inputs`.
    inputs: dict[str, str] = field(default_factory=dict, compare=False)


PYIQA_PREFIX = "pyiqa:"

_no_reference_metric = partial(Metric, higher_is_better=False, digits=2, needs_reference=False)
_geometric_error = partial(Metric, higher_is_better=False, needs_views=True)

_IMAGE_QUALITY = (
    Metric(
        "psnr",
        "PSNR",
        "Peak signal-to-noise ratio of each view, averaged",
        higher_is_better=True,
        function="l3fbench.metrics.squared_error:psnr",
        digits=2,
        unit="dB",
    ),
    Metric(
        "ssim",
        "SSIM",
        "Structural similarity, with Wang's Gaussian window",
        higher_is_better=True,
        function="l3fbench.metrics.ssim:ssim",
        citation="wang2004ssim",
    ),
    Metric(
        "mse",
        "MSE",
        "Mean squared error, on a scale of 0 to 255",
        higher_is_better=False,
        function="l3fbench.metrics.squared_error:mse",
        digits=1,
    ),
    Metric(
        "ms-ssim",
        "MS-SSIM",
        "Structural similarity over five scales; needs 176x176 px",
        higher_is_better=True,
        function="l3fbench.metrics.ssim:ms_ssim",
        citation="wang2003msssim",
    ),
    Metric(
        "ciede2000",
        "CIEDE2000",
        "Mean perceived colour difference, of sRGB under D65",
        higher_is_better=False,
        function="l3fbench.metrics.ciede2000:ciede2000",
        digits=2,
        citation="sharma2005ciede",
    ),
    *(
        Metric(
            name,
            name.upper(),
            f"Learnt perceptual distance, on {network}'s features",
            higher_is_better=False,
            function="l3fbench.metrics.lpips:lpips",
            citation="zhang2018lpips",
            arguments=(backbone,),
        )
        for name, network, backbone in (("lpips", "AlexNet", "alex"), ("lpips-vgg", "VGG16", "vgg"))
    ),
    _no_reference_metric(
        "niqe",
        "NIQE",
        "Distance from the statistics of natural images, on LIVE's parameters",
        function="l3fbench.metrics.niqe:niqe",
        citation="mittal2013niqe",
    ),
    _no_reference_metric(
        "niqe-fit",
        "NIQE-fit",
        "NIQE with its pristine model fitted to the dataset's training references",
        function="l3fbench.metrics.niqe:niqe_fit",
        citation="mittal2013niqe",
    ),
    _no_reference_metric(
        "brisque",
        "BRISQUE",
        "Predicted opinion of the distortion, about 0 to 100, on LIVE's parameters",
        function="l3fbench.metrics.brisque:brisque",
        citation="mittal2012brisque",
    ),
)

# Metrics of the fixed estimator's disparity map.
DEPTH = (
    _geometric_error(
        "depth-mae",
        "Depth MAE",
        "Mean absolute error of a fixed estimator's disparity, against the reference's or the truth",
        function="l3fbench.metrics.geometric:depth_mae",
        unit="px",
        citation="jeon2015depth",
    ),
    _geometric_error(
        "depth-badpix",
        "BadPix",
        "Pixels where the error of depth-mae is over 0.07 px",
        function="l3fbench.metrics.geometric:depth_badpix",
        digits=1,
        unit="%",
        citation="honauer2016hci",
        version="2",
    ),
    _geometric_error(
        "depth-mse",
        "Depth MSE",
        "100 times the mean square of the errors of depth-mae",
        function="l3fbench.metrics.geometric:depth_mse",
        citation="honauer2016hci",
        version="2",
    ),
)

# Metrics of how well the scene's geometry is preserved.
GEOMETRIC = (
    *DEPTH,
    _geometric_error(
        "view-consistency",
        "View error",
        "Luma error between views warped by the reference's disparity, relative to the detail kept",
        function="l3fbench.metrics.geometric:view_consistency",
        digits=2,
        version="2",
    ),
    Metric(
        "epi-ssim",
        "EPI SSIM",
        "Luma SSIM of all horizontal and vertical epipolar-plane images",
        higher_is_better=True,
        function="l3fbench.metrics.geometric:epi_ssim",
        needs_views=True,
        citation="wang2004ssim",
    ),
)

METRICS: dict[str, Metric] = {metric.name: metric for metric in (*_IMAGE_QUALITY, *GEOMETRIC)}


def metric_files(workspace: Workspace) -> dict[str, Path]:
    """The files of the user's metrics, by their names in lower case."""
    return {file.stem.lower(): file for file in sorted(workspace.root.glob("metrics/[!._]*.py"))}


def find_metric(name: str, others: Iterable[str] = ()) -> Metric:
    """Return the spec of a built-in metric or of `pyiqa:NAME`, in any case. An error also offers `others`."""
    name = name.strip()
    if name.lower().startswith(PYIQA_PREFIX):
        from l3fbench.metrics.pyiqa_bridge import pyiqa_entry

        return pyiqa_entry(name[len(PYIQA_PREFIX) :].strip())
    if name.lower() not in METRICS:
        raise unknown_choice("metric", name, [*METRICS, *others, f"{PYIQA_PREFIX}NAME"])
    return METRICS[name.lower()]
