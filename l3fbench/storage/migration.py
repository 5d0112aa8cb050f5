"""Converting stored files of formats 1 and 2 to today's, as they are loaded. No other module knows them.

Manifests and experiment files have only gained optional fields, so they need no conversion.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from l3fbench.storage.hashing import hash_values
from l3fbench.wording import option_words

Json = dict[str, Any]

# Format 1's fingerprints held this hash of l3fbench's own source.
_FORMAT1_SOURCE = "1ef2edb6c9ee864062c3011e862b35adad1b1f7658bf2160d238f584fceb9aa1"


def migrate_card(card: Json) -> Json:
    """Earlier cards have one hash of a user's code. It becomes an input that `earlier_code_hashes` checks."""
    if (version := card.get("format_version")) not in (1, 2):
        return card
    code = card.pop("source_hash", None)
    return card | {"format_version": 3, "inputs": {f"format{version}:{card['method']}": code} if code else {}}


def earlier_code_hashes(method: str, own: str | None, code: Iterable[str], listed: Iterable[str]) -> Json:
    """The hashes that formats 1 and 2 would give a user's code as it is now, by the names of their inputs.

    `own` hashes the bytes of its file or package, `code` each workspace file that it imports, and `listed`
    each file of its DEPENDS.
    """
    code, listed = list(code), list(listed)
    return {
        f"format1:{method}": hash_values(own, listed),
        f"format2:{method}": hash_values(None if code else own, sorted(code + listed)),
    }


def format1_fingerprints(row: Json, code: str, files: list[str], parameters: Mapping[str, Any]) -> list[str]:
    """The fingerprints that format 1 may have given a user's row, with today's `code` and `files`."""
    # A network's fingerprint had the parameters that were typed, which a card's settings may hide.
    typed = {name: value for name, value in row["changes"].items() if name in parameters}
    weights = row["weights"]
    states = [(weights["sha256"], each, row["precision"]) for each in (typed, {})] if weights else []
    return [
        hash_values(row["base"], code, _FORMAT1_SOURCE, files, each)
        for each in states or [(row["parameters"],)]
    ]


def migrate_run(run: Json) -> Json:
    """Return the content of a run.json in today's format."""
    if not isinstance(run, dict) or run.get("format_version") not in (1, 2):
        return run
    scenes = {each.get("name"): each.get("scenes", {}) for each in run.get("datasets", ())}
    for row in run.get("methods", ()):
        for name in ("code_sha256", "format1_fingerprint"):
            row.pop(name, None)
        if row.get("fingerprint"):
            _migrate_row(row, scenes.get(row["dataset"], {}))
    return run | {"format_version": 3}


def _migrate_row(row: Json, scenes: Mapping[str, str]) -> None:
    weights, is_users = row.get("weights"), row["fidelity"] == "user"
    if is_users:
        # Such methods shared a process and may be wrong, so a new run of one replaces all its scores.
        row["version"] = 0
        # `package` meant a hash of the installed package's source, and now means its version.
        row["inputs"] = row.get("inputs") and {
            name.replace("package:", "format2:"): sha256 for name, sha256 in row["inputs"].items()
        }
    if row.get("seed") is None:
        row["seed"] = weights["seed"] if weights else 0 if is_users else None
    if row.get("citation") and row["base"] == "4dcnn":
        row["citation"] = "spie115251h"
    if row.get("inputs") is None:
        row["inputs"] = {f"scene:{name}": key for name, key in scenes.items()}
        row["inputs"][f"format1:{row['base']}"] = row["fingerprint"]
        row["command"] = _format1_command(row)


def _format1_command(row: Json) -> list[str]:
    """Format 1 recorded no command. This one makes the same scores, though not under an experiment's name."""
    if row["fidelity"] == "outside":
        return ["score", "OUTPUTS", "--method", row["method"], "--dataset", row["dataset"]]
    settings, weights = dict(row["changes"]), row.get("weights")
    options = {"methods": row["base"], "datasets": row["dataset"], "seed": settings.pop("seed", None)}
    options["train_on"] = settings.pop("train_on", "").replace("+", ",") or None
    options["steps"] = weights["steps"] if weights and weights["budget"] == "custom" else None
    return ["run", *option_words(options | {"set": settings})]
