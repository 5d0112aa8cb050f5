"""Evaluating rows on the test scenes in two stages, restoring and scoring, joined by stored predictions."""

import math
import shutil
import threading
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pandas as pd

from l3fbench import progress
from l3fbench.benchmark.planning import Plan
from l3fbench.benchmark.predictions import (
    Prediction,
    Scratch,
    cached_prediction,
    empty_result,
    failed,
    restore_scenes,
    scratch_folder,
)
from l3fbench.benchmark.records import as_tables
from l3fbench.benchmark.rows import RowSpec
from l3fbench.benchmark.setup import EvalSetup
from l3fbench.benchmark.workers import Slot, Workers, keep_busy
from l3fbench.methods.usage import is_reusable
from l3fbench.results.folder import SEED, Results, without_repeated_seeds
from l3fbench.results.scene_result import SceneResult
from l3fbench.results.update import add_results

# Restoring waits while this much is still to be scored, so that a fast GPU does not fill the disk.
_BACKLOG_BYTES = 4_000_000_000

# A dataset's name and a scene's.
Place = tuple[str, str]


def evaluate(plan: Plan, workers: Workers) -> pd.DataFrame:
    """Score each row on its dataset's test scenes, and return its lines of scores.csv, new or reused.

    What is finished is added to the results folder even if the run is interrupted.
    """
    if len({setup.dataset.name for setup, _ in plan}) < len(plan):
        # A dataset's protocols follow one another, so that the cache still holds the outputs that they share.
        distinct = {(setup.dataset.name, setup.protocol.name): (setup, rows) for setup, rows in plan}
        return pd.concat([evaluate([part], workers) for part in distinct.values()], ignore_index=True)
    results: list[SceneResult] = []

    def tables(setup: EvalSetup, rows: list[RowSpec]) -> Results:
        own = [each for each in list(results) if each.dataset == setup.dataset.name]
        return without_repeated_seeds(as_tables(setup, rows, own))

    try:
        # A function gets its third and later seeds only if its first two gave different scores.
        first = [(setup, [row for row in rows if not _is_later_seed(row, rows)]) for setup, rows in plan]
        _evaluate_rows(first, workers, results)
        later = []
        for setup, rows in plan:
            if own := [row for row in rows if _is_later_seed(row, rows)]:
                seeds = Counter(record.method for record in tables(setup, rows).run.methods)
                later.append((setup, [row for row in own if seeds[row.name] > 1]))
        _evaluate_rows(later, workers, results)
    finally:
        parts = [tables(setup, rows) for setup, rows in plan]
        for part in parts:
            if len(part.scores):
                add_results(part)
    ordered = [part.scores.sort_values(["scene", "method", SEED], kind="stable") for part in parts]
    scores = pd.concat(ordered, ignore_index=True)
    scores[SEED] = pd.array([int(seed) if seed else None for seed in scores[SEED]], "Int64")
    scores.attrs["folder"] = str(plan[0][0].folder)
    return scores


def _is_later_seed(row: RowSpec, rows: list[RowSpec]) -> bool:
    return row.method.is_users_function and row.seed in [r.seed for r in rows if r.name == row.name][2:]


def _evaluate_rows(plan: Plan, workers: Workers, results: list[SceneResult]) -> None:
    """Append to `results` what an earlier run finished, and then the rest as it is scored."""
    if not plan:
        return
    workspace = plan[0][0].workspace
    is_current = cache(lambda used: is_reusable(dict(used), workspace))
    with scratch_folder(workspace.cache) as folder:
        pipeline = _Pipeline(results.append)
        for setup, rows in plan:
            scratch = Scratch(folder, setup, dark_grid(setup, rows))
            for row in rows:
                pipeline.add(row, scratch, lambda used: is_current(tuple(used.items())))
        if pipeline.unscored:
            wants_gpu = any(task.row.method.uses_gpu for task in pipeline.to_restore) or plan[0][0].uses_pyiqa
            gpus = workers.gpus() if wants_gpu else []
            with workers.slots(_useful_workers(plan, on_gpu=bool(gpus)), gpus) as slots:
                pipeline.run(slots)


def dark_grid(setup: EvalSetup, rows: list[RowSpec]) -> tuple[int, int]:
    """The central views that hold those of every row, with their rings."""
    windows = [(row.facts.get("views") or setup.protocol.views, 2 * row.method.rings) for row in rows]
    height, width = (max((views[axis] + rings for views, rings in windows), default=1) for axis in (0, 1))
    return height, width


def _useful_workers(plan: Plan, *, on_gpu: bool) -> int:
    """The most workers that a run can keep busy, finished or not, so that a resumed one has the same sums.

    On the CPU, networks take far the longest and use every thread, so a worker without one would only take
    cores away.
    """
    total = 0
    for setup, rows in plan:
        networks_on_cpu = 0 if on_gpu else sum(row.method.network is not None for row in rows)
        total += len(setup.scenes) * (networks_on_cpu or len(rows))
    return total


@dataclass(frozen=True, eq=False)
class _Restoring:
    """A task of the first stage: one row on some scenes."""

    row: RowSpec
    results: Sequence[SceneResult]
    scratch: Scratch


class _Pipeline:
    """Deals out both stages' tasks to the slots that ask for one."""

    def __init__(self, finish: Callable[[SceneResult], None]) -> None:
        self._finish = finish
        self.to_restore: deque[_Restoring] = deque()
        self._to_score: dict[Place, list[Prediction]] = {}
        # How many rows each scene still needs restored, and how many scored.
        self._unrestored: Counter[Place] = Counter()
        self.unscored: Counter[Place] = Counter()
        self._scratches: dict[str, Scratch] = {}
        self._backlog_bytes = 0
        # The methods that are running, of those that may run only once at a time.
        self._occupied: set[str] = set()
        self._changed, self._stopped = threading.Condition(), False

    def add(self, row: RowSpec, scratch: Scratch, is_current: Callable[[dict[str, str]], bool]) -> None:
        """Sort a row's scenes into those that are finished, those that have a prediction, and the rest."""
        setup, missing = scratch.setup, []
        self._scratches[setup.dataset.name] = scratch
        for scene in setup.scenes:
            empty = empty_result(row, setup, scene)
            saved = empty.load_saved(setup.folder)
            saved = saved if is_current(saved.used) else empty
            if row.failure or setup.is_finished(scene, saved):
                self._finish(failed(empty, row.failure).result if row.failure else saved)
                continue
            self.unscored[setup.dataset.name, scene.name] += 1
            if row.outputs:
                self._queue_for_scoring(Prediction(saved, row.outputs))
            elif found := cached_prediction(saved, scratch, is_current):
                self._queue_for_scoring(found)
            else:
                # A user's method need not repeat itself, so a new output gets all its scores anew.
                missing.append(empty)
                self._unrestored[setup.dataset.name, scene.name] += 1
        if missing:
            self.to_restore.append(_Restoring(row, missing, scratch))

    def run(self, slots: Sequence[Slot]) -> None:
        self._split_tasks(slots)
        self._batch = math.ceil(self.unscored.total() / sum(slot.takes_cpu_work for slot in slots))
        with progress.bar("Restoring and scoring", self.unscored.total()) as self._advance:
            keep_busy(slots, self._do_next, self._stop)

    def _split_tasks(self, slots: Sequence[Slot]) -> None:
        """A row that needs a process of its own stays whole, unless that leaves slots idle.

        The others go through as many scenes at a time as there are slots. So the slots have equal work, and a
        scene's predictions are soon there to be scored together.
        """
        gpus = sum(not slot.takes_cpu_work for slot in slots)
        whole, single = [], []
        for task in self.to_restore:
            if task.row.method.user or (gpus and task.row.method.uses_gpu):
                whole.append(task)
            else:
                single += [_Restoring(task.row, [result], task.scratch) for result in task.results]
        self.to_restore.clear()
        for task in whole:
            places = gpus if gpus and task.row.method.uses_gpu else len(slots) - gpus
            parts = 1 if task.row.method.one_at_a_time else math.ceil(places / len(whole))
            shares = filter(None, (task.results[start::parts] for start in range(parts)))
            self.to_restore.extend(_Restoring(task.row, share, task.scratch) for share in shares)
        turns = {place: number // (len(slots) - gpus) for number, place in enumerate(sorted(self.unscored))}
        self.to_restore.extend(sorted(single, key=lambda task: turns[_place(task.results[0])]))

    def _stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify_all()

    def _do_next(self, slot: Slot) -> bool:
        """Wait for a task that suits the slot, and do it. False once all is scored."""
        with self._changed:
            while (task := self._next_task(slot)) is None:
                if self._stopped or not self.unscored:
                    return False
                self._changed.wait()
        if isinstance(task, _Restoring):
            self._restore(task, slot)
        else:
            self._score(task, slot)
        return True

    def _next_task(self, slot: Slot) -> _Restoring | list[Prediction] | None:
        """Choose a slot's task. A scene's rows share work in scoring, so it waits for them if it can."""

        def suits(needs_gpu: bool) -> bool:
            return not self._stopped and (slot.takes_gpu_work if needs_gpu else slot.takes_cpu_work)

        ready = [place for place in self._to_score if suits(self._scratches[place[0]].setup.uses_pyiqa)]
        complete = [place for place in ready if not self._unrestored[place]]
        if not complete and self._backlog_bytes < _BACKLOG_BYTES:
            for task in self.to_restore:
                method = task.row.method
                if suits(method.uses_gpu) and method.name not in self._occupied:
                    self._occupied |= {method.name} if method.one_at_a_time else set()
                    self.to_restore.remove(task)
                    return task
        if not ready:
            return None
        place = max(complete or ready, key=lambda each: len(self._to_score[each]))
        waiting = self._to_score.pop(place)
        if waiting[self._batch :]:
            self._to_score[place] = waiting[self._batch :]
        self._backlog_bytes -= sum(map(_size, waiting[: self._batch]))
        self._changed.notify_all()
        return waiting[: self._batch]

    def _queue_for_scoring(self, prediction: Prediction) -> None:
        self._to_score.setdefault(_place(prediction.result), []).append(prediction)
        self._backlog_bytes += _size(prediction)

    def _restore(self, task: _Restoring, slot: Slot) -> None:
        apart = task.row.method.user is not None or not slot.takes_cpu_work
        for made in slot.run(restore_scenes, task.row, task.results, task.scratch, starts_process=apart):
            with self._changed:
                self._unrestored[_place(made.result)] -= 1
                if made.views is None:
                    self._record(made.result)
                else:
                    self._queue_for_scoring(made)
                self._changed.notify_all()
        with self._changed:
            self._occupied.discard(task.row.method.name)
            self._changed.notify_all()

    def _score(self, predictions: list[Prediction], slot: Slot) -> None:
        # Imported here, so that repeating a finished run loads no metric.
        from l3fbench.benchmark.scoring import score_scene

        for result in slot.run(score_scene, predictions, self._scratches[predictions[0].result.dataset]):
            with self._changed:
                self._record(result)
                self._changed.notify_all()
        for file in (each.views for each in predictions if isinstance(each.views, Path)):
            file.unlink()

    def _record(self, result: SceneResult) -> None:
        # A method that was ended by an interruption has not failed.
        if self._stopped and result.failure:
            return
        self._finish(result)
        self._advance()
        self.unscored[place := _place(result)] -= 1
        if not self.unscored[place]:
            del self.unscored[place]
            scratch = self._scratches[result.dataset]
            shutil.rmtree(scratch.scene_folder(scratch.setup.dataset.scene(result.scene)), ignore_errors=True)


def _place(result: SceneResult) -> Place:
    return result.dataset, result.scene


def _size(prediction: Prediction) -> int:
    return prediction.views.stat().st_size if isinstance(prediction.views, Path) else 0
