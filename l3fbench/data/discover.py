"""Finding datasets and their captures in folders, without decoding anything."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import combinations, permutations
from pathlib import Path
from typing import get_args

from l3fbench.data.manifest import MANIFEST_NAME, Split
from l3fbench.errors import L3FBenchError
from l3fbench.formats.arrays import scene_count
from l3fbench.formats.containers import array_shapes
from l3fbench.formats.options import ReadOptions, UndecidedError
from l3fbench.formats.reading import lytro_raw_error
from l3fbench.formats.suffixes import is_array_file, is_image, is_lytro_raw
from l3fbench.formats.view_names import VIEW_SERIES, numbered_series
from l3fbench.progress import log
from l3fbench.storage.hashing import is_clutter
from l3fbench.wording import listed

DARK_NAMES = ("low", "dark", "input", "inputs", "lowlight", "lq", "short", "noisy")
REFERENCE_NAMES = (
    *("gt", "groundtruth", "high", "normal", "normallight", "reference", "references", "ref"),
    *("target", "targets", "label", "labels", "bright", "welllit", "long", "hq", "clean"),
)
# our485 and eval15 are LOL's.
SPLIT_NAMES: dict[str, Split] = {
    **dict.fromkeys(("train", "training", "our485"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "eval"), "val"),
    **dict.fromkeys(("test", "testing", "eval15"), "test"),
}
PAIRS_ADVICE = (
    "To say yourself which files are pairs, list them in a CSV file with the columns dark, reference and "
    "split, and run `l3fbench ingest --name NAME --pairs FILE.csv`."
)
# (dark, reference) in files that hold both: DCUNet's and PFInet's.
_KEY_PAIRS = (("lowlf_noise", "lf"), ("data", "label"))

EXPOSURE_TIME = re.compile(r"(?<![^\W_])(\d+(?:\.\d+)?)(m?s)(?![^\W_])")
_WORD = re.compile(rf"{EXPOSURE_TIME.pattern}|\d+|[^\W\d_]+")
Words = tuple[str, ...]


@dataclass(frozen=True)
class Part:
    """The dark captures and references of one split, or of both if `split` is None."""

    dark: Path
    reference: Path | None = None
    split: Split | None = None

    @property
    def places(self) -> list[Path]:
        return [self.dark, self.reference] if self.reference else [self.dark]


@dataclass(frozen=True)
class Tree:
    """A dataset's folders on disk, before it is ingested."""

    name: str
    parts: tuple[Part, ...]
    exposure: float | None = None
    l3f_tree: bool = False
    # The folder in which it was recognised, unless the user named its parts.
    root: Path | None = None
    # The file that lists its pairs. Each part is then one pair.
    pairs: Path | None = None


@contextmanager
def pointing_to_pairs() -> Iterator[None]:
    """Add to a refusal of a tree that a list of pairs can replace its names."""
    try:
        yield
    except L3FBenchError as error:
        raise type(error)(f"{error}\n{PAIRS_ADVICE}") from None


def subfolders(folder: Path) -> list[Path]:
    return sorted(entry for entry in folder.iterdir() if entry.is_dir() and not is_clutter(entry))


def _plain_name(folder: Path) -> str:
    return re.sub(r"[-_ ]", "", folder.name.lower())


def _subfolders_named(folder: Path, names: Collection[str]) -> list[Path]:
    return [entry for entry in subfolders(folder) if _plain_name(entry) in names]


def _subfolder(folder: Path, names: Collection[str]) -> Path | None:
    found = _subfolders_named(folder, names)
    if len(found) > 1:
        raise L3FBenchError(
            f"{folder} has both {found[0].name} and {found[1].name}. "
            "Choose with `l3fbench ingest --name NAME --dark DIR --reference DIR`."
        )
    return found[0] if found else None


def _assign_splits(names: Mapping[Path, str]) -> list[tuple[Path, Split]]:
    """Give each folder or file the split that it is named after. No two may have the same."""
    splits = {path: SPLIT_NAMES[name] for path, name in names.items()}
    held_out = [path for path in splits if splits[path] == "val"]
    if held_out and "test" not in splits.values():
        # Validation data then serves as the test split; beside `val`, `eval` does.
        splits[max(held_out, key=lambda path: names[path] == "eval")] = "test"
    for first, second in combinations(splits, 2):
        if splits[first] == splits[second]:
            raise L3FBenchError(f"{first} and {second} would both be the {splits[first]} split. Keep one.")
    return sorted(splits.items(), key=lambda entry: get_args(Split).index(entry[1]))


def _splits(folder: Path) -> list[tuple[Path, Split | None]]:
    """Return the split folders, or else `folder`."""
    names = {entry: _plain_name(entry) for entry in _subfolders_named(folder, SPLIT_NAMES)}
    return [*_assign_splits(names)] or [(folder, None)]


def _l3f_levels(folder: Path) -> list[Tree]:
    """Return a dataset for each exposure level in a folder like `[jpeg/]{train,test}/{1,1_20,1_50,1_100}`."""
    named = folder.parent if folder.name.lower() == "jpeg" else folder
    stem = re.sub(r"[-_ ]dataset$", "", named.name, flags=re.IGNORECASE)
    stem = "L3F" if stem.upper() == "L3F" else stem
    parts: dict[int, list[Part]] = {}
    for place, split in _splits(_subfolder(folder, ["jpeg"]) or folder):
        levels = [entry for entry in subfolders(place) if re.fullmatch(r"1_[1-9]\d+", entry.name)]
        for level in levels if split or (place / "1").is_dir() else []:
            parts.setdefault(int(level.name[2:]), []).append(Part(level, place / "1", split))
    names = {level: stem if stem.endswith(f"-{level}") else f"{stem}-{level}" for level in sorted(parts)}
    return [Tree(name, tuple(parts[level]), level, True, folder) for level, name in names.items()]


def _l3f_trees(folder: Path, depth: int = 2) -> list[Tree]:
    """The L3F datasets in `folder`, or else in the nested folders left by unpacking a download."""
    if levels := _l3f_levels(folder):
        return levels
    not_wild = ["l3fwild", *DARK_NAMES, *SPLIT_NAMES]
    if folder.name.lower() == "l3f-wild" and not _subfolders_named(folder, not_wild):
        return [Tree("L3F-wild", (Part(_subfolder(folder, ["jpeg"]) or folder),), l3f_tree=True, root=folder)]
    inner = [entry for entry in subfolders(folder) if re.search(r"l3f|dataset$", entry.name.lower())]
    return [tree for entry in inner if depth for tree in _l3f_trees(entry, depth - 1)]


def _parts_of_roles(dark: Path, reference: Path | None) -> list[Part]:
    """The parts of dark and reference folders, which may hold split folders, as in `low/train`."""
    darks = _splits(dark)
    if reference is None:
        return [Part(place, None, split) for place, split in darks]
    references = _splits(reference)
    if [split for _, split in darks] != [split for _, split in references]:
        raise L3FBenchError(f"{dark} and {reference} do not have the same train, val and test folders.")
    return [Part(ours, theirs, split) for (ours, split), (theirs, _) in zip(darks, references, strict=True)]


@pointing_to_pairs()
def given_tree(name: str, dark: Path, reference: Path | None) -> Tree:
    """The dataset in folders or files that a user names."""
    for path in filter(None, (dark, reference)):
        if not path.exists():
            raise L3FBenchError(f"{path} does not exist.")
    if dark.is_dir() and (reference is None or reference.is_dir()):
        return Tree(name, tuple(_parts_of_roles(dark, reference)))
    return Tree(name, (Part(dark, reference),))


def _paired_tree(folder: Path) -> list[Tree]:
    places = [
        (place, split, _subfolder(place, DARK_NAMES), _subfolder(place, REFERENCE_NAMES))
        for place, split in _splits(folder)
    ]
    if not any(dark for _, _, dark, _ in places):
        return []
    paired = any(reference for *_, reference in places)
    parts = []
    for place, split, dark, reference in places:
        # A folder of another name beside the dark one may be the references: do not score without them.
        if dark is None or (reference is None and (paired or len(subfolders(place)) > 1)):
            wanted, names = ("dark captures", DARK_NAMES) if dark is None else ("references", REFERENCE_NAMES)
            raise L3FBenchError(
                f"{place} has no folder of {wanted} ({', '.join(names[:5])}, ...). "
                "Rename one, or use `l3fbench ingest --name NAME --dark DIR --reference DIR`."
            )
        parts += [Part(dark, reference, split)] if split else _parts_of_roles(dark, reference)
    return [Tree(folder.name, tuple(parts), root=folder)]


def words_of(name: str, *, capitals: bool = False) -> Words:
    """Split a name into lower-case words: runs of letters, runs of digits, and exposure times such as 0.1s.

    With `capitals`, a capital letter also starts a word, as in trainData.
    """
    if capitals:
        name = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    return tuple(word[0] for word in _WORD.finditer(scene_name(name).casefold()))


def _field_keys(file: Path) -> list[str]:
    shapes = array_shapes(file)
    known = next((keys for keys in _KEY_PAIRS if shapes.keys() >= set(keys)), None)
    return list(known or (key for key, shape in shapes.items() if len(shape) >= 4))


def paired_keys(file: Path) -> tuple[str, str] | None:
    """Return the names of the dark and the reference array in one file, or None if they are unclear."""
    keys = _field_keys(file)
    for dark, reference in permutations(keys) if len(keys) == 2 else ():
        is_dark, is_reference = (
            [bool(set(words_of(key, capitals=True)) & set(names)) for key in (dark, reference)]
            for names in ((*DARK_NAMES, "lowlf"), REFERENCE_NAMES)
        )
        if (is_dark[0] or is_reference[1]) and not (is_dark[1] or is_reference[0]):
            return dark, reference
    return None


def _packed_trees(folder: Path) -> list[Tree]:
    """Files that each hold a split's dark captures and references, such as `train.mat` and `test.mat`.

    Files whose names differ in more than the split, such as `test_20.mat` and `test_50.mat`, are datasets of
    their own.
    """
    groups: dict[tuple[str, ...], list[tuple[Path, str]]] = {}
    for file in sorted(folder.iterdir()):
        words = words_of(file.stem, capitals=True)
        said = [word for word in words if word in SPLIT_NAMES]
        named = len(said) == 1 and file.is_file() and is_array_file(file) and not is_clutter(file)
        if named and len(_field_keys(file)) > 1:
            groups.setdefault(tuple(word for word in words if word not in said), []).append((file, said[0]))
    if all(len(files) == 1 for files in groups.values()):
        said = [files[0][1] for files in groups.values()]
        # One file for each split, whatever else their names say.
        if said and len(set(said)) == len(said):
            groups = {(): [files[0] for files in groups.values()]}
    trees = []
    for rest, files in groups.items():
        own = [word for word in rest if not all(word in others for others in groups)]
        parts = [Part(file, file, split) for file, split in _assign_splits(dict(files))]
        trees.append(Tree("-".join([folder.name, *own]), tuple(parts), root=folder))
    return trees


@pointing_to_pairs()
def find_trees(folder: Path) -> list[Tree]:
    """The datasets that `folder` holds: L3F's levels, dark and reference folders, or packed files."""
    return _l3f_trees(folder) or _paired_tree(folder) or _packed_trees(folder)


@dataclass(frozen=True)
class Capture:
    """A file, a folder of views, or one scene of an array file."""

    path: Path
    name: str
    index: int | None = None


def scene_name(text: str) -> str:
    """The name in Unicode NFC, because macOS stores accents in file names decomposed."""
    return unicodedata.normalize("NFC", text)


def _holds_views(folder: Path, options: ReadOptions) -> bool:
    """Whether the folder holds the views of one scene rather than many scenes."""
    series = numbered_series(folder)
    if options.layout == "views":
        return bool(series) and not any(is_scene(entry) for entry in folder.iterdir() if entry.is_dir())
    return options.layout is None and any(
        VIEW_SERIES.match(name) and len(files) > 1 for name, files in series.items()
    )


def is_scene(entry: Path) -> bool:
    if is_clutter(entry):
        return False
    return bool(numbered_series(entry)) if entry.is_dir() else is_image(entry) or is_array_file(entry)


def scene_paths(place: Path, options: ReadOptions) -> list[Path]:
    """The files and folders of views in `place`, or `place` itself if it is one."""
    if not place.exists():
        raise L3FBenchError(f"{place} does not exist.")
    if not place.is_dir() or _holds_views(place, options):
        return [place]
    entries = sorted(place.iterdir())
    paths = [entry for entry in entries if is_scene(entry) and (entry.is_dir() or options.layout != "views")]
    if not paths:
        raw = next(filter(is_lytro_raw, entries), None)
        raise lytro_raw_error(raw) if raw else L3FBenchError(f"{place} holds no light fields or images.")
    return paths


def scenes_in(capture: Capture, options: ReadOptions) -> list[Capture]:
    """The capture itself, or one for each scene if it is an array file of several."""
    if not (capture.path.is_file() and is_array_file(capture.path)):
        return [capture]
    if (count := scene_count(capture.path, options)) == 1:
        return [capture]
    digits = len(str(count - 1))
    return [replace(capture, name=f"{capture.name}-{index:0{digits}}", index=index) for index in range(count)]


def list_captures(place: Path, options: ReadOptions) -> list[Capture]:
    """One capture for each scene in `place`, sorted by file name."""
    captures = []
    for path in scene_paths(place, options):
        captures += scenes_in(Capture(path, scene_name(path.name if path.is_dir() else path.stem)), options)
    name, count = Counter(capture.name for capture in captures).most_common(1)[0]
    if count > 1:
        files = " and ".join(capture.path.name for capture in captures if capture.name == name)
        raise UndecidedError(f"{place} holds scene '{name}' more than once: {files}. Keep one there.")
    return captures


def _unused_files(place: Path, used: Collection[Path], depth: int = 5) -> list[Path]:
    if place in used or is_clutter(place) or not os.access(place, os.R_OK):
        return []
    if not place.is_dir():
        return [place] if is_scene(place) else []
    # The depth ends a circle of links.
    return [file for entry in place.iterdir() if depth for file in _unused_files(entry, used, depth - 1)]


def account_for_unused(tree: Tree, captures: Collection[Capture]) -> None:
    """Name the folders with images or arrays that no scene uses. Raise if they lie where dark ones would."""
    used = {capture.path for capture in captures}
    places = [place for part in tree.parts for place in part.places]
    if tree.root:
        others = [other for other in find_trees(tree.root) if other.parts != tree.parts]
        used |= {place for other in others for part in other.parts for place in part.places}
        used |= {file.parent for file in tree.root.glob(f"*/**/{MANIFEST_NAME}")}
        # Beside L3F's JPEG files lie the same captures in other formats.
        places = [(tree.l3f_tree and _subfolder(tree.root, ["jpeg"])) or tree.root]
    files = [file for place in places for file in _unused_files(place, used)]
    unused = sorted({file.parent for file in files})
    dark_names = {*DARK_NAMES, *(_plain_name(part.dark) for part in tree.parts)}
    for folder in unused if tree.root else ():
        if any(_plain_name(Path(name)) in dark_names for name in folder.relative_to(places[0]).parts):
            raise L3FBenchError(
                f"{folder} holds captures that {tree.name} would leave out. Move them away, or into a split: "
                "train, val or test."
            )
    if unused:
        log.info(f"{tree.name} leaves out {len(files)} images or arrays in {listed(unused, most=30)}.")
