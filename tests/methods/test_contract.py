"""Requirements that every method in the registry must meet."""

import numpy as np
import pytest
import torch

from l3fbench.methods.networks.checkpoints import build_network, save_weights
from l3fbench.methods.process import Here
from l3fbench.methods.registry import BUILT_IN
from l3fbench.methods.restorer import Model, restore_field


def model(method, views, folder):
    if method.network is None:
        return Model(method, views, method.parameters)
    parameters = {**method.parameters, **({"gain": 8.0} if "gain" in method.parameters else {})}
    torch.manual_seed(0)
    save_weights(
        folder / "w.safetensors", build_network(method, parameters, views), method, parameters, views, {}
    )
    return Model(method, views, {}, folder / "w.safetensors")


def compute(name, views, size, folder):
    """Restore a random field, and check the output's form. Return the model, its process and both fields."""
    method = BUILT_IN[name]
    ready, process = model(method, views, folder), Here(name)
    ready.start(process, "cpu")
    grid = [count + 2 * method.rings for count in views]
    dark = np.random.default_rng(0).random((*grid, *size, 3), np.float32) / 20
    given = dark.copy()
    output = np.array(process.ask("compute", given)[0])
    assert np.array_equal(given, dark)
    assert output.shape == (*views, *size, 3) and output.dtype == np.float32 and np.isfinite(output).all()
    return ready, process, dark, output


@pytest.mark.parametrize("name", BUILT_IN)
def test_an_odd_shape_gives_a_finite_field_and_leaves_the_input(name, tmp_path):
    compute(name, (2, 3), (19, 23), tmp_path)


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_tiny_image_gives_the_same_again_and_a_black_one_stays_finite(name, tmp_path):
    ready, process, dark, first = compute(name, (1, 1), (7, 5), tmp_path)
    assert np.array_equal(restore_field(ready, dark, "cpu").views, first.clip(0, 1))
    assert np.isfinite(process.ask("compute", np.zeros_like(dark))[0]).all()


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_spec_says_how_faithful_it_is(name):
    method = BUILT_IN[name]
    assert method.label and method.summary and method.fidelity != "user"
    assert (method.function is None) != (method.network is None)
    assert method.departures or method.fidelity in ("faithful", "ours")
