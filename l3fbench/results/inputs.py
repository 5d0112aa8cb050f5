"""The things that a result is made from, and the one test of whether it is stale.

Outputs, rows, weights and metrics all record a hash for each of their inputs, under a name such as
`code:./baselines/mine.py`. Each is stale once one of those inputs is known to have another hash. Only a cache
is stricter: `methods.usage.is_reusable` also counts a deleted file, since the method can simply run again.
"""

from collections.abc import Mapping
from typing import Literal

# What a user's method is seen to use as it runs, and the folder that its relative paths start from.
UsedKind = Literal["code", "read", "folder", "package", "cwd"]
# The one hash that stored files of these formats have of a user's code.
EarlierKind = Literal["format1", "format2"]
Kind = (
    UsedKind
    | EarlierKind
    | Literal["version", "weights", "file", "recipe", "training", "validation", "points", "scene"]
)
Inputs = dict[str, str]

# Those that stored rows and weights record. The folder matters only to the cache.
USED_KINDS = ("code", "read", "folder", "package")
# The hash of a file that was looked for and not found.
ABSENT = ""
# The hash of an input that changed while it was in use, and so equals no hash that it has now.
UNSTEADY = "changed while in use"

# How a change of each kind is worded. For code and other files it is "NAME has changed".
_CHANGES: dict[str, str] = {
    "folder": "the files in {} have changed",
    "package": "the installed version of {} has changed",
    "version": "later rows were made by another version of {}",
    # `weights` are those that `run` found or trained; a `file` is one that the user named.
    "weights": "{} has been trained again",
    "recipe": "the recipe has changed",
    "training": "the training scenes in {} have changed",
    "validation": "the validation scenes in {} have changed",
    "points": "the alignment points in {} have changed",
    "format1": "the code of {} has changed",
    "format2": "the code of {} has changed",
}


def input_name(kind: Kind, subject: str) -> str:
    return f"{kind}:{subject}"


def of_kinds(inputs: Mapping[str, str], *kinds: str) -> Inputs:
    return {name: sha256 for name, sha256 in inputs.items() if name.partition(":")[0] in kinds}


def shared_inputs(inputs: Mapping[str, str]) -> Inputs:
    """The inputs whose names mean the same for every row. A scene's name belongs to one dataset."""
    return {name: sha256 for name, sha256 in inputs.items() if not name.startswith("scene:")}


def merged_inputs(*parts: Mapping[str, str]) -> Inputs:
    """All the inputs of several parts of one result. One that the parts disagree on has changed meanwhile."""
    merged: Inputs = {}
    for part in parts:
        for name, sha256 in part.items():
            merged[name] = sha256 if merged.get(name, sha256) == sha256 else UNSTEADY
    return merged


def first_change(recorded: Mapping[str, str], now: Mapping[str, str]) -> str | None:
    """Say why a result with the `recorded` inputs is stale, or return None if it is current.

    An input that `now` lacks, such as a deleted file, contradicts nothing.
    """
    for name, sha256 in recorded.items():
        if now.get(name, sha256) != sha256:
            kind, _, subject = name.partition(":")
            return _CHANGES.get(kind, "{} has changed").format(subject.removeprefix("./"))
    return None
