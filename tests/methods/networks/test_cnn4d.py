import numpy as np
import pytest
import torch
from scipy.ndimage import correlate

import l3fbench
from l3fbench.lightfield import grey
from l3fbench.methods.inference.adapter import restore_with_network
from l3fbench.methods.networks.checkpoints import LoadedNetwork, build_network
from l3fbench.methods.networks.cnn4d import (
    Convolution4d,
    NormalisedConvolution,
    view_transforms,
)
from l3fbench.methods.networks.cnn4d_colour import ColourCompensation, best_step
from l3fbench.methods.networks.cnn4d_fast import view_blocks
from tests.benchmark.running import run, saved
from tests.methods.networks.specimens import METHODS, noise, plain_forward, specimen
from tests.training.workspaces import make_dataset


@pytest.mark.parametrize("grid", [(5, 5), (1, 1), (2, 3), (4, 6)])
def test_convolution_is_equation_three(grid):
    torch.manual_seed(0)
    layer, features = Convolution4d(2, 3), torch.randn(*grid, 1, 4, 5, 2)
    weight, values = layer.weight.detach().double().numpy(), features[:, :, 0].double().numpy()
    expected = [
        sum(correlate(values[..., k], weight[:, :, out, :, :, k], mode="constant") for k in range(2))
        for out in range(3)
    ]
    np.testing.assert_allclose(layer(features)[:, :, 0].detach(), np.stack(expected, -1), atol=1e-5)


def test_five_by_five_views_take_73_plane_convolutions():
    assert view_transforms((5, 5), torch.device("cpu"))[0].shape == (73, 25)


def test_batch_norm_pools_views_and_pixels():
    features = torch.randn(2, 2, 1, 4, 4, 64)
    features[0, 0] += 5
    result = NormalisedConvolution(scale=1)(features).detach()
    np.testing.assert_allclose(result.flatten(0, -2).mean(0), 0, atol=1e-5)
    np.testing.assert_allclose(result.flatten(0, -2).std(0, correction=0), 1, atol=1e-3)
    assert result[0, 0].flatten(0, -2).mean(0).abs().max() > 0.5


@pytest.mark.parametrize("count", range(5, 18))
def test_blocks_of_views_keep_every_view_once(count):
    blocks = view_blocks(count, 5)
    assert [view for block in blocks for view in range(count)[block.kept]] == list(range(count))
    assert all(0 <= b.read.start <= b.kept.start < b.kept.stop <= b.read.stop <= count for b in blocks)


def test_a_wide_window_is_restored_in_blocks_of_five_views():
    loaded, dark = specimen("4dcnn", (1, 8), colour="none"), noise((1, 8), (4, 4))
    restored, _ = restore_with_network(METHODS["4dcnn"], loaded, dark)
    np.testing.assert_allclose(
        restored[:, :4], plain_forward("4dcnn", loaded.module, dark[:, :5])[:, :4], atol=1e-5
    )
    np.testing.assert_allclose(
        restored[:, 4:], plain_forward("4dcnn", loaded.module, dark[:, 3:])[:, 1:], atol=1e-5
    )


def compensated(restored, reading, saturation=1.0, dark=None):
    restored = np.array(restored, np.float32)
    ColourCompensation(reading, saturation, 10.0).apply(restored, restored / 10 if dark is None else dark)
    return restored


def test_colour_step_matches_a_pixel_worked_by_hand():
    field = [[[[[0.6, 0.3, 0.1], [0.2, 0.1, 0.3]]]]]
    # Means 0.4, 0.2, 0.2 give delta 0, 1, 1. The maxima are 0.3, and 1 - S is 1 / (1 + e) and e / (1 + e).
    channels = np.array([0.6, 0.3 + 0.3 * 0.268941, 0.1 + 0.3 * 0.731059])
    expected = np.sqrt(channels / 0.3669) * 0.3669
    np.testing.assert_allclose(compensated(field, "network", 0.5)[0, 0, 0, 0], expected, rtol=1e-4)
    np.testing.assert_allclose(compensated(field, "printed", 0.5)[0, 0, 0, 0], expected / 10, rtol=1e-4)


def test_equation_four_as_printed_returns_to_the_dark_luminance():
    dark = noise((2, 2), (8, 8))[..., :1].repeat(3, axis=-1)
    np.testing.assert_allclose(grey(compensated(4 * dark, "printed", dark=dark)), grey(dark), atol=1e-6)


@pytest.mark.parametrize("colour", [(0, 0, 0), (0.5, 0, 0), (-0.1, 0.2, 1.5)])
def test_colour_step_is_finite_on_black_and_empty_channels(colour):
    assert np.isfinite(compensated(np.broadcast_to(colour, (1, 1, 2, 2, 3)), "network", 0.5)).all()


def test_the_colour_step_runs_and_keeps_the_networks_brightness():
    method, dark = METHODS["4dcnn"], noise((1, 1), (6, 6)) * np.float32([1, 0.9, 0.8])
    loaded = LoadedNetwork(build_network(method, {"gain": 4.0, "colour": "network"}, (1, 1)), {}, None, None)
    network_alone = plain_forward("4dcnn", loaded.module.eval(), dark)
    restored, _ = restore_with_network(method, loaded, dark)
    assert np.abs(restored - network_alone).max() > 0.01
    assert grey(restored).mean() == pytest.approx(grey(network_alone).mean(), rel=0.25)


def fitted(output, reference, **given):
    parameters = {"colour": "auto", "saturation": None, "steepness": None} | given
    return best_step([(output / 10, output, reference)], parameters)


def test_the_fit_finds_a_planted_step_and_turns_off_one_that_only_harms():
    output = (0.2 + 3 * noise((1, 1), (12, 12))) * np.float32([1, 0.7, 0.5])
    assert fitted(output, compensated(output, "network", 0.7)) == ColourCompensation("network", 0.7, 10.0)
    assert fitted(output, output).reading == "none"
    assert fitted(output, output, colour="network").reading == "network"
    insisted = fitted(output, output, saturation=0.62)
    assert (insisted.reading, insisted.saturation) == ("network", 0.62)


def test_the_row_records_the_fitted_step_and_restore_uses_it(tmp_path):
    dataset = make_dataset(tmp_path, grid=(1, 1), size=12)
    options = {"datasets": ["tiny"], "protocol": "single", "steps": 1}
    settings = {"4dcnn.colour": "network"}
    scores = run(tmp_path, ["4dcnn"], settings=settings, **options)
    run(tmp_path, ["4dcnn"], **options)
    insisted, free = (row.parameters for row in saved(tmp_path).run.methods)
    assert free["colour"] != "auto" and None not in insisted.values()
    dark, reference = dataset.pair(dataset.scenes("test")[0])
    restored = l3fbench.restore(
        dark, method="4dcnn", dataset="tiny", settings={"colour": "network"}, root=tmp_path
    )
    assert l3fbench.measure("psnr", restored, reference).value == pytest.approx(scores.value[0])


def test_the_matrices_are_uploaded_once_and_can_be_trained_with():
    view_transforms.cache_clear()
    layer, features = Convolution4d(1, 1).to("meta"), torch.ones(2, 3, 1, 4, 4, 1, device="meta")
    with torch.inference_mode():
        layer(features)
    layer(features).sum().backward()
    assert view_transforms.cache_info().misses == 1 and list(layer.state_dict()) == ["weight"]
