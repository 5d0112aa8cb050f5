"""MSP (Wang, Lin and Zhang 2023): three stages, each the mean of a row, a column and a neighbourhood stream.

Layers have the names of the authors' checkpoints, misspellings included.
"""

from itertools import product

import numpy as np
import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional

from l3fbench.errors import UsageError
from l3fbench.lightfield import Grid, LightField, centre_view, to_float
from l3fbench.methods.hooks import TrainingContext, TrainingSetup
from l3fbench.methods.inference.thread_pool import in_chunks
from l3fbench.methods.inference.tiler import Restored, Runner, TileSpec, split_axis
from l3fbench.methods.networks import init
from l3fbench.methods.networks.layers import OWN_VIEW, neighbourhoods, same_size, stack_views
from l3fbench.methods.networks.loss_terms import L1_AND_SSIM, l1_and_ssim

WIDTH = 32
# The authors' tiles at test time: the side that is kept, and the pixels read around it.
_CORE, _CONTEXT = 256, 30
_GREY = (0.2989, 0.5870, 0.1140)
_EARLY_STAGE_WEIGHTS = (0.05, 0.1)
# Keeps the amplification of a black field finite.
_LEAST_MEAN = 1e-6


def amplification(field: Tensor) -> Tensor:
    """Return MSP's gain for each sample of a field, shaped to multiply the field."""
    red, green, blue = field.mean(dim=(1, 2), keepdim=True).split(1, dim=3)
    grey = _GREY[0] * red + _GREY[1] * green + _GREY[2] * blue
    return 0.5 / (grey * (1 - grey)).mean(dim=(4, 5), keepdim=True).clamp(min=_LEAST_MEAN)


def _conv_relu(inputs: int, outputs: int, *later: nn.Module) -> nn.Sequential:
    return nn.Sequential(same_size(inputs, outputs), nn.ReLU(inplace=True), *later)


class Block(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.body = _conv_relu(channels, channels, same_size(channels, channels))

    def forward(self, features: Tensor) -> Tensor:
        return features + self.body(features)


class FirstStream(nn.Module):
    """A stream of stage 1, which works at two scales."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv, self.down = _conv_relu(inputs, WIDTH), _conv_relu(WIDTH, WIDTH)
        self.conv_1 = _conv_relu(inputs, WIDTH)
        self.conv_low_cat = _conv_relu(2 * WIDTH, 2 * WIDTH, Block(2 * WIDTH))
        self.up = nn.Sequential(nn.ConvTranspose2d(2 * WIDTH, WIDTH, 2, 2))
        self.conv_last = _conv_relu(2 * WIDTH, 2 * WIDTH, Block(2 * WIDTH), *_conv_relu(2 * WIDTH, WIDTH))
        self.out = nn.Sequential(same_size(WIDTH, outputs))

    def _features(self, stack: Tensor) -> Tensor:
        fine = self.conv(stack)
        coarse = [self.conv_1(functional.avg_pool2d(stack, 2)), functional.max_pool2d(self.down(fine), 2)]
        return self.conv_last(torch.cat([fine, self.up(self.conv_low_cat(torch.cat(coarse, dim=1)))], dim=1))

    def forward(self, stack: Tensor, previous: None) -> tuple[Tensor, Tensor]:
        """Return the restored views and the feature map."""
        features = in_chunks(self._features, stack)
        return self.out(features).relu_(), features

    def pass_views(self, first_input: int) -> None:
        path = {"conv.0": first_input, "conv_last.0": 0, "conv_last.3": 0, "out.0": 0}
        init.pass_through(self, path, init.convolution_at(self, "out.0").out_channels)


class LaterStream(nn.Module):
    """A stream of stage 2 or 3, whose last convolution is called `last`."""

    def __init__(self, inputs: int, outputs: int, last: str, *, previous_first: bool = True) -> None:
        super().__init__()
        self.last, self.previous_first = last, previous_first
        self.encoder = _conv_relu(inputs, WIDTH)
        self.conv = _conv_relu(2 * WIDTH, WIDTH, Block(WIDTH), Block(WIDTH))
        if last == "conv.4":
            self.conv.append(same_size(WIDTH, outputs))
        else:
            self.add_module(last.removesuffix(".0"), nn.Sequential(same_size(WIDTH, outputs)))

    def _features(self, stack: Tensor, previous: Tensor) -> Tensor:
        encoded = self.encoder(stack)
        joined = [previous, encoded] if self.previous_first else [encoded, previous]
        return self.conv[:4](torch.cat(joined, dim=1))

    def forward(self, stack: Tensor, previous: Tensor) -> tuple[Tensor, Tensor]:
        """Return the restored views and the feature map."""
        features = in_chunks(self._features, stack, previous)
        return self.get_submodule(self.last)(features).relu_(), features

    def pass_views(self, first_input: int) -> None:
        path = {"encoder.0": first_input, "conv.0": WIDTH * self.previous_first, self.last: 0}
        init.pass_through(self, path, init.convolution_at(self, self.last).out_channels)


class MSP(nn.Module):
    """The published network has 5x5 views. The ends of the row and column streams grow with the window."""

    def __init__(self, views: Grid) -> None:
        super().__init__()
        self.views = views
        row, column = 3 * views[1], 3 * views[0]
        self.head_0, self.head_90 = FirstStream(row, row), FirstStream(column, column)
        self.body_0, self.body_90 = (LaterStream(each, each, "decoder.0") for each in (row, column))
        self.tail_0, self.tail_90 = (LaterStream(each, each, "conv.4") for each in (row, column))
        self.c_head = FirstStream(27, 3)
        self.c_body_0, self.c_body_3 = (
            LaterStream(27, 3, "docoder.0", previous_first=False) for _ in range(2)
        )
        # The authors' files hold `c_body_3`, but their stage 3 runs `c_body_0` again.
        self.c_body_3.requires_grad_(False)

    def _streams(self) -> list[tuple[FirstStream | LaterStream, ...]]:
        return [
            (self.head_0, self.head_90, self.c_head),
            (self.body_0, self.body_90, self.c_body_0),
            (self.tail_0, self.tail_90, self.c_body_0),
        ]

    def stages(self, amplified: Tensor) -> list[Tensor]:
        """Return the restored field after each of the three stages."""
        sizes = {"row": self.views[0], "column": self.views[1], "c": 3}
        layouts = [("n row", "column c"), ("n column", "row c"), ("n row column", "c")]
        fields, features = [amplified], [None, None, None]
        for streams in self._streams():
            total = torch.zeros_like(amplified)
            for index, (stream, (images, channels)) in enumerate(zip(streams, layouts, strict=True)):
                stack = stack_views(fields[-1], images, channels) if index < 2 else neighbourhoods(fields[-1])
                restored, features[index] = stream(stack, features[index])
                total += rearrange(restored, f"({images}) ({channels}) y x -> n row column c y x", **sizes)
            fields.append(total / 3)
        return fields[1:]

    def forward(self, field: Tensor) -> Tensor:
        """Restore (N, rows, columns, 3, H, W), where H and W are even. The output has the same shape."""
        return self.stages(field * amplification(field))[-1]

    def start_as_gain(self, gain: float) -> None:
        """Initialise the network to return its amplified input. Its own factor replaces `gain`."""
        if 3 * max(self.views) > WIDTH:
            raise UsageError(
                f"MSP can start as a gain on at most {WIDTH // 3} views a side. Set start=default."
            )
        init.zero_biases(self)
        for layer in self.modules():
            if isinstance(layer, Block):
                init.zero_weights(init.convolution_at(layer, "body.2"))
        for streams in self._streams():
            for stream, first_input in zip(streams, (0, 0, OWN_VIEW), strict=True):
                stream.pass_views(first_input)

    def configure_training(self, context: TrainingContext) -> TrainingSetup:
        self.context = context
        return TrainingSetup(uses=L1_AND_SSIM)

    def _training_amplification(self, dark: Tensor) -> Tensor:
        if self.context.recipe.start != "gain":
            return amplification(dark)
        # A small patch's own factor would make it mid-grey, whatever its brightness in the scene.
        scenes = [self.context.dark_scenes[index] for index in self.context.batch_scenes]
        views = [
            to_float(centre_view(scene)[::4, ::4])[..., colours]
            for scene, colours in zip(scenes, self.context.batch_colours, strict=True)
        ]
        fields = [torch.from_numpy(np.moveaxis(view, -1, 0))[None, None, None] for view in views]
        return torch.cat([amplification(field) for field in fields]).to(dark.device)

    def training_step(self, dark: Tensor, reference: Tensor, step: int) -> dict[str, Tensor]:
        recipe = self.context.recipe
        *early, restored = self.stages(dark * self._training_amplification(dark))
        terms = l1_and_ssim(recipe, restored, reference)
        for number, (weight, field) in enumerate(zip(_EARLY_STAGE_WEIGHTS, early, strict=True), start=1):
            terms[f"stage{number}"] = weight * recipe.l1_weight * functional.l1_loss(field, reference)
        return terms


def restore_field(module: MSP, dark: LightField, runner: Runner) -> Restored:
    """Restore a light field in the authors' tiles, each of which gets an amplification of its own."""
    ys, xs = (split_axis(length, _CORE, TileSpec(2, receptive_radius=_CONTEXT)) for length in dark.shape[2:4])
    return runner.map_fields(module, [dark], TileSpec(fixed_tiles=list(product(ys, xs)))), {}
