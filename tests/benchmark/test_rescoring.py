"""Several protocols in one run, the tested dataset's gain, and the names of rows."""

import numpy as np
import pytest

import l3fbench
from l3fbench.benchmark.protocols import protocol_names
from l3fbench.data.index import open_dataset
from l3fbench.errors import UsageError
from l3fbench.results.folder import read_run
from l3fbench.storage.workspace import Workspace
from tests.benchmark.running import COUNTING, add_method, calls, run, saved

LEVELS = ["synthetic-20", "synthetic-100"]


@pytest.mark.parametrize(
    ("asked", "names"),
    [
        (None, [""]),
        ("5x5+luma, +matched,7x7,", ["5x5+luma", "5x5+luma+matched", "7x7"]),
        (["+matched", "+aligned"], ["+matched", "+aligned"]),
    ],
)
def test_a_list_of_protocols(asked, names):
    assert protocol_names(asked) == names


def test_one_run_scores_several_protocols_and_restores_once(tiny):
    add_method(tiny, "mine", COUNTING.format(factor=7.3))
    scores = run(tiny, ["mine"], protocol="3x3,+matched,+aligned,+8bit,3x3")
    assert calls(tiny) == 2 and scores.attrs["folder"] == str(tiny / "reports/results")
    assert list(scores.protocol[::2]) == ["3x3", "3x3+matched", "3x3+aligned", "3x3+8bit"]
    dataset = open_dataset("synthetic-20", Workspace.at(tiny))
    dark, reference = (
        dataset.field(dataset.scene("test-01"), role, (3, 3)) for role in ("dark", "reference")
    )
    output = np.floor((dark * 7.3).clip(0, 1) * 255) / 255
    expected = np.mean(-10 * np.log10(((output - reference) ** 2).mean(axis=(2, 3, 4))))
    first = scores[scores.scene == "test-01"].set_index("protocol").value
    assert first["3x3+8bit"] == pytest.approx(expected, abs=1e-4) and abs(first["3x3"] - expected) > 0.01


def test_l3f_has_8_bits_already(tiny):
    assert set(run(tiny, ["gain"], protocol="l3f+8bit").protocol) == {"l3f"}


def test_a_gain_from_elsewhere_with_the_tested_gain_is_the_tested_gain(tiny):
    own = run(tiny, ["gain"], datasets=LEVELS)
    moved = run(tiny, ["gain", "he"], datasets=LEVELS, train_on="synthetic-50", settings={"gain": "tested"})
    assert set(moved.method) == {"gain (gain=tested train_on=synthetic-50)", "he"}
    assert moved.value[moved.method != "he"].tolist() == pytest.approx(own.value.tolist(), abs=1e-4)
    with pytest.raises(UsageError, match="is for a method that learns"):
        run(tiny, ["he"], settings={"he.gain": "tested"})


def test_a_network_gets_the_tested_gain_without_retraining_and_a_budget_does_not_rename_it(tiny):
    options = {"datasets": LEVELS, "protocol": "single"}
    assert set(run(tiny, ["sgn"], protocol="single", settings={"steps": 1}).method) == {"sgn"}
    (weights,) = tiny.rglob("*.safetensors")
    tested = {"settings": {"gain": "tested"}, **options}
    given = run(tiny, ["sgn"], weights={"sgn": weights}, **tested).value.to_numpy()
    found = run(tiny, ["sgn"], train_on="synthetic-20", steps=1, **tested).value.to_numpy()
    assert list(tiny.rglob("*.safetensors")) == [weights] and given.tolist() == found.tolist()
    assert "gain=tested" in read_run(tiny / "reports/results").methods[-1].command
    # After one step the network is still the gain that it starts as.
    assert found == pytest.approx(run(tiny, ["gain"], **options).value.to_numpy(), abs=0.5)


def test_a_budget_stays_in_a_name_that_needs_it_or_has_it(tiny):
    rows = "".join(f'[[methods]]\nmethod = "sgn"\nset = {{ steps = {steps} }}\n' for steps in (1, 2))
    (tiny / "long.toml").write_text(rows)
    run(tiny, None, experiment=tiny / "long.toml", protocol="single", out=tiny / "reports/results")
    run(tiny, ["sgn"], protocol="single", settings={"steps": 2}, metrics=["ssim"])
    assert set(saved(tiny).scores.method) == {"sgn (steps=1)", "sgn (steps=2)"}


def test_a_release_restores_again_with_the_tested_gain_and_8_bits(tiny):
    options = {"train_on": "synthetic-50", "settings": {"gain": "tested"}, "protocol": "single+8bit"}
    stated = run(tiny, ["gain"], **options).value.tolist()
    l3fbench.cache(clear=True, root=tiny)
    l3fbench.release(tiny / "reports/results", tiny / "paper", licence="CC0", root=tiny)
    scores = l3fbench.score(
        tiny / "paper", metrics=["psnr"], protocol="single+8bit,+matched", report=False, root=tiny
    )
    assert scores.value[:2].tolist() == pytest.approx(stated) and len(scores) == 4
