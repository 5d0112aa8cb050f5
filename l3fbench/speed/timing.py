"""Runs the speed benchmarks, and collects their times, peak memory and output differences."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import psutil

from l3fbench import progress
from l3fbench.errors import L3FBenchError, UsageError, unknown_choice
from l3fbench.isolation.restoring import measuring_cost
from l3fbench.speed import RELEASES, STAGES

# L3F's views, as its protocol crops them.
VIEW_SIZE = (432, 624)
_SAMPLE_SECONDS = 0.02
# Fast cases are repeated until this much time has passed, and the best time is reported.
_ENOUGH_SECONDS = 4.0
_MOST_REPEATS = 5


def largest_difference(plain: Any, ours: Any) -> float:
    return float(np.max(np.abs(np.asarray(plain) - np.asarray(ours))))


@dataclass(frozen=True)
class SpeedCase:
    """A baseline (`plain`) and l3fbench's version (`ours`)."""

    stage: str
    baseline: str
    plain: Callable[[], Any]
    ours: Callable[[], Any]
    difference: Callable[[Any, Any], float] = largest_difference


class Usage(NamedTuple):
    """What a command took together with its workers, start-up included."""

    seconds: float
    cpu_seconds: float
    peak_mb: float


class Timed(NamedTuple):
    """A result with its cost. A case returns one itself if its work is done in another process."""

    result: Any
    seconds: float
    peak_mb: float


def run_command(command: str, folder: Path, **variables: str) -> Usage:
    """Run `l3fbench COMMAND` in `folder`, with `variables` added to its environment. A failure raises."""
    cpu_seconds: dict[int, float] = {}
    peak, start = 0, time.perf_counter()
    with TemporaryFile() as log:
        words, environment = [sys.executable, "-m", "l3fbench", *command.split()], os.environ | variables
        with psutil.Popen(words, cwd=folder, env=environment, stdout=log, stderr=log) as started:
            while started.poll() is None:
                held = 0
                with suppress(psutil.Error):
                    for process in (started, *started.children(recursive=True)):
                        cpu_seconds[process.pid] = sum(process.cpu_times()[:2])
                        # Proportional sizes, so that what a forked child shares with its parent counts once.
                        memory = process.memory_full_info()
                        is_starting = process.pid != started.pid and process.cmdline() == started.cmdline()
                        held += 0 if is_starting else getattr(memory, "pss", memory.rss)
                peak = max(peak, held)
                # Sampling takes time from the command, so a long one is sampled less often.
                time.sleep(max(_SAMPLE_SECONDS, (time.perf_counter() - start) / 100))
        if started.returncode:
            log.seek(0)
            raise L3FBenchError(f"`l3fbench {command}` failed:\n{log.read().decode(errors='replace')}")
    return Usage(time.perf_counter() - start, sum(cpu_seconds.values()), peak / 1e6)


def _run_once(work: Callable[[], Any]) -> Timed:
    with measuring_cost() as cost:
        result = work()
    return result if isinstance(result, Timed) else Timed(result, cost.seconds, cost.peak_mb or 0)


def _best_run(work: Callable[[], Any], repeats: int) -> Timed:
    """The first run's result and memory, and the least time of as many runs as `_ENOUGH_SECONDS` allow."""
    first = _run_once(work)
    more = min(repeats - 1, int(_ENOUGH_SECONDS / first.seconds))
    return first._replace(seconds=min([first.seconds, *(_run_once(work).seconds for _ in range(more))]))


def _time_cases(cases: Iterable[SpeedCase], repeats: int) -> Iterator[dict[str, Any]]:
    for case in cases:
        plain, ours = _best_run(case.plain, repeats), _best_run(case.ours, repeats)
        yield {
            "stage": case.stage,
            "baseline": case.baseline,
            "plain_s": plain.seconds,
            "ours_s": ours.seconds,
            "speedup": plain.seconds / ours.seconds,
            "plain_mb": plain.peak_mb,
            "ours_mb": ours.peak_mb,
            "difference": case.difference(plain.result, ours.result),
        }


def _stage_rows(stage: str, quick: bool, against: Path | None) -> Iterator[dict[str, Any]]:
    cases = resolve_name(f"l3fbench.speed.{STAGES[stage]}")
    found = cases(quick, against) if stage == RELEASES else cases(quick)
    return found if stage == "scaling" else _time_cases(found, 1 if quick else _MOST_REPEATS)


def measure_speed(
    stages: Sequence[str] | None = None, *, quick: bool = False, against: Path | None = None
) -> pd.DataFrame:
    """Time each stage and its baseline in this process: seconds, peak memory and largest output difference.

    The data is generated at L3F's full size. `quick` uses tiny data, which checks only that the outputs
    agree. The rows of `scaling` have columns of their own. The stage `releases` runs only with `against`,
    a checkout of another release, which is its baseline.
    """
    for stage in stages or ():
        if stage not in STAGES:
            raise unknown_choice("stage", stage, STAGES)
    if stages and (RELEASES in stages) != (against is not None):
        raise UsageError(
            f"The stage {RELEASES} and --against FOLDER, a checkout of another release, go together."
        )
    if against is not None:
        against = against.expanduser().resolve()
        # Otherwise Python would import this release, and time it against itself.
        if not (against / "l3fbench" / "__init__.py").is_file():
            raise UsageError(f"{against} is not a checkout of l3fbench: it has no l3fbench/__init__.py.")
    chosen = progress.track(stages or [each for each in STAGES if against or each != RELEASES], "Timing")
    return pd.DataFrame([row for stage in chosen for row in _stage_rows(stage, quick, against)])
