"""Times a run on two cores and a stand-in GPU, whose methods only sleep, against its ideal time.

The ideal is the longer of all the sleep, and half of the CPU time that a serial run takes.
"""

import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from l3fbench.api.benchmark import run
from l3fbench.benchmark.workers import Workers
from l3fbench.data.darkening import darken, sensor_preset
from l3fbench.data.generate import generate_scene
from l3fbench.formats.writing import write_field
from l3fbench.speed.timing import SpeedCase, run_python
from l3fbench.storage.atomic import write_text
from l3fbench.storage.workspace import Workspace

_CORES = 2
_METHODS = "clahe,lime,first,second"
# Naming a library for GPUs gets a function the GPU.
_SLEEPER = """import time
def restore(dark, seconds=0.0):  # as if by cupy
    time.sleep(seconds)
    return dark * {gain}
"""
# All the sleep, over each core's share of the CPU time.
_MIXES = {"sleep-bound": 1.25, "CPU-bound": 0.5}
Scores = NDArray[np.float64]


def _write_workspace(root: Path, scenes: int, size: tuple[int, int]) -> None:
    for index in range(scenes):
        views = generate_scene(index, (5, 5), size).views
        dark = darken(views, sensor_preset(20), np.random.default_rng(index))
        for role, field in (("low", dark), ("gt", views)):
            write_field(root / "datasets" / "pairs" / "test" / role / f"scene{index}.npz", field)
    for gain, name in enumerate(("first", "second"), 10):
        write_text(root / "baselines" / f"{name}.py", _SLEEPER.format(gain=gain))
    # This ingests and validates the dataset, which is no part of what is timed.
    run(methods=["he"], metrics=["mse"], jobs=1, report=False, root=root)


def _run_beside_gpu(root: Path, seconds: float) -> Scores:
    for kind in ("predictions", "disparity"):
        for file in (Workspace(root).cache.folder / kind).glob("*"):
            file.unlink()
    settings, working = {"seconds": seconds}, patch("l3fbench.methods.process._working_gpus", {"cuda:0"})
    with TemporaryDirectory() as out, patch.object(Workers, "gpus", lambda _: ["cuda:0"]), working:
        scores = run(methods=_METHODS, settings=settings, jobs=_CORES, report=False, out=out, root=root)
    return np.sort(scores.value.to_numpy(np.float64))


def cases(quick: bool) -> list[SpeedCase]:
    scratch = TemporaryDirectory(prefix="l3fbench-")
    root, (scenes, size) = Path(scratch.name).resolve(), (1, (48, 64)) if quick else (20, (192, 256))
    _write_workspace(root, scenes, size)
    serial = ["-m", "l3fbench", "run", "--methods", _METHODS, "--jobs", "1", "--device", "cpu", "--no-report"]
    one_thread = {"OMP_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}
    share = run_python("The serial run", [*serial, "--out", "serial"], root, **one_thread)[0] / _CORES
    expected = np.sort(pd.read_csv(root / "serial" / "scores.csv").value.to_numpy(np.float64))

    def ideal(sleep: float, _keep_alive: object = scratch) -> Scores:
        time.sleep(max(sleep, share))
        return expected

    return [
        SpeedCase(
            f"A run with a stand-in accelerator, {mix}",
            "its ideal time on two cores",
            partial(ideal, factor * share),
            partial(_run_beside_gpu, root, factor * share / (2 * scenes)),
        )
        for mix, factor in list(_MIXES.items())[: 1 if quick else None]
    ]
