"""Hashing what a user's method used: Python files by their code, installed packages by their version."""

import ast
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from importlib.metadata import PackageNotFoundError, distributions, requires
from pathlib import Path
from typing import Any

from l3fbench.isolation import recording
from l3fbench.results.inputs import ABSENT, UNSTEADY, Inputs, input_name
from l3fbench.storage.hashing import hash_values
from l3fbench.storage.workspace import Workspace

# Names in a method's file that change its row's appearance and none of its outputs.
_COSMETIC = {"LABEL", "CITATION"}
_CWD = input_name("cwd", "")


def _is_cosmetic(node: object, unread: set[str]) -> bool:
    """Whether a statement is a docstring, or sets only names of `unread`."""
    if isinstance(node, ast.Expr):
        return isinstance(node.value, ast.Constant)
    if isinstance(node, ast.Assign | ast.AnnAssign):
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        return all(isinstance(target, ast.Name) and target.id in unread for target in targets)
    return False


def _canonical(node: object, unread: set[str]) -> object:
    """A syntax tree as lists. Unlike `ast.dump`, it omits the empty fields that each Python release adds."""
    if isinstance(node, list):
        return [_canonical(each, unread) for each in node if not _is_cosmetic(each, unread)]
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = {name: value for name, value in ast.iter_fields(node) if value is not None and value != []}
    return [type(node).__name__, {name: _canonical(value, unread) for name, value in fields.items()}]


@lru_cache(maxsize=4096)
def code_hash(source: bytes) -> str:
    """A hash of what Python code does. Comments, docstrings, layout, LABEL and CITATION do not count."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return hash_values(source.hex())
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    read = {name.id for name in names if isinstance(name.ctx, ast.Load)}
    return hash_values(_canonical(tree, _COSMETIC - read))


def _listing_hash(names: Iterable[str]) -> str:
    return hash_values(sorted(filter(recording.is_listed, names)))


def _plain_name(distribution: str) -> str:
    return re.sub(r"[-_.]+", "-", distribution).lower()


@cache
def _own_libraries() -> set[str]:
    """The distributions that l3fbench itself runs on. As for built-in methods, their upgrade is no change."""
    found, pending = set(), ["l3fbench"]
    while pending:
        if (name := _plain_name(pending.pop())) not in found:
            found.add(name)
            with suppress(PackageNotFoundError):
                needed = [each for each in requires(name) or () if "extra ==" not in each]
                pending += [re.split(r"[^\w.-]", each)[0] for each in needed]
    return found


@lru_cache(maxsize=16)
def _owners(site: str, _stamp: object) -> dict[str, Inputs]:
    """For each name at the top of a folder of packages, the versions of the distributions that own it."""
    owners: dict[str, Inputs] = {}
    for each in distributions(path=[site]):
        version = {_plain_name(each.name): each.version}
        for top in set(re.findall(r"(?m)^[^/,]+", each.read_text("RECORD") or "")):
            owners.setdefault(top, {}).update(version)
    return owners


def used_inputs(used: Mapping[str, Any], workspace: Workspace, *, other_python: bool = False) -> Inputs:
    """Turn what `recording.report` returned into named hashes."""
    inputs = {}
    for path, held in used.items():
        site = recording.site_folder(path)
        owners = site and _owners(site, recording.stamp(site)).get(Path(path).relative_to(site).parts[0])
        subject = workspace.portable(Path(path))
        if not path:
            inputs[_CWD] = held
        elif site and owners:
            place = f" in {workspace.portable(Path(site))}" if other_python else ""
            for name, version in owners.items():
                if other_python or name not in _own_libraries():
                    inputs[input_name("package", name + place)] = version
        elif isinstance(held, bytes):
            inputs[input_name("code", subject)] = code_hash(held)
        elif isinstance(held, list):
            inputs[input_name("folder", subject)] = _listing_hash(held)
        elif held is None:
            # What has appeared since was most likely written by the method, through a native library.
            inputs |= {} if Path(path).exists() else {input_name("read", subject): ABSENT}
        elif Path(path).is_file():
            steady = held == recording.stamp(path)
            sha256 = workspace.cache.file_hash(Path(path)) if steady else UNSTEADY
            inputs[input_name("read", subject)] = sha256
    return dict(sorted(inputs.items()))


def hashes_now(names: Iterable[str], workspace: Workspace) -> Inputs:
    """The present hashes of those `names` that `used_inputs` gives. What is gone is left out."""
    now = {}
    for name in names:
        kind, _, subject = name.partition(":")
        path = workspace.root / subject
        with suppress(OSError, StopIteration):
            match kind:
                case "code":
                    now[name] = code_hash(path.read_bytes())
                case "read":
                    now[name] = "a folder" if path.is_dir() else workspace.cache.file_hash(path)
                case "folder":
                    listed = path.parent.glob(path.name) if path.name.startswith("*") else path.iterdir()
                    now[name] = _listing_hash(each.name for each in listed)
                case "package":
                    package, _, site = subject.partition(" in ")
                    where: dict[str, Any] = {"path": [str(workspace.root / site)]} if site else {}
                    now[name] = next(iter(distributions(name=package, **where))).version
                case "cwd":
                    now[name] = str(Path.cwd())
    return now


def is_reusable(inputs: Mapping[str, str], workspace: Workspace) -> bool:
    """Whether running the method again would use the same things. Here a deleted file is a change too."""
    now = hashes_now(inputs, workspace)
    return all(now.get(name, ABSENT) == sha256 for name, sha256 in inputs.items())
