"""Real processes, really killed, and a real Dask cluster on loopback."""

import errno
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import l3fbench
from l3fbench.results.folder import read_results
from tests.benchmark.running import add_method

OPTIONS = {"datasets": ["synthetic-20"], "metrics": ["psnr", "ssim"], "protocol": "3x3", "report": False}
ARGUMENTS = [
    "run",
    "--datasets",
    "synthetic-20",
    "--metrics",
    "psnr,ssim",
    "--protocol",
    "3x3",
    "--no-report",
]

# Sends itself a signal just before its Nth file would be put in place.
INTERRUPTED = """
import os, signal, sys
from l3fbench.cli.app import main

# A job that a shell starts in the background inherits SIGINT as ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
sent, left, replace = int(sys.argv.pop(1)), [int(sys.argv.pop(1))], os.replace

def counting(source, target):
    if "reports" in str(target):
        left[0] -= 1
        if not left[0]:
            os.kill(os.getpid(), sent)
    replace(source, target)

os.replace = counting
main()
"""
DIES_ONCE = """
import os, pathlib

def restore(dark):
    marker = pathlib.Path(__file__).with_suffix(".died")
    if not marker.exists():
        marker.touch()
        os.kill(os.getpid(), 9)
    return dark * 9
"""


def tables(folder):
    return [(folder / name).read_text() for name in ("scores.csv", "views.csv", "darkness.csv")]


@pytest.fixture
def expected(tiny):
    l3fbench.run(methods=["gain", "he"], jobs=1, out=tiny / "whole", root=tiny, **OPTIONS)
    l3fbench.cache(clear=True, root=tiny)
    return tables(tiny / "whole")


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize(
    ("sent", "files"), [("SIGKILL", 4), ("SIGKILL", 11), ("SIGKILL", 19), ("SIGINT", 12), ("SIGINT", 20)]
)
def test_a_killed_run_continues_to_the_same_scores(tiny, expected, sent, files):
    command = [sys.executable, "-c", INTERRUPTED, str(int(getattr(signal, sent))), str(files), *ARGUMENTS]
    killed = subprocess.run([*command, "--methods", "gain,he", "--jobs", "1"], cwd=tiny, capture_output=True)
    assert killed.returncode != 0 and b"Traceback" not in killed.stderr
    folder = tiny / "reports" / "results"
    assert set(read_results(folder).scores.status) <= {"ok"}
    l3fbench.run(methods=["gain", "he"], jobs=1, root=tiny, **OPTIONS)
    assert tables(folder) == expected


@pytest.mark.parametrize("room", [0, 5, 10, 14, 17])
def test_a_full_disk_corrupts_nothing(tiny, expected, monkeypatch, room):
    write, left = Path.write_bytes, [room]

    def filling(path, content):
        left[0] -= 1
        if left[0] < 0:
            write(path, content[: len(content) // 2])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Path, "write_bytes", filling)
        l3fbench.run(methods=["gain", "he"], jobs=1, root=tiny, **OPTIONS)
    assert not list(tiny.rglob(".partial-*"))
    l3fbench.run(methods=["gain", "he"], jobs=1, root=tiny, **OPTIONS)
    assert tables(tiny / "reports" / "results") == expected


def test_two_runs_at_once_lose_nothing(tiny, expected):
    command = [sys.executable, "-m", "l3fbench", *ARGUMENTS, "--jobs", "1", "--methods"]
    runs = [
        subprocess.Popen([*command, method], cwd=tiny, stdout=subprocess.DEVNULL) for method in ("he", "gain")
    ]
    assert [run.wait() for run in runs] == [0, 0]
    assert tables(tiny / "reports" / "results") == expected


def test_local_workers_give_the_same_scores(tiny, expected):
    l3fbench.run(methods=["gain", "he"], jobs=2, root=tiny, **OPTIONS)
    assert tables(tiny / "reports" / "results") == expected


def add_dying_method(root):
    (root / "baselines").mkdir(exist_ok=True)
    (root / "baselines" / "fragile.py").write_text(DIES_ONCE)


def test_a_killed_method_is_reported_and_the_run_can_be_repeated(tiny, cli):
    add_dying_method(tiny)
    first = cli(*ARGUMENTS, "--methods", "fragile", "--jobs", 2)
    assert first.status == 1 and "fragile was killed by SIGKILL" in first.output
    assert cli(*ARGUMENTS, "--methods", "fragile", "--jobs", 1).status == 0


def test_on_a_dask_cluster_a_killed_method_fails_alone(tiny, expected):
    distributed = pytest.importorskip("distributed")
    add_dying_method(tiny)
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        methods = ["gain", "fragile", "he"]
        scores = l3fbench.run(methods=methods, scheduler=cluster.scheduler_address, root=tiny, **OPTIONS)
    assert set(scores.method[scores.status != "ok"]) == {"fragile"}
    lines = tables(tiny / "reports" / "results")[0].splitlines()
    assert [line for line in lines if "fragile" not in line] == expected[0].splitlines()


def test_a_cache_without_room_changes_no_score_and_keeps_no_scratch_files(tiny, expected, monkeypatch):
    monkeypatch.setenv("L3FBENCH_CACHE_GB", "0")
    abandoned = tiny / ".l3fbench-cache" / ".run-killed"
    abandoned.mkdir(parents=True)
    l3fbench.run(methods=["gain", "he"], jobs=1, root=tiny, **OPTIONS)
    assert tables(tiny / "reports" / "results") == expected
    assert not [*tiny.glob(".l3fbench-cache/.run-*"), *tiny.glob(".l3fbench-cache/predictions/*.npy")]


SLEEPS = """
import os, pathlib, time

THREAD_SAFE = True

def restore(dark):
    pathlib.Path(__file__).with_suffix(f".{os.getpid()}.started").touch()
    time.sleep(600)
"""


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def comes_true(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.1)
    return condition()


def test_workers_end_with_a_killed_run(tiny):
    add_method(tiny, "sleeps", SLEEPS)
    call = [sys.executable, "-m", "l3fbench", *ARGUMENTS, "--methods", "sleeps", "--jobs", "2"]
    run, children = psutil.Popen(call, cwd=tiny), []
    try:
        assert comes_true(lambda: len(list(tiny.glob("baselines/*.started"))) == 2, 180)
        children = run.children(recursive=True)
        assert len(children) >= 2
        run.kill()
        assert comes_true(lambda: all(map(has_ended, children)), 10)
    finally:
        for process in (run, *children):
            if not has_ended(process):
                process.kill()
        run.wait()
