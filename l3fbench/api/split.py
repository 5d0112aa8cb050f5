"""`split`: moving named or drawn scenes between the splits, alike in all datasets of a campaign."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import cast, get_args

from l3fbench.curation.campaign import apply_assignment, draw_split, warn_of_disagreements
from l3fbench.curation.corrections import Edit, checked_reason, correct_datasets
from l3fbench.curation.leakage import reference_id
from l3fbench.data.dataset import Dataset
from l3fbench.data.index import open_datasets
from l3fbench.data.manifest import Scene, Split
from l3fbench.errors import UsageError, unknown_choice
from l3fbench.storage.workspace import PathLike, Workspace
from l3fbench.wording import listed

log = logging.getLogger(__name__)


def _named_takes(datasets: Sequence[Dataset], names: str | Sequence[str]) -> list[tuple[Dataset, Scene]]:
    """Return all takes of each named scene, from the first dataset that has the name."""
    if not names:
        raise UsageError("Name at least one scene, or draw some with --share.")
    known: dict[str, tuple[Dataset, str]] = {}
    for dataset in datasets:
        for name, scene in dataset.scenes_by_name.items():
            for each in (name, scene.take_group):
                known.setdefault(each, (dataset, scene.take_group))
    takes = []
    for name in [names] if isinstance(names, str) else names:
        if name not in known:
            raise unknown_choice(f"scene of {listed(each.name for each in datasets)}", name, known)
        owner, group = known[name]
        takes += [(owner, take) for take in owner.takes(group)]
    return takes


def _split_by_names(datasets: Sequence[Dataset], to: Split, names: str | Sequence[str]) -> Edit:
    takes = _named_takes(datasets, names)
    splits = {reference_id(*each): to for each in takes}
    for dataset in datasets:
        own = {reference_id(dataset, scene) for scene in dataset.manifest.scenes}
        if lacking := {take.take_group for owner, take in takes if reference_id(owner, take) not in own}:
            log.warning(f"{dataset.name} has no scene with the reference of {listed(sorted(lacking))}.")

    def edit(current: Dataset) -> dict[str, list[Scene]]:
        # Where a name was found, a copy of its scene under another name stays where it is.
        named = {take.name for owner, take in takes if owner.folder == current.folder}
        foreign = {reference_id(owner, take) for owner, take in takes if owner.folder != current.folder}
        by_reference = {scene.name for scene in apply_assignment(current, dict.fromkeys(foreign, to))}
        moved = [scene for scene in apply_assignment(current, splits) if scene.name in named | by_reference]
        return {f"split {to}": moved}

    return edit


def _split_by_draw(datasets: Sequence[Dataset], to: Split, share: float, seed: int) -> Edit:
    if not 0 < share < 1:
        raise UsageError(f"--share must lie between 0 and 1, such as 0.3, not {share:g}.")
    if to == "train":
        raise UsageError("Draw the scenes that are held out, such as test. All others go to train.")
    splits = draw_split(datasets, to, share, seed)

    def edit(current: Dataset) -> dict[str, list[Scene]]:
        moved = apply_assignment(current, splits)
        return {f"split {side}": [scene for scene in moved if scene.split == side] for side in (to, "train")}

    return edit


def split(
    dataset: PathLike | Sequence[PathLike],
    to: str,
    scenes: str | Sequence[str] = (),
    *,
    share: float | None = None,
    seed: int | None = None,
    reason: str,
    root: PathLike = ".",
) -> Dataset | list[Dataset]:
    """Move scenes `to` a split, with all their takes, in one dataset or in each of a list. Returns the same.

    A name is looked up in the first dataset that has it, and the others follow by their references. Instead
    of `scenes`, `share` draws that part of all scenes with `seed` (0 by default) and puts the rest in
    "train", apart from those of a third split. Scenes that show the same objects are drawn together.
    """
    if to not in get_args(Split):
        raise unknown_choice("split", to, get_args(Split))
    if (scenes and share is not None) or (seed is not None and share is None):
        raise UsageError("Either name the scenes, or draw them with --share and an optional --seed.")
    workspace, side, reason = Workspace.at(root), cast(Split, to), checked_reason(reason)
    datasets = open_datasets(dataset, workspace)
    if share is None:
        edit = _split_by_names(datasets, side, scenes)
    else:
        edit = _split_by_draw(datasets, side, share, seed or 0)
        reason += f" (share {share:g}, seed {seed or 0})"
    updated = correct_datasets(datasets, edit, reason)
    warn_of_disagreements(updated, workspace)
    return updated[0] if isinstance(dataset, str | Path) else updated
