"""A process that carries out the calls which its parent sends, one at a time.

A request is a pickled (function, arguments). The answer is a pickled (kind, content), where the kind is
"result", "error" (an error of l3fbench's own), "failure" (the method's, as text), "ended" (the exit code of a
forked child), or "relay" (a call for the parent to make, such as a log message).
"""

from __future__ import annotations

import atexit
import faulthandler
import gc
import os
import pickle
import select
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from typing import IO, Any

from l3fbench.isolation import recording

# The highest that Python 3.7 reads.
PICKLE_PROTOCOL = 4
# Of a traceback, this many of the user's own lines are shown, and the line that raised.
_SHOWN_FRAMES = 3

_answers: IO[bytes]
_sending = threading.Lock()
# The object that `create` made, whose methods `ask` calls.
_held: Any = None


def send(kind: str, content: object) -> None:
    with _sending:
        _answers.write(pickle.dumps((kind, content), PICKLE_PROTOCOL))
        _answers.flush()


def failure_text(error: BaseException) -> str | None:
    """Describe an exception, with the end of its traceback. None if it is l3fbench's own error to report."""
    frames = traceback.extract_tb(error.__traceback__)
    users = [frame for frame in frames if recording.is_users_file(frame.filename)]
    ours = isinstance(error, OSError) or type(error).__module__.startswith("l3fbench.")
    if ours and not users and not any(frame.name == recording.as_user.__name__ for frame in frames):
        return None
    places = [
        f"{os.path.basename(frame.filename)}:{frame.lineno} in {frame.name}: {frame.line}"
        for frame in users[-_SHOWN_FRAMES:] + [each for each in frames[-1:] if each not in users]
    ]
    return f"raised {type(error).__name__}: {error} (at {' > '.join(places)})"


def serve() -> None:
    """Answer requests until the parent closes the pipe. What a method prints goes to standard error."""
    global _answers
    requests, _answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    # Ctrl-C reaches the parent too, which then ends this process.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(EOFError, BrokenPipeError):
        while True:
            request = pickle.load(requests)
            try:
                function, arguments = pickle.loads(request)
                result = function(*arguments)
                send("ended" if function is fork and result is not None else "result", result)
            except BaseException as error:
                text = failure_text(error)
                send("failure" if text else "error", text or error)
    os._exit(0)


def fork(modules: Sequence[str]) -> int | None:
    """Import `modules`, then let a child answer the next requests. Returns its exit code once it has ended.

    This process runs nothing itself, so each child starts clean, and without the seconds that imports take.
    """
    for name in modules:
        with suppress(ImportError):  # the child reports it, if it needs the module
            import_module(name)
    # Otherwise the child's first garbage collection touches, and so copies, every object of those modules.
    gc.freeze()
    child = os.fork()
    if child:
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    atexit._clear()  # what this process has to do at its exit is not the child's
    return None


def _exit_with_parent() -> None:
    """A parent that gets SIGKILL cannot end its children, but its end of the pipe closes."""
    closing = select.poll()
    closing.register(_answers, 0)
    closing.poll()
    os._exit(1)


def adopt(environment: dict[str, str], folder: str, search_path: list[str] | None, crash_log: str) -> None:
    """Take over the parent's present environment, folder and module path, and log a crash to a file."""
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    if search_path is not None:
        sys.path[:] = search_path
    faulthandler.enable(open(crash_log, "w"), all_threads=False)  # noqa: SIM115
    if hasattr(select, "poll") and "watchdog" not in (each.name for each in threading.enumerate()):
        threading.Thread(target=_exit_with_parent, name="watchdog", daemon=True).start()
        # A helper that a method forks must not hold the pipe open after the method has crashed.
        os.register_at_fork(after_in_child=lambda: os.dup2(0, _answers.fileno(), inheritable=False))


def create(factory: Callable[..., Any], *arguments: Any) -> None:
    global _held
    _held = factory(*arguments)


def ask(name: str, *arguments: Any) -> Any:
    return getattr(_held, name)(*arguments)


def leave() -> None:
    """End this process as a script would, but without the slow teardown of its modules."""
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    os._exit(0)
