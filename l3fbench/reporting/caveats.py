"""Notes for every table of a dataset's scores: what the methods have seen, and views that are left out."""

from collections.abc import Collection, Iterable, Mapping

from l3fbench.data import l3f
from l3fbench.reporting.notation import authors_note
from l3fbench.results.run_record import DatasetRecord, Overlap, RunRecord
from l3fbench.wording import listed


def published_overlaps(dataset: DatasetRecord) -> list[str]:
    """Return the test scenes that are known to overlap L3F's training split."""
    return [scene for scene, name in dataset.paper_names.items() if name in l3f.OVERLAPS]


def published_overlap_note(labels: Collection[str]) -> list[str]:
    return [f"Test scenes that overlap L3F's published training split: {listed(labels)}."] if labels else []


def _overlap_sentences(
    overlaps: Iterable[Overlap], scenes: Mapping[str, str], dataset: str, seen: str, known: Collection[str]
) -> list[str]:
    """Describe the overlaps. That the `known` scenes share objects is said elsewhere."""
    shown = [one for one in overlaps if one.test in scenes and (one.same_content or one.test not in known)]
    copied: dict[str | None, dict[str, None]] = {}
    for each in shown:
        if each.same_content:
            copied.setdefault(each.confirmed, {})[scenes[each.test]] = None
    sharing = dict.fromkeys(scenes[each.test] for each in shown if not each.same_content)
    sentences = [
        f"Test scenes of {dataset} that also occur in {seen}: "
        f"{listed(names)}{f' ({reason})' if reason else ''}."
        for reason, names in copied.items()
    ]
    if sharing:
        sentences.append(f"Test scenes of {dataset} that share objects with {seen}: {listed(sharing)}.")
    return sentences


def caveats(
    run: RunRecord, dataset: str, protocol: str, names: Mapping[str, str] = {}, hidden: Collection[str] = ()
) -> list[str]:
    """Return the notes for a table of this dataset and protocol, apart from those on `hidden` methods.

    `names` has the user's labels for datasets, methods and scenes.
    """
    record = next(each for each in run.datasets if each.name == dataset)
    scenes, label = record.scene_labels(names), names.get(dataset, dataset)
    known = {scene: scenes[scene] for scene in published_overlaps(record)}
    sentences = _overlap_sentences(record.overlaps, scenes, label, "its training split", known)
    sentences += published_overlap_note(known.values())
    if record.unrecognised:
        assumed = listed(scenes[scene] for scene in record.unrecognised)
        sentences.append(f"Scenes of {label} that are taken for L3F's, but were not recognised: {assumed}.")
    by_origin: dict[str, dict[str, None]] = {}
    for row in run.methods:
        if (row.dataset, row.protocol) == (dataset, protocol) and row.method not in hidden:
            seen = f"the training data of {names.get(row.method, row.label)}"
            sentences += _overlap_sentences(row.overlaps, scenes, label, seen, known)
            if origin := authors_note(row):
                if record.reordered and record.published_as and row.joins_views:
                    origin += ", given views in another order than the published one"
                by_origin.setdefault(origin, {})[names.get(row.method, row.label)] = None
    sentences += [f"{', '.join(rows)} on {label}: {origin}." for origin, rows in by_origin.items()]
    blank = {
        scenes[each.scene]: each.blank_views
        for each in run.conditions
        if (each.dataset, each.protocol) == (dataset, protocol) and each.scene in scenes and each.blank_views
    }
    if blank:
        counts = listed(f"{count} in {scene}" for scene, count in blank.items())
        sentences.append(f"Views of {label} whose reference is blank are left out of the means: {counts}.")
    return list(dict.fromkeys(sentences))
