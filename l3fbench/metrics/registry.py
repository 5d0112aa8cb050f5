"""The registry of metrics. A spec refers to its code by name, so listing metrics imports none of it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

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


def _built_in(name: str, label: str, summary: str, module: str, **details: Any) -> Metric:
    """Return a metric's spec. By default its function is the one of its name in `module`."""
    details.setdefault("function", f"l3fbench.metrics.{module}:{name.replace('-', '_')}")
    return Metric(name, label, summary, **details)


_similarity = partial(_built_in, higher_is_better=True)
_error = partial(_built_in, higher_is_better=False)
_lpips = partial(_error, module="lpips", function="l3fbench.metrics.lpips:lpips", citation="zhang2018lpips")
_no_reference = partial(_error, digits=2, needs_reference=False)
_niqe = partial(_no_reference, module="niqe", citation="mittal2013niqe")
_geometric_error = partial(_error, module="geometric", needs_views=True)
_hci_error = partial(_geometric_error, citation="honauer2016hci", version="3")

_IMAGE_QUALITY = (
    _similarity(
        "psnr",
        "PSNR",
        "Peak signal-to-noise ratio of each view, averaged",
        "squared_error",
        digits=2,
        unit="dB",
    ),
    _similarity(
        "ssim", "SSIM", "Structural similarity, with Wang's Gaussian window", "ssim", citation="wang2004ssim"
    ),
    _error("mse", "MSE", "Mean squared error, on a scale of 0 to 255", "squared_error", digits=1),
    _similarity(
        "ms-ssim",
        "MS-SSIM",
        "Structural similarity over five scales; needs 176x176 px",
        "ssim",
        citation="wang2003msssim",
    ),
    _error(
        "ciede2000",
        "CIEDE2000",
        "Mean perceived colour difference, of sRGB under D65",
        "ciede2000",
        digits=2,
        citation="sharma2005ciede",
    ),
    _lpips("lpips", "LPIPS", "Learnt perceptual distance, on AlexNet's features", arguments=("alex",)),
    _lpips("lpips-vgg", "LPIPS-VGG", "Learnt perceptual distance, on VGG16's features", arguments=("vgg",)),
    _niqe("niqe", "NIQE", "Distance from the statistics of natural images, on LIVE's parameters"),
    _niqe("niqe-fit", "NIQE-fit", "NIQE with its pristine model fitted to the dataset's training references"),
    _no_reference(
        "brisque",
        "BRISQUE",
        "Predicted opinion of the distortion, about 0 to 100, on LIVE's parameters",
        "brisque",
        citation="mittal2012brisque",
    ),
)

# Metrics of the fixed estimator's disparity map.
DEPTH = (
    _geometric_error(
        "depth-mae",
        "Depth MAE",
        "Mean absolute error of a fixed estimator's disparity, against the reference's or the truth",
        unit="px",
        citation="jeon2015depth",
        version="2",
    ),
    _geometric_error(
        "depth-mae-detail",
        "Detail depth MAE",
        "depth-mae on the reference's most detailed pixels: lost parallax, with little of the noise",
        unit="px",
    ),
    _hci_error(
        "depth-badpix", "BadPix", "Pixels where the error of depth-mae is over 0.07 px", digits=1, unit="%"
    ),
    _hci_error("depth-mse", "Depth MSE", "100 times the mean square of the errors of depth-mae"),
)

# Metrics of how well the scene's geometry is preserved.
GEOMETRIC = (
    *DEPTH,
    _geometric_error(
        "view-consistency",
        "View error",
        "Luma error between views warped by the reference's disparity, relative to the detail kept",
        digits=2,
        version="3",
    ),
    _similarity(
        "epi-ssim",
        "EPI SSIM",
        "Luma SSIM of all horizontal and vertical epipolar-plane images",
        "geometric",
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
