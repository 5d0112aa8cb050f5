"""Times methods against another release, each in a fresh process, through the public `l3fbench.restore`."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import l3fbench
from l3fbench.data.darkening import darken, sensor_preset
from l3fbench.data.generate import generate_scene
from l3fbench.methods.networks.checkpoints import save_weights
from l3fbench.methods.registry import BUILT_IN
from l3fbench.speed.methods import seeded_network
from l3fbench.speed.timing import VIEW_SIZE, SelfTimed, SpeedCase, run_python

_EXPOSURE = 50
# Restoring a corner first keeps the imports out of the time.
_PROGRAM = """
import json, sys, time
import numpy, psutil, l3fbench

dark, options = numpy.load("dark.npy"), json.loads(sys.argv[1])
options["views"] = tuple(options["views"])
l3fbench.restore(dark[:, :, :32, :32], **options)
start_mb, start = psutil.Process().memory_info().rss / 1e6, time.perf_counter()
restored = l3fbench.restore(dark, **options)
numpy.savez("result.npz", restored=restored, seconds=time.perf_counter() - start, start_mb=start_mb)
"""


def _restore_in(checkout: Path, folder: Path, options: dict[str, Any]) -> SelfTimed:
    arguments = ["-c", _PROGRAM, json.dumps(options)]
    _, peak_mb = run_python(f"{options['method']} in {checkout}", arguments, folder, PYTHONPATH=str(checkout))
    with np.load(folder / "result.npz") as result:
        return SelfTimed(result["restored"], float(result["seconds"]), max(0, peak_mb - result["start_mb"]))


def cases(quick: bool, against: Path) -> Iterator[SpeedCase]:
    size, here = (32, 40) if quick else VIEW_SIZE, Path(l3fbench.__file__).parents[1]
    for name, views in {"lfmerge": (2, 2) if quick else (8, 8), "llnet": (1, 2)}.items():
        method, options = BUILT_IN[name], {"method": name, "views": views, "device": "cpu"}
        scene = generate_scene(0, (views[0] + 2 * method.rings, views[1] + 2 * method.rings), size)
        with TemporaryDirectory(prefix="l3fbench-") as scratch:
            folder = Path(scratch)
            np.save(
                folder / "dark.npy", darken(scene.views, sensor_preset(_EXPOSURE), np.random.default_rng(0))
            )
            if method.network:
                weights = folder / "seeded.safetensors"
                save_weights(weights, seeded_network(name, views), method, {"gain": _EXPOSURE}, views, {})
                options["weights"] = weights.name
            theirs, ours = (partial(_restore_in, checkout, folder, options) for checkout in (against, here))
            stage = f"{method.label}, {views[0] * views[1]} views"
            yield SpeedCase(stage, f"the checkout {against.name}", theirs, ours)
