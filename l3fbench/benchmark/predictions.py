"""The first stage of evaluation: restoring test scenes, and storing each prediction for the second."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import mkdtemp
from uuid import uuid4

import numpy as np
from filelock import FileLock, Timeout

from l3fbench.benchmark.external.outputs import ExternalOutputs
from l3fbench.benchmark.protocols import Protocol
from l3fbench.benchmark.released_outputs import ReleasedOutputs
from l3fbench.benchmark.rows import RowSpec
from l3fbench.benchmark.setup import EvalSetup
from l3fbench.benchmark.workers import usable_cores
from l3fbench.data.manifest import Scene
from l3fbench.errors import L3FBenchError
from l3fbench.isolation.restoring import truncate_to_8_bits
from l3fbench.lightfield import Grid, StoredViews
from l3fbench.methods.process import MethodFailedError, first_device, method_process
from l3fbench.methods.restorer import ask_to_restore
from l3fbench.results.inputs import Inputs
from l3fbench.results.scene_result import SceneResult
from l3fbench.storage.atomic import atomic_file, folder_lock
from l3fbench.storage.cache import Cache
from l3fbench.storage.hashing import code_version, hash_values
from l3fbench.threads import thread_count


@dataclass(frozen=True)
class Prediction:
    """All that the scoring stage is given of a row on one scene."""

    result: SceneResult
    # A .npy file of the protocol's views and area, or saved outputs. None if the method failed.
    views: Path | ExternalOutputs | ReleasedOutputs | None


@dataclass(frozen=True)
class Scratch:
    """A run's folder for one dataset's decoded views, and for predictions that are still to be scored."""

    folder: Path
    setup: EvalSetup
    # Enough dark views for every row, mirrored where the capture ends.
    dark_grid: Grid

    def new_file(self) -> Path:
        return self.folder / f"{uuid4().hex}.npy"

    def scene_folder(self, scene: Scene) -> Path:
        return self.folder / hash_values(self.setup.dataset.name, scene.name)

    def dark_views(self, scene: Scene) -> StoredViews:
        views = self.setup.dataset.cached_views(scene, "dark", self.dark_grid)
        return views[:, :, *self.setup.protocol.area(scene.size)]

    def dark_file(self, scene: Scene) -> Path:
        """A file of `dark_views` for the methods' processes. Whoever needs it first writes it, for all."""
        path = self.scene_folder(scene) / "dark.npy"
        with folder_lock(path.parent):
            if not path.exists():
                with atomic_file(path, durable=False) as partial:
                    np.save(partial, np.ascontiguousarray(self.dark_views(scene)))
        return path


@contextmanager
def scratch_folder(cache: Cache) -> Iterator[Path]:
    """A folder that ends with the block. It lies in the cache, which every worker of a cluster can reach."""
    with folder_lock(cache.folder):
        for other in cache.folder.glob(".run-*"):
            # A run that was killed left its folder behind, but no longer holds the lock.
            with suppress(Timeout, OSError), FileLock(other / ".lock", blocking=False):
                shutil.rmtree(other, ignore_errors=True)
        folder = Path(mkdtemp(prefix=".run-", dir=cache.folder))
        in_use = FileLock(folder / ".lock")
        in_use.acquire()
    try:
        yield folder
    finally:
        in_use.release()
        shutil.rmtree(folder, ignore_errors=True)


def empty_result(row: RowSpec, setup: EvalSetup, scene: Scene) -> SceneResult:
    """A result without scores, whose key tells this row's output on this scene from any other."""
    protocol, user = setup.protocol, row.method.user
    if row.outputs:
        source: object = row.outputs.content_key(scene)
    else:
        # A copy of a workspace may lie beside other repositories, so it shares no output of a user's method.
        code = user and (user.location, dict(user.inputs), str(setup.workspace.root))
        source = row.fingerprint, code, code_version(), setup.dataset.content_key(scene, "dark")
    return SceneResult(
        dataset=setup.dataset.name,
        scene=scene.name,
        method=row.name,
        protocol=protocol.name,
        seed=row.seed,
        key=hash_values(source, protocol.views, protocol.bounds, protocol.stores_8_bits),
    )


def cached_prediction(
    result: SceneResult, scratch: Scratch, is_current: Callable[[Inputs], bool]
) -> Prediction | None:
    """The output that an earlier run made, if the cache has it and nothing that it used has changed."""
    cache, file = scratch.setup.workspace.cache, scratch.new_file()
    about = cache.load_value("predictions", result.key)
    if about and is_current(about["used"]) and lend_prediction(cache, result.key, about["used"], file):
        return Prediction(result.model_copy(update=about), file)
    return None


def lend_prediction(cache: Cache, key: str, used: Inputs, file: Path) -> bool:
    """Make `file` hold the cached output of a result with this `key` and `used`. False if there is none."""
    return cache.lend("predictions", hash_values(key, used), file)


def restore_scenes(
    row: RowSpec, results: Sequence[SceneResult], scratch: Scratch, device: str | None, threads: int | None
) -> Iterator[Prediction]:
    """Restore the scenes of these empty `results` in one process, and yield each prediction once stored."""
    setup, method, cache = scratch.setup, row.method, scratch.setup.workspace.cache
    model, scenes = row.model(setup.protocol.views), [setup.dataset.scene(each.scene) for each in results]
    if device not in (None, "cpu"):
        device = first_device(device) if row.method.uses_gpu else None
    on_gpu, threads = device not in (None, "cpu"), threads or thread_count(usable_cores())
    with ExitStack() as stack:
        # A GPU should not wait for decoding. On a CPU, decoding ahead would spoil the method's time.
        decoder = ThreadPoolExecutor(1)
        stack.callback(decoder.shutdown, cancel_futures=True)
        darks = (decoder.map if on_gpu else map)(scratch.dark_file, scenes)
        try:
            process, inside = stack.enter_context(method_process(method, device, threads, apart=on_gpu))
            model.start(process, inside)
            recorded = row.weights_record
            if model.weights and recorded and cache.file_hash(model.weights) != recorded.sha256:
                raise MethodFailedError(f"{model.weights} changed during the run.")
        except L3FBenchError as error:
            yield from (failed(result, error) for result in results)
            return
        for result, dark in zip(results, darks, strict=True):
            file = scratch.new_file()
            request = replace(
                model.request(str(dark), scratch.dark_grid, row.facts.get("views")),
                # A network's seed is its training's, and plays no further part.
                seed=(row.seed or 0) if method.is_users_function else 0,
                output=str(file),
                truncate_to_8_bits=setup.protocol.stores_8_bits,
                input_scale=row.input_scale,
            )
            try:
                made = ask_to_restore(process, request)
                used = process.used()
            except L3FBenchError as error:
                yield failed(result, error)
                continue
            about = {
                "used": used,
                "measurements": made.measurements,
                "seconds": made.cost.seconds,
                "peak_mb": made.cost.peak_mb,
                "device": made.cost.gpu or f"cpu, {threads} thread{'s' * (threads > 1)}",
            }
            cache.adopt("predictions", hash_values(result.key, used), file)
            cache.save_value("predictions", result.key, about)
            yield Prediction(result.model_copy(update=about), file)


def as_scored(views: StoredViews, protocol: Protocol) -> StoredViews:
    """Return an output in [0, 1], or in 8 bits, with the truncation that the protocol asks for."""
    return truncate_to_8_bits(views) if protocol.truncate_to_8_bits and views.dtype != np.uint8 else views


def failed(result: SceneResult, reason: object) -> Prediction:
    return Prediction(result.model_copy(update={"failure": " ".join(str(reason).split())}), None)
