"""Ranking the takes of each scene and exposure, and keeping the best."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from statistics import median, median_high

from l3fbench.curation.corrections import correct_dataset
from l3fbench.curation.take_evidence import ExaminedTake, examine_take
from l3fbench.curation.validation import DECODING_THREADS
from l3fbench.data.dataset import Dataset
from l3fbench.data.manifest import Scene
from l3fbench.data.pairing import seconds_in
from l3fbench.errors import L3FBenchError
from l3fbench.progress import log
from l3fbench.threads import run_each

# What each flaw weighs in pixels of shift. Alignment can undo a shift, but not blur or a moved object.
_PER_BLUR_PIXEL, _PER_MOVED_SHARE, _PER_STOP = 3.0, 200.0, 3.0
# A change that all takes show must not decide between them, though its box varies by up to this factor.
_BOX_TOLERANCE = 2.0
# Takes whose brightness differs by more than this factor may be meant as different exposures.
_EXPOSURE_STEP = 1.5
# How `choose_takes` starts its reasons, by which its exclusions are told from the user's.
_PASSED_OVER = "not the best take:"

# Takes by the label of their exposure.
TakesByExposure = dict[str, list[ExaminedTake]]


@dataclass(frozen=True)
class RankedTake:
    take: ExaminedTake
    # The label of its exposure; empty if all takes have one.
    exposure: str
    # How much brighter it is than the scene's other takes at that exposure.
    exposure_stops: float
    # The least share of the view that changed in any of those takes.
    always_moved: float

    @property
    def flaws(self) -> dict[str, float]:
        """Each flaw in words, with its weight in pixels of shift."""
        seen = self.take.evidence
        if math.isnan(seen.shift_px):
            return {seen.status: math.inf}
        moved = max(0.0, seen.moved_share - _BOX_TOLERANCE * self.always_moved)
        return {
            f"shifted by {seen.shift_px:.1f} px": seen.shift_px,
            f"blurred by {seen.blur_px:.1f} px": _PER_BLUR_PIXEL * seen.blur_px,
            f"{seen.moved_share:.1%} of the view changed": _PER_MOVED_SHARE * moved,
            f"exposure off by {self.exposure_stops:+.1f} stops": _PER_STOP * abs(self.exposure_stops),
        }

    @property
    def penalty(self) -> float:
        return math.hypot(*self.flaws.values())

    def main_flaw(self, best: "RankedTake") -> str:
        """The flaw that does most to put this take behind `best`."""
        beside = zip(self.flaws.items(), best.flaws.values(), strict=False)
        return max((ours**2 - theirs**2, words) for (words, ours), theirs in beside)[1]


# The takes of one scene at one exposure, best first.
Ranking = list[RankedTake]


def _is_candidate(dataset: Dataset, scene: Scene) -> bool:
    if scene.excluded is None:
        return scene.reference is not None
    return scene.excluded.startswith(_PASSED_OVER) and dataset.path(scene.dark).exists()


def _named_exposure(scene: Scene) -> str:
    if scene.exposure:
        return f"1/{scene.exposure:g}"
    seconds = seconds_in(scene.name) if scene.take_of else None
    return f"{seconds:g} s" if seconds else ""


def _ratio(take: ExaminedTake) -> float:
    """Return the reference's brightness over the take's, which is infinite for a black take."""
    ratio = take.evidence.brightness_ratio
    return math.inf if math.isnan(ratio) else ratio


def _by_brightness(takes: Sequence[ExaminedTake]) -> list[list[ExaminedTake]]:
    """The takes from bright to dark, cut wherever the brightness falls by over `_EXPOSURE_STEP`."""
    ordered = sorted(takes, key=_ratio)
    levels = [ordered[:1]]
    for previous, take in pairwise(ordered):
        if _EXPOSURE_STEP * _ratio(previous) < _ratio(take) < math.inf:
            levels.append([])
        levels[-1].append(take)
    return levels


def _without_strays(levels: list[list[ExaminedTake]], usual: int) -> list[list[ExaminedTake]]:
    """Merge lone takes into the nearest level, as badly exposed, until `usual` levels are left."""
    while len(levels) > usual:
        gaps = [
            (_ratio(darker[0]) / _ratio(brighter[-1]), place)
            for place, (brighter, darker) in enumerate(pairwise(levels))
            if 1 in (len(brighter), len(darker))
        ]
        if not gaps:
            break
        place = min(gaps)[1]
        levels = [*levels[:place], levels[place] + levels[place + 1], *levels[place + 2 :]]
    return levels


def _exposure_levels(takes: Sequence[ExaminedTake], *, one_exposure: bool) -> dict[str, TakesByExposure]:
    """Each scene's takes by exposure: as their names give it, or else as their brightness shows it."""
    scenes: dict[str, TakesByExposure] = defaultdict(lambda: defaultdict(list))
    for take in takes:
        scenes[take.scene.take_group][_named_exposure(take.scene)].append(take)
    unnamed = {name: _by_brightness(levels[""]) for name, levels in scenes.items() if "" in levels}
    counts = [len(levels) for name, levels in unnamed.items() if len(scenes[name][""]) > 1]
    usual = median_high(counts or [0])
    for name, levels in unnamed.items() if counts and not one_exposure else ():
        kept = _without_strays(levels, usual)
        if len(kept) > 1:
            del scenes[name][""]
            scenes[name] |= {f"level {number}": level for number, level in enumerate(kept, 1)}
    return scenes


def rank_takes(dataset: Dataset) -> list[Ranking]:
    """Rank the included takes, and those that `choose_takes` has passed over."""
    scenes = [scene for scene in dataset.manifest.scenes if _is_candidate(dataset, scene)]
    if not scenes:
        raise L3FBenchError(f"{dataset.name} has no included scene with a reference to judge takes by.")
    takes = run_each(partial(examine_take, dataset), scenes, "Examining takes", most=DECODING_THREADS)
    by_scene = _exposure_levels(takes, one_exposure=dataset.manifest.exposure is not None)
    groups = [
        (label, rivals, list(filter(math.isfinite, map(_ratio, rivals))))
        for levels in by_scene.values()
        for label, rivals in levels.items()
    ]
    at_exposure: dict[str, list[float]] = defaultdict(list)
    for label, _, ratios in groups:
        at_exposure[label] += ratios
    usual_at = {label: median(ratios) for label, ratios in at_exposure.items() if ratios}
    rankings = []
    for label, rivals, ratios in groups:
        # The other scenes get one vote, which decides between two takes.
        votes = [usual_at[label]] if ratios and len(ratios) % 2 == 0 else []
        usual = median(ratios + votes) if ratios else math.nan
        shares = [each.evidence.moved_share for each in rivals]
        always_moved = min(filter(math.isfinite, shares), default=0.0)
        ranked = [
            RankedTake(each, label, math.log2(usual / each.evidence.brightness_ratio), always_moved)
            for each in rivals
        ]
        rankings.append(sorted(ranked, key=lambda each: (each.penalty, each.take.scene.name)))
    return rankings


def choose_takes(dataset: Dataset, rankings: Sequence[Ranking]) -> Dataset:
    """Include the best take of each ranking, and exclude the others with their reasons."""
    reasons: dict[str, str | None] = {}
    for best, *others in rankings:
        if math.isinf(best.penalty):
            names = ", ".join(each.take.scene.name for each in (best, *others))
            log.warning("None of %s was chosen: none can be matched to the reference.", names)
            continue
        reasons[best.take.scene.name] = None
        for other in others:
            reasons[other.take.scene.name] = (
                f"{_PASSED_OVER} {other.main_flaw(best)} (penalty {other.penalty:.2f}, "
                f"against {best.penalty:.2f} for {best.take.scene.name})"
            )

    def edit(current: Dataset) -> dict[str, list[Scene]]:
        changed = [
            scene.model_copy(update={"excluded": reasons[scene.name]})
            for scene in current.manifest.scenes
            if _is_candidate(current, scene) and reasons.get(scene.name, scene.excluded) != scene.excluded
        ]
        return {
            "exclude": [scene for scene in changed if scene.excluded],
            "include": [scene for scene in changed if not scene.excluded],
        }

    return correct_dataset(dataset, edit, "`takes --choose` keeps the take of least penalty at each exposure")
