"""LRT (Zhang, Meng and Lam 2023): a U-Net with attention across views, and heads at three scales.

Layers have the names of the authors' code. Features are batches of views, (N rows columns, channels, H, W).
"""

import math
from typing import NamedTuple

import torch
from einops import einsum, rearrange
from torch import Tensor, nn
from torch.nn import functional

from l3fbench.lightfield import BT601_WEIGHTS, Grid, LightField, centre
from l3fbench.losses import ssim
from l3fbench.methods.hooks import TrainingContext, TrainingSetup
from l3fbench.methods.inference.thread_pool import in_chunks
from l3fbench.methods.inference.tiler import Restored, Runner, TileSpec, plan_tiles
from l3fbench.methods.networks import init
from l3fbench.methods.networks.layers import depthwise, same_size
from l3fbench.methods.networks.loss_terms import L1_AND_SSIM, clip

# The windows of the spatial transformer need sides that are multiples of the first, and at least the second.
MULTIPLE, LEAST_SIDE = 64, 128
# The norms and the attention span a whole view, so only views larger than Lytro's are tiled.
TILE_PIXELS = 768**2
_DEEPEST = 128
# For each head of the spatial transformer: windows a side, and the stride between its keys.
_SPATIAL_HEADS = ((1, 8), (2, 4), (4, 4), (8, 2))
# The outer taps of a normalised Gaussian of three taps and sigma 0.5.
_OUTER_TAP = 1 / (math.exp(2) + 2)
_TINY = 1e-6


def _resize(images: Tensor, factor: float) -> Tensor:
    """Resize bilinearly and without antialiasing, as in the authors' version of torchvision."""
    return functional.interpolate(images, scale_factor=factor, mode="bilinear")


def _blur(images: Tensor) -> Tensor:
    padded = functional.pad(images, (1, 1, 1, 1), mode="reflect")
    padded = torch.lerp(padded[..., 1:-1, :], (padded[..., :-2, :] + padded[..., 2:, :]) / 2, 2 * _OUTER_TAP)
    return torch.lerp(padded[..., 1:-1], (padded[..., :-2] + padded[..., 2:]) / 2, 2 * _OUTER_TAP)


def _halve(images: Tensor) -> Tensor:
    return _resize(_blur(images), 0.5)


def _quarter(images: Tensor) -> Tensor:
    return _halve(_halve(images))


def _padded_views(field: Tensor) -> Tensor:
    """A field's views as one batch, with the bottom and right edges repeated to a size that LRT takes."""
    bottom, right = (max(LEAST_SIDE - side, -side % MULTIPLE) for side in field.shape[-2:])
    views = field.flatten(0, 2)
    return functional.pad(views, (0, right, 0, bottom), mode="replicate") if bottom or right else views


def _conv_norm(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(same_size(inputs, outputs, size, stride=stride), nn.GroupNorm(8, outputs))


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, *, halving: bool = False) -> None:
        super().__init__()
        self.halving = halving
        self.conv1 = _conv_norm(inputs, outputs, stride=1 + halving)
        self.conv2 = _conv_norm(outputs, outputs)
        self.shortcut = nn.Identity() if inputs == outputs else _conv_norm(inputs, outputs, 1)

    def forward(self, features: Tensor) -> Tensor:
        shortcut = _resize(self.shortcut(features), 0.5) if self.halving else self.shortcut(features)
        return functional.leaky_relu_(shortcut + self.conv2(functional.leaky_relu_(self.conv1(features))))


class Skip(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv = same_size(2 * channels, channels, 1)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return fine + self.conv(_resize(coarse, 2))


class AngularAttention(nn.Module):
    """Mixes the feature maps of a sample's views, by attention between their thumbnails."""

    def __init__(self, channels: int, thumbnail: int, heads: int) -> None:
        super().__init__()
        self.thumbnail, self.heads = thumbnail, heads
        self.norm = nn.LayerNorm(channels * thumbnail**2)
        self.qk = nn.Linear(channels * thumbnail**2, 2 * channels)
        self.conv = same_size(channels, channels, 1)

    def forward(self, features: Tensor, samples: int) -> Tensor:
        tokens = self.qk(self.norm(functional.adaptive_avg_pool2d(features, self.thumbnail).flatten(1)))
        queries, keys = rearrange(
            tokens, "(n view) (two head c) -> two n head view c", n=samples, two=2, head=self.heads
        )
        weights = (queries @ keys.mT / math.sqrt(keys.shape[-1])).softmax(dim=-1)
        maps = features.reshape(samples, len(features) // samples, self.heads, -1)
        mixed = einsum(weights, maps, "n head view other, n other head value -> n view head value")
        mixed = mixed.reshape(features.shape)
        return in_chunks(lambda own, others: own + self.conv(others), features, mixed)


class SpatialAttention(nn.Module):
    """Four heads, each within windows of its own size. It takes and returns (N, H, W, channels)."""

    def __init__(self) -> None:
        super().__init__()
        self.norm, self.q = nn.LayerNorm(_DEEPEST), nn.Linear(_DEEPEST, _DEEPEST)
        for head, (_, stride) in enumerate(_SPATIAL_HEADS, start=1):
            self.add_module(f"sr{head}", nn.Conv2d(_DEEPEST, 64, stride, stride))
            self.add_module(f"norm{head}", nn.LayerNorm(64))
            self.add_module(f"kv{head}", nn.Linear(64, 64))
        self.proj = nn.Linear(_DEEPEST, _DEEPEST)

    def forward(self, pixels: Tensor) -> Tensor:
        whole, results = "n (down y) (across x) c", []
        for head, queries in enumerate(self.q(self.norm(pixels)).chunk(len(_SPATIAL_HEADS), dim=-1), start=1):
            count = _SPATIAL_HEADS[head - 1][0]
            sizes = {"down": count, "across": count, "y": pixels.shape[1] // count}
            reduce, norm, project = (self.get_submodule(f"{name}{head}") for name in ("sr", "norm", "kv"))
            # The keys and values come from the pixels before their norm.
            windows = rearrange(pixels, f"{whole} -> (n down across) c y x", **sizes).contiguous()
            keys, values = project(functional.gelu(norm(reduce(windows).flatten(2).mT))).chunk(2, dim=-1)
            queries = rearrange(queries, f"{whole} -> (n down across) (y x) c", **sizes)
            attended = (queries @ keys.mT / math.sqrt(keys.shape[-1])).softmax(dim=-1) @ values
            results.append(rearrange(attended, f"(n down across) (y x) c -> {whole}", **sizes))
        return self.proj(torch.cat(results, dim=-1))


class SpatialTransformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.att, self.norm = SpatialAttention(), nn.LayerNorm(_DEEPEST)
        first, local, last = nn.Linear(_DEEPEST, _DEEPEST), depthwise(_DEEPEST), nn.Linear(_DEEPEST, _DEEPEST)
        self.mlp = nn.ModuleDict({"fc1": first, "dwconv": local, "fc2": last})

    def forward(self, features: Tensor) -> Tensor:
        pixels = features.movedim(1, -1).contiguous()
        pixels = pixels + self.att(pixels)
        hidden = self.mlp["dwconv"](self.mlp["fc1"](self.norm(pixels)).movedim(-1, 1)).movedim(1, -1)
        return (pixels + self.mlp["fc2"](functional.gelu(hidden))).movedim(-1, 1).contiguous()


class Outputs(NamedTuple):
    """The outputs of LRT's heads, as batches of views."""

    # At a quarter of the size.
    denoised: Tensor
    illumination: Tensor
    quarter: Tensor
    half: Tensor
    full: Tensor
    detail: Tensor

    @property
    def restored(self) -> Tensor:
        return clip(self.full + self.detail)


class LRT(nn.Module):
    """The whole network. Its weights fit any number of views."""

    def __init__(self, views: Grid) -> None:
        super().__init__()
        self.spatial_block1 = Block(3, 16)
        self.spatial_block2, self.angular_former1 = Block(16, 32, halving=True), AngularAttention(32, 4, 4)
        self.spatial_block3, self.angular_former2 = Block(32, 64, halving=True), AngularAttention(64, 2, 8)
        self.spatial_block4 = Block(64, _DEEPEST, halving=True)
        self.former_list = nn.Sequential(SpatialTransformer())
        self.skip1, self.skip2, self.skip3 = Skip(64), Skip(32), Skip(16)
        self.spatial_block5, self.angular_former3 = Block(64, 64), AngularAttention(64, 2, 8)
        self.spatial_block6, self.angular_former4 = Block(32, 32), AngularAttention(32, 4, 4)
        self.spatial_block7 = Block(16, 16)
        self.noise, self.res1, self.res2, self.hf = (
            nn.Sequential(same_size(inputs, 3), nn.Tanh()) for inputs in (32, 32, 8, 11)
        )
        self.illum = nn.Sequential(same_size(32, 1), nn.Sigmoid())
        self.fc1, self.fc2 = nn.Linear(64, 16), nn.Sequential(nn.Linear(16, 1), nn.Sigmoid())

    def _features(self, dark: Tensor, samples: int) -> tuple[Tensor, Tensor, Tensor]:
        """Return the encoder's map at full size, and the decoder's at a half and a quarter."""
        full = in_chunks(self.spatial_block1, dark)
        half = self.angular_former1(in_chunks(self.spatial_block2, full), samples)
        quarter = self.angular_former2(in_chunks(self.spatial_block3, half), samples)
        eighth = in_chunks(lambda finer: self.former_list(self.spatial_block4(finer)), quarter)
        quarter = in_chunks(lambda *maps: self.spatial_block5(self.skip1(*maps)), eighth, quarter)
        quarter = self.angular_former3(quarter, samples)
        half = in_chunks(lambda *maps: self.spatial_block6(self.skip2(*maps)), quarter, half)
        return full, self.angular_former4(half, samples), quarter

    def _finest_heads(self, half: Tensor, full: Tensor, amplified: Tensor) -> Tensor:
        coarse, fine = self.spatial_block7(self.skip3(half, full)).chunk(2, dim=1)
        return torch.cat([self.res2(coarse), self.hf(torch.cat([fine, amplified], dim=1))], dim=1)

    def outputs(self, field: Tensor) -> Outputs:
        """Return every head's output for the padded views of `field`."""
        (samples, rows, columns), dark = field.shape[:3], _padded_views(field)
        full, half, quarter = self._features(dark, samples)
        denoised = clip(in_chunks(_quarter, dark) + 0.2 * self.noise(quarter[:, :32]))
        illumination = self.illum(quarter[:, 32:]).float()
        at_quarter = clip(denoised / illumination.clamp(min=_TINY))
        at_half = clip(_resize(at_quarter, 2) + in_chunks(self.res1, half))
        central = illumination.unflatten(0, (samples, rows, columns))[:, centre(rows), centre(columns)]
        gain = 1 + 3 * self.fc2(self.fc1(functional.adaptive_avg_pool2d(central, 8).flatten(1))).float()
        amplified = gain.repeat_interleave(rows * columns, dim=0)[..., None, None] * dark
        residual, detail = in_chunks(self._finest_heads, half, full, amplified).chunk(2, dim=1)
        at_full = clip(_resize(at_half, 2) + residual)
        return Outputs(denoised, illumination, at_quarter, at_half, at_full, detail)

    def forward(self, field: Tensor) -> Tensor:
        """Restore (N, rows, columns, 3, H, W). The output has the same shape, and is clipped."""
        height, width = field.shape[-2:]
        return self.outputs(field).restored[..., :height, :width].unflatten(0, field.shape[:3])

    @torch.no_grad()
    def start_as_gain(self, gain: float) -> None:
        """Initialise the output to `gain` times the input as the first head sees it, at a quarter size."""
        init.zero_biases(self)
        for name in ("conv1.0", "shortcut.0"):
            init.centre_input(init.convolution_at(self.spatial_block1, name), gain)
        for head in (self.noise, self.illum, self.res1, self.res2, self.hf):
            init.zero_weights(init.convolution_at(head, "0"))
        init.bias_of(init.convolution_at(self.illum, "0")).fill_(torch.tensor(1 / gain).logit(eps=1e-4))

    def configure_training(self, context: TrainingContext) -> TrainingSetup:
        self.context, gain = context, context.start_gain
        # The noise head works in the dark field's units.
        rates: dict[Tensor, float] = dict.fromkeys(self.noise.parameters(), 1 / gain) if gain else {}
        return TrainingSetup(uses=[*L1_AND_SSIM, "sampled_views"], rate_factors=rates)

    def training_step(self, dark: Tensor, reference: Tensor, step: int) -> dict[str, Tensor]:
        recipe, l1 = self.context.recipe, functional.l1_loss
        if recipe.sampled_views:
            chosen = torch.randperm(dark.shape[1] * dark.shape[2])[: recipe.sampled_views]
            dark, reference = (field.flatten(1, 2)[:, None, chosen] for field in (dark, reference))
        outputs, full = self.outputs(dark), _padded_views(reference)
        restored, half = outputs.restored, _halve(full)
        quarter = _halve(half)
        scales = l1(outputs.full, full) + l1(outputs.half, half) + l1(outputs.quarter, quarter)
        terms = {
            "l1": recipe.l1_weight * l1(restored, full),
            "scales": recipe.l1_weight * scales,
            "ssim": recipe.ssim_weight * (1 - ssim(restored, full)),
            "detail": l1(outputs.detail.float(), full - _blur(full)),
            "smoothness": 0.1 * _roughness(outputs.illumination, quarter),
        }
        noiseless = self.context.noiseless_dark(reference)
        if noiseless is not None:
            terms |= _noiseless_terms(outputs, noiseless)
        return terms


def _roughness(illumination: Tensor, reference: Tensor) -> Tensor:
    """Total variation of the illumination, relaxed where the reference has an edge."""
    total = illumination.new_zeros(())
    for axis in (-1, -2):
        edges = reference.diff(dim=axis).abs().mean(dim=1, keepdim=True)
        total = total + (illumination.diff(dim=axis).abs() * torch.exp(-100 * edges)).mean()
    return total


def _stretch(views: Tensor, samples: int) -> Tensor:
    """Scale each sample's views to span [0, 1]."""
    values = views.reshape(samples, -1)
    least, most = values.amin(dim=1, keepdim=True), values.amax(dim=1, keepdim=True)
    return ((values - least) / (most - least).clamp(min=_TINY)).view(views.shape)


def _noiseless_terms(outputs: Outputs, noiseless: Tensor) -> dict[str, Tensor]:
    samples, views = len(noiseless), _padded_views(noiseless)
    luma = (views * views.new_tensor(BT601_WEIGHTS).view(3, 1, 1)).sum(dim=1, keepdim=True)
    return {
        "denoising": 10 * functional.l1_loss(outputs.denoised, _quarter(views)),
        "illumination": functional.l1_loss(
            _stretch(outputs.illumination, samples), _quarter(_stretch(luma, samples))
        ),
    }


def restore_field(module: LRT, dark: LightField, runner: Runner) -> Restored:
    tiles = plan_tiles(dark.shape[2:4], TileSpec(MULTIPLE, receptive_radius=MULTIPLE), TILE_PIXELS)
    return runner.map_fields(module, [dark], TileSpec(fixed_tiles=tiles)), {}
