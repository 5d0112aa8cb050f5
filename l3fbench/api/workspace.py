"""`catalogue` and `cache`: list what a workspace contains. This module avoids slow imports."""

import tomllib
from collections.abc import Sequence

from l3fbench.benchmark.experiment import shipped_experiments
from l3fbench.benchmark.protocols import PROTOCOLS, VARIANTS
from l3fbench.data.index import dataset_names
from l3fbench.errors import unknown_choice
from l3fbench.methods.registry import BUILT_IN, find_method, find_plugins
from l3fbench.methods.released import releases_of
from l3fbench.metrics.registry import METRICS, PYIQA_PREFIX, metric_files
from l3fbench.storage.workspace import PathLike, Workspace

Listing = list[dict[str, str]]


def _listing(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> Listing:
    return [dict(zip(columns, row, strict=True)) for row in rows]


def _methods(workspace: Workspace) -> Listing:
    rows = [
        (m.name, "network" if m.network else "function", m.fidelity, m.summary) for m in BUILT_IN.values()
    ]
    rows += [(each.name, "", "user", each.origin) for each in find_plugins(workspace) if not each.is_helper]
    return _listing(("name", "kind", "fidelity", "about"), rows)


def _metrics(workspace: Workspace) -> Listing:
    rows = [
        (m.name, "higher" if m.higher_is_better else "lower", "yes" if m.needs_reference else "no", m.summary)
        for m in METRICS.values()
    ]
    rows += [(file.stem, "", "", str(file)) for file in metric_files(workspace).values()]
    about = "Any metric of pyiqa, such as pyiqa:lpips; needs the `iqa` extra"
    return _listing(("name", "better", "reference", "about"), [*rows, (f"{PYIQA_PREFIX}NAME", "", "", about)])


def _protocols(workspace: Workspace) -> Listing:
    return [
        *({"name": p.name, "version": str(p.version), "about": p.description} for p in PROTOCOLS.values()),
        {"name": "RxC", "version": "1", "about": "Any other central window, such as 3x3."},
        *({"name": f"+{name}", "version": "", "about": about} for name, about in VARIANTS.items()),
    ]


def _experiments(workspace: Workspace) -> Listing:
    return [
        {"name": name, "about": tomllib.loads(file.read_text(encoding="utf-8"))["description"]}
        for name, file in shipped_experiments().items()
    ]


TOPICS = {
    "methods": _methods,
    "metrics": _metrics,
    "protocols": _protocols,
    "experiments": _experiments,
    "datasets": lambda workspace: [{"name": name} for name in dataset_names(workspace)],
}


def catalogue(topic: str, *, root: PathLike = ".") -> Listing:
    """List a `topic`: methods, metrics, protocols, experiments, datasets, or one method's details."""
    workspace = Workspace.at(root)
    if topic in TOPICS:
        return TOPICS[topic](workspace)
    methods = [row["name"] for row in _methods(workspace)]
    if topic not in methods:
        raise unknown_choice("topic", topic, [*TOPICS, *methods])
    method = find_method(topic, workspace)
    parameters = (f"{name}={'fitted' if each is None else each}" for name, each in method.parameters.items())
    facts = {
        "label": method.label,
        "about": method.summary,
        "citation": method.citation or "",
        "fidelity": method.fidelity,
        "departures": method.departures,
        "parameters": " ".join(parameters),
    }
    for release in releases_of(method.name).values():
        facts[f"authors' weights, {release.trained_on}"] = f"{release.file.url} ({release.terms})"
    for budget, recipe in method.network.recipes.items() if method.network else ():
        facts[f"{budget} recipe"] = " ".join(f"{name}={value}" for name, value in recipe.flat().items())
    return [{"fact": name, "value": value} for name, value in facts.items() if value]


def cache(*, clear: bool = False, root: PathLike = ".") -> dict[str, int]:
    """Return the cache's size in bytes, by kind. `clear` then deletes it; no scores or weights are lost."""
    store = Workspace.at(root).cache
    usage = store.usage()
    if clear:
        store.clear()
    return usage
