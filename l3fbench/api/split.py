"""`split`: moving named or drawn scenes between the splits, alike in all datasets of a campaign."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import cast, get_args

from l3fbench.curation.campaign import Assignment, draw_split, warn_of_disagreements
from l3fbench.curation.corrections import checked_reason, correct_datasets
from l3fbench.curation.leakage import reference_id
from l3fbench.data.dataset import Dataset
from l3fbench.data.index import open_datasets
from l3fbench.data.manifest import Scene, Split
from l3fbench.errors import UsageError, unknown_choice
from l3fbench.progress import log
from l3fbench.storage.workspace import PathLike, Workspace
from l3fbench.wording import listed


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


def _split_by_names(datasets: Sequence[Dataset], to: Split, names: str | Sequence[str]) -> Assignment:
    takes = _named_takes(datasets, names)
    groups = [(owner.folder, take.take_group) for owner, take in takes]
    for dataset in datasets:
        # Where a name was found, a copy of its scene under another name stays where it is.
        foreign = [(reference_id(owner, take), take) for owner, take in takes if owner is not dataset]
        own = defaultdict(list)
        for scene in dataset.manifest.scenes:
            own[reference_id(dataset, scene)].append((dataset.folder, scene.take_group))
        groups += [group for key, _ in foreign for group in own[key]]
        if lacking := {take.take_group for key, take in foreign if not own[key]}:
            log.warning(f"{dataset.name} has no scene with the reference of {listed(sorted(lacking))}.")
    return dict.fromkeys(groups, to)


def _move_scenes(splits: Assignment, to: Split, dataset: Dataset) -> dict[str, list[Scene]]:
    """The `Edit` that gives the dataset's scenes, with all their takes, their `splits`: `to`, or "train"."""
    actions: dict[str, list[Scene]] = {f"split {to}": [], "split train": []}
    for scene in dataset.manifest.scenes:
        new = splits.get((dataset.folder, scene.take_group), scene.split)
        if new != scene.split:
            actions[f"split {new}"].append(scene.model_copy(update={"split": new}))
    return actions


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
        splits = _split_by_names(datasets, side, scenes)
    elif not 0 < share < 1:
        raise UsageError(f"--share must lie between 0 and 1, such as 0.3, not {share:g}.")
    elif to == "train":
        raise UsageError("Draw the scenes that are held out, such as test. All others go to train.")
    else:
        splits = draw_split(datasets, side, share, seed or 0)
        reason += f" (share {share:g}, seed {seed or 0})"
    updated = correct_datasets(datasets, partial(_move_scenes, splits, side), reason)
    warn_of_disagreements(updated, workspace)
    return updated[0] if isinstance(dataset, str | Path) else updated
