"""pyiqa's image quality metrics, available as `pyiqa:NAME`."""

import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn
from unittest.mock import patch

import numpy as np

from l3fbench.errors import UsageError, unknown_choice
from l3fbench.lightfield import Image, grid_of
from l3fbench.metrics.comparison import Comparison, NoValueError, Score, UnavailableError
from l3fbench.metrics.per_view import mean_score
from l3fbench.metrics.registry import PYIQA_PREFIX, Metric
from l3fbench.progress import log
from l3fbench.storage.hashing import hash_values
from l3fbench.storage.models import FOLDER_VARIABLE, supplied_folder

# These need a whole set of images or a caption, or give several numbers.
_NOT_PER_IMAGE = {"fid", "sfid", "fid_dinov2", "inception_score", "clipscore", "fgresq_pair"}
# Distances, which are 0 for equal images, that pyiqa 0.1.16 does not mark as lower-is-better.
_UNMARKED_DISTANCES = {"dmm"}
_CITATIONS = {"lpips": "zhang2018lpips", "musiq": "ke2021musiq"}


def _supplied_files() -> str:
    """Hash the names, sizes and times of the user's model files, which are too large to read every run."""
    folder = supplied_folder()
    files = [] if folder is None else sorted([*folder.glob("*.*"), *folder.glob("checkpoints/*")])
    stats = [(file.name, file.stat()) for file in files if file.is_file()]
    return hash_values([(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats])


def pyiqa_entry(given: str) -> Metric:
    """Build the spec of a pyiqa metric from pyiqa's own configuration."""
    try:
        from pyiqa.default_model_configs import DEFAULT_CONFIGS
    except (ImportError, RuntimeError) as error:  # a torchvision that does not fit torch raises the latter
        raise UsageError(
            f"{PYIQA_PREFIX}{given} needs pyiqa, which cannot be imported ({error}). "
            'In l3fbench\'s folder, run: pip install ".[iqa]"'
        ) from None
    if given.lower() in _NOT_PER_IMAGE:
        raise UsageError(
            f"pyiqa's {given} is not one number for one image, so it cannot score a view. Choose another."
        )
    names = {name.lower(): name for name in DEFAULT_CONFIGS if name not in _NOT_PER_IMAGE}
    if given.lower() not in names:
        raise unknown_choice("pyiqa metric", given, names.values())
    name = names[given.lower()]
    described = DEFAULT_CONFIGS[name]
    return Metric(
        PYIQA_PREFIX + name,
        f"{name.upper()} (pyiqa)",
        f"pyiqa's {name}, with its default settings",
        higher_is_better=not (described.get("lower_better") or name in _UNMARKED_DISTANCES),
        function=f"{__name__}:score",
        needs_reference=described["metric_mode"] == "FR",
        citation=_CITATIONS.get(name.partition("-")[0]),
        arguments=(name,),
        version=f"pyiqa {version('pyiqa')}, files {_supplied_files()[:12]}",
    )


class _OfflineOpener(urllib.request.OpenerDirector):
    def open(self, fullurl: Any, *_: Any, **__: Any) -> NoReturn:
        raise OSError(f"{FOLDER_VARIABLE} is set and lacks {getattr(fullurl, 'full_url', fullurl)}")


@contextmanager
def _only_from(folder: Path) -> Iterator[None]:
    """Point pyiqa's and torch's caches at `folder` and refuse downloads, as pyiqa has no offline setting."""
    with (
        patch("pyiqa.utils.download_util.DEFAULT_CACHE_DIR", str(folder)),
        patch("torch.hub._hub_dir", str(folder)),
        patch("huggingface_hub.constants.HF_HUB_OFFLINE", True),
        patch("urllib.request._opener", _OfflineOpener()),
    ):
        yield


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


@cache
def _model(name: str, folder: Path | None, device: str) -> Any:
    """Return the loaded metric, or a string that says why loading failed. Cached per process."""
    import pyiqa

    try:
        with nullcontext() if folder is None else _only_from(folder):
            return pyiqa.create_metric(name, device=device)
    except Exception as error:  # each of pyiqa's metrics fails in its own way
        log.warning(
            "Cannot load pyiqa's %s: %s. To supply its files, put them in the folder %s, and those from "
            "download.pytorch.org in its subfolder checkpoints.",
            *(name, _first_line(error), FOLDER_VARIABLE),
        )
        return f"cannot load pyiqa's {name}: {_first_line(error)}"


def _score_view(model: Any, *views: Image) -> float:
    import torch

    # pyiqa takes RGB in [0, 1], the restored image first, and rescales for networks that want otherwise.
    batches = [torch.from_numpy(np.clip(view, 0, 1)).permute(2, 0, 1)[None].contiguous() for view in views]
    try:
        # Some metrics sample crops, and must sample the same ones for every method.
        with torch.random.fork_rng():
            torch.manual_seed(0)
            return float(model(*batches))
    except Exception as error:  # most often an image that is too small or flat, but memory can run out too
        kind = NoValueError if isinstance(error, AssertionError | ValueError) else UnavailableError
        raise kind(f"pyiqa failed: {_first_line(error)}") from None


def score(comparison: Comparison, name: str) -> Score:
    """Mean over the RGB views, whichever channels the protocol scores: pyiqa does its own conversion."""
    model = _model(name, supplied_folder(), comparison.device)
    if isinstance(model, str):
        raise UnavailableError(model)
    restored = comparison.restored.views
    fields = [restored, comparison.require_reference().views] if model.metric_mode == "FR" else [restored]
    values = [_score_view(model, *(field[at] for field in fields)) for at in np.ndindex(grid_of(restored))]
    return mean_score(values, restored)
