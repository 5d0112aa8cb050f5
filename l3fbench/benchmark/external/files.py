"""Matching an external program's files to scenes by name, and the saving conventions of known programs."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations_with_replacement, zip_longest
from pathlib import Path

from natsort import natsorted

from l3fbench.data.dataset import Dataset
from l3fbench.data.discover import Words, subfolders, words_of
from l3fbench.data.manifest import Scene
from l3fbench.errors import L3FBenchError
from l3fbench.formats.arrays import scene_count
from l3fbench.formats.containers import array_shapes
from l3fbench.formats.options import ReadOptions
from l3fbench.formats.suffixes import is_array_file, is_image
from l3fbench.formats.view_names import is_grid_of_views, numbered_series
from l3fbench.storage.hashing import is_clutter
from l3fbench.wording import listed

_REFERENCE = {"gt", "groundtruth", "truth", "label", "ref", "reference", "target", "high", "normal"}
_INPUT = {"in", "inp", "input", "ip", "low", "lowlf", "lq", "dark", "noisy"}
_OUTPUT = {"pred", "predicted", "prediction", "out", "output", "result", "restored", "enhanced", "recons"}
# PFInet keeps its input as `data` beside `label`; DCUNet its reference as `lf` beside `lowlf_noise`.
_AMBIGUOUS_COPY_NAMES = {("data",), ("lf",)}

_NUMBERED = re.compile(r"(\d+)_IMG_PRED", re.IGNORECASE)
# Folders are searched this deep, which ends a circle of links.
_DEEPEST = 6


@dataclass(frozen=True)
class Convention:
    """How a program names and arranges its outputs; `--saved-by` selects one."""

    name: str
    summary: str
    # The number of the first `N_IMG_PRED.png`.
    first_number: int | None = None
    # The first view axis runs along the capture's columns.
    transposed: bool = False
    # Columns of pixels that are cut from each side of a view.
    margin: int = 0
    # The order of an array's axes.
    axes: str | None = None

    def view_sizes(self, size: tuple[int, int]) -> set[tuple[int, int]]:
        """The possible output sizes for a view of `size`. Most networks drop an odd last row and column."""
        height, width = size[0], size[1] - 2 * self.margin
        return {(height, width), (height - height % 2, width - width % 2)}


PLAIN = Convention("plain", "views row by row, as in the dataset's own files, from their top left")
L3FNET = Convention(
    "l3fnet", "N_IMG_PRED.png from 1, tiled, with the view axes transposed", first_number=1, transposed=True
)
PFINET = Convention(
    "pfinet", "N_IMG_PRED.png from 0, tiled, without two columns at each side", first_number=0, margin=2
)
DCUNET = Convention("dcunet", ".mat with lf_recons as (u, v, c, h, w)", axes="uvchw")
# MSP's code saves nothing. This is the order of the arrays that it reads.
MSP = Convention("msp", ".npy as (u, v, h, w, c)", axes="uvhwc")

CONVENTIONS = {convention.name: convention for convention in (L3FNET, PFINET, DCUNET, MSP, PLAIN)}


def _mentions(words: Words, vocabulary: set[str]) -> bool:
    return any(word in vocabulary or word.removesuffix("s") in vocabulary for word in words)


def says_output(words: Words) -> bool:
    """Whether these words mark a method's output."""
    return _mentions(words, _OUTPUT) and not _mentions(words, _REFERENCE)


def says_copy(words: Words) -> bool:
    """Whether these words mark a program's own copy of a reference or of an input."""
    return _mentions(words, _REFERENCE | _INPUT) and not says_output(words)


def _likely_outputs(names: Collection[str]) -> list[str]:
    others = [name for name in names if not says_copy(words_of(name))]
    if len(others) < len(names):
        others = [name for name in others if words_of(name) not in _AMBIGUOUS_COPY_NAMES]
    return [name for name in others if says_output(words_of(name))] or others


def _parts(path: Path) -> list[str]:
    """The names of a file's arrays of images, or of a folder's series of views."""
    if path.is_dir():
        return [name for name, files in numbered_series(path).items() if len(files) > 1]
    if is_array_file(path):
        return [name for name, shape in array_shapes(path).items() if len(shape) >= 3]
    return []


def holds_only_copies(path: Path) -> bool:
    """Whether the arrays of a file are a program's inputs and references, and nothing else."""
    parts = _parts(path)
    # Outputs in a folder often keep the names of the input's views.
    return bool(parts) and not _likely_outputs(parts) and (path.is_file() or len(parts) > 1)


def output_key(path: Path) -> str | None:
    """The name of the output among several arrays or series of views, or None if the names do not tell."""
    parts = _parts(path)
    likely = _likely_outputs(parts)
    return likely[0] if len(parts) > 1 and len(likely) == 1 else None


@dataclass(frozen=True)
class Saved:
    """One scene's output: a file, a folder of views, or one of the scenes in an array."""

    path: Path
    convention: Convention
    # What messages call it.
    name: str
    index: int | None = None

    @property
    def is_numbered(self) -> bool:
        """Whether it is named as the L3Fnet authors' code and its descendants name their tiled mosaics."""
        return _NUMBERED.fullmatch(self.path.stem) is not None


@dataclass(frozen=True)
class _NameMatch:
    """A file or folder, the scene that it is named after if any, and the other words of its name."""

    path: Path
    scene: Scene | None
    rest: Words = ()


# By its words, each name of a scene: the scene, whether the name is its own or its dark file's, and the name.
_SceneNames = Mapping[Words, list[tuple[Scene, bool, str]]]


def _stem(path: Path) -> str:
    return path.stem if is_image(path) or is_array_file(path) else path.name


def _entries(folder: Path) -> list[Path]:
    return [entry for entry in folder.iterdir() if not is_clutter(entry)]


def _holds_images(path: Path) -> bool:
    if path.is_dir():
        return any(map(is_image, _entries(path)))
    return is_image(path) or is_array_file(path)


def _nested_views(folder: Path) -> Path | None:
    """The subfolder with the views, where `folder` itself has at most previews, as BasicLFSR leaves it."""
    if not folder.is_dir() or is_grid_of_views(folder):
        return None
    grids = [each.name for each in subfolders(folder) if is_grid_of_views(each)]
    likely = _likely_outputs(grids)
    return folder / likely[0] if len(likely) == 1 else None


def numbered_files(path: Path) -> dict[Path, int]:
    """The `N_IMG_PRED` outputs in a folder, or the file `path` if it is one, with their numbers."""
    entries = natsorted(filter(_holds_images, _entries(path) if path.is_dir() else [path]))
    return {entry: int(match[1]) for entry in entries if (match := _NUMBERED.fullmatch(_stem(entry)))}


def _scenes_in_saving_order(dataset: Dataset, count: int) -> list[Scene]:
    """Sort the test scenes by dark file name. Excluded ones count, unless there are `count` without them."""
    included = dataset.scenes("test")
    every = [scene for scene in dataset.manifest.scenes if scene.split == "test"]
    return sorted(included if count == len(included) else every, key=lambda scene: Path(scene.dark.path).name)


def _scene_names(scenes: Iterable[Scene]) -> _SceneNames:
    names = defaultdict(list)
    for scene in scenes:
        for own, name in ((True, scene.name), (False, _stem(Path(scene.dark.path)))):
            names[words_of(name)].append((scene, own, name))
    return names


def _match_by_name(path: Path, names: _SceneNames) -> _NameMatch:
    """Match a file to the longest scene name or dark file name in its own name. A tie matches no scene."""
    stem, words = _stem(path), words_of(_stem(path))
    ranks: dict[tuple[int, int], dict[str, _NameMatch]] = {}
    for start, stop in combinations_with_replacement(range(len(words) + 1), 2):
        for scene, own, name in names.get(words[start:stop], ()):
            if stem == name or start < stop:
                # Splits often repeat their file names, and outputs are of the test split.
                rank = stop - start, 4 * (stem == name) + 2 * (scene.split == "test") + own
                ranks.setdefault(rank, {})[scene.name] = _NameMatch(path, scene, words[:start] + words[stop:])
    best = list(ranks[max(ranks)].values()) if ranks else []
    return best[0] if len(best) == 1 else _NameMatch(path, None, words)


def _match_by_number(
    folder: Path, numbers: dict[Path, int], dataset: Dataset, given: Convention | None, named: set[str]
) -> list[_NameMatch]:
    """Match numbered files to the scenes in their saving order. The `named` scenes have other outputs."""
    present = set(numbers.values())
    if given is PFINET or (given is None and 0 in present):
        # PFInet's order is arbitrary, so any will do until `match_numbered_files` has seen the content.
        scenes = _scenes_in_saving_order(dataset, len(numbers) + len(named))
        scenes = [scene for scene in scenes if scene.name not in named]
        if len(numbers) < len(scenes):
            raise L3FBenchError(
                f"{folder} has {len(numbers)} numbered outputs for {len(scenes)} test scenes of "
                f"{dataset.name}. PFInet's numbers do not say which they are, so run it on all of them."
            )
        return [_NameMatch(path, scene, ("pred",)) for path, scene in zip_longest(numbers, scenes)]
    scenes = _scenes_in_saving_order(dataset, len(present))
    if present.isdisjoint({0, len(scenes)}) and (given is None or given.first_number is None):
        raise L3FBenchError(
            f"{folder} has outputs for {len(present)} of the {len(scenes)} test scenes of {dataset.name}. To "
            "learn which are missing, pass --saved-by l3fnet if they count from 1, or pfinet if from 0."
        )
    by_number = dict(enumerate(scenes, 0 if 0 in present else 1))
    return [_NameMatch(path, by_number.get(number), ("pred",)) for path, number in numbers.items()]


def _outputs_in_one_file(
    path: Path, dataset: Dataset, options: ReadOptions, convention: Convention
) -> dict[str, Saved]:
    if options.key is None and holds_only_copies(path):
        raise L3FBenchError(f"{path} holds a program's inputs or references, and no output.")
    described = ReadOptions(key=options.key or output_key(path), axes=options.axes)
    count = scene_count(path, described) if is_array_file(path) else 1
    scenes = _scenes_in_saving_order(dataset, count)
    if count != len(scenes):
        raise L3FBenchError(
            f"{dataset.name} has {len(scenes)} test scenes, but {path} holds {count}. "
            "Give the folder that has an output for each."
        )
    if count == 1:
        return {scenes[0].name: Saved(path, convention, path.name)}
    return {
        scene.name: Saved(path, convention, f"{path.name}[{index}]", index)
        for index, scene in enumerate(scenes)
        if scene.excluded is None
    }


def _match_like_dark_files(folder: Path, dataset: Dataset) -> list[_NameMatch]:
    """Match files by their paths, if some lie in subfolders as the dark files do. Otherwise match none."""
    owners = defaultdict(list)
    for scene in (each for each in dataset.manifest.scenes if each.split == "test"):
        dark = Path(scene.dark.path)
        for start in range(len(dark.parts)):
            owners[*dark.parts[start:-1], _stem(dark)].append(scene)
    matches, waiting = [], _entries(folder)
    while waiting:
        entry = waiting.pop()
        *above, _ = entry.relative_to(folder).parts
        fitting = owners[*above, _stem(entry)]
        if len(fitting) == 1 and _holds_images(entry):
            matches.append(_NameMatch(entry, fitting[0]))
        elif entry.is_dir() and entry.name.lower() not in _REFERENCE | _INPUT and len(above) < _DEEPEST:
            waiting += _entries(entry)
        elif entry.is_file() and _holds_images(entry) and not says_copy(words_of(entry.stem)):
            matches.append(_NameMatch(entry, None))
    return matches if any(each.scene and each.path.parent != folder for each in matches) else []


def _match_entries(
    folder: Path, dataset: Dataset, options: ReadOptions, given: Convention | None
) -> list[_NameMatch]:
    """Match a folder's entries by their names or numbers, leaving out copies of references and inputs."""
    scenes, numbers = dataset.scenes("test"), numbered_files(folder)
    tested, every = _scene_names(scenes), _scene_names(dataset.manifest.scenes)
    matches = [
        _match_by_name(entry, every)
        for entry in natsorted(_entries(folder))
        if entry not in numbers
        and (_holds_images(entry) or (_match_by_name(entry, tested).scene and _nested_views(entry)))
    ]
    # The folder may itself be the only scene's output, with the views in it or in a subfolder.
    if len(scenes) == 1 and _match_by_name(folder, tested).scene:
        holds_views = len(matches) > 1 and not numbers and not any(each.scene for each in matches)
        nested = _nested_views(folder)
        if holds_views or (nested and not _match_by_name(nested, tested).scene):
            return [_NameMatch(folder, scenes[0])]
    matches = [
        each
        for each in matches
        if not says_copy(each.rest)
        and (options.key is not None or _nested_views(each.path) or not holds_only_copies(each.path))
    ]
    named = {each.scene.name for each in matches if each.scene} & {scene.name for scene in scenes}
    return matches + (_match_by_number(folder, numbers, dataset, given, named) if numbers else [])


def _one_path_each(folder: Path, dataset: Dataset, matches: list[_NameMatch]) -> dict[str, Path]:
    """Return each test scene's only match, or the only one that is marked as an output. Otherwise raise."""
    found: dict[str, list[_NameMatch]] = {scene.name: [] for scene in dataset.scenes("test")}
    extra, problems = [], []
    for each in matches:
        if each.scene is None:
            extra.append(each.path.relative_to(folder).as_posix())
        elif each.scene.name in found:
            found[each.scene.name].append(each)
        elif each.scene.excluded is None:
            kind = "validation" if each.scene.split == "val" else "training"
            extra.append(f"{each.path.name} (a {kind} scene)")
    found = {name: [each for each in own if says_output(each.rest)] or own for name, own in found.items()}
    if missing := [name for name, own in found.items() if not own]:
        problems.append(
            f"It has no output for {listed(missing)}: name each after its scene or its dark file. "
            "Saved references and inputs do not count."
        )
    if extra:
        problems.append(f"These belong to no test scene, so move them away: {listed(natsorted(extra))}.")
    if doubled := [f"{name} ({listed(e.path.name for e in own)})" for name, own in found.items() if own[1:]]:
        problems.append(f"It has more than one output for {listed(doubled)}.")
    if text := " ".join(problems):
        raise L3FBenchError(f"{folder} does not match the test scenes of {dataset.name}. {text}")
    return {name: own[0].path for name, own in found.items()}


def find_outputs(
    path: Path, dataset: Dataset, options: ReadOptions, given: Convention | None
) -> dict[str, Saved]:
    """Each test scene's output, by scene name. Missing, extra and doubled ones are an error."""
    if not path.exists():
        raise L3FBenchError(f"{path} does not exist.")
    numbers = numbered_files(path)
    implied = dict.fromkeys(numbers, PFINET if 0 in numbers.values() else L3FNET)
    if path.is_file():
        return _outputs_in_one_file(path, dataset, options, given or implied.get(path, PLAIN))
    matches = _match_like_dark_files(path, dataset) or _match_entries(path, dataset, options, given)
    if given is MSP and not any(each.scene in dataset.scenes("test") for each in matches):
        raise L3FBenchError(
            f"{path} has no outputs. MSP's code saves none, and the .npy files that it reads are inputs and "
            "references. Add a line to its test loop that saves each result as SCENE.npy, as (u, v, h, w, c)."
        )
    saved = {}
    for name, entry in _one_path_each(path, dataset, matches).items():
        views, convention = _nested_views(entry) or entry, given or implied.get(entry, PLAIN)
        saved[name] = Saved(views, convention, views.relative_to(entry.parent).as_posix())
    return saved
