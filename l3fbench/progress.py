"""What l3fbench says as it works: notes through `log`, and progress bars inside `showing`."""

import logging
from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar
from uuid import uuid4

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

Item = TypeVar("Item")

log = logging.getLogger("l3fbench")
_display: ContextVar[Progress | None] = ContextVar("display", default=None)
# The display's task of each bar, by the bar's name.
_tasks: dict[str, TaskID] = {}
# In another process than the display's: has the parent call a function.
_relay: Callable[..., None] | None = None


@contextmanager
def showing(console: Console) -> Iterator[None]:
    """Draw the bars of all work inside this block on `console`."""
    display = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("left"),
        console=console,
        transient=True,
        disable=not console.is_terminal,
        # A full-size scene can take minutes, longer than rich's default memory of 30 s.
        speed_estimate_period=3600,
    )
    token = _display.set(display)
    try:
        with display:
            yield
    finally:
        _display.reset(token)


def relay(call_in_parent: Callable[..., None] | None) -> None:
    """Have this process's bars drawn by its parent."""
    global _relay
    _relay = call_in_parent


def bars_are_drawn() -> bool:
    display = _display.get()
    return _relay is not None or (display is not None and not display.disable)


def _draw(name: str, action: str, *arguments: Any) -> None:
    if _relay is not None:
        _relay(_draw, name, action, *arguments)
    elif (display := _display.get()) is not None:
        if action == "add":
            _tasks[name] = display.add_task(arguments[0], total=arguments[1], completed=arguments[2])
        elif action == "advance":
            display.advance(_tasks[name])
        else:
            display.remove_task(_tasks.pop(name))


@contextmanager
def bar(description: str, total: int, completed: int = 0) -> Iterator[Callable[[], None]]:
    """A bar of `total` steps; call the yielded function after each."""
    name = uuid4().hex
    _draw(name, "add", description, total, completed)
    try:
        yield lambda: _draw(name, "advance")
    finally:
        _draw(name, "remove")


def track(items: Collection[Item], description: str) -> Generator[Item, None, None]:
    with bar(description, len(items)) as advance:
        for item in items:
            yield item
            advance()
