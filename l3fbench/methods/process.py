"""Other processes, as the parent sees them: one for each user's method, one for a GPU, and shared workers.

`isolation/server.py` is the other side.
"""

import logging
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import psutil

from l3fbench import progress
from l3fbench.errors import L3FBenchError
from l3fbench.isolation import recording, server, user_module
from l3fbench.methods import self_loading
from l3fbench.methods.spec import Method, UserCode
from l3fbench.methods.usage import used_inputs
from l3fbench.results.inputs import Inputs

Result = TypeVar("Result")

# Stands in for l3fbench/__init__.py, which needs a newer Python than another environment may have.
_START_ELSEWHERE = (
    "import types; sys.modules['l3fbench'] = p = types.ModuleType('l3fbench'); p.__path__ = [{!r}]"
)
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")
# Forking is unsafe on macOS, and Windows has none.
_CAN_FORK = sys.platform == "linux"
# What a network's process needs, and so what is imported once for all of them.
NETWORK_MODULES = ("l3fbench.methods.inference.adapter", "l3fbench.methods.inference.operations")

# Servers that are kept for later: those that only fork, and shared workers.
_idle: dict[str, list["Process"]] = {"forking": [], "shared": []}
# Those that have been tried already. Another process may be using one by now.
_working_gpus: set[str] = set()
# The processes that the present piece of work has running, so that an interruption can end them.
running: ContextVar[set["Process"]] = ContextVar("running")


class MethodFailedError(L3FBenchError):
    """A method raised, crashed, or returned something that cannot be scored."""


class Here:
    """Does in this process what `Process` does in another."""

    def __init__(self, name: str) -> None:
        self.name = name

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        try:
            return function(*arguments)
        except Exception as error:
            if (text := server.failure_text(error)) is None:
                raise
            raise MethodFailedError(f"{self.name} {text}") from error

    def create(self, factory: Callable[..., Any], *arguments: Any) -> None:
        """Make an object that stays in the process. `ask` calls its methods."""
        self._held = self.call(factory, *arguments)

    def ask(self, name: str, *arguments: Any) -> Any:
        return self.call(getattr(self._held, name), *arguments)

    def used(self) -> Inputs:
        """What a user's method has used in the process so far."""
        return {}


class Process(Here):
    """A server. An exception, a crash or an exit in it raises `MethodFailedError` here."""

    def __init__(self, name: str, python: str | None = None) -> None:
        super().__init__(name)
        self.python, self.ended, self._death = python, False, "was interrupted."
        self.user: UserCode | None = None
        self.crash_log: Path | None = None
        package = str(Path(__file__).parents[1])
        start = _START_ELSEWHERE.format(package) if python else f"sys.path[:] = {_search_path()!r}"
        serve = f"from {server.__name__} import serve; serve()"
        code = f"import sys; sys.path[:] = filter(None, sys.path); {start}; {serve}"
        try:
            self._popen = subprocess.Popen(
                [python or sys.executable, "-c", code],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=_environment(python),
            )
        except OSError as error:
            raise MethodFailedError(f"{name} cannot start its PYTHON, {python}: {error.strerror}.") from None

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        assert self._popen.stdin and self._popen.stdout
        request = pickle.dumps((function, arguments), server.PICKLE_PROTOCOL)
        # Until the answer has come, the server is of no further use.
        was_ended, self.ended = self.ended, True
        answer: tuple[str, Any] = "ended", None
        kind, content = answer
        with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
            if not was_ended:
                pickle.dump(request, self._popen.stdin, server.PICKLE_PROTOCOL)
                self._popen.stdin.flush()
                while (answer := pickle.load(self._popen.stdout))[0] == "relay":
                    answer[1][0](*answer[1][1:])
                kind, content = answer
        # A forked child's clean exit leaves its server fit for the next one.
        self.ended = kind == "ended" and (function is not server.leave or content != 0)
        if self.ended and function is not server.leave:
            self._death = self._death if was_ended else self._last_words(content)
            raise MethodFailedError(f"{self.name} {self._death}")
        if kind == "failure":
            raise MethodFailedError(f"{self.name} {content}")
        if kind == "error":
            raise content
        return content

    def create(self, factory: Callable[..., Any], *arguments: Any) -> None:
        self.call(server.create, factory, *arguments)

    def ask(self, name: str, *arguments: Any) -> Any:
        return self.call(server.ask, name, *arguments)

    def used(self) -> Inputs:
        if self.user is None:
            return {}
        return used_inputs(self.call(recording.report), self.user.workspace, other_python=bool(self.python))

    def descendants(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            return psutil.Process(self._popen.pid).children(recursive=True)
        return []

    def kill(self) -> None:
        _kill_all(self.descendants())
        self._popen.kill()

    def close(self) -> None:
        self.kill()
        self._popen.wait()
        for pipe in filter(None, (self._popen.stdin, self._popen.stdout)):
            with suppress(BrokenPipeError):
                pipe.close()

    def _last_words(self, code: int | None) -> str:
        """Say how the process ended, and where it was if it crashed."""
        if code is None:
            with suppress(subprocess.TimeoutExpired):
                code = self._popen.wait(5)
        if code is None or code >= 0:
            return f"ended its process with exit status {code}."
        lines = self.crash_log.read_text(errors="replace").splitlines() if self.crash_log else []
        place = next((f" at {line.strip()}" for line in lines if line.startswith("  File")), "")
        cause = ", most often for lack of memory" * (-code == signal.SIGKILL)
        return f"was killed by {signal.Signals(-code).name}{place}{cause}."


def _kill_all(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


def _search_path() -> list[str]:
    """This process's module path, without the folders that Python adds for a script and the current one."""
    own = {Path.cwd(), Path(sys.argv[0] if sys.argv else "").resolve().parent} - {Path(__file__).parents[2]}
    return [str(Path(entry).absolute()) for entry in sys.path if Path(entry).resolve() not in own]


def _environment(python: str | None, threads: int | None = None, device: str | None = None) -> dict[str, str]:
    """The variables of a process that has `threads`, and sees no GPU but `device`."""
    ours = ("PYTHONPATH", "PYTHONHOME") if python else ()
    environment = {name: value for name, value in os.environ.items() if name not in ours}
    environment |= dict.fromkeys(_THREAD_VARIABLES, str(threads)) if threads else {}
    if device == "cpu":
        environment["CUDA_VISIBLE_DEVICES"] = "-1"
    elif device and device.startswith("cuda:"):
        index, visible = int(device.removeprefix("cuda:")), environment.get("CUDA_VISIBLE_DEVICES")
        environment["CUDA_VISIBLE_DEVICES"] = visible.split(",")[index] if visible else str(index)
    return environment


def device_inside(device: str) -> str:
    """The name of `device` in a process that sees no other GPU."""
    return "cuda:0" if device.startswith("cuda:") else device


class _Relay(logging.Handler):
    """Passes a child's log messages to its parent."""

    def emit(self, record: logging.LogRecord) -> None:
        server.send("relay", (progress.log.log, record.levelno, "%s", record.getMessage()))


def _join_parent(threads: int | None, bars: bool) -> None:
    """In a child: send messages and progress to the parent, and limit the threads of loaded libraries."""
    progress.log.handlers, progress.log.propagate = [_Relay()], False
    progress.log.setLevel(logging.INFO)
    progress.relay((lambda *call: server.send("relay", call)) if bars else None)
    if threads:
        from threadpoolctl import threadpool_limits

        threadpool_limits(threads)
        for library, function in (("torch", "set_num_threads"), ("cv2", "setNumThreads")):
            if library in sys.modules:
                getattr(sys.modules[library], function)(threads)


@contextmanager
def other_process(
    name: str,
    device: str | None = None,
    threads: int | None = None,
    *,
    user: UserCode | None = None,
    modules: Sequence[str] = (),
    shared: bool = False,
) -> Iterator[Process]:
    """A new process that ends with the block, or a `shared` one that is kept for later work.

    A new one is forked from a server that has imported `modules`, where that is possible.
    """
    python = user.python if user else None
    kind = "shared" if shared else "forking" if _CAN_FORK and python is None else None
    try:
        process = _idle[kind or ""].pop()
    except LookupError:
        process = Process(name, python)
    process.name, process.user = name, user
    watched = running.get(set())
    watched.add(process)
    with TemporaryDirectory(prefix="l3fbench-", ignore_cleanup_errors=True) as scratch:
        try:
            if kind == "forking":
                preloaded = [__name__, "threadpoolctl", "psutil", "l3fbench.methods.restorer", *modules]
                process.call(server.fork, preloaded)
            process.crash_log = Path(scratch, "crash.log")
            folder, path = str(user.cwd if user else Path.cwd()), None if python else _search_path()
            environment = _environment(python, threads, device)
            process.call(server.adopt, environment, folder, path, str(process.crash_log))
            if python is None:
                process.call(_join_parent, threads, progress.bars_are_drawn())
            yield process
        finally:
            try:
                if not shared:
                    helpers = process.descendants() if user else []
                    process.call(server.leave)
                    _kill_all(helpers)
            finally:
                watched.discard(process)
                if kind and not process.ended:
                    _idle[kind].append(process)
                else:
                    process.close()


def load_user_code(process: Here, user: UserCode, device: str) -> None:
    """Load a user's method into `process`, where `device` is to take the place of CUDA."""
    patches = [] if user.python else [self_loading.watch_checkpoints]
    if user.python:
        # This one is loaded before the recording starts.
        process.call(recording.note_module, "numpy")
    process.call(user_module.load, user.location, str(user.workspace.root), device, *patches)


@contextmanager
def method_process(
    method: Method,
    device: str | None,
    threads: int | None = None,
    *,
    apart: bool = False,
    modules: Sequence[str] = (),
) -> Iterator[tuple[Here, str]]:
    """Yield the process to run a method in, with the method loaded, and the name that `device` has there.

    A user's method always gets a process of its own. A built-in one does if `apart`. Without a `device` it
    computes on the CPU, but still sees the GPUs, which some code asks for as it is imported.
    """
    if method.user is None and not apart:
        yield Here(method.name), device or "cpu"
        return
    uses_torch = method.network is not None or (method.user and "torch" in method.user.gpu_libraries)
    imports = [*(NETWORK_MODULES if uses_torch else ()), *modules]
    inside = device_inside(device or "cpu")
    with other_process(method.name, device, threads, user=method.user, modules=imports) as process:
        if method.user:
            load_user_code(process, method.user, inside)
        yield process, inside


def _gpus_here(device: str) -> list[str]:
    from l3fbench.methods.inference.devices import choose_device, working_gpus

    chosen = choose_device(device)
    if chosen.type == "cuda" and device in ("auto", "cuda"):
        return list(working_gpus())
    return [] if chosen.type == "cpu" else [str(chosen)]


def find_gpus(device: str) -> list[str]:
    """The working GPUs that `--device` allows. They are tried in another process, which frees them again."""
    torch = sys.modules.get("torch")
    if device == "cpu" or device in _working_gpus:
        return [device] * (device != "cpu")
    if torch and not (torch.cuda.is_available() or torch.backends.mps.is_available()):
        return _gpus_here(device)
    with other_process("Looking for GPUs", modules=NETWORK_MODULES) as process:
        found = process.call(_gpus_here, device)
    _working_gpus.update(found)
    return found


def first_device(device: str) -> str:
    """The one device that `--device` stands for."""
    return next(iter(find_gpus(device)), "cpu")


def call_on_device(device: str, function: Callable[..., Result], *arguments: Any) -> Result:
    """Return `function(*arguments, device)`. On a GPU it runs in a process that frees the GPU again."""
    if (device := first_device(device)) == "cpu":
        return function(*arguments, device)
    with other_process("The GPU's process", device, modules=NETWORK_MODULES) as process:
        return process.call(function, *arguments, device_inside(device))
