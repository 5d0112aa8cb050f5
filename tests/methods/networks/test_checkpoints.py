import json
from collections import OrderedDict

import numpy as np
import pytest
import torch

from l3fbench.errors import L3FBenchError, UsageError
from l3fbench.formats.images import read_image
from l3fbench.lightfield import to_float
from l3fbench.methods.inference.adapter import restore_with_network
from l3fbench.methods.networks.checkpoints import load_network, read_description, save_weights
from l3fbench.methods.spec import Method, Network
from tests.methods.networks.specimens import METHODS, SMALL_L3FNET, specimen

L3FNET = METHODS["l3fnet"]


@pytest.fixture(scope="module")
def authors_state(shared_data):
    state = {}
    for index, (name, shape) in enumerate(
        json.loads((shared_data / "l3fnet-reference/keys.json").read_text())
    ):
        scale = 0.02 if len(shape) == 1 else 0.8 / np.sqrt(np.prod(shape[1:]))
        state[name] = torch.tensor(np.random.RandomState(index).standard_normal(shape) * scale).float()
    return state


@pytest.mark.parametrize("prefix", ["", "module."])
def test_the_authors_checkpoint_gives_the_authors_images(shared_data, authors_state, tmp_path, prefix):
    content = {"model": {prefix + name: tensor for name, tensor in authors_state.items()}, "epoch": 3}
    torch.save(content, tmp_path / "weights", _use_new_zipfile_serialization=bool(prefix))
    loaded = load_network(L3FNET, tmp_path / "weights")
    mosaic = to_float(read_image(shared_data / "l3fnet-reference/input.png"))
    dark = mosaic.reshape(15, 24, 15, 32, 3).swapaxes(1, 2)[3:13, 3:13]
    assert (loaded.views, loaded.card) == ((8, 8), None)
    expected = np.load(shared_data / "l3fnet-reference/expected.npy")
    np.testing.assert_allclose(restore_with_network(L3FNET, loaded, dark)[0], expected, rtol=0, atol=1e-4)


@pytest.fixture
def saved(tmp_path):
    module, path = specimen("l3fnet", (2, 3), **SMALL_L3FNET).module, tmp_path / "small.safetensors"
    save_weights(
        path, module.to(memory_format=torch.channels_last), L3FNET, SMALL_L3FNET, (2, 3), {"steps": 7}
    )
    return module, path


def test_a_weights_file_describes_itself_under_any_name(saved):
    module, path = saved
    state = torch.get_rng_state()
    loaded = load_network(L3FNET, path.rename(path.with_name("weights.pt")))
    assert (loaded.parameters, loaded.views, loaded.card) == (SMALL_L3FNET, (2, 3), {"steps": 7})
    torch.testing.assert_close(loaded.module.state_dict(), module.state_dict(), rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), state)


def test_only_inference_parameters_change_without_training(tmp_path):
    method, path = METHODS["4dcnn"], tmp_path / "weights.safetensors"
    trained = specimen("4dcnn", gain=9.5, saturation=0.3)
    save_weights(path, trained.module, method, trained.parameters, (5, 5), {})
    assert read_description(path).parameters == {"gain": 9.5}
    loaded = load_network(method, path, {"colour": "printed", "gain": None})
    assert loaded.parameters == {**method.parameters, "gain": 9.5, "colour": "printed"}
    assert (loaded.module.gain, loaded.module.compensation.reading) == (9.5, "printed")
    with pytest.raises(UsageError, match=r"trained with gain=9\.5; 2\.0 needs new weights"):
        load_network(method, path, {"gain": 2.0})


def test_weights_of_another_network_are_refused(saved, tmp_path):
    with pytest.raises(L3FBenchError, match=r"small\.safetensors holds weights of l3fnet, not of sid"):
        load_network(METHODS["sid"], saved[1])
    torch.save({"model": torch.nn.Linear(2, 2).state_dict()}, tmp_path / "other.pth")
    with pytest.raises(
        L3FBenchError, match=r"other\.pth is not a checkpoint of l3fnet: its entry \['model'\] lacks"
    ):
        load_network(L3FNET, tmp_path / "other.pth")
    with pytest.raises(L3FBenchError, match=r"is not a checkpoint of sid: its entry .* lacks"):
        load_network(METHODS["sid"], tmp_path / "other.pth")


def test_a_foreign_checkpoint_needs_its_gain(tmp_path):
    method, path = METHODS["did"], tmp_path / "did.pth"
    torch.save(specimen("did").module.state_dict(), path)
    with pytest.raises(UsageError, match="does not record the gain"):
        load_network(method, path)
    assert load_network(method, path, {"gain": 20.0}).module.gain == 20


@pytest.mark.parametrize("form", ["safetensors", "zip", "legacy"])
@pytest.mark.parametrize("share", [0, 0.0001, 0.5, 0.999])
def test_a_truncated_file_is_named(saved, form, share):
    module, path = saved
    if form != "safetensors":
        torch.save({"model": module.state_dict()}, path, _use_new_zipfile_serialization=form == "zip")
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(L3FBenchError, match=r"small\.safetensors is truncated"):
        load_network(L3FNET, path)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(L3FBenchError, match=r"Cannot read the weights .*weights: No such file"):
        load_network(L3FNET, tmp_path / "weights")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({}, None),
        ({"spare": torch.zeros(1)}, "has an extra spare"),
        ({"bias": torch.zeros(4)}, r"has bias as \(4,\), not \(3,\)"),
        ({"bias": torch.full((3,), torch.nan)}, "not finite in bias"),
    ],
)
def test_a_users_state_dict_loads_strictly(tmp_path, change, message):
    method = Method("mine", network=Network(lambda: torch.nn.Conv2d(3, 3, 1)))
    state = torch.nn.Conv2d(3, 3, 1).state_dict() | change
    torch.save(state, tmp_path / "mine.pth")
    if message is None:
        assert torch.equal(load_network(method, tmp_path / "mine.pth").module.weight, state["weight"])
    else:
        with pytest.raises(L3FBenchError, match=message):
            load_network(method, tmp_path / "mine.pth")


def nested(*children):
    """A method whose one convolution lies under these children."""

    def build():
        module = torch.nn.Conv2d(3, 3, 1)
        for child in reversed(children):
            module = torch.nn.Sequential(OrderedDict({child: module}))
        return module

    return Method("mine", network=Network(build))


@pytest.mark.parametrize("children", [(), ("model",), ("module", "model"), ("model", "head")])
@pytest.mark.parametrize("prefix", ["", "module.", "model.", "_orig_mod.", "model._orig_mod.module."])
def test_ordinary_checkpoints_load(tmp_path, children, prefix):
    method = nested(*children)
    state = method.network.build().state_dict()
    named = {prefix + name: tensor for name, tensor in state.items()}
    stale = {name: tensor + 1 for name, tensor in named.items()}
    wrapped = [{key: named, "epoch": 3} for key in ("model", "state_dict", "params_ema", "params")]
    for content in [named, *wrapped, {"params": stale, "params_ema": named}]:
        torch.save(content, tmp_path / "mine.pth")
        loaded = load_network(method, tmp_path / "mine.pth")
        torch.testing.assert_close(loaded.module.state_dict(), state, rtol=0, atol=0)


def test_convert_checkpoint_gets_the_unwrapped_state_and_stays_strict(tmp_path):
    class Renaming(torch.nn.Conv2d):
        def convert_checkpoint(self, state):
            return {"weight": state.pop("kernel"), **state}

    method, path = Method("mine", network=Network(lambda: Renaming(3, 3, 1))), tmp_path / "mine.pth"
    state = {"module.kernel": torch.rand(3, 3, 1, 1), "module.bias": torch.rand(3)}
    torch.save({"optimiser": {0: {"step": torch.ones(1)}}, "state_dict": state}, path)
    assert torch.equal(load_network(method, path).module.weight, state["module.kernel"])
    torch.save({**state, "module.spare": torch.zeros(1)}, path)
    with pytest.raises(L3FBenchError, match="has an extra spare"):
        load_network(method, path)
    torch.save({"bias": torch.zeros(3)}, path)
    with pytest.raises(KeyError, match="kernel"):
        load_network(method, path)


def test_a_bare_field_checkpoint_takes_its_parameters_and_window_from_the_caller(saved, tmp_path):
    state, path = saved[0].state_dict(), tmp_path / "bare.pth"
    torch.save(state, path)
    loaded = load_network(L3FNET, path, SMALL_L3FNET, (2, 3))
    assert (loaded.parameters, loaded.views, loaded.card) == (SMALL_L3FNET, (2, 3), None)
    torch.testing.assert_close(loaded.module.state_dict(), state, rtol=0, atol=0)
    with pytest.raises(L3FBenchError, match=r"for 3x3 views.*--set and --views"):
        load_network(L3FNET, path, SMALL_L3FNET, (3, 3))
