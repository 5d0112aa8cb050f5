"""Where work runs: this process, local workers, a process for each GPU, or a Dask cluster."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import cv2
import psutil

from l3fbench.errors import L3FBenchError, UsageError
from l3fbench.methods.process import MethodFailedError, Process, find_gpus, other_process, running

Item = TypeVar("Item")

# What a full-size scene needs at its peak.
_BYTES_PER_WORKER = 2_000_000_000
_CONNECT_SECONDS = 15
# At least this many tasks are kept on a cluster, so that workers which join later find work.
_CLUSTER_SLOTS = 32


def usable_cores() -> int:
    """The cores of this machine, container or batch job, and no more than OMP_NUM_THREADS allows."""
    allowed, cores = os.environ.get("OMP_NUM_THREADS", ""), cv2.getNumberOfCPUs()
    return max(1, min(cores, int(allowed))) if allowed.isdecimal() else cores


@dataclass(frozen=True)
class Slot:
    """A place for one piece of work at a time."""

    # None: the CPU, with the GPUs left visible. On a cluster, `--device` as it was given.
    device: str | None = None
    # None: all that the process has.
    threads: int | None = None
    takes_cpu_work: bool = True
    takes_gpu_work: bool = True
    # Calls a function in another process and returns its result. None: work runs in this one.
    send: Callable[..., Any] | None = None
    on_cluster: bool = False

    def run(
        self, work: Callable[..., Iterator[Item]], *arguments: Any, starts_process: bool = False
    ) -> Iterable[Item]:
        """The items of `work(*arguments, device, threads)`. Work that starts a process needs no worker."""
        call = partial(work, *arguments, self.device, self.threads)
        if self.send is None or (starts_process and not self.on_cluster):
            return call()
        return list(self.send(_all_items, call))


def _all_items(call: Callable[[], Iterator[Item]]) -> list[Item]:
    # Dask limits OpenMP and BLAS, and so PyTorch, but not OpenCV's own pool.
    cv2.setNumThreads(usable_cores())
    return list(call())


@contextmanager
def _with_worker(slot: Slot) -> Iterator[Slot]:
    """Give a slot that shares the cores with others a process of its own."""
    if slot.threads is None or not slot.takes_cpu_work:
        yield slot
        return
    with other_process("A worker", slot.device, slot.threads, shared=True) as process:

        def send(function: Callable[..., Any], *arguments: Any) -> Any:
            try:
                return process.call(function, *arguments)
            except MethodFailedError as error:
                advice = " Finished scenes are kept: repeat the command, with a smaller --jobs."
                raise L3FBenchError(f"{error}{advice * process.ended}") from None

        yield replace(slot, send=send)


@contextmanager
def _cluster_slots(address: str, device: str) -> Iterator[list[Slot]]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise L3FBenchError("--scheduler needs Dask: install l3fbench with its `dask` extra.") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise L3FBenchError(f"No Dask scheduler answers at {address}: {error}") from None

    def send(function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return client.submit(function, *arguments, pure=False).result()
        except KilledWorker as error:
            raise L3FBenchError(
                f"A scene keeps killing Dask workers; give them more memory. {error}"
            ) from None

    with client:
        # The cluster's batch jobs may still be queued, and more workers may join later.
        client.wait_for_workers(1)
        count = max(_CLUSTER_SLOTS, sum(client.nthreads().values()))
        yield [Slot(device, send=send, on_cluster=True)] * count


@dataclass(frozen=True)
class Workers:
    # None: as many as the cores and the memory allow.
    jobs: int | None = None
    scheduler: str | None = None
    device: str = "auto"

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise UsageError(f"--jobs must be at least 1, not {self.jobs}.")
        if self.jobs is not None and self.scheduler is not None:
            raise UsageError("With --scheduler the cluster decides the number of workers; leave out --jobs.")

    def gpus(self) -> list[str]:
        """The GPUs of this machine that work may be spread over, no more than `jobs`."""
        return [] if self.scheduler else find_gpus(self.device)[: self.jobs]

    @contextmanager
    def slots(self, most: int, gpus: Sequence[str]) -> Iterator[list[Slot]]:
        """Up to `most` slots that share the cores, and one for each of `gpus`; or else the cluster's."""
        if self.scheduler is not None:
            with _cluster_slots(self.scheduler, self.device) as slots:
                yield slots
            return
        fitting = psutil.virtual_memory().available // _BYTES_PER_WORKER - len(gpus)
        count = min(self.jobs or max(1, min(usable_cores(), fitting)), most)
        threads = max(1, usable_cores() // count) if count > 1 else None
        cpu = Slot("cpu" if self.device == "cpu" else None, threads, takes_gpu_work=not gpus)
        yield [*[cpu] * count, *(Slot(gpu, threads, takes_cpu_work=False) for gpu in gpus)]


def keep_busy(slots: Sequence[Slot], do_next: Callable[[Slot], bool], stop: Callable[[], None]) -> None:
    """Call `do_next(slot)` for each slot until it returns False, each in a thread, the first in this one.

    An error or an interruption calls `stop` and ends every process that is at work. Then it is raised.
    """
    errors: list[BaseException] = []
    processes: set[Process] = set()

    def work(slot: Slot) -> None:
        running.set(processes)
        try:
            with _with_worker(slot) as ready:
                while not errors and do_next(ready):
                    pass
        except BaseException as error:
            abort(error)

    def abort(error: BaseException) -> None:
        errors.append(error)
        stop()
        for process in list(processes):
            process.kill()

    threads = [threading.Thread(target=copy_context().run, args=(work, s), daemon=True) for s in slots[1:]]
    for thread in threads:
        thread.start()
    copy_context().run(work, slots[0])
    try:
        for thread in threads:
            # After an error, a thread that waits for a cluster is left behind.
            while thread.is_alive() and not errors:
                thread.join(0.1)
    except KeyboardInterrupt as error:
        abort(error)
    if errors:
        raise errors[0]
