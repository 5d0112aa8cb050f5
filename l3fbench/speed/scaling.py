"""Each command's CPU time and peak memory on a small workspace, and on one with ten times as much."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from l3fbench.data.darkening import darken, sensor_preset
from l3fbench.formats.options import ReadOptions
from l3fbench.formats.writing import write_field
from l3fbench.lightfield import StoredViews
from l3fbench.speed.scenes import EXPOSURE, textured_wall
from l3fbench.speed.timing import Usage, run_command
from l3fbench.storage.atomic import write_text

_GROWTH = 10
_SCENES, _METHODS = 15, 2
_GRID, _SIZE = (3, 3), (96, 128)

_READ = "--layout tiled --grid 3x3"
_SCORE = "--metrics psnr --no-report"
# Each command needs the files that those before it write.
_WITH_METHODS = {
    "run": f"run --methods {{methods}} --datasets night {_SCORE}",
    "run, repeated": f"run --methods {{methods}} --datasets night {_SCORE}",
    "report": "report",
    "cache": "cache",
    "list": "list",
}
_INGEST = f"ingest --name night --dark dark --reference reference --test {{tests}} {_READ}"
_WITH_SCENES = {
    "ingest": _INGEST,
    "synth": f"synth reference --name darkened --test {{tests}} {_READ}",
    "ingest, takes": f"ingest --name retaken --dark takes --reference reference --test {{tests}} {_READ}",
    "takes": "takes retaken",
    "audit": "audit night",
    "align": "align night",
    "train": "train small_net --dataset night --steps 2 --device cpu",
    **_WITH_METHODS,
    "score": f"score outputs --dataset night --method outside {_SCORE}",
    "release": "release night published --licence CC0-1.0",
    "verify": "verify published",
    "split": "split night val --share 0.2 --reason timing",
    "exclude": "exclude night scene000 --reason timing",
}
_NETWORK = """from torch import nn

QUICK_RECIPE = {"patch": 32}


class Network(nn.Conv2d):
    def __init__(self):
        super().__init__(3, 3, 1)
"""


def write_inputs(root: Path, scenes: int, methods: int) -> dict[str, str]:
    """Write captures, outputs and methods. Returns the lists of names that the commands need."""
    names = [f"scene{number:03}" for number in range(scenes)]
    tests, rng, tiled = names[::3], np.random.default_rng(0), ReadOptions(layout="tiled", grid=_GRID)
    for name in names:
        views = textured_wall(rng, _GRID, _SIZE)
        first, second = (darken(views, sensor_preset(EXPOSURE), rng) for _ in range(2))
        files: dict[str, StoredViews] = {f"reference/{name}": views, f"dark/{name}": first}
        files |= {f"takes/{name}_1": first, f"takes/{name}_2": second}
        files |= {f"outputs/{name}": 0.9 * views} if name in tests else {}
        for stem, field in files.items():
            write_field(root / f"{stem}.png", field, tiled)
    gains = {f"times{gain}": gain for gain in range(2, 2 + methods)}
    for name, gain in gains.items():
        write_text(root / "baselines" / f"{name}.py", f"def restore(dark):\n    return {gain} * dark\n")
    write_text(root / "baselines" / "small_net.py", _NETWORK)
    return {"tests": ",".join(tests), "methods": ",".join(gains)}


def _compare_sizes(
    sizes: str, commands: Mapping[str, str], *counts: tuple[int, int]
) -> Iterator[dict[str, object]]:
    """`counts` has the numbers of scenes and methods of the small workspace, and of the large."""
    with TemporaryDirectory() as small, TemporaryDirectory() as large:
        roots = Path(small), Path(large)
        names = {root: write_inputs(root, *count) for root, count in zip(roots, counts, strict=True)}

        def run_in_both(command: str) -> list[Usage]:
            return [run_command(command.format_map(names[root]), root) for root in roots]

        if "ingest" not in commands:
            run_in_both(_INGEST)
        for name, command in commands.items():
            before, after = run_in_both(command)
            yield {
                "command": name,
                "sizes": sizes,
                "small_cpu_s": before.cpu_seconds,
                "large_cpu_s": after.cpu_seconds,
                "cpu_ratio": after.cpu_seconds / before.cpu_seconds,
                "small_mb": before.peak_mb,
                "large_mb": after.peak_mb,
                "mb_ratio": after.peak_mb / before.peak_mb,
            }


def growth_rows(quick: bool) -> Iterator[dict[str, object]]:
    scenes, commands = (1, {"ingest": _INGEST}) if quick else (_SCENES, _WITH_SCENES)
    many_scenes, many_methods = _GROWTH * scenes, _GROWTH * _METHODS
    small = scenes, _METHODS
    yield from _compare_sizes(f"{scenes} to {many_scenes} scenes", commands, small, (many_scenes, _METHODS))
    if not quick:
        sizes = f"{_METHODS} to {many_methods} methods"
        yield from _compare_sizes(sizes, _WITH_METHODS, small, (scenes, many_methods))
