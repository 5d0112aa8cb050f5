"""Parameters that a method takes from a dataset's training split."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from statistics import geometric_mean
from typing import Any

from l3fbench.data.dataset import Dataset
from l3fbench.data.manifest import Scene
from l3fbench.lightfield import LightField, Window
from l3fbench.methods.process import call_on_device
from l3fbench.methods.restorer import Model
from l3fbench.methods.spec import Method, resolve
from l3fbench.progress import log, track
from l3fbench.storage.hashing import code_version, hash_values

# The outer views of a plenoptic capture are vignetted.
_FITTED_VIEWS = (5, 5)


def _training_scenes(datasets: Sequence[Dataset]) -> list[tuple[Dataset, Scene]]:
    return [(dataset, scene) for dataset in datasets for scene in dataset.scenes("train") if scene.reference]


def _pairs(
    method: Method, scenes: Sequence[tuple[Dataset, Scene]]
) -> Iterator[tuple[LightField, LightField]]:
    for dataset, scene in track(scenes, f"Fitting {method.name}"):
        yield dataset.pair(scene, Window.clamped(scene.oriented_grid, _FITTED_VIEWS).shape)


def fitted_parameters(
    method: Method, parameters: Mapping[str, Any], datasets: Sequence[Dataset]
) -> dict[str, Any]:
    """`parameters`, with those that are None fitted to the training scenes. No test file is read."""
    fit = method.fit
    if fit is None or not datasets or None not in parameters.values():
        return dict(parameters)
    scenes = _training_scenes(datasets)
    exposures = [dataset.manifest.exposure for dataset in datasets if dataset.manifest.exposure]
    exposure = round(geometric_mean(exposures), 9) if len(exposures) == len(datasets) else None
    contents = [(each.content_key(s, "dark"), each.content_key(s, "reference")) for each, s in scenes]
    key = hash_values(str(fit), contents, exposure, code_version())
    fitted = datasets[0].cache.value("fits", key, lambda: resolve(fit)(_pairs(method, scenes), exposure))
    return {name: fitted.get(name) if value is None else value for name, value in parameters.items()}


def _fit_to_weights(model: Model, scenes: Sequence[tuple[Dataset, Scene]], device: str) -> dict[str, Any]:
    # Imported here, so that repeating a finished run does not load PyTorch.
    from l3fbench.methods.networks.checkpoints import load_network

    method = model.method
    assert model.weights and method.network and method.network.fit_inference
    loaded = load_network(method, model.weights, model.parameters, model.views)
    return dict(resolve(method.network.fit_inference)(method, loaded, _pairs(method, scenes), device))


def fit_model(model: Model, datasets: Sequence[Dataset], device: str) -> dict[str, Any]:
    """Return the model's parameters, with the open ones fitted to the training scenes of `datasets`.

    For a network with weights, only parameters of inference can still be open.
    """
    method, parameters = model.method, dict(model.parameters)
    if model.weights is None:
        return fitted_parameters(method, parameters, datasets)
    if not (method.network and method.network.fit_inference):
        return parameters
    scenes = _training_scenes(datasets)
    compute = partial(call_on_device, device, _fit_to_weights, model, scenes)
    if not scenes:
        fitted = compute()
        log.info(
            f"{method.name} is given none of its training scenes to fit to, and takes {fitted or parameters}."
        )
        return {**parameters, **fitted}
    cache, contents = datasets[0].cache, sorted(scene.pair_key for _, scene in scenes)
    key = hash_values(cache.file_hash(model.weights), parameters, contents, code_version())
    return {**parameters, **cache.value("fits", key, compute)}
