"""Times the built-in methods against plain forms of the same computation."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
from einops import rearrange
from scipy.sparse.linalg import spsolve
from torch import Tensor, nn

from l3fbench.data.darkening import darken, sensor_preset
from l3fbench.data.generate import generate_scene
from l3fbench.geometry.refinement import smoothing_matrix
from l3fbench.lightfield import Grid, LightField, to_float
from l3fbench.methods.classical import lime
from l3fbench.methods.classical.per_view import value_of
from l3fbench.methods.inference.adapter import restore_with_network
from l3fbench.methods.inference.devices import ContiguousInputs
from l3fbench.methods.inference.tiler import Runner
from l3fbench.methods.networks.checkpoints import LoadedNetwork, build_network
from l3fbench.methods.networks.cnn4d import TAPS, Convolution4d
from l3fbench.methods.networks.l3fnet import NEIGHBOURS, L3Fnet
from l3fbench.methods.registry import BUILT_IN
from l3fbench.methods.spec import resolve
from l3fbench.speed.timing import VIEW_SIZE, SpeedCase


def _lime_with_spsolve(dark: LightField, smoothness: float, sigma: float, gamma: float) -> LightField:
    restored = np.empty_like(dark)
    for view in np.ndindex(dark.shape[:2]):
        initial = value_of(dark[view])
        matrix = smoothing_matrix(*lime.illumination_ties(initial, smoothness, sigma))
        illumination = spsolve(matrix.tocsc(), initial.ravel().astype(np.float64)).reshape(initial.shape)
        restored[view] = lime.relight(dark[view], illumination, gamma).clip(0, 1)
    return restored


def lime_cases(quick: bool) -> Iterator[SpeedCase]:
    """Time LIME against a direct sparse solver on the same linear system."""
    scene = generate_scene(0, (2, 2), (64, 64) if quick else VIEW_SIZE)
    dark = to_float(darken(scene.views, sensor_preset(20), np.random.default_rng(0)))
    parameters = BUILT_IN["lime"].parameters
    plain, ours = (partial(each, dark, **parameters) for each in (_lime_with_spsolve, lime.restore))
    yield SpeedCase("LIME, 4 views", "SciPy's spsolve", plain, ours)


def seeded_network(name: str, views: Grid, **parameters: object) -> Any:
    """Build a built-in network for a window of `views`, with the same random weights every time."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        module = build_network(BUILT_IN[name], parameters, views).eval()
        # These two initialise their residual branches to zero, which would hide any difference.
        for layer in module.modules():
            if name == "l3fnet" and isinstance(layer, nn.Conv2d):
                layer.reset_parameters()
            if name == "4dcnn" and isinstance(layer, nn.BatchNorm2d):
                nn.init.constant_(layer.weight, 0.05)
    return module


def _as_in_a_run(name: str, module: nn.Module, views: Grid, dark: LightField) -> Callable[[], LightField]:
    """Return a function that restores `dark` on the CPU, on the path that a run takes."""
    loaded = LoadedNetwork(module, dict(BUILT_IN[name].parameters), views, None)
    return lambda: restore_with_network(BUILT_IN[name], loaded, dark, device="cpu")[0]


def _random_field(views: Grid, size: tuple[int, int]) -> LightField:
    return np.random.default_rng(0).random((*views, *size, 3), np.float32)


@torch.no_grad()
def _l3fnet_view_by_view(module: L3Fnet, dark: LightField) -> LightField:
    field = torch.from_numpy(dark).movedim(-1, 2)
    stacked = rearrange(field[1:-1, 1:-1], "row column rgb y x -> 1 (column row rgb) y x").contiguous()
    shared = module.global_tail(module.global_blocks(module.global_stem(stacked)))
    restored = np.empty_like(dark[1:-1, 1:-1])
    for row, column in np.ndindex(module.views):
        stack = torch.cat([field[1 + row + down, 1 + column + right] for down, right in NEIGHBOURS])
        features = torch.cat([module.view_stem(stack[None].contiguous()), shared], dim=1)
        view = module.view_tail(module.view_blocks(features))[0].relu() + stack[:3]
        restored[row, column] = view.movedim(0, -1).numpy()
    return restored


def l3fnet_cases(quick: bool) -> Iterator[SpeedCase]:
    """Time L3Fnet against running its layers one view at a time, in PyTorch's default memory layout."""
    side, size = (2, (16, 24)) if quick else (8, VIEW_SIZE)
    module, dark = seeded_network("l3fnet", (side, side)), _random_field((side + 2, side + 2), size)
    plain = partial(_l3fnet_view_by_view, module, dark)
    ours = _as_in_a_run("l3fnet", module, module.views, dark)
    yield SpeedCase(f"L3Fnet, {side * side} views", "layer by layer", plain, ours)


class _TapByTap(Convolution4d):
    def forward(self, features: Tensor) -> Tensor:
        rows, columns = features.shape[:2]
        padded = nn.functional.pad(features, (0,) * 8 + (TAPS // 2,) * 4)
        total = features.new_zeros(*features.shape[:-1], self.weight.shape[2])
        for p, q in np.ndindex(TAPS, TAPS):
            shifted = padded[p : p + rows, q : q + columns]
            views = rearrange(shifted, "row column n y x c -> (row column n) c y x")
            result = nn.functional.conv2d(views, self.weight[p, q].movedim(-1, 1), padding=1)
            total += result.movedim(1, -1).reshape(total.shape)
        return total


def cnn4d_cases(quick: bool) -> Iterator[SpeedCase]:
    """Time the 4D CNN against a direct form of its equation 3, which computes all 625 view-tap pairs."""
    # A sixteenth of a 512x512 field: the plain layers need minutes and gigabytes for the whole.
    side = 6 if quick else 128
    dark = _random_field((5, 5), (side, side))
    module, tap_by_tap = (seeded_network("4dcnn", (5, 5), colour="none") for _ in range(2))
    for layer in tap_by_tap.modules():
        if isinstance(layer, Convolution4d):
            layer.__class__ = _TapByTap

    @torch.no_grad()
    def plain() -> LightField:
        return tap_by_tap(torch.from_numpy(dark).movedim(-1, 2)[None])[0].movedim(2, -1).numpy()

    ours = _as_in_a_run("4dcnn", module, (5, 5), dark)
    yield SpeedCase(f"4D CNN, 25 views of {side}x{side}", "25 convolutions a view and layer", plain, ours)


@torch.no_grad()
def _layer_by_layer(name: str, module: nn.Module, dark: LightField) -> LightField:
    network = BUILT_IN[name].network
    assert network and network.infer
    # The others permute their axes between layers, so PyTorch's default layout would only add copies.
    with ContiguousInputs() if name in ("msp", "pfinet") else nullcontext():
        # Outside `Runner.on`, layers are PyTorch's own and take whole tiles.
        return resolve(network.infer)(module, dark, Runner(torch.device("cpu")))[0]


def network_cases(quick: bool) -> Iterator[SpeedCase]:
    """Time the newer networks on a full field against their plain layers, in the same tiles."""
    views, size = ((1, 1), (8, 8)) if quick else ((5, 5), VIEW_SIZE)
    dark = 0.2 * _random_field(views, size)
    for name in ("retinexformer", "msp", "pfinet", "dcunet"):
        module, label = seeded_network(name, views), f"{BUILT_IN[name].label}, {views[0] * views[1]} views"
        if name == "dcunet":
            # The three do the same work, and their plain layers are very slow.
            module.stages, label = module.stages[:1], f"{label}, one of its three stages"
        plain, ours = partial(_layer_by_layer, name, module, dark), _as_in_a_run(name, module, views, dark)
        yield SpeedCase(label, "layer by layer", plain, ours)
