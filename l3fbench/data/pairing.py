"""Which dark capture belongs to which reference, also where several are takes of one."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path

from natsort import natsorted

from l3fbench.data import discover
from l3fbench.data.discover import DARK_NAMES, EXPOSURE_TIME, REFERENCE_NAMES, Capture, Words, words_of
from l3fbench.errors import L3FBenchError
from l3fbench.formats.containers import array_shapes
from l3fbench.formats.images import read_header
from l3fbench.formats.options import ReadOptions
from l3fbench.formats.suffixes import is_array_file
from l3fbench.formats.view_names import longest_series
from l3fbench.geometry.similarity import similarity
from l3fbench.lightfield import Image
from l3fbench.wording import listed

Pairing = dict[Capture, Capture]  # reference: dark

_ROLES = (*DARK_NAMES, *REFERENCE_NAMES)
# The sketches of a dark capture and its reference are more similar than this.
PAIR_SCORE = 0.5


def _list_names(captures: Sequence[Capture]) -> str:
    names = [capture.path.name if capture.index is None else capture.name for capture in captures]
    return listed(names, most=30)


def pair_by_name(darks: Sequence[Capture], references: Sequence[Capture]) -> Pairing:
    """The pairs whose names are equal, or else have the same words apart from one such as `low` or `gt`."""
    best: Pairing = {}
    for key in (str, _scene_words):
        dark_of = {key(dark.name): dark for dark in darks}
        pairs = {each: dark_of[key(each.name)] for each in references if key(each.name) in dark_of}
        if len(dark_of) == len(darks) and len(set(pairs.values())) == len(pairs) > len(best):
            best = pairs
    return best


def _unmatched_by_name(
    darks: Sequence[Capture], references: Sequence[Capture]
) -> tuple[list[Capture], list[Capture]]:
    named = pair_by_name(darks, references)
    taken = set(named.values())
    return [dark for dark in darks if dark not in taken], [each for each in references if each not in named]


def _both_listings(darks: Sequence[Capture], references: Sequence[Capture]) -> str:
    lone_darks, lone_references = _unmatched_by_name(darks, references)
    which = "" if len(lone_darks) == len(darks) else " without a matching name"
    sides = {"Dark": lone_darks, "References": lone_references}
    return "".join(f"\n  {side}{which}: {_list_names(lone) or 'none'}" for side, lone in sides.items())


def candidate_pairings(darks: Sequence[Capture], references: Sequence[Capture]) -> list[Pairing]:
    """The pairing by name if all names match. Otherwise every distinct candidate pairing.

    These are by lexicographic order (the L3Fnet authors'), by natural order (2 before 10),
    and by name as far as names match, which in a camera's numbering may be an accident.
    """
    if len(darks) != len(references):
        raise L3FBenchError(
            f"{darks[0].path.parent} holds {len(darks)} scenes, but {references[0].path.parent} holds "
            f"{len(references)}, so they cannot be paired.{_both_listings(darks, references)}"
        )
    named = pair_by_name(darks, references)
    if len(named) == len(references):
        return [named]
    lone_darks, lone_references = _unmatched_by_name(darks, references)
    natural = partial(natsorted, key=lambda capture: capture.name.lower())
    pairings = [
        dict(zip(references, darks, strict=True)),
        dict(zip(natural(references), natural(darks), strict=True)),
        named | dict(zip(natural(lone_references), natural(lone_darks), strict=True)),
    ]
    return [pairing for place, pairing in enumerate(pairings) if pairing not in pairings[:place]]


def choose_by_content(pairings: Sequence[Pairing], sketches: Mapping[Capture, Image]) -> Pairing | None:
    """Return the pairing whose images match better than every rival's wherever they differ, or None."""

    def score(reference: Capture, dark: Capture) -> float:
        return similarity(sketches[reference], sketches[dark]).score

    def beats(ours: Pairing, theirs: Pairing) -> bool:
        return all(
            score(reference, dark) > max(PAIR_SCORE, score(reference, theirs[reference]))
            for reference, dark in ours.items()
            if dark != theirs[reference]
        )

    return next((ours for ours in pairings if all(beats(ours, theirs) for theirs in pairings)), None)


def undecided_pairing(darks: Sequence[Capture], references: Sequence[Capture]) -> L3FBenchError:
    return L3FBenchError(
        f"Cannot tell how {darks[0].path.parent} pairs with {references[0].path.parent}: the names allow "
        "several pairings and the images confirm none. Look for a missing or stray file on each side, "
        f"or give partners the same name.{_both_listings(darks, references)}"
    )


def seconds_in(name: str) -> float | None:
    """The exposure time that a name gives, such as `0.1s` or `40ms`; the last one if there are several."""
    times = EXPOSURE_TIME.findall(name.lower())
    return float(times[-1][0]) / (1000 if times[-1][1] == "ms" else 1) if times else None


def named_exposure(dark: Capture, reference: Capture) -> float | None:
    """How many times shorter the dark exposure is, if both names give their times."""
    short, long = seconds_in(dark.name), seconds_in(reference.name)
    return round(long / short, 6) if short and long and long > short else None


def _scene_words(name: str) -> Words:
    """The words of a capture's name, except those for its role, such as `low` or `gt`."""
    return tuple(word for word in words_of(name) if word not in _ROLES)


def _stems(reference: Capture) -> list[Words]:
    """Return the word sequences with which the name of a take of this reference may begin."""
    words = _scene_words(reference.name)
    if not (words and EXPOSURE_TIME.fullmatch(words[-1])):
        return [words]
    # SID's names are scene, shot and time, and a burst's later shots share the first one's reference.
    is_sid = len(words) == 3 and words[0].isdigit() and words[1].isdigit()
    return [words, words[:-1], *([words[:1]] if is_sid else [])]


def references_by_name(
    darks: Sequence[Capture], references: Sequence[Capture]
) -> dict[Capture, list[Capture]]:
    """For each dark capture, return the references whose names match the longest start of its own."""
    by_stem = defaultdict(list)
    for reference in references:
        for stem in _stems(reference):
            by_stem[stem].append(reference)
    found = {}
    for dark in darks:
        words = _scene_words(dark.name)
        starts = (words[:count] for count in range(len(words), 0, -1))
        found[dark] = next((by_stem[start] for start in starts if start in by_stem), [])
    return found


def shared_references(
    darks: Sequence[Capture], references: Sequence[Capture], placed: Mapping[Capture, Capture]
) -> dict[Capture, Capture]:
    """Each dark capture's reference if the captures are takes named after them, else nothing.

    `placed` has the references of the takes that lie in a folder for their scene.
    """
    fitting = references_by_name(darks, references) | {dark: [each] for dark, each in placed.items()}
    found = {dark: each[0] for dark, each in fitting.items() if len(each) == 1}
    counts = Counter(reference for each in fitting.values() for reference in each)
    if not placed and len(darks) == len(references):
        # Names such as 1_1, 1_2 and 1_3 beside 1, 2 and 3 only seem to be takes of the first.
        numbered = all(word.isdigit() for dark in darks for word in _scene_words(dark.name))
        if numbered or len(found) < len(darks) or len(pair_by_name(darks, references)) == len(darks):
            return {}
    elif not placed and max(counts.values(), default=0) < 2:
        return {}
    problems = [
        f"{_list_names([dark])} fits several references: {_list_names(each)}"
        for dark, each in fitting.items()
        if len(each) > 1
    ]
    if strays := [dark for dark, each in fitting.items() if not each]:
        problems.append(f"Named after no reference: {_list_names(strays)}")
    if unused := [reference for reference in references if reference not in counts]:
        problems.append(f"References without a dark capture: {_list_names(unused)}")
    if problems:
        lines = listed(problems, most=30, separator="\n  ")
        raise L3FBenchError(
            f"Cannot tell which reference in {references[0].path.parent} each dark capture belongs to. Start "
            "each take's name with that of one reference, as in s3_take2, or put it in a folder of that "
            f"name. Remove the files that have no partner.\n  {lines}"
        )
    return found


def _is_whole_capture(image: Path, reference: Path) -> bool:
    """Whether `image` has as many pixels as all views of `reference` together."""
    pixels = read_header(image).pixels
    if reference.is_dir():
        views = longest_series(reference)
        return pixels == len(views) * read_header(views[0]).pixels
    if is_array_file(reference):
        return any(prod(shape) == 3 * pixels for shape in array_shapes(reference).values())
    return pixels == read_header(reference).pixels


def _takes_in(folder: Path, reference: Capture, options: ReadOptions) -> list[Capture]:
    """The takes in a scene's folder, named after it. A folder of views has none."""
    images = longest_series(folder)
    are_views = images and (options.layout == "views" or not _is_whole_capture(images[0], reference.path))
    if are_views or not any(map(discover.is_scene, folder.iterdir())):
        return []
    scene = discover.scene_name(folder.name)
    takes, start = discover.list_captures(folder, options), _scene_words(scene)
    # Whole words count: `s1_b` starts with `s1`, and `s10` does not.
    return [
        take if _scene_words(take.name)[: len(start)] == start else replace(take, name=f"{scene}_{take.name}")
        for take in takes
        if take.path != folder
    ]


def _in_folders(place: Path, references: Sequence[Capture], options: ReadOptions) -> dict[Capture, Capture]:
    """The reference of each take that lies in a folder named after that reference."""
    inside = discover.subfolders(place) if place.is_dir() else []
    folders = [Capture(each, discover.scene_name(each.name)) for each in inside]
    found = {
        take: fitting[0]
        for folder, fitting in references_by_name(folders, references).items()
        if len(fitting) == 1
        for take in _takes_in(folder.path, fitting[0], options)
    }
    # Folders that each hold one image are light fields of one view.
    counts = Counter(take.path.parent for take in found)
    return {} if all(count == 1 and longest_series(folder) for folder, count in counts.items()) else found


def list_dark_captures(
    place: Path, references: Sequence[Capture], options: ReadOptions
) -> tuple[list[Capture], dict[Capture, Capture]]:
    """The captures in `place` and in its folders of takes, and each one's reference if they are takes."""
    placed = _in_folders(place, references, options)
    folders = {take.path.parent for take in placed}
    has_loose = not placed or any(map(discover.is_scene, place.iterdir()))
    loose = discover.list_captures(place, options) if has_loose else []
    captures = [*(capture for capture in loose if capture.path not in folders), *placed]
    return captures, shared_references(captures, references, placed)
