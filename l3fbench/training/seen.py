"""The leak rule for weights: what they have seen, by their card or by the name of their training set."""

import math
import re
from collections.abc import Iterable
from pathlib import Path, PurePath

from l3fbench.curation.leakage import (
    SceneIdentity,
    confirm_command,
    find_overlaps,
    identify_if_present,
    with_confirmations,
)
from l3fbench.curation.signatures import THUMBNAIL_SIDE, decode_thumbnail, encode_thumbnail, stored_thumbnail
from l3fbench.data import l3f
from l3fbench.data.dataset import Dataset
from l3fbench.data.discover import Tree
from l3fbench.data.index import DatasetIndex, open_dataset
from l3fbench.data.manifest import Scene
from l3fbench.errors import L3FBenchError
from l3fbench.results.run_record import Overlap
from l3fbench.storage.workspace import Workspace
from l3fbench.training.card import SeenScene, read_card
from l3fbench.training.config import TrainingPlan, authors_trained_on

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


# A safetensors header holds 100 MB, so the thumbnails of more scenes than this are made smaller.
_FULL_SIZE_THUMBNAILS = 1500


def training_thumbnails(plan: TrainingPlan) -> dict[str, str]:
    """The card's `thumbnails`, with those of the weights that it fine-tunes."""
    pairs = [*plan.pairs, *plan.val_pairs]
    side = round(THUMBNAIL_SIDE * min(1, math.sqrt(_FULL_SIZE_THUMBNAILS / len(pairs))))
    thumbnails = dict(plan.init_card.thumbnails) if plan.init_card else {}
    for (dataset, scene), seen in zip(pairs, (*plan.scenes, *plan.val_scenes), strict=True):
        full = stored_thumbnail(dataset, scene)
        fitted = full if side == THUMBNAIL_SIDE else encode_thumbnail(decode_thumbnail(full), side)
        thumbnails[seen.reference_id] = fitted
    return thumbnails


def _thumbnails_from_files(scenes: Iterable[SeenScene], workspace: Workspace) -> dict[str, str]:
    """For weights that carry none: from the workspace's files with the same hashes, even excluded ones."""
    wanted = {(scene.reference_sha256, scene.key): scene.reference_id for scene in scenes}
    found = {}
    for dataset in DatasetIndex.of(workspace).ingested if wanted else ():
        for scene in dataset.manifest.scenes:
            name = scene.reference and wanted.get((scene.reference.sha256, scene.reference.options.key))
            if name and name not in found and (thumbnail := identify_if_present(dataset, scene).thumbnail):
                found[name] = thumbnail
    return found


def weights_overlaps(weights: Path, dataset: Dataset, workspace: Workspace) -> list[Overlap]:
    """What the test scenes share with all that the weights have seen. Raises for a copy not confirmed."""
    origin = authors_trained_on(weights)
    released = released_overlaps(weights.name, origin, dataset, workspace) if origin else []
    if (card := read_card(weights)) is None:
        return released
    lacking = [scene for scene in card.seen if scene.reference_id not in card.thumbnails]
    shown = card.thumbnails | _thumbnails_from_files(lacking, workspace)
    seen = [
        SceneIdentity(s.dataset, s.scene, s.dark_sha256, s.reference_sha256, s.key, shown.get(s.reference_id))
        for s in card.seen
    ]
    overlaps = find_overlaps(dataset, seen)
    for leak in (each for each in overlaps if each.is_leak):
        validated = {(each.dataset, each.scene) for each in card.val_scenes}
        verb = "validated" if (leak.train_set, leak.train) in validated else "trained"
        raise L3FBenchError(
            f"{weights} was {verb} on {leak.train}, which is a test scene of {dataset.name} or a copy of "
            f"one: '{leak.train}' of {leak.train_set} shows the same as '{leak.test}'. Train again without "
            "it (`l3fbench train --force`), or accept that in every table with "
            f"{confirm_command(dataset, leak)}."
        )
    return list(dict.fromkeys([*overlaps, *released]))
