"""Networks with random weights in every layer, and their plain forward pass."""

from contextlib import contextmanager

import numpy as np
import torch
from torch import nn

from l3fbench.methods.networks import NETWORKS
from l3fbench.methods.networks.checkpoints import LoadedNetwork, build_network
from l3fbench.methods.registry import BUILT_IN

METHODS = {method.name: method for method in NETWORKS}
LIGHT_FIELD_NETWORKS = ["msp", "pfinet", "dcunet", "lrt"]
SMALL_L3FNET = {"stage1_blocks": 1, "stage2_blocks": 1, "channels": 32, "transposed_channels": 8}


def specimen(name, views=(1, 1), **parameters):
    """A new network has zeroed branches and biases, which would hide most mistakes."""
    torch.manual_seed(0)
    method = BUILT_IN[name]
    module = build_network(method, parameters, views).eval()
    with torch.no_grad():
        for values in module.parameters():
            spread = 0.05 if values.ndim == 1 else 0.25 * values[0].numel() ** -0.5
            values.add_(torch.randn_like(values) * spread * (0.1 if values.ndim == 6 else 1))
        for layer in module.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.running_mean.normal_(0, 0.1)
                layer.running_var.uniform_(0.5, 2)
    window = views if method.network.takes == "field" else None
    return LoadedNetwork(module, {**method.parameters, **parameters}, window, None)


@contextmanager
def torch_threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def noise(grid, size, rings=0):
    shape = (grid[0] + 2 * rings, grid[1] + 2 * rings, *size, 3)
    return 0.2 * np.random.default_rng(0).random(shape, np.float32)


@torch.no_grad()
def plain_forward(name, module, dark):
    network, (height, width) = METHODS[name].network, dark.shape[2:4]
    margins = [(0, 0), (0, 0), (0, -height % network.multiple), (0, -width % network.multiple), (0, 0)]
    field = torch.from_numpy(np.pad(dark, margins, mode="edge")).movedim(-1, 2).contiguous()
    module.cpu()
    if name == "pfinet":
        # One of its authors' patches, which holds views of up to 32 pixels a side.
        margins = [(0, 0), (0, 0), (16, 48 - height), (16, 48 - width), (0, 0)]
        patch = torch.from_numpy(np.pad(dark, margins, mode="symmetric")).movedim(-1, 2)
        restored = module(patch[None])[0, ..., 16:, 16:]
    elif name == "l3fnet-gamma":
        restored = module(field[None], histogram=module.histogram(dark[1:-1, 1:-1])[None])[0]
    elif network.takes == "field":
        restored = module(field[None])[0]
    else:
        restored = module(field.flatten(0, 1)).reshape(field.shape)
    return restored.movedim(2, -1)[:, :, :height, :width].numpy()
