"""The checks that decide whether a dataset may be used: its pairs, its split and its view axes.

`run`, `score` and `train` call `validate` first, so that no mispaired or leaked scene reaches a table.
"""

from contextlib import suppress
from itertools import compress

from l3fbench.curation import view_order
from l3fbench.curation.findings import Finding, address, command, exclusion
from l3fbench.curation.leakage import confirm_command, split_overlaps
from l3fbench.curation.pairs import pairing_findings
from l3fbench.curation.signatures import clearest_signature, stored_signature
from l3fbench.data.dataset import Dataset
from l3fbench.data.manifest import Scene, Split
from l3fbench.errors import L3FBenchError
from l3fbench.geometry.similarity import Gallery
from l3fbench.progress import log
from l3fbench.results.run_record import Overlap
from l3fbench.storage.hashing import code_version, hash_values
from l3fbench.threads import run_each
from l3fbench.wording import listed

# Each thread holds one decoded capture, a few hundred MB for a Lytro Illum's.
DECODING_THREADS = 3
COPY_CHECK = "duplicate"


def _axes_finding(dataset: Dataset, scene: Scene) -> Finding | None:
    signature = clearest_signature(dataset, scene)
    verdict = view_order.own_order(signature)
    correction = verdict.correction
    if correction is None:
        return None
    truth = dataset.disparity(scene)
    if truth is not None:
        correction = view_order.choose_sign(truth, signature, correction)
    options = view_order.switches(view_order.compose_orientations(scene.orientation, correction, scene.grid))
    reason = f"had {view_order.describe_fault(correction)}"
    fix = command("orient", dataset, scene.name, options=options, reason=reason)
    return Finding(scene.name, "view-axes", "error", f"{verdict.explanation} Run {fix}.")


def _leak_finding(dataset: Dataset, overlap: Overlap) -> Finding:
    train = dataset.scene(overlap.train)
    kind = "validation" if train.split == "val" else "training"
    if not overlap.same_content:
        fix = exclusion(dataset, train, f"shares objects with test scene {overlap.test}")
        message = (
            f"This test scene shows something that the {kind} scene '{train.name}' shows too, which "
            f"inflates the scores of trained methods. Tables will say so. To fix it, run {fix}."
        )
        return Finding(overlap.test, "overlap", "warning", message)
    cause = f"This test scene is a copy of the {kind} scene '{train.name}'"
    if overlap.confirmed is not None:
        return Finding(overlap.test, COPY_CHECK, "note", f"{cause}, which was accepted: {overlap.confirmed}")
    fix = exclusion(dataset, train, f"copy of test scene {overlap.test}")
    advice = f"Run {fix} or, to keep both and have the tables say so, {confirm_command(dataset, overlap)}."
    return Finding(overlap.test, COPY_CHECK, "error", f"{cause}, perhaps cropped or mirrored. {advice}")


def _split_findings(dataset: Dataset, scenes: list[Scene]) -> list[Finding]:
    """Report the test split's overlaps with the others. Test files are opened only if `scenes` has some."""
    overlaps = split_overlaps(dataset, read=any(scene.split == "test" for scene in scenes))
    copied = {each.test for each in overlaps if each.is_leak}
    return [_leak_finding(dataset, each) for each in overlaps if each.same_content or each.test not in copied]


def validation_findings(
    dataset: Dataset, scenes: list[Scene], others: list[Scene]
) -> tuple[list[Finding], list[Finding]]:
    """Findings about `scenes`: first on pairs and copies, then on view axes that both captures have wrong.

    `others` serve only as possible partners and originals; unreadable ones are skipped.
    """
    checked = {scene.name for scene in scenes}

    def cache_signatures(scene: Scene) -> bool:
        """Return whether the scene's files can be read. If they cannot and it is checked, raise."""
        try:
            clearest_signature(dataset, scene)
            if scene.name in checked:
                stored_signature(dataset, scene, "dark")
        except (L3FBenchError, OSError) as error:
            if scene.name in checked:
                raise L3FBenchError(str(error)) from None
            return False
        return True

    every = [*others, *scenes]
    readable = compress(every, run_each(cache_signatures, every, "Reading scenes", most=DECODING_THREADS))
    references = Gallery((s, clearest_signature(dataset, s).mean) for s in readable if s.reference)
    unpaired = pairing_findings(dataset, scenes, references)
    # One `orient` changes both captures, so it cannot fix a scene whose two differ.
    inconsistent = {each.scene for each in unpaired if (each.check, each.severity) == ("view-axes", "error")}
    misordered = (_axes_finding(dataset, scene) for scene in scenes if scene.name not in inconsistent)
    return unpaired + _split_findings(dataset, scenes), list(filter(None, misordered))


def _list_findings(findings: list[tuple[str, str]]) -> str:
    return listed((f"\n  {scene}: {message}" for scene, message in findings), separator="")


def validate(dataset: Dataset, split: Split | None = None, *, across_views: bool = False) -> frozenset[str]:
    """Raise if a scene of `split` is mispaired, or a test scene is a copy of one in another split.

    For "train" and "val" no test file is opened, so only byte-for-byte copies show; other copies stop the
    scoring. View axes that are wrong in both captures alike leave the pair comparable: those scenes are
    returned, so that nothing that relies on parallax is scored on them. They raise if a method is to learn
    `across_views`.
    """
    scenes = dataset.scenes(split)
    others = dataset.seen_scenes() if split == "test" else []
    for scene in scenes:
        for source in scene.sources:
            dataset.verified_path(source)
    # Scoring does not need the training files, so a user may have removed them.
    present = []
    for scene in others:
        with suppress(L3FBenchError):
            dataset.verified_path(scene.reference or scene.dark)
            present.append(scene)
    described = address(dataset), str(dataset.folder), dataset.manifest.model_dump_json()
    key = hash_values(code_version(), *described, split, [each.name for each in present])

    def find_errors() -> list[list[tuple[str, str]]]:
        groups = validation_findings(dataset, scenes, present)
        return [[(f.scene, f.message) for f in group if f.severity == "error"] for group in groups]

    errors, misordered = dataset.cache.value("validation", key, find_errors)
    if errors:
        raise L3FBenchError(f"{dataset.name} would give wrong scores:{_list_findings(errors)}")
    causes = _list_findings(misordered)
    if misordered and across_views:
        raise L3FBenchError(f"A method that reads several views cannot learn from {dataset.name}:{causes}")
    if misordered:
        log.warning(f"Nothing that reads several views can be scored on {dataset.name}:{causes}")
    return frozenset(scene for scene, _ in misordered)
