"""Curate low-light light-field datasets and benchmark restoration methods on them.

Each command of `l3fbench` is a function here. They are imported on first use, so that `--help` stays quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from l3fbench.errors import L3FBenchError, UsageError

__version__ = "0.3.0"

if TYPE_CHECKING:
    from l3fbench.api.alignment import align as align
    from l3fbench.api.alignment import align_accuracy as align_accuracy
    from l3fbench.api.benchmark import demo as demo
    from l3fbench.api.benchmark import run as run
    from l3fbench.api.benchmark import score as score
    from l3fbench.api.curation import audit as audit
    from l3fbench.api.curation import confirm as confirm
    from l3fbench.api.curation import exclude as exclude
    from l3fbench.api.curation import include as include
    from l3fbench.api.curation import orient as orient
    from l3fbench.api.curation import pair as pair
    from l3fbench.api.data import convert as convert
    from l3fbench.api.data import ingest as ingest
    from l3fbench.api.data import load_dataset as load_dataset
    from l3fbench.api.data import read as read
    from l3fbench.api.data import write as write
    from l3fbench.api.depth import depth as depth
    from l3fbench.api.depth import refocus as refocus
    from l3fbench.api.download import download as download
    from l3fbench.api.methods import measure as measure
    from l3fbench.api.methods import restore as restore
    from l3fbench.api.methods import train as train
    from l3fbench.api.patches import PatchDataset as PatchDataset
    from l3fbench.api.release import release as release
    from l3fbench.api.release import verify as verify
    from l3fbench.api.report import report as report
    from l3fbench.api.report import summarise as summarise
    from l3fbench.api.split import split as split
    from l3fbench.api.synth import synth as synth
    from l3fbench.api.takes import takes as takes
    from l3fbench.api.workspace import cache as cache
    from l3fbench.api.workspace import catalogue as catalogue

_FUNCTIONS = {
    "alignment": ("align", "align_accuracy"),
    "benchmark": ("demo", "run", "score"),
    "curation": ("audit", "confirm", "exclude", "include", "orient", "pair"),
    "data": ("convert", "ingest", "load_dataset", "read", "write"),
    "depth": ("depth", "refocus"),
    "download": ("download",),
    "methods": ("measure", "restore", "train"),
    "patches": ("PatchDataset",),
    "release": ("release", "verify"),
    "report": ("report", "summarise"),
    "split": ("split",),
    "synth": ("synth",),
    "takes": ("takes",),
    "workspace": ("cache", "catalogue"),
}
_MODULES = {function: module for module, functions in _FUNCTIONS.items() for function in functions}

__all__ = ["L3FBenchError", "UsageError"]
__all__ += list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'l3fbench' has no attribute '{name}'")
    return getattr(import_module(f"l3fbench.api.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
