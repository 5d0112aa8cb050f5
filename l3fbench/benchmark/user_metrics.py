"""Users' metrics: files in the workspace's metrics/. Each call gets a process that runs nothing else."""

import inspect
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from l3fbench.errors import UsageError
from l3fbench.isolation import recording, seeding, user_module
from l3fbench.methods.process import MethodFailedError, Process, load_user_code, other_process
from l3fbench.methods.spec import UserCode
from l3fbench.metrics.comparison import Comparison, Score, UnavailableError
from l3fbench.metrics.registry import METRICS, Metric, find_metric, metric_files
from l3fbench.results.inputs import USED_KINDS, of_kinds
from l3fbench.storage.hashing import hash_values
from l3fbench.storage.workspace import Workspace


def open_metric(name: str, workspace: Workspace) -> Metric:
    """Return the spec of a user's metric or of any other. A file that cannot be loaded fails as it scores."""
    files = metric_files(workspace)
    file = files.get(name.strip().lower())
    if file is None:
        return find_metric(name, others=files)
    if file.stem.lower() in METRICS:
        raise UsageError(f"{file} has the name of a built-in metric. Rename it.")
    arguments = str(file), str(workspace.root)
    metric = Metric(file.stem, file.stem, "", None, f"{__name__}:score", arguments=arguments)
    try:
        with _metric_process(*arguments) as process:
            described, used = process.call(_describe), of_kinds(process.used(), *USED_KINDS)
    except MethodFailedError:
        return replace(metric, needs_reference=False, version="cannot be loaded")
    # Without their paths, so that a copy in another workspace is the same metric.
    return replace(metric, **described, version=hash_values(sorted(used.values())), inputs=used)


@contextmanager
def _metric_process(location: str, root: str) -> Iterator[Process]:
    user, file = UserCode(location, Workspace(Path(root)), Path.cwd()), Path(location)
    modules = [__name__, *["torch"] * (b"torch" in file.read_bytes())]
    with other_process(f"metrics/{file.name}", user=user, modules=modules) as process:
        load_user_code(process, user, "cpu")
        yield process


def _describe() -> dict[str, Any]:
    """In the metric's process: the fields of its spec that its file decides."""
    names = vars(user_module.module)
    if not callable(names.get("score")) or not isinstance(names.get("HIGHER_IS_BETTER"), bool):
        raise TypeError("it must define score(restored, reference), and HIGHER_IS_BETTER as True or False")
    second = list(inspect.signature(names["score"]).parameters.values())[1:2]
    return {
        "label": str(names.get("LABEL", Path(names["__file__"]).stem)),
        "higher_is_better": names["HIGHER_IS_BETTER"],
        "digits": max(0, int(names.get("DIGITS", Metric.digits))),
        "needs_reference": any(each.default is each.empty or each.name == "reference" for each in second),
    }


def _call_score(files: list[Path]) -> float:
    """In the metric's process: its value for the arrays in these files, the restored views first."""
    arrays = [np.load(file) for file in files[: 1 + _describe()["needs_reference"]]]
    with seeding.seeded():
        value = recording.as_user(user_module.module.score, *arrays)
    if math.isnan(number := float(value)):
        raise ValueError("score returned NaN")
    return number


def score(comparison: Comparison, location: str, root: str) -> Score:
    """Score with the metric in the file `location`. If that fails, the next run tries again."""
    with TemporaryDirectory(prefix="l3fbench-") as folder:
        files: list[Path] = []
        for subject in filter(None, (comparison.restored, comparison.reference)):
            files.append(Path(folder, f"{len(files)}.npy"))
            np.save(files[-1], subject.views)
        try:
            with _metric_process(location, root) as process:
                return Score(process.call(_call_score, files), used=of_kinds(process.used(), *USED_KINDS))
        except MethodFailedError as error:
            raise UnavailableError(" ".join(str(error).split())) from None
