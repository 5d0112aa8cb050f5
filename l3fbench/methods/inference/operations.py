"""Count a network's multiply-accumulate operations."""

from contextlib import nullcontext
from copy import deepcopy

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode, sdpa_flop_count

from l3fbench.lightfield import Grid
from l3fbench.methods.networks.checkpoints import LoadedNetwork, network_of
from l3fbench.methods.spec import Method

# PyTorch's counter knows the fused attention of a GPU, but not that of a CPU.
_CPU_ATTENTION = {
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: lambda *shapes, **_: sdpa_flop_count(
        *shapes[:3]
    )
}


def trace_operations(module: nn.Module, shape: tuple[int, ...], *, real: bool = False) -> float:
    """Return the multiply-accumulates of `module` on an input of `shape`. Unless `real`, none is computed."""
    device = next(module.parameters(), torch.empty(0)).device if real else torch.device("meta")
    module = module if real else deepcopy(module).to(device)
    counter = FlopCounterMode(display=False, custom_mapping=_CPU_ATTENTION)
    # Under a default device, PyTorch's transformer layers leave their fused path, which hides their products.
    with counter, torch.no_grad(), torch.device("cpu") if real else nullcontext():
        module(torch.linspace(0, 0.2, torch.Size(shape).numel(), device=device).view(shape))
    return counter.get_total_flops() / 2


def count_operations(
    method: Method, loaded: LoadedNetwork, views: Grid, size: tuple[int, int], *, real: bool = False
) -> float:
    """Return the multiply-accumulates for a window of `views`, each of `size` (height, width).

    Savings from the fast inference paths are ignored, so that the count is comparable with other papers.
    `real` runs the module itself on real tensors, for a network that cannot be traced on the meta device.
    """
    network, module = network_of(method), loaded.module
    height, width = (length + -length % network.multiple for length in size)
    grid = [count + 2 * method.rings for count in views] if network.takes == "field" else []
    shape, own_count = (1, *grid, 3, height, width), getattr(module, "count_operations", None)
    count = own_count(shape) if own_count else trace_operations(module, shape, real=real)
    return float(count) * (1 if grid else views[0] * views[1])
