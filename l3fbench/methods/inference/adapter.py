"""Run any network on a light field: pad, move to the device, batch, tile and crop."""

import numpy as np
import torch
from torch import Tensor, nn

from l3fbench.lightfield import LightField, grid_of, to_float
from l3fbench.methods.hooks import scored_output
from l3fbench.methods.inference.devices import choose_device, computing_on
from l3fbench.methods.inference.tiler import Restored, Runner, Tile, TileSpec
from l3fbench.methods.networks.checkpoints import LoadedNetwork, network_of
from l3fbench.methods.spec import Method, require_precision, resolve


def restore_with_network(
    method: Method, loaded: LoadedNetwork, dark: LightField, *, device: str = "auto", precision: str = "fp32"
) -> Restored:
    """Return the restored window (not clipped) and the network's measurements, such as its amplification.

    `dark` is (row, column, y, x, RGB) and holds the weights' window, with `method.rings` rings around it.
    """
    network = network_of(method)
    require_precision(precision)
    place, dtype = choose_device(device), torch.bfloat16 if precision == "bf16" else torch.float32
    dark = dark if dark.dtype == np.float32 else to_float(dark)
    built_in = method.fidelity != "user"
    thread_safe = built_in or network.thread_safe
    no_room = f"Device {place} has no room for the weights of {method.name}."
    with computing_on(place, if_out_of_memory=no_room):
        module = loaded.module.to(place).eval()
        with torch.no_grad(), Runner.on(place, dtype, built_in=built_in, thread_safe=thread_safe) as runner:
            if network.infer is not None:
                return resolve(network.infer)(module, dark, runner)
            return _call_module(method, module, dark, runner), {}


def _call_module(method: Method, module: nn.Module, dark: LightField, runner: Runner) -> LightField:
    network, rings = network_of(method), method.rings
    rows, columns = (count - 2 * rings for count in grid_of(dark))
    takes_field, floats = network.takes == "field", network.floats_per_pixel
    if takes_field and floats is not None:
        floats *= rows * columns
    tile_spec = TileSpec(network.multiple, network.receptive_radius, floats)

    def call(inputs: Tensor, *_: Tile) -> Tensor:
        result = module(inputs if network.channels_last else inputs.contiguous())
        shape = (len(inputs), *((rows, columns) if takes_field else ()), *inputs.shape[-3:])
        return scored_output(method, result, shape)

    if takes_field:
        return runner.map_fields(call, [dark], tile_spec, rings)
    return runner.map_views(call, dark[rings : rings + rows, rings : rings + columns], tile_spec)
