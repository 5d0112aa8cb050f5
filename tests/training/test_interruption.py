"""Training in real processes that are stopped at chosen moments."""

import errno
import os
import signal
from pathlib import Path

import pytest

from l3fbench.api.methods import train
from l3fbench.training import loop
from l3fbench.training.card import read_card
from tests.training.conftest import skip_loss_figures
from tests.training.workspaces import (
    SMALL_L3FNET,
    TINY_NETWORK,
    add_network,
    make_dataset,
    train_in_this_process,
)

# Before the parameters below name SIGKILL, which Windows lacks.
if os.name != "posix":
    pytest.skip("needs POSIX signals", allow_module_level=True)


def prepare(root):
    add_network(root)
    make_dataset(root)
    return root


def train_mine(root):
    return train("mine", "tiny", settings={"validation_share": 0.5}, root=root)


def is_counted(path):
    """Whether a training needs this file to go on or to finish. The curve's CSV can always be made again."""
    return "baselines" in path.parts and path.suffix != ".csv"


def in_child(root, owner=None, function=None, call=None, stop=None):
    """Train, and send ourselves the signal `stop` at the `call`-th call of a function."""
    loop.SECONDS_BETWEEN_SAVES = 0
    train_in_this_process(pytest.MonkeyPatch())
    skip_loss_figures(pytest.MonkeyPatch())
    # A shell leaves Ctrl-C ignored in its background jobs.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if owner is not None:
        original, calls = getattr(owner, function), []

        def stopping(*arguments):
            if owner is loop.Loop or is_counted(arguments[0]):
                calls.append(None)
                if len(calls) == call:
                    os.kill(os.getpid(), stop)
            return original(*arguments)

        setattr(owner, function, stopping)
    train_mine(root)


@pytest.fixture(scope="module")
def start(forkserver):
    def started(*arguments):
        process = forkserver.Process(target=in_child, args=arguments)
        process.start()
        return process

    return started


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    return train_mine(prepare(tmp_path_factory.mktemp("whole"))).weights.read_bytes()


def leftovers(root):
    return [path for path in (root / "baselines").rglob(".unfinished/*/*") if path.name != ".lock"]


# Renames 1 to 12 store the state after each step; then come the weights, their card, and their move.
@pytest.mark.parametrize(
    ("stops", "resumed_from"),
    [
        ([(loop.Loop, "_step", 1, signal.SIGKILL)], None),
        ([(loop.Loop, "_step", 6, signal.SIGINT)], 5),
        ([(loop.Loop, "_extend_curve", 4, signal.SIGKILL), (Path, "replace", 5, signal.SIGKILL)], 7),
        ([(Path, "replace", 13, signal.SIGKILL)], 12),
        ([(Path, "replace", 15, signal.SIGKILL)], 12),
    ],
)
def test_a_stopped_training_goes_on_to_the_same_file(
    tmp_path, start, uninterrupted, caplog, stops, resumed_from
):
    caplog.set_level("INFO", "l3fbench")
    prepare(tmp_path)
    for stop in stops:
        process = start(tmp_path, *stop)
        process.join()
        assert process.exitcode == (-signal.SIGKILL if stop[-1] == signal.SIGKILL else 1)
        assert not list(tmp_path.glob("baselines/mine/tiny/*.safetensors"))
    assert train_mine(tmp_path).weights.read_bytes() == uninterrupted
    assert f"from step {resumed_from}." in caplog.text if resumed_from else "from step" not in caplog.text
    assert not leftovers(tmp_path)


def test_two_processes_that_train_the_same_weights_do_not_clash(tmp_path, start, uninterrupted):
    prepare(tmp_path)
    processes = [start(tmp_path) for _ in range(2)]
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0, 0]
    assert [path.read_bytes() for path in tmp_path.rglob("*.safetensors")] == [uninterrupted]


def fill_disk(monkeypatch, at_write):
    train_in_this_process(monkeypatch)
    write, calls = Path.write_bytes, []

    def write_until_full(path, content):
        calls.extend([None] * is_counted(path))
        if len(calls) < at_write:
            return write(path, content)
        write(path, content[: len(content) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(loop, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(Path, "write_bytes", write_until_full)


@pytest.mark.parametrize("at_write", [4, 13, 14])
def test_a_full_disk_loses_nothing(tmp_path, monkeypatch, uninterrupted, at_write):
    prepare(tmp_path)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        fill_disk(patch, at_write)
        train_mine(tmp_path)
    assert not list(tmp_path.glob("baselines/mine/tiny/*.*[ns]"))
    assert train_mine(tmp_path).weights.read_bytes() == uninterrupted


def test_state_from_other_code_is_not_continued(tmp_path, monkeypatch, uninterrupted):
    add_network(prepare(tmp_path), TINY_NETWORK.replace("0.1", "0.5"))
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        fill_disk(patch, 4)
        train_mine(tmp_path)
    add_network(tmp_path)
    assert train_mine(tmp_path).weights.read_bytes() == uninterrupted


@pytest.mark.parametrize(
    ("method", "options", "phases"),
    [
        (
            "retinexnet",
            {"budget": "paper", "settings": {"patch": 8, "batch": 2}},
            ["decomposition"] * 3 + ["relighting"] * 3,
        ),
        ("l3fnet-gamma", {"settings": SMALL_L3FNET}, ["main"] * 6),
    ],
)
def test_built_in_networks_resume_within_and_between_phases(tmp_path, monkeypatch, method, options, phases):
    make_dataset(tmp_path)
    options = {**options, "steps": 6, "root": tmp_path}
    weights = train(method, "tiny", **options).weights
    whole = weights.read_bytes()
    assert [point.phase for point in read_card(weights).curve] == phases
    for steps_kept in (2, 1, 1):
        with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
            fill_disk(patch, steps_kept + 1)
            train(method, "tiny", force=True, **options)
        assert weights.read_bytes() == whole
    weights.unlink()
    assert train(method, "tiny", **options).weights.read_bytes() == whole
