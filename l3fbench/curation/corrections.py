"""Changes to a manifest, each logged in it with the user's reason. Image files are never modified."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np

from l3fbench.curation.leakage import copy_confirmation, split_overlaps
from l3fbench.curation.signatures import clearest_signature
from l3fbench.curation.view_order import disparity_agreement
from l3fbench.data import l3f
from l3fbench.data.dataset import Dataset
from l3fbench.data.manifest import MANIFEST_NAME, Change, Orientation, Scene
from l3fbench.errors import L3FBenchError, UsageError, unknown_choice
from l3fbench.lightfield import centre_view
from l3fbench.progress import log
from l3fbench.storage.atomic import folder_lock, write_bytes
from l3fbench.storage.records import write_record

# Takes the current dataset and returns the edited scenes, by the name of the action.
Edit = Callable[[Dataset], dict[str, list[Scene]]]

# A disparity of the right sign agrees with a clean field's parallax at 0.4 or more.
_LEAST_AGREEMENT = 0.2


def checked_reason(reason: str) -> str:
    if not reason.strip():
        raise UsageError("--reason is empty. Say why, for whoever reads the manifest later.")
    return reason.strip()


def correct_dataset(dataset: Dataset, edit: Edit, reason: str) -> Dataset:
    """Apply `edit` to the manifest on disk, log it there with `reason`, and return the updated dataset."""
    with folder_lock(dataset.folder):
        current = Dataset.load(dataset.folder, dataset.cache)
        actions = {action: scenes for action, scenes in edit(current).items() if scenes}
        if not actions:
            log.info("%s is already as requested; nothing was changed.", dataset.name)
            return current
        edited = {scene.name: scene for scenes in actions.values() for scene in scenes}
        scenes = tuple(edited.get(scene.name, scene) for scene in current.manifest.scenes)
        today = date.today().isoformat()
        logged = [
            Change(date=today, action=action, scenes=tuple(scene.name for scene in touched), reason=reason)
            for action, touched in actions.items()
        ]
        update = {"scenes": scenes, "changes": (*current.manifest.changes, *logged)}
        manifest = current.manifest.model_copy(update=update)
        # Without an origin, `published_as` cannot be found again, so keep it unless the test scenes change.
        old, new = ({s.name for s in l3f.tested_scenes(each)} for each in (current.manifest, manifest))
        kept = manifest.published_as if old == new and not manifest.origin else None
        manifest = manifest.model_copy(update={"published_as": l3f.published_as(manifest) or kept})
        write_record(dataset.folder / MANIFEST_NAME, manifest)
    return replace(current, manifest=manifest)


def correct_datasets(datasets: Sequence[Dataset], edit: Edit, reason: str) -> list[Dataset]:
    """Call `correct_dataset` on every dataset. If it fails for one, all manifests are restored."""
    with ExitStack() as locks, ExitStack() as undo:
        # In one order, so that two commands cannot wait for each other.
        for folder in sorted(dataset.folder for dataset in datasets):
            locks.enter_context(folder_lock(folder))
        updated = []
        for dataset in datasets:
            path = dataset.folder / MANIFEST_NAME
            before = path.read_bytes()
            updated.append(correct_dataset(dataset, edit, reason))
            undo.callback(write_bytes, path, before)
        undo.pop_all()
    return updated


def confirm_level(dataset: Dataset, name: str) -> dict[str, list[Scene]]:
    """The `Edit` by which a user says that the dataset is this level of L3F, with its published split."""
    if name.upper() not in l3f.LEVELS:
        raise unknown_choice("level of L3F", name, l3f.LEVELS)
    if dataset.manifest.synthetic or not l3f.could_be_l3f(dataset.scenes("test")):
        raise L3FBenchError(f"{dataset.name} cannot be {name}, which has {l3f.TEST_SPLIT}.")
    actions = {l3f.confirmation(dataset.manifest, name.upper()): dataset.scenes("test")}
    for leak in (each for each in split_overlaps(dataset) if each.is_leak):
        actions[copy_confirmation(dataset, leak.test, leak.content_id)] = [dataset.scene(leak.test)]
    return actions


def _central_index(scene: Scene) -> int:
    stored = np.arange(scene.grid[0] * scene.grid[1]).reshape(scene.grid)
    return int(centre_view(scene.orientation.apply(stored)))


def reorient_scene(dataset: Dataset, scene: Scene, orientation: Orientation) -> Scene:
    """The scene with `orientation` set. Its disparity is dropped if it no longer fits the central view."""
    turned = scene.model_copy(update={"orientation": orientation})
    truth = dataset.disparity(scene)
    if truth is None:
        return turned
    if _central_index(turned) != _central_index(scene):
        why = "another view is now the central one"
    elif disparity_agreement(clearest_signature(dataset, turned), truth, Orientation()) < _LEAST_AGREEMENT:
        why = "the parallax in this order does not agree with it"
    else:
        return turned
    log.warning("The true disparity of '%s' is no longer used: %s.", scene.name, why)
    return turned.model_copy(update={"disparity": None})


def swap_dark_captures(dataset: Dataset, scene: Scene, dark: Path) -> list[Scene]:
    """Swap dark captures between `scene` and the scene that has `dark`. Returns the changed scenes."""
    holders = [each for each in dataset.manifest.scenes if dataset.path(each.dark) == dark.resolve()]
    if len(holders) != 1:
        raise UsageError(
            f"{dark} must be the dark capture of one scene of {dataset.name}, not of {len(holders)}."
        )
    other = holders[0]
    if other.name == scene.name:
        return []
    if (other.grid, other.size) != (scene.grid, scene.size):
        raise L3FBenchError(f"{dark} has another grid or size than the reference of '{scene.name}'.")
    return [
        taker.model_copy(update={"dark": giver.dark, "planted": giver.planted, "exposure": giver.exposure})
        for taker, giver in ((scene, other), (other, scene))
    ]
