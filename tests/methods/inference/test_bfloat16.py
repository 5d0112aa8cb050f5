"""bf16 may add noise, but no tint: an offset of 0.03 grey levels can move a PSNR by 0.02 dB."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from l3fbench.methods.inference.adapter import restore_with_network
from l3fbench.methods.inference.devices import UntintedConvolutions, round_kernels
from l3fbench.methods.networks.checkpoints import LoadedNetwork, build_network
from tests.methods.networks.specimens import METHODS, SMALL_L3FNET, noise


def tint(name, module, dark):
    loaded = LoadedNetwork(module, {}, None, None)
    quick, exact = (
        restore_with_network(METHODS[name], loaded, dark, device="cpu", precision=precision)[0]
        for precision in ("bf16", "fp32")
    )
    return np.abs((quick - exact).mean(axis=(0, 1, 2, 3))).max()


def tint_as_a_gain(name, drift):
    """A new network, which passes the image through weights of 1, with all weights times `drift`."""
    torch.manual_seed(0)
    module = build_network(METHODS[name], SMALL_L3FNET if name == "l3fnet" else {}, (1, 1))
    if hasattr(module, "start_as_gain"):
        module.start_as_gain(4.0)
    with torch.no_grad():
        for values in module.parameters():
            values *= drift
        if name == "resnet":
            # Only its branches are in bf16, and they start silent.
            for block in module.blocks:
                block.conv2.weight.normal_(0, 1e-3)
    dark = noise((1, 1), (48, 48), METHODS[name].rings) + np.float32(0.3 if name == "sid" else 0.1)
    return tint(name, module, dark)


@pytest.mark.parametrize("name", ["l3fnet", "resnet"])
def test_weights_that_bfloat16_cannot_hold_add_no_tint(name):
    assert 0 < tint_as_a_gain(name, 1.003) < 1.5e-4


@pytest.mark.parametrize("name", ["sid", "retinexnet"])
def test_an_image_that_passes_through_bfloat16_layers_is_off_by_less_than_one_rounding(name):
    """The worst case: rounding a layer's result loses a bare factor of 1.003, however exact its weights."""
    assert 0 < tint_as_a_gain(name, 1.003) < 2**-9


def test_retinexnets_middle_grey_is_not_rounded():
    assert 0 < tint_as_a_gain("retinexnet", 1) < 1.5e-4


def test_a_dark_8_bit_field_is_not_tinted():
    torch.manual_seed(0)
    module = build_network(METHODS["l3fnet"], SMALL_L3FNET, (1, 1))
    module.start_as_gain(37.0)
    assert 0 < tint("l3fnet", module, np.rint(noise((1, 1), (32, 32), rings=1) * 30) / 255) < 2e-4


@pytest.mark.parametrize("taps", [(1, 3), (3, 3), (5, 5)])
def test_rounded_kernels_keep_their_sums_and_stay_close(taps):
    torch.manual_seed(0)
    weight = 1e-3 * torch.randn(8, 8, *taps, dtype=torch.float64)
    weight[..., 0, 1] += 1
    before, error = weight.clone(), round_kernels(weight).double() - weight
    assert error.sum(dim=(2, 3)).abs().max() < 2e-5 < (weight.bfloat16() - weight).abs().max() / 100
    assert error.abs().max() < 1.1 * 2**-8
    assert torch.equal(weight, before)


def test_a_kernel_of_one_tap_is_rounded_to_the_nearest():
    weight = torch.linspace(-2, 2, 64).view(8, 8, 1, 1)
    assert torch.equal(round_kernels(weight), weight.bfloat16())


@torch.no_grad()
def test_only_wide_convolutions_are_rounded_and_only_under_autocast():
    wide, thin, features = nn.Conv2d(8, 8, 3), nn.Conv2d(8, 3, 3), torch.rand(1, 8, 5, 5)
    expected = wide(features), thin(features)
    with torch.autocast("cpu", torch.bfloat16), UntintedConvolutions():
        assert wide(features).dtype == torch.bfloat16
        assert torch.equal(thin(features), expected[1])
        assert torch.equal(functional.conv2d(features, weight=thin.weight, bias=thin.bias), expected[1])
        assert thin(features.bfloat16()).dtype == torch.float32
        with torch.autocast("cpu", enabled=False):
            assert torch.equal(wide(features), expected[0])


@torch.no_grad()
def test_kernels_that_a_network_computes_are_never_answered_with_earlier_ones():
    features, kernel = torch.ones(1, 8, 3, 3), torch.zeros(8, 8, 3, 3)
    with torch.autocast("cpu", torch.bfloat16), UntintedConvolutions():
        sums = [functional.conv2d(features, kernel.add_(1)).max().item() for _ in range(2)]
    assert sums == [72, 144]
