"""Build networks, save their weights as safetensors, and load those files or third-party checkpoints."""

from argparse import Namespace
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from types import MappingProxyType
from typing import Any, Literal

import safetensors.torch
import torch
from pydantic import PositiveInt, ValidationError
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from l3fbench.errors import L3FBenchError, UsageError, unknown_choice
from l3fbench.isolation.seeding import seeded
from l3fbench.lightfield import Grid
from l3fbench.methods.hooks import require_spelt_hooks
from l3fbench.methods.networks.checkpoint_files import StandIn, is_safetensors, read_checkpoint
from l3fbench.methods.spec import Method, Network, resolve
from l3fbench.storage.atomic import write_bytes
from l3fbench.storage.records import Record, describe_invalid

METADATA_KEY = "l3fbench"
State = dict[str, Tensor]
# Where several entries of a dict fit the network, the first of these wins. BasicSR tests with its EMA.
_STATE_KEYS = ("params_ema", "params", "model", "state_dict", "model_state_dict")
# DataParallel adds the first prefix, and a wrapper such as a LightningModule the second.
_WRAPPERS = ({"module"}, {"model"})
# torch.compile adds this, at the depth of whatever was compiled.
_COMPILED = "_orig_mod."


def network_of(method: Method) -> Network:
    """Return `method.network`, or raise `UsageError` if the method is not a network."""
    if method.network is None:
        raise UsageError(f"{method.name} is not a network, so it has no weights.")
    return method.network


def build_network(
    method: Method, parameters: Mapping[str, Any], views: Grid, *, seed: int | None = None
) -> nn.Module:
    """Build the untrained network for a window of `views`. Missing parameters take their defaults.

    Its random numbers come from `seed`, or 0, so that even buffers that are not saved are the same each time.
    """
    network = network_of(method)
    window = {"views": tuple(views)} if network.takes == "field" else {}
    with seeded(seed or 0):
        module = resolve(network.build)(**{**method.parameters, **parameters, **window})
    if not isinstance(module, nn.Module):
        raise L3FBenchError(f"The build of {method.name} gave a {type(module).__name__}, not an nn.Module.")
    require_spelt_hooks(module, method.name)
    return module


class Description(Record):
    """The metadata stored in a weights file."""

    format_version: Literal[1] = 1
    method: str
    parameters: dict[str, Any]
    views: tuple[PositiveInt, PositiveInt] | None
    card: dict[str, Any] | None


@dataclass(frozen=True)
class LoadedNetwork:
    """A network with its weights loaded, and the metadata stored with them."""

    module: nn.Module
    parameters: dict[str, Any]
    # The (rows, columns) of views that it restores; None if it accepts any.
    views: Grid | None
    # The training card; None for a third-party checkpoint.
    card: dict[str, Any] | None


def save_weights(
    path: Path,
    module: nn.Module,
    method: Method,
    parameters: Mapping[str, Any],
    views: Grid,
    card: dict[str, Any],
) -> None:
    """Write the weights and the metadata that `load_network` needs to one safetensors file."""
    network = network_of(method)
    complete = {**method.parameters, **parameters}
    description = Description(
        method=method.name,
        parameters={key: value for key, value in complete.items() if key not in network.inference_parameters},
        views=views if network.takes == "field" else None,
        card=card,
    )
    # Copies, since safetensors refuses tensors that share memory or are stored channels-last.
    state = {
        name: tensor.to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in module.state_dict().items()
    }
    write_bytes(path, safetensors.torch.save(state, {METADATA_KEY: description.model_dump_json()}))


def read_description(path: Path) -> Description | None:
    """Read the metadata written by `save_weights`, without the tensors. None for other checkpoints."""
    try:
        with path.open("rb") as raw:
            if not is_safetensors(raw.read(9)):
                return None
        with safe_open(path, "pt") as file:
            text = (file.metadata() or {}).get(METADATA_KEY)
        return None if text is None else Description.model_validate_json(text)
    except OSError as error:
        raise L3FBenchError(f"Cannot read the weights {path}: {error.strerror}.") from None
    except SafetensorError as error:
        raise L3FBenchError(f"{path} is truncated or damaged: {error}") from None
    except ValidationError as error:
        raise describe_invalid(path, error) from None


def load_network(
    method: Method,
    path: Path,
    overrides: Mapping[str, Any] = MappingProxyType({}),
    views: Grid | None = None,
    *,
    seed: int | None = None,
) -> LoadedNetwork:
    """Load the network in `path` onto the CPU, in eval mode. It is built with `seed`, or else its card's.

    For a file from `save_weights`, `overrides` may change inference parameters, and any other must be None or
    match. Another checkpoint records no parameters and no window, so `overrides` and `views` supply them.
    """
    path = Path(path)
    description = read_description(path)
    if description is None:
        return _load_external(method, path, overrides, views, seed)
    if description.method != method.name:
        raise L3FBenchError(f"{path} holds weights of {description.method}, not of {method.name}.")
    parameters = _merge_parameters(method, path, description.parameters, overrides)
    seed = (description.card or {}).get("seed") if seed is None else seed
    module = build_network(method, parameters, description.views or (1, 1), seed=seed)
    state = safetensors.torch.load_file(path)
    if mismatch := _mismatch(module.state_dict(), state):
        raise L3FBenchError(f"{path} is not a checkpoint of {method.name}: it {mismatch}.")
    return LoadedNetwork(_load_state(module, path, state), parameters, description.views, description.card)


def _load_external(
    method: Method, path: Path, overrides: Mapping[str, Any], views: Grid | None, seed: int | None
) -> LoadedNetwork:
    """Load a checkpoint without our metadata, for the spec's `checkpoint_views` or else for `views`."""
    network, content = network_of(method), read_checkpoint(path)
    given = {name: value for name, value in overrides.items() if name in method.parameters}
    parameters = _merge_parameters(method, path, given, overrides)
    lacks_gain = method.fit is not None and parameters.get("gain", 1) is None
    windows: list[Grid | None] = [None]
    if network.takes == "field":
        windows = [each for each in dict.fromkeys([network.checkpoint_views, views]) if each]
    if not windows:
        raise UsageError(f"{path} does not record its window of views. Give it with --views.")
    trial_parameters = parameters | ({"gain": 1.0} if lacks_gain else {})
    mismatches = []
    for window in windows:
        module = build_network(method, trial_parameters, window or (1, 1), seed=seed)
        found = _find_state(module, content, path)
        if isinstance(found, str):
            mismatches.append(found + (f" for {window[0]}x{window[1]} views" if window else ""))
            continue
        # Another gain than the one that it was trained with would give plausible, wrong images.
        if lacks_gain:
            raise UsageError(f"{path} does not record the gain that it was trained with. Give it with --set.")
        return LoadedNetwork(_load_state(module, path, found), parameters, window, None)
    raise L3FBenchError(
        f"{path} is not a checkpoint of {method.name}: {'; '.join(mismatches)}. If it was trained with other "
        "parameters or views, give them with --set and --views. Keys are renamed in convert_checkpoint."
    )


def _entries(node: Any) -> Mapping[Any, Any]:
    """Return what a dict, list or object in a checkpoint holds, by key. A module gives its state dict."""
    if isinstance(node, list | tuple):
        return dict(enumerate(node))
    if not isinstance(node, StandIn | Namespace):
        return node if isinstance(node, Mapping) else {}
    held = vars(node)
    if "_modules" not in held:
        return held
    state = held["_parameters"] | held["_buffers"]
    for child, module in held["_modules"].items():
        state |= {f"{child}.{name}": value for name, value in _entries(module).items()}
    return {name: state[name] for name in state if name not in held.get("_non_persistent_buffers_set", ())}


def _find_state(module: nn.Module, content: Any, path: Path) -> State | str:
    """Return the dict of tensors, at any depth of `content`, that fits `module`; or else why none does."""
    # By the id of each node, since a checkpoint may hold one twice, or within itself.
    known: dict[int, dict[str, State]] = {}
    # For each dict that does not fit: its number of tensors, and the reason.
    misfits: list[tuple[int, str | Exception]] = [(0, "it holds no tensors")]

    def search(node: Any, place: str) -> dict[str, State]:
        if id(node) in known:
            return known[id(node)]
        fits = known[id(node)] = {}
        entries = _entries(node)
        tensors = {str(name): value for name, value in entries.items() if isinstance(value, Tensor)}
        # A network without weights is fitted by an empty dict.
        if tensors or (isinstance(node, Mapping) and not node):
            try:
                state = _convert_names(module, tensors)
                if not (mismatch := _mismatch(module.state_dict(), state)):
                    fits[place] = state
                    return fits
                misfits.append((len(tensors), f"{'its entry ' + place if place else 'it'} {mismatch}"))
            except Exception as error:  # `convert_checkpoint` need not cope with an optimiser's state.
                misfits.append((len(tensors), error))
        found = {key: search(value, f"{place}[{key!r}]") for key, value in entries.items()}
        preferred = [found[key] for key in _STATE_KEYS if found.get(key)][:1]
        fits |= {name: state for each in preferred or found.values() for name, state in each.items()}
        return fits

    fitting = search(content, "")
    if not fitting:
        _, reason = max(misfits, key=lambda misfit: misfit[0])
        if isinstance(reason, Exception):
            raise reason
        return reason
    (place, first), *others = fitting.items()
    if not all(torch.equal(first[name], state[name]) for _, state in others for name in first):
        raise L3FBenchError(
            f"{path} holds several sets of weights that fit: {', '.join(fitting)}. Save the one that you "
            f"mean in a file of its own, as with torch.save(checkpoint{place}, path)."
        )
    return first


def _convert_names(module: nn.Module, state: State) -> State:
    """Return `state` under the names of `module`: without wrappers, and through its `convert_checkpoint`."""
    own = {name.replace(_COMPILED, ""): name for name in module.state_dict()}
    state = _strip_wrappers(state, own)
    if (convert := getattr(module, "convert_checkpoint", None)) is not None:
        if not isinstance(state := convert(state), Mapping):
            raise L3FBenchError(
                f"convert_checkpoint must return a dict of tensors, not {type(state).__name__}."
            )
        state = _strip_wrappers(state, own)
    return {own.get(name, name): tensor for name, tensor in state.items()}


def _wrappers(names: Iterable[str]) -> str:
    """Return the wrapper prefixes that all of `names` start with."""
    levels = zip(*(name.split(".")[:-1] for name in names), strict=False)
    return "".join(f"{level[0]}." for level in takewhile(lambda level: set(level) in _WRAPPERS, levels))


def _strip_wrappers(state: State, own_names: Iterable[str]) -> State:
    """Remove the wrapper prefixes of `state`, except those that name the network's own children."""
    names = [name.replace(_COMPILED, "") for name in state]
    if len(set(names)) < len(names):
        return state
    surplus = _wrappers(names).removesuffix(_wrappers(own_names))
    return {name.removeprefix(surplus): tensor for name, tensor in zip(names, state.values(), strict=True)}


def _merge_parameters(
    method: Method, path: Path, stored: Mapping[str, Any], overrides: Mapping[str, Any]
) -> dict[str, Any]:
    if unknown := sorted(stored.keys() - method.parameters.keys()):
        raise L3FBenchError(f"{path} was trained with {', '.join(unknown)}, which {method.name} lacks.")
    # JSON has turned tuples into lists.
    parameters = {
        name: tuple(value) if isinstance(method.parameters[name], tuple) else value
        for name, value in {**method.parameters, **stored}.items()
    }
    for name, value in overrides.items():
        if name not in parameters:
            raise unknown_choice(f"parameter of {method.name}", name, parameters)
        if name in network_of(method).inference_parameters:
            parameters[name] = value
        elif value is not None and value != parameters[name]:
            raise UsageError(f"{path} was trained with {name}={parameters[name]}; {value} needs new weights.")
    return parameters


def _mismatch(expected: Mapping[str, Tensor], found: State) -> str | None:
    """Describe the first difference in names or shapes, as in "lacks bias". None if there is none."""
    problems = [f"lacks {name}" for name in expected if name not in found]
    problems += [f"has an extra {name}" for name in found if name not in expected]
    problems += [
        f"has {name} as {tuple(found[name].shape)}, not {tuple(tensor.shape)}"
        for name, tensor in expected.items()
        if name in found and found[name].shape != tensor.shape
    ]
    more = f" (and {len(problems) - 1} more differences)" if len(problems) > 1 else ""
    return problems[0] + more if problems else None


def _load_state(module: nn.Module, path: Path, state: State) -> nn.Module:
    for name, tensor in state.items():
        if not tensor.isfinite().all():
            raise L3FBenchError(f"{path} has values that are not finite in {name}; its training diverged.")
    module.load_state_dict(state, strict=True)
    return module.eval()
