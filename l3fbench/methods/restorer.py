"""Setting a method up in its process, and asking it to restore light fields. No PyTorch is loaded here."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from l3fbench.errors import L3FBenchError
from l3fbench.isolation.restoring import Request, Restoration, Restorer
from l3fbench.isolation.seeding import seeded
from l3fbench.lightfield import Grid, LightField, StoredViews, Window, covers, grid_of, take_views
from l3fbench.methods.process import Here, MethodFailedError, first_device, method_process
from l3fbench.methods.spec import Method, resolve
from l3fbench.methods.usage import is_reusable
from l3fbench.storage.cache import Cache
from l3fbench.storage.hashing import code_version, hash_values
from l3fbench.wording import grid_text

_WARM_UP_PIXELS = 32
# What has had its first run in this process.
_warm: set[tuple[object, ...]] = set()


@dataclass(frozen=True)
class Model:
    """A method with all that it needs to restore the central `views` of a light field."""

    method: Method
    views: Grid
    # All of a function's. For a network with `weights`, those that were set; the file has the others.
    parameters: Mapping[str, Any] = field(default_factory=dict)
    weights: Path | None = None
    precision: str = "fp32"

    def start(self, process: Here, device: str) -> None:
        """Load the model into `process`, which then answers `restore`."""
        if self.method.is_users_function:
            process.create(Restorer, self.method.function, dict(self.parameters), False, device)
        else:
            process.create(_NetworkRestorer if self.method.network else _BuiltInRestorer, self, device)

    def request(self, dark: StoredViews | str, grid: Grid, trained_views: Grid | None) -> Request:
        """Ask for the central views of `dark`, which has `grid` views, the method's rings among them."""
        computed = self.window(trained_views)
        read = Window.central(grid, computed).grown(self.method.rings)
        return Request(dark, read.slices, computed, Window.central(computed, self.views).slices)

    def window(self, trained_views: Grid | None) -> Grid:
        """The views to compute. A network that was built for more runs on those, and `views` are cut out."""
        if trained_views is not None and not covers(trained_views, self.views):
            raise L3FBenchError(
                f"These weights of {self.method.name} restore {grid_text(trained_views)} views, fewer than "
                f"the {grid_text(self.views)} that are asked for. Train it with --views "
                f"{grid_text(self.views)}."
            )
        return trained_views or self.views


class _BuiltInRestorer(Restorer):
    def __init__(self, model: Model, device: str) -> None:
        assert model.method.function is not None
        super().__init__(resolve(model.method.function), dict(model.parameters), True, "cpu")
        self.model = model

    def warm_up(self, dark: LightField) -> None:
        """A GPU chooses kernels for each shape, so it gets the whole input. On a CPU a corner is enough."""
        on_gpu = self.device != "cpu"
        if (key := (self.model.method.name, self.device, on_gpu and dark.shape)) not in _warm:
            _warm.add(key)
            side = None if on_gpu else _WARM_UP_PIXELS
            with suppress(Exception), seeded():  # a real fault shows in the timed run
                self.compute(np.array(dark[:, :, :side, :side]))


class _NetworkRestorer(_BuiltInRestorer):
    def __init__(self, model: Model, device: str) -> None:
        from l3fbench.methods.inference.devices import choose_device
        from l3fbench.methods.networks import checkpoints

        method, network = model.method, checkpoints.network_of(model.method)
        self.model, self.device = model, str(choose_device(device))
        if model.weights is None:
            views = (network.checkpoint_views or model.views) if network.takes == "field" else None
            module = checkpoints.build_network(method, model.parameters, views or (1, 1)).eval()
            self.loaded = checkpoints.LoadedNetwork(module, dict(model.parameters), views, None)
        else:
            self.loaded = checkpoints.load_network(method, model.weights, model.parameters, model.views)
        # A network that `train` made has learnt from references in [0, 1], however badly.
        self.known_scale = method.user is None or self.loaded.card is not None

    def compute(self, dark: LightField) -> tuple[LightField, dict[str, float]]:
        from l3fbench.methods.inference.adapter import restore_with_network

        method, precision = self.model.method, self.model.precision
        return restore_with_network(method, self.loaded, dark, device=self.device, precision=precision)

    def warm_up(self, dark: LightField) -> None:
        import torch

        self.loaded.module.to(self.device)
        if self.model.method.user is None:
            super().warm_up(dark)
        else:
            # A call could change a user's network, so only PyTorch itself is started.
            zeros = torch.zeros(4, 4, 3, 3, device=self.device)
            torch.conv2d(zeros, zeros)

    def restore(self, request: Request) -> Restoration:
        import torch

        with torch.cuda.device(self.device) if self.device.startswith("cuda") else nullcontext():
            return super().restore(request)

    def facts(self) -> dict[str, Any]:
        count = sum(parameter.numel() for parameter in self.loaded.module.parameters())
        return {"parameters": self.loaded.parameters, "parameter_count": count, "views": self.loaded.views}

    def mean_operations(self, sizes: Sequence[tuple[int, int]], real: bool) -> float:
        from l3fbench.methods.inference.operations import count_operations

        method, views = self.model.method, self.model.window(self.loaded.views)
        each = {size: count_operations(method, self.loaded, views, size, real=real) for size in set(sizes)}
        return sum(each[size] for size in sizes) / len(sizes)


def ask_to_restore(process: Here, request: Request) -> Restoration:
    """Have the model that was started in `process` restore one light field, and raise if that fails."""
    made: Restoration = process.ask("restore", request)
    if made.fault:
        raise MethodFailedError(f"{process.name} {made.fault}")
    return made


def network_facts(model: Model, sizes: Sequence[tuple[int, int]], cache: Cache) -> dict[str, Any]:
    """Return a network's `parameters`, `parameter_count`, `views`, and mean `operations` on views of `sizes`.

    Weights that do not fit it raise. The instance that is counted on is never scored, and for a user's
    network neither is its process.
    """
    method, user = model.method, model.method.user
    weights = model.weights and cache.file_hash(model.weights)
    code = user and (user.location, dict(user.inputs))
    key = hash_values(method.name, code, code_version(), weights, dict(model.parameters), model.views, sizes)
    facts = cache.load_value("networks", key)
    if facts is None or (user and not is_reusable(facts["used"], user.workspace)):
        # Shapes alone are enough for most networks. One that needs values gets a second, fresh process.
        for real in (False, True)[: 2 if user else 1]:
            with method_process(method, None, modules=["torch._dynamo"]) as (process, device):
                model.start(process, device)
                facts = process.ask("facts") | {"used": process.used(), "operations": None}
                model.window(facts["views"])
                with suppress(L3FBenchError):
                    facts["operations"] = process.ask("mean_operations", sizes, real)
                    facts["used"] = process.used()
                    break
        cache.save_value("networks", key, facts)
        facts = cache.load_value("networks", key)
    return dict(facts, views=facts["views"] and tuple(facts["views"]))


def restore_field(
    model: Model, capture: StoredViews, device: str = "auto", *, trained_window: bool = False
) -> Restoration:
    """Restore a capture's central views, or with `trained_window` those that the weights are for."""
    user = model.method.user
    if user:
        device = first_device(device) if model.method.uses_gpu else "cpu"
    with method_process(model.method, device) as (process, device), TemporaryDirectory() as folder:
        model.start(process, device)
        trained = process.ask("facts")["views"] if model.method.network else None
        if trained and trained_window:
            model = replace(model, views=Window.clamped(grid_of(capture), trained).shape)
        window = Window.central(grid_of(capture), model.window(trained)).grown(model.method.rings)
        request = model.request(take_views(capture, window), window.shape, trained)
        if not user:
            return ask_to_restore(process, request)
        # As files, because another environment's NumPy may not read this one's pickles.
        dark, output = (str(Path(folder, name)) for name in ("dark.npy", "output.npy"))
        np.save(dark, request.dark)
        made = ask_to_restore(process, replace(request, dark=dark, output=output))
        return replace(made, views=np.load(output))
