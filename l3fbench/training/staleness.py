"""Whether stored weights are stale: the inputs that their card records, against those of today."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from l3fbench.data.dataset import Dataset
from l3fbench.errors import L3FBenchError
from l3fbench.methods.fitting import fitted_parameters
from l3fbench.methods.recipe import deciding_fields
from l3fbench.methods.registry import find_method
from l3fbench.methods.spec import Method
from l3fbench.methods.usage import hashes_now
from l3fbench.results.inputs import ABSENT, Inputs, first_change, input_name, of_kinds
from l3fbench.results.run_record import MethodRecord
from l3fbench.storage.hashing import hash_file, hash_values
from l3fbench.storage.migration import earlier_code_hashes, format1_fingerprints
from l3fbench.storage.workspace import Workspace, file_name
from l3fbench.training.card import Card, load_card
from l3fbench.training.config import seen_scene, sorted_pairs


def _data_then_and_now(card: Card, datasets: Sequence[Dataset]) -> tuple[Inputs, Inputs]:
    """Hash the card's scenes of these datasets, and their present ones, by content: renaming is no change."""
    then, now = {}, {}
    for dataset in datasets:
        splits: tuple[Any, ...] = ("training", "train", card.scenes), ("validation", "val", card.val_scenes)
        for kind, split, seen in splits:
            name = input_name(kind, dataset.name)
            then[name] = hash_values(sorted({each.content for each in seen if each.dataset == dataset.name}))
            present = {seen_scene(dataset, each).content for each in sorted_pairs(dataset, split)}
            now[name] = hash_values(sorted(present))
    return then, now


def _recipe_input(recipe: Mapping[str, Any]) -> Inputs:
    return {input_name("recipe", ""): hash_values(sorted(deciding_fields(recipe).items()))}


def earlier_hashes_now(method: Method) -> Inputs:
    """The one hash by which stored files of formats 1 and 2 know a user's code, as it would be today."""
    if method.user is None:
        return {}
    file = Path(method.user.location)
    if file.is_absolute():
        own = hash_file(file)
        code = [sha256 for name, sha256 in method.user.inputs.items() if name.startswith("code:./")]
    else:
        spec: Any = find_spec(method.user.location.partition(".")[0])
        folders = map(Path, spec.submodule_search_locations or ())
        files = [each for folder in folders for each in folder.rglob("*.py")]
        own, code = hash_values([hash_file(each) for each in sorted(files) or [Path(spec.origin)]]), []
    listed = [hash_file(path) for path in map(Path, method.user.depends) if path.is_file()]
    return earlier_code_hashes(method.name, own, code, listed)


def weights_change(
    card: Card, method: Method, datasets: Sequence[Dataset], workspace: Workspace
) -> str | None:
    """Say what has changed since these weights were trained, or return None.

    Of their training data, only `datasets` are compared.
    """
    recorded, now = _data_then_and_now(card, datasets)
    now |= hashes_now(card.inputs, workspace)
    if of_kinds(card.inputs, "format1", "format2"):
        now |= earlier_hashes_now(method)
    elif method.user:
        # Code that the training did not load at all, under any name, is a change too.
        loaded = of_kinds(method.user.inputs, "code")
        recorded |= {name: ABSENT for name, sha256 in loaded.items() if sha256 not in card.inputs.values()}
        now |= loaded
    if method.network and (recipe := method.network.recipes.get(card.recipe_name)):
        changes = {name: value for name, value in card.settings.items() if name not in method.parameters}
        now |= _recipe_input(recipe.flat() | changes | {"steps": card.custom_steps or recipe.steps})
    return first_change(recorded | card.inputs | _recipe_input(card.recipe), now)


def earlier_row_change(row: MethodRecord, dataset: Dataset, workspace: Workspace) -> str | None:
    """Say what has changed for a row whose stored format did not list its inputs, or return None."""
    recorded = of_kinds(row.inputs or {}, "format1", "format2")
    if not recorded or row.fidelity == "outside":
        return None
    with suppress(L3FBenchError, OSError):
        method = find_method(row.base, workspace)
        now = earlier_hashes_now(method)
        if (name := input_name("format1", row.base)) not in recorded:
            return first_change(recorded, now)
        paths = [Path(text) for text in row.parameters.values() if isinstance(text, str)]
        files = [hash_file(path) for path in paths if path.is_file()]
        possible = format1_fingerprints(row.model_dump(), now[name], files, method.parameters) if now else ()
        if now and recorded[name] not in possible:
            return first_change(recorded, now)
        learnt_here = dataset.name in row.weights.trained_on if row.weights else "train_on" not in row.changes
        # Only a logged change can have altered the training split, and fitting again takes time.
        if learnt_here and dataset.manifest.changes and not _learns_the_same(row, method, dataset, workspace):
            return f"the training scenes in {dataset.name} have changed"
    return None


def _learns_the_same(row: MethodRecord, method: Method, dataset: Dataset, workspace: Workspace) -> bool:
    if row.weights is not None:
        stored = (workspace.baselines / file_name(row.base)).glob("*/*.safetensors")
        cards = (load_card(each) for each in stored if workspace.cache.file_hash(each) == row.weights.sha256)
        return not any(first_change(*_data_then_and_now(card, [dataset])) for card in cards)
    fitted = fitted_parameters(method, {**method.parameters, **row.changes}, [dataset])
    return all(
        math.isclose(value, earlier, rel_tol=1e-3, abs_tol=1e-6)
        for name, value in fitted.items()
        if isinstance(value, float) and isinstance(earlier := row.parameters.get(name), float)
    )
