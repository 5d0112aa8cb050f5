"""Recording what a user's code uses: the modules that it loads, and the files and folders that it reads."""

from __future__ import annotations

import builtins
import io
import math
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/")
# These files only pass a user's calls on.
_WRAPPERS = ("recording.py", "cuda.py", "self_loading.py")
_WRITING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND

# What each path held when it was first used: a Python file's bytes, a folder's names, another file's
# `stamp`, or None if nothing was there.
_used: dict[str, Any] = {}
_written: set[str] = set()
# The modules that the user's code has imported, directly or not, and whose files are still to be noted.
_imported: set[str] = set()
_first_folder = ""
# When the present call of `restore` began, less the 10 ms by which a file's time may lag the clock.
_call_start = math.inf


def site_folder(path: str) -> str | None:
    """The folder of installed packages that `path` lies in, if any."""
    for name in ("site-packages", "dist-packages"):
        before, found, _ = path.rpartition(f"{os.sep}{name}{os.sep}")
        if found:
            return os.path.join(before, name)
    return None


def is_users_file(path: str) -> bool:
    """Whether this code is neither Python's, nor l3fbench's, nor an installed package's."""
    return not (path.startswith(("<", _PACKAGE, _STANDARD_LIBRARY)) or site_folder(path))


def as_user(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Call a method's code. What it reads and raises is the method's, even if it is an installed package."""
    return function(*arguments, **keywords)


def called_by_user(*, through_imports: bool = False) -> bool:
    """Whether the present call came from the user's code, and not from l3fbench or a library's import."""
    frame: Any = sys._getframe()
    while frame is not None:
        code, frame = frame.f_code, frame.f_back
        if code is as_user.__code__ or is_users_file(code.co_filename):
            return True
        importing = "importlib" in code.co_filename and "resources" not in code.co_filename
        ours = code.co_filename.startswith(_PACKAGE) and not code.co_filename.endswith(_WRAPPERS)
        if ours or (importing and not through_imports):
            return False
    # A thread that the user's code started.
    return True


def stamp(path: str) -> tuple[int, int] | None:
    """A file's size and time, which show whether it changed between its use and its hashing."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns


def _absolute(given: Any) -> str:
    path = os.fsdecode(given)
    if not os.path.isabs(path):
        _used.setdefault("", _first_folder)
    # Links stay as they are, so that pointing one elsewhere counts as a change.
    return os.path.realpath(path) if ".." in Path(path).parts else os.path.abspath(path)


def note(given: Any) -> None:
    """Record a file or a folder's listing, unless it is Python's, l3fbench's or the system's."""
    path = _absolute(given)
    standard = path.startswith(_STANDARD_LIBRARY) and not site_folder(path)
    if path in _used or standard or path.startswith((_PACKAGE, *_SYSTEM)):
        return
    _used[path] = stamp(path)
    if _used[path] and _used[path][1] > _call_start and not os.path.isdir(path):
        # The method wrote it unseen, through another program or a native library.
        _written.add(path)
    with suppress(OSError):
        if os.path.isdir(path):
            _used[path] = os.listdir(path)
        elif path.endswith(".py") and not site_folder(path):
            _used[path] = Path(path).read_bytes()


def is_listed(name: str) -> bool:
    """Whether a name counts as part of its folder. Git and Python change the others unasked."""
    return not name.startswith(".") and name != "__pycache__"


def note_tree(path: str) -> None:
    """Record a file, or all that is in a folder. A native reader's use of them cannot be seen."""
    note(path)
    for folder, subfolders, files in os.walk(path):
        subfolders[:] = filter(is_listed, subfolders)
        for name in ("", *filter(is_listed, files)):
            note(os.path.join(folder, name))


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in ("open", "os.listdir", "os.scandir") or isinstance(arguments[0], int):
        return
    if event == "open" and arguments[2] & _WRITING:
        _written.add(os.path.abspath(os.fsdecode(arguments[0])))
    elif called_by_user():
        note(arguments[0] or ".")


def _wrap(owner: Any, name: str, before: Callable[..., None]) -> None:
    """Make `owner.name` call `before` first, with the same arguments."""
    original = getattr(owner, name)

    @wraps(original)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        before(*arguments, **keywords)
        return original(*arguments, **keywords)

    setattr(owner, name, wrapper)


def _note_if_absent(path: Any, **_: Any) -> None:
    """A method that looks for a checkpoint and finds none must run again once there is one."""
    by_user = is_users_file(sys._getframe(2).f_code.co_filename)
    if by_user and isinstance(path, (str, os.PathLike)) and stamp(os.fspath(path)) is None:
        note(path)


def _note_open(file: Any, mode: str = "r", *_: Any, **__: Any) -> None:
    _on_event("open", (file, mode, 0 if "r" in mode else _WRITING))


def begin_call() -> None:
    global _call_start
    _call_start = time.time_ns() - 10_000_000


def note_module(name: str) -> None:
    _imported.add(name)


class _ImportWatcher:
    """Is asked first about each new module, and finds none."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if called_by_user(through_imports=True):
            note_module(name)


def start() -> None:
    """Record from now on, until this process ends."""
    global _first_folder
    _first_folder = os.getcwd()
    sys.meta_path.insert(0, _ImportWatcher())
    cached_code = SourceFileLoader.get_code

    def get_code(loader: Any, name: str) -> Any:
        # From the source, since Python's bytecode cache misses an edit of the same length in the same second.
        if not is_users_file(loader.path):
            return cached_code(loader, name)
        note(loader.path)
        return loader.source_to_code(loader.get_data(loader.path), loader.path)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
    for owner, name in ((os.path, "exists"), (os.path, "isfile"), (Path, "exists"), (Path, "is_file")):
        _wrap(owner, name, _note_if_absent)
    if hasattr(sys, "addaudithook"):
        sys.addaudithook(_on_event)
    else:
        _wrap(builtins, "open", _note_open)
        _wrap(io, "open", _note_open)
        for name in ("listdir", "scandir"):
            _wrap(os, name, lambda path=".": _on_event("os.listdir", (path,)))


def report() -> dict[str, Any]:
    """What has been used so far, by path. After a relative path, "" holds the folder of the start.

    What the method wrote itself is left out. Of a folder that it wrote into, only the names count that
    end like a file that it read there, under a path such as FOLDER/*.pth.
    """
    while _imported:
        name = _imported.pop()
        # Through __dict__, because a lazy module answers getattr by importing.
        file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
        if isinstance(file, str) and os.path.isabs(file):
            note(file)
    used = {path: held for path, held in _used.copy().items() if path not in _written}
    for folder in {os.path.dirname(path) for path in _written} & used.keys():
        names = used.pop(folder)
        suffixes = {Path(path).suffix for path in used if os.path.dirname(path) == folder}
        for suffix in suffixes if names else ():
            used[os.path.join(folder, f"*{suffix}")] = [name for name in names if name.endswith(suffix)]
    return used
