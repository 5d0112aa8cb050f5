"""Phrases that many messages and tables share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path


def grid_text(grid: Sequence[int]) -> str:
    """Rows x columns, of views or of pixels, from the start of a shape."""
    return f"{grid[0]}x{grid[1]}"


def listed(items: Iterable[object], *, most: int = 10, separator: str = ", ") -> str:
    """The first few, and how many more there are."""
    every = list(map(str, items))
    return separator.join(every[:most]) + (f" and {len(every) - most} more" if len(every) > most else "")


def option_words(options: Mapping[str, object], path_text: Callable[[Path], str] = str) -> list[str]:
    """Turn a function's arguments into a command's options. A mapping gives one for each NAME=VALUE."""

    def text(value: object) -> str:
        if isinstance(value, list | tuple):
            return ",".join(map(text, value))
        return path_text(value) if isinstance(value, Path) else str(value)

    words = []
    for name, value in options.items():
        for each in (
            [f"{key}={text(one)}" for key, one in value.items()] if isinstance(value, Mapping) else [value]
        ):
            if each is not None:
                words += [f"--{name.replace('_', '-')}", text(each)]
    return words
