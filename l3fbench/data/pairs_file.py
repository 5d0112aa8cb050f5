"""A dataset whose pairs a user lists in a CSV file, so that nothing is guessed from names."""

import os
from collections.abc import Collection
from pathlib import Path
from unicodedata import normalize

from l3fbench.data.discover import SPLIT_NAMES, Part, Tree, scene_name
from l3fbench.errors import L3FBenchError
from l3fbench.storage.tables import fold_name, read_cells, tidy_name


def _listed_path(cell: str, folder: Path) -> Path:
    """The file that a cell names. The list may be from another system, with other slashes and accents."""
    tidy = tidy_name(cell).strip('"').replace("\\", "/")
    for spelling in filter(None, (cell, tidy, normalize("NFD", tidy))):
        if (path := folder / os.path.expanduser(spelling)).exists():  # noqa: PTH111
            # Where a link comes before "..", only the file system knows the place.
            return path.resolve() if ".." in path.parts else path
    raise ValueError(f"{folder / tidy} does not exist" if tidy else "a path is missing")


def listed_tree(name: str, file: Path) -> Tree:
    """Read the columns dark, reference and split. The last two may be empty, but only as a whole."""
    rows = read_cells(file, ["dark", "reference"], ["split"])
    if rows.empty:
        raise L3FBenchError(f"{file} lists no pairs.")
    paired, has_splits = (any(map(tidy_name, rows[column])) for column in ("reference", "split"))
    if not has_splits and len(rows.columns) > 3:
        raise L3FBenchError(f"{file} has other columns, but no split. Add that column: train, val or test.")
    parts: dict[Path, Part] = {}
    splits: dict[Path | None, object] = {}
    for line, dark, reference, split in rows[["dark", "reference", "split"]].itertuples():
        try:
            if has_splits and fold_name(split) not in SPLIT_NAMES:
                raise ValueError(f"the split is '{split}', not train, val or test")
            part = Part(
                _listed_path(dark, file.parent),
                _listed_path(reference, file.parent) if paired else None,
                SPLIT_NAMES.get(fold_name(split)),
            )
            if parts.setdefault(part.dark.resolve(), part) is not part:
                raise ValueError(f"{dark} is listed twice")
            if paired and splits.setdefault(part.reference, part.split) != part.split:
                raise ValueError(f"{reference} is in two splits, but the takes of a scene must share one")
        except (ValueError, OSError) as problem:
            raise L3FBenchError(f"{file}, line {line}: {problem}.") from None
    return Tree(name, tuple(parts.values()), pairs=file)


def capture_names(paths: Collection[Path]) -> dict[Path, str]:
    """Name each file by its stem, after as many of its folders as it takes to tell all of them apart."""
    shared = set.intersection(*(set(path.parent.parts) for path in paths))
    words = {path: [part for part in path.parent.parts if part not in shared] for path in paths}
    for path, own in words.items():
        own.append(path.name if path.is_dir() else path.stem)
    for count in range(1, max(map(len, words.values())) + 1):
        names = {path: scene_name("_".join(own[-count:])) for path, own in words.items()}
        if len(set(names.values())) == len(names):
            break
    return names
