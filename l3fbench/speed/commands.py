"""Times whole commands: against a plain script, against their ideal time, and against another release."""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import cv2
import numpy as np
import pandas as pd
from einops import rearrange

import l3fbench
from l3fbench.benchmark.workers import Workers
from l3fbench.data import l3f
from l3fbench.formats.writing import write_field
from l3fbench.methods.networks.checkpoints import save_weights
from l3fbench.methods.registry import BUILT_IN
from l3fbench.speed.methods import seeded_network
from l3fbench.speed.pipeline import plain_scores
from l3fbench.speed.scenes import EXPOSURE, generated_pairs, textured_wall, with_grain
from l3fbench.speed.timing import VIEW_SIZE, SpeedCase, Timed, run_command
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


def _forget_runs(workspace: Workspace) -> None:
    """Delete all that an earlier run left, apart from the dataset's validation."""
    cached = [workspace.cache.folder / kind for kind in ("views", "checks", "predictions", "disparity")]
    for folder in (*cached, workspace.reports):
        shutil.rmtree(folder, ignore_errors=True)


def _saved_scores(workspace: Workspace) -> Any:
    return pd.read_csv(workspace.default_results / "scores.csv").value.to_numpy()


def score_cases(quick: bool) -> Iterator[SpeedCase]:
    """Time `score` on outputs for as many scenes as L3F tests, against a script that checks nothing."""
    count, size = (1, (48, 64)) if quick else (9, l3f.VIEW_SIZES[0])
    area = np.s_[: VIEW_SIZE[0], : VIEW_SIZE[1]]
    with generated_pairs(count, l3f.GRID, size) as (workspace, dataset):
        outputs, rng = workspace.root / "outputs", np.random.default_rng(0)
        for scene in dataset.scenes():
            restored = with_grain(dataset.field(scene, "reference", (8, 8))[:, :, *area], rng, 0.9)
            write_field(outputs / f"{scene.name}.png", restored)

        def read_views(file: Path, side: int) -> Any:
            return rearrange(cv2.imread(str(file)), "(u y) (v x) bgr -> u v y x bgr", u=side, v=side)

        def plain() -> Any:
            means = []
            for scene in dataset.scenes():
                reference = read_views(dataset.path(scene.sources[1]), l3f.GRID[0])[4:12, 4:12, *area]
                restored = read_views(outputs / f"{scene.name}.png", 8)
                means.append(np.mean(plain_scores(np.vstack(reference), np.vstack(restored), 255), axis=1))
            return np.ravel(means)

        def ours() -> Timed:
            _forget_runs(workspace)
            command = "score outputs --dataset pairs --method saved --metrics psnr,ssim --no-report"
            usage = run_command(command, workspace.root)
            return Timed(_saved_scores(workspace), usage.seconds, usage.peak_mb)

        yield SpeedCase(f"`score`, {count} saved outputs", "OpenCV and scikit-image", plain, ours)


def overlap_cases(quick: bool) -> Iterator[SpeedCase]:
    """Time a run on two cores and a stand-in GPU, whose methods only sleep, against its ideal time.

    The ideal is the longer of all the sleep, and half of the CPU time that a serial run takes.
    """
    count, size = (1, (48, 64)) if quick else (20, (192, 256))
    with generated_pairs(count, (5, 5), size) as (workspace, _):
        for gain, name in enumerate(("first", "second"), 10):
            write_text(workspace.baselines / f"{name}.py", _SLEEPER.format(gain=gain))
        serial = f"run --methods {_METHODS} --jobs 1 --device cpu --no-report"
        usage = run_command(serial, workspace.root, OMP_NUM_THREADS="1", OPENCV_FOR_THREADS_NUM="1")
        share, expected = usage.cpu_seconds / _CORES, _saved_scores(workspace)

        @patch.object(Workers, "gpus", lambda _: ["cuda:0"])
        @patch("l3fbench.methods.process._working_gpus", {"cuda:0"})
        def beside_gpu(sleep: float) -> Any:
            _forget_runs(workspace)
            settings = {"seconds": sleep / (2 * count)}
            l3fbench.run(methods=_METHODS, settings=settings, jobs=_CORES, report=False, root=workspace.root)
            return _saved_scores(workspace)

        for mix, factor in list(_MIXES.items())[: 1 if quick else None]:
            plain, ours = (
                partial(Timed, expected, max(factor, 1) * share, 0),
                partial(beside_gpu, factor * share),
            )
            yield SpeedCase(
                f"A run with a stand-in accelerator, {mix}", "its ideal time on two cores", plain, ours
            )


def _restore_in(checkout: Path, folder: Path, options: str) -> Timed:
    usage = run_command(f"restore dark.npy restored.npy {options}", folder, PYTHONPATH=str(checkout))
    return Timed(np.load(folder / "restored.npy"), usage.seconds, usage.peak_mb)


def release_cases(quick: bool, against: Path) -> Iterator[SpeedCase]:
    """Time `restore` against the same command of the release in the folder `against`."""
    size, here = (32, 40) if quick else VIEW_SIZE, Path(l3fbench.__file__).parents[1]
    for name, views in {"lfmerge": (2, 2) if quick else (8, 8), "llnet": (1, 2)}.items():
        method, options = BUILT_IN[name], f"--method {name} --views {views[0]}x{views[1]} --device cpu"
        rng, grid = np.random.default_rng(0), (views[0] + 2 * method.rings, views[1] + 2 * method.rings)
        with TemporaryDirectory(prefix="l3fbench-") as scratch:
            folder = Path(scratch)
            np.save(folder / "dark.npy", with_grain(textured_wall(rng, grid, size), rng, 1 / EXPOSURE))
            if method.network:
                weights = folder / "seeded.safetensors"
                save_weights(weights, seeded_network(name, views), method, {"gain": EXPOSURE}, views, {})
                options += f" --weights {weights.name}"
            theirs, ours = (partial(_restore_in, checkout, folder, options) for checkout in (against, here))
            stage = f"{method.label}, {views[0] * views[1]} views"
            yield SpeedCase(stage, f"the checkout {against.name}", theirs, ours)
