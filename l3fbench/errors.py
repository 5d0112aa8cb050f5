"""The errors that users see as one message, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class L3FBenchError(Exception):
    """Work that cannot be done with the given input. The message names the cause."""

    exit_status = 1


class UsageError(L3FBenchError):
    """A wrong call: an unknown name, or options that are missing or contradict one another."""

    exit_status = 2


def unknown_choice(kind: str, given: str, choices: Iterable[str]) -> UsageError:
    """The error for a name that is not among `choices`, pointing to the nearest one."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = get_close_matches(given.lower(), by_lower_case, n=1, cutoff=0.5)
    hint = f" Did you mean '{by_lower_case[nearest[0]]}'?" if nearest else ""
    known = ", ".join(by_lower_case.values()) or "none"
    return UsageError(f"Unknown {kind} '{given}'.{hint} Choices: {known}.")
