"""Datasets that share references are one capture campaign, in which a scene has one split."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from scipy.cluster.hierarchy import DisjointSet

from l3fbench.curation.findings import Finding, command
from l3fbench.curation.leakage import compare_scenes, identify, reference_id
from l3fbench.data.dataset import Dataset
from l3fbench.data.index import DatasetIndex
from l3fbench.data.manifest import Scene, Split
from l3fbench.errors import L3FBenchError
from l3fbench.progress import log, track
from l3fbench.storage.hashing import hash_values
from l3fbench.storage.workspace import Workspace
from l3fbench.wording import listed

# The split of each scene, by its dataset's folder and its `take_group`.
Assignment = dict[tuple[Path, str], Split]


def other_datasets(datasets: Sequence[Dataset], workspace: Workspace) -> list[Dataset]:
    """The workspace's ingested datasets besides these."""
    own = {dataset.folder for dataset in datasets}
    return [other for other in DatasetIndex.of(workspace).ingested if other.folder not in own]


@dataclass(frozen=True)
class _Disagreement:
    scene: Scene
    # Each other dataset that has the scene's reference, and its scene there.
    elsewhere: list[tuple[Dataset, Scene]]


def _disagreements(dataset: Dataset, others: Iterable[Dataset]) -> Iterator[_Disagreement]:
    uses: list[tuple[Dataset, dict[str, list[Scene]]]] = [(other, defaultdict(list)) for other in others]
    for other, by_reference in uses:
        for scene in other.scenes():
            by_reference[reference_id(other, scene)].append(scene)
    for scene in {scene.take_group: scene for scene in reversed(dataset.scenes())}.values():
        # A public dataset may have one reference on both sides, which the leak rule reports.
        elsewhere = [
            (other, min(twins, key=lambda twin: twin.split != scene.split))
            for other, by_reference in uses
            if (twins := by_reference[reference_id(dataset, scene)])
        ]
        if any(twin.split != scene.split for _, twin in elsewhere):
            yield _Disagreement(scene, elsewhere)


def _split_command(dataset: Dataset, found: Sequence[_Disagreement], to: Split) -> str:
    others = {other.folder: other for each in found for other, _ in each.elsewhere}
    names = sorted(each.scene.take_group for each in found)
    return command("split", [dataset, *others.values()], to, *names, reason="one split for the campaign")


def campaign_findings(dataset: Dataset, others: Iterable[Dataset]) -> list[Finding]:
    """A warning for each scene that has another split in one of `others`. The fix follows the majority."""
    findings = []
    for found in reversed(list(_disagreements(dataset, others))):
        scene = found.scene
        places = " and ".join(
            f"in the {twin.split} split of {other.name}"
            + f" (as '{twin.take_group}')" * (twin.take_group != scene.take_group)
            for other, twin in found.elsewhere
            if twin.split != scene.split
        )
        usual = Counter([scene.split, *(twin.split for _, twin in found.elsewhere)]).most_common(1)[0][0]
        message = (
            f"This scene is in the {scene.split} split of {dataset.name}, but {places}, with the same "
            f"reference. Their scores are not comparable. Run {_split_command(dataset, [found], usual)}."
        )
        findings.append(Finding(scene.name, "campaign", "warning", message))
    return findings


def warn_of_disagreements(datasets: Sequence[Dataset], workspace: Workspace) -> None:
    """Log where other datasets split these datasets' scenes differently, with the command that fixes it."""
    others, reported = other_datasets(datasets, workspace), set()
    for place, dataset in enumerate(datasets):
        by_split = defaultdict(list)
        for found in _disagreements(dataset, [*datasets[place + 1 :], *others]):
            if (key := reference_id(dataset, found.scene)) not in reported:
                reported.add(key)
                by_split[found.scene.split].append(found)
        for to, every in by_split.items():
            differing = {other.name for each in every for other, twin in each.elsewhere if twin.split != to}
            log.warning(
                f"The {to} split of {dataset.name} has {listed(sorted(e.scene.take_group for e in every))}, "
                f"but that of {listed(sorted(differing))}, with the same references, does not. "
                f"To split them alike, run {_split_command(dataset, every, to)}."
            )


@dataclass(frozen=True)
class _Group:
    """Scenes that must share a split."""

    names: list[str]
    references: list[str]


def _groups(datasets: Sequence[Dataset]) -> list[_Group]:
    """The included scenes, joined where they share a reference, their content or an object."""
    linked, first_uses = DisjointSet(), dict[str, tuple[Dataset, Scene]]()
    first_takes: dict[Hashable, str] = {}
    for dataset in datasets:
        for scene in dataset.scenes():
            key = reference_id(dataset, scene)
            first_uses.setdefault(key, (dataset, scene))
            linked.add(key)
            linked.merge(key, first_takes.setdefault((dataset.folder, scene.take_group), key))
    names = {min(same): first_uses[min(same)][1].take_group for same in linked.subsets()}
    keys = track(sorted(first_uses), "Reading scenes")
    identities = [replace(identify(*first_uses[key]), name=key) for key in keys]
    for overlap in compare_scenes(identities, identities):
        linked.merge(overlap.test, overlap.train)
    groups = map(sorted, linked.subsets())
    return [_Group(sorted(names[key] for key in group if key in names), group) for group in groups]


def draw_split(datasets: Sequence[Dataset], to: Split, share: float, seed: int) -> Assignment:
    """Put `share` of the scenes `to` a split, and the others in "train". Those of a third split stay.

    The draw depends on the seed and the references, not on names, order or the earlier draw.
    """
    groups = sorted(_groups(datasets), key=lambda group: hash_values(seed, group.references[0]))
    uses = [(d.folder, scene, reference_id(d, scene)) for d in datasets for scene in d.manifest.scenes]
    held = {key for _, scene, key in uses if scene.excluded is None and scene.split not in (to, "train")}
    free = [group for group in groups if held.isdisjoint(group.references)]
    total, most = (sum(len(group.names) for group in each) for each in (groups, free))
    # For each number of scenes that whole groups can make up, the earliest groups that do.
    reachable: dict[int, list[_Group]] = {0: []}
    for group in free:
        for size, some in list(reachable.items()):
            reachable.setdefault(size + len(group.names), [*some, group])
    sizes = [size for size in sorted(reachable) if 0 < size < most]
    together = [" + ".join(group.names) for group in groups if group.names[1:]]
    kept = f" These show the same objects, and stay together: {listed(together, separator='; ')}."
    if not sizes:
        raise L3FBenchError(
            f"Too few independent scenes can be divided between train and {to}: {len(free)}."
            + kept * bool(together)
            + (" Scenes of a third split are not drawn: move some to train." if held else " Name the scenes.")
        )
    size = min(sizes, key=lambda size: abs(size - share * total))
    log.info(f"Drew {size} of {total} scenes for {to}.{kept * bool(together)}")
    new: dict[str, Split] = {key: "train" for group in groups for key in group.references if key not in held}
    new |= {key: to for group in reachable[size] for key in group.references}
    return {(folder, scene.take_group): new[key] for folder, scene, key in uses if key in new}
