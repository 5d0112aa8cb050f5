"""The leak rule for weights from elsewhere, which have no card but only the name of their training set."""

import re
from pathlib import PurePath

from l3fbench.curation.leakage import confirm_command, find_overlaps, identify_if_present, with_confirmations
from l3fbench.data import l3f
from l3fbench.data.dataset import Dataset
from l3fbench.data.discover import Tree
from l3fbench.data.index import DatasetIndex, open_dataset
from l3fbench.data.manifest import Scene
from l3fbench.errors import L3FBenchError
from l3fbench.results.run_record import Overlap
from l3fbench.storage.workspace import Workspace

# LOL's download is called LOLdataset, and its training folder our485. L3F's levels show the same scenes.
_OTHER_NAMES = dict.fromkeys(("lol", "loldataset", "our485"), "lolv1") | {
    f"l3f{level}": "l3f" for level in l3f.LEVELS.values()
}


def _set_name(text: str) -> str:
    """Return one name for all the spellings of a training set."""
    plain = re.sub(r"[\W_]", "", text.casefold())
    return _OTHER_NAMES.get(plain, plain)


def _was_for_training(dataset: Dataset, scene: Scene, sets: set[str]) -> bool:
    """Whether the scene came with the training split of one of `sets`, whatever its split is now."""
    manifest, origin = dataset.manifest, dataset.manifest.origin
    if scene.l3f:
        return "l3f" in sets and scene.l3f.name in l3f.HASHES["train"]
    if "lolv1" in sets and "our485" in PurePath(scene.dark.path).parts:
        return True
    # L3F is known by its content or by the user's word, and any other set by its name.
    names = {_set_name(manifest.name), _set_name(manifest.published_as or "")} - {"l3f"}
    if any(change.action.startswith("confirm L3F") for change in manifest.changes):
        names.add("l3f")
    if origin is None or not names & sets:
        return bool(names & sets) and scene.split != "test"
    folders = [each.dark for each in origin.folders if each.split == "train"]
    return scene.name not in origin.assigned_to_test or any(
        map(PurePath(scene.dark.path).is_relative_to, folders)
    )


def released_overlaps(what: str, trained_on: str, dataset: Dataset, workspace: Workspace) -> list[Overlap]:
    """Return what the test scenes share with the training scenes of the sets that `trained_on` lists.

    Those are looked for in the workspace, and L3F's are also known by their hashes. `what` names the weights
    in the error for a leak.
    """
    sets = set(map(_set_name, [trained_on, *re.split(r"[,;+&]| and ", trained_on)])) - {""}
    index = DatasetIndex.of(workspace)
    waiting = [name for name, entry in index.entries.items() if isinstance(entry, Tree)]
    opened = [open_dataset(name, workspace) for name in waiting if _set_name(name) in sets - {"l3f"}]
    seen = {
        (scene.sources[-1].sha256, scene.sources[-1].options.key): (owner, scene)
        for owner in (*index.ingested, *opened, dataset)
        for scene in owner.manifest.scenes
        # A test scene that is recognised is found by its hash below, and named as L3F's.
        if _was_for_training(owner, scene, sets) and not (scene.l3f and scene.split == "test")
    }
    overlaps = find_overlaps(dataset, [identify_if_present(*each) for each in seen.values()])
    if "l3f" in sets:
        copied = {each.test for each in overlaps if each.same_content}
        hashed = [
            Overlap(test=scene.name, train=name, train_set="L3F", content_id=name, same_content=True)
            for scene in dataset.scenes("test")
            if scene.name not in copied
            and (name := identify_if_present(dataset, scene).l3f_name or "") in l3f.HASHES["train"]
        ]
        overlaps += with_confirmations(dataset, hashed)
    for leak in (each for each in overlaps if each.is_leak):
        raise L3FBenchError(
            f"{what} learnt from {trained_on}, and so from '{leak.train}' of {leak.train_set}, which shows "
            f"the same as the test scene '{leak.test}' of {dataset.name}. Take that out of the test split, "
            f"or accept this in every table with {confirm_command(dataset, leak)}."
        )
    return overlaps
