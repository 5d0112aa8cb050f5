import numpy as np
import pytest
import torch

from l3fbench.errors import UsageError
from l3fbench.methods.inference.operations import count_operations, trace_operations
from l3fbench.methods.networks.checkpoints import LoadedNetwork, build_network
from l3fbench.methods.networks.l3fnet import RevivingReLU
from l3fbench.methods.networks.pseudo_l3fnet import from_pseudo_field, to_pseudo_field
from tests.methods.networks.specimens import METHODS, SMALL_L3FNET, specimen


def shapes_only(name, views=(8, 8), **parameters):
    with torch.device("meta"):
        return build_network(METHODS[name], parameters, views)


def count(module):
    return sum(values.numel() for values in module.parameters())


@pytest.mark.parametrize(
    ("name", "published"),
    [
        ("l3fnet", 3_724_835),
        ("sid", 7_759_683),
        ("sgn", 3_914_179),
        ("did", 2_403_843),
        ("retinexnet", 207_748 + 236_865),
        ("llnet", 17_918_467),
    ],
)
def test_parameter_counts_are_those_of_the_authors_code(name, published):
    assert count(shapes_only(name)) == published


@pytest.mark.parametrize(
    ("name", "parameters", "millions"),
    [
        ("4dcnn", {}, 10.2),
        ("l3fnet", {"stage1_blocks": 2, "stage2_blocks": 3}, 2.2),
        ("l3fnet", {"stage1_blocks": 6, "stage2_blocks": 9}, 5.2),
        ("l3fnet", {"channels": 64}, 1.4),
        ("l3fnet", {"channels": 256}, 13.4),
        ("l3fnet", {"transposed_channels": 1024}, 4.2),
        ("l3fnet", {"stage1_blocks": 7, "stage2_blocks": 3}, 3.7),
    ],
)
def test_parameter_counts_begin_with_the_papers_digits(name, parameters, millions):
    assert count(shapes_only(name, **parameters)) // 100_000 == round(millions * 10)


def test_histogram_module_has_the_layers_of_table_two():
    layers = [layer for layer in shapes_only("l3fnet-gamma").log_gamma if isinstance(layer, torch.nn.Linear)]
    assert [layer.out_features for layer in layers] == [200, 100, 50, 1]


def test_chosen_views_are_those_of_the_whole_window():
    module = specimen("l3fnet", (2, 3), **SMALL_L3FNET).module
    field, chosen = torch.rand(2, 4, 5, 3, 6, 8), torch.tensor([5, 1, 1, 3])
    torch.testing.assert_close(module(field, chosen), module(field).flatten(1, 2)[:, chosen])


@pytest.mark.parametrize(("blocks", "sees_far_views"), [(0, False), (1, True)])
def test_only_stage_one_sees_beyond_the_neighbours(blocks, sees_far_views):
    module = specimen("l3fnet", (3, 3), **SMALL_L3FNET | {"stage1_blocks": blocks}).module
    field = torch.rand(1, 5, 5, 3, 6, 6, requires_grad=True)
    module(field, torch.tensor([0])).sum().backward()
    assert field.grad[0, 3, 3].any() == sees_far_views


def test_last_relu_passes_only_gradients_that_would_revive_it():
    values = torch.tensor([-1.0, -1.0, 2.0, 2.0], requires_grad=True)
    result = RevivingReLU.apply(values)
    result.backward(torch.tensor([-3.0, 3.0, -3.0, 3.0]))
    assert result.tolist() == [0, 0, 2, 2]
    assert values.grad.tolist() == [-3, 0, -3, 3]


def test_power_law_has_finite_gradients_at_black():
    module = specimen("l3fnet-gamma", law="power", **SMALL_L3FNET).module
    field = torch.rand(1, 3, 3, 3, 4, 4).round()
    module(field, histogram=torch.full((1, 3, 256), 1 / 256)).sum().backward()
    assert all(values.grad.isfinite().all() for values in module.log_gamma.parameters())


def test_histogram_has_a_bin_for_each_8_bit_level_in_any_stored_type():
    module = specimen("l3fnet-gamma", **SMALL_L3FNET).module
    stored = np.random.default_rng(0).integers(0, 256, (2, 2, 30, 30, 3), np.uint8)
    expected = [np.bincount(stored[..., colour].ravel(), minlength=256) / 3600 for colour in range(3)]
    for views in (stored, stored.astype(np.uint16) * 257, stored / np.float32(255)):
        np.testing.assert_allclose(module.histogram(views), expected, atol=1e-7)


@pytest.mark.parametrize("size", [(1, 1), (20, 30), (23, 9)])
def test_pseudo_field_loses_nothing(size):
    images = torch.rand(2, 3, *size)
    assert torch.equal(from_pseudo_field(to_pseudo_field(images, 10)[:, 1:-1, 1:-1], size), images)


def test_pseudo_views_are_subsampled_images_ringed_by_adjacent_pixels():
    images = torch.rand(1, 3, 40, 60)
    field = to_pseudo_field(images, 10)
    assert torch.equal(field[:, 1 + 3, 1 + 7], images[..., 3::10, 7::10])
    assert torch.equal(field[:, 0, 1, :, 1:], images[..., 9:-1:10, 0::10])


def test_llnet_averages_overlapping_patches_back_into_place(monkeypatch):
    monkeypatch.setattr("l3fbench.methods.networks.llnet.PATCHES_AT_ONCE", 30)
    images = torch.rand(2, 3, 40, 31)
    module = shapes_only("llnet")
    monkeypatch.setattr(module, "restore_patches", lambda patches: patches)
    torch.testing.assert_close(module(images), images)


def trained_by(module, loss):
    module.zero_grad()
    loss.backward()
    return {name.rpartition(".")[0] for name, values in module.named_parameters() if values.grad is not None}


def test_llnet_pretrains_one_autoencoder_at_a_time():
    module, patches = specimen("llnet").module, torch.rand(2, 3, 17, 17)
    assert trained_by(module, sum(module._autoencoder_step(1, patches / 10, patches, 0).values())) == {
        "layers.1",
        "layers.4",
    }


def test_retinexnets_first_phase_trains_only_the_decomposition():
    module, images = specimen("retinexnet").module, torch.rand(2, 3, 8, 8)
    trained = trained_by(module, module.decomposition_step(images / 10, images, 0))
    assert {name.partition(".")[0] for name in trained} == {"decomposition"}


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("l3fnet", {"stage2_blocks": 0}, "stage2_blocks must be at least 1"),
        ("l3fnet-gamma", {"law": "powr"}, "Did you mean 'power'"),
        ("4dcnn", {"colour": "print"}, "Did you mean 'printed'"),
        ("sid", {"gain": -1.0}, "gain must be a positive number"),
        ("llnet", {"stride": 18}, "stride must be from 1 to 17"),
    ],
)
def test_impossible_parameters_are_named(name, parameters, message):
    with pytest.raises(UsageError, match=message):
        shapes_only(name, **parameters)


def operations(name, views, size):
    return count_operations(
        METHODS[name], LoadedNetwork(shapes_only(name, views), {}, views, None), views, size
    )


@pytest.mark.parametrize("name", ["retinexnet", "resnet", "iat"])
def test_operations_are_counted_where_a_network_turns_autocast_off(name):
    module = build_network(METHODS[name], {}, (1, 1)).eval()
    traced, real = (trace_operations(module, (1, 3, 16, 24), real=each) for each in (False, True))
    assert traced == real > 0


def test_operations_are_weights_times_the_pixels_that_they_meet():
    assert operations("did", (2, 3), (10, 11)) == (65 * 64 * 64 + 2 * 3 * 64) * 9 * 6 * 110
    assert operations("4dcnn", (5, 5), (10, 11)) == (11 * 64 * 64 + 2 * 3 * 64) * 225 * 25 * 110
    block = 2 * 9 * 128 * 128
    stage1 = 4 * 192 * 64 * 49 + 64 * 128 * 9 + 4 * block + 128 * 64
    stage2 = 4 * 15 * 15 * 49 + 15 * 64 * 9 + 6 * block + 4 * 128 * 128 + 4 * 128 * 3 * 9
    for name in ("l3fnet", "l3fnet-gamma"):
        assert operations(name, (8, 8), (432, 624)) == (stage1 + 64 * stage2) * 216 * 312
