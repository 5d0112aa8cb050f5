import shlex

import numpy as np
import pytest

import l3fbench
from tests.training.workspaces import add_network, make_dataset

CALL = ("restore", "datasets/tiny/test2-dark.npy", "out.npy", "--method", "mine", "--axes", "uvhwc")


@pytest.fixture
def train(tmp_path):
    make_dataset(tmp_path)
    add_network(tmp_path)
    return lambda steps=2, **options: (
        l3fbench.train("mine", "tiny", steps=steps, root=tmp_path, **options).weights
    )


def commands(output):
    return [shlex.split(line)[1:] for line in output.splitlines() if line.startswith("  l3fbench ")]


def test_without_weights_it_gives_the_command_and_trains_nothing(cli, tmp_path, train):
    stopped = cli(*CALL, "--dataset", "tiny", "--set", "width=2")
    assert stopped.status == 2
    assert commands(stopped.output) == [["train", "mine", "--dataset", "tiny", "--set", "width=2"]]
    assert not list(tmp_path.rglob("*.safetensors"))


def test_the_evident_weights_are_used_and_others_are_offered(cli, tmp_path, train):
    narrow = train(settings={"width": 2})
    assert f"Using {narrow}" in cli(*CALL, "--dataset", "tiny").output
    expected = np.load(tmp_path / "out.npy")
    assert cli(*CALL, "--dataset", "tiny", "--set", "width=3").status == 2

    plain, longer = train(), train(steps=3)
    assert f"Using {longer}" in cli(*CALL, "--dataset", "tiny", "--set", "width=4").output
    stopped = cli(*CALL, "--dataset", "tiny")
    assert stopped.status == 2 and str(plain) in stopped.output and "width=2" in stopped.output
    (chosen,) = [words for words in commands(stopped.output) if str(narrow) in words]
    assert cli(*chosen).status == 0
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), expected)
    assert set(tmp_path.rglob("*.safetensors")) == {narrow, plain, longer}


def test_outdated_weights_are_named_and_not_trained_again(cli, tmp_path, train):
    weights = train(name="variant")
    before = weights.read_bytes()
    l3fbench.exclude("tiny", "scene0", reason="wind", root=tmp_path)
    finished = cli(*CALL, "--dataset", "tiny")
    assert finished.status == 0 and "training scenes in tiny have changed" in finished.output
    assert weights.read_bytes() == before
