"""Terminal output. Users' names are never read as markup."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer
from rich import box
from rich.console import Console
from rich.measure import Measurement
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    import pandas as pd


def say(message: str) -> None:
    """Print a message without interpreting markup."""
    Console(markup=False, highlight=False, emoji=False, soft_wrap=True).print(message)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]], *, left: int = 1) -> None:
    """Print a table. The first `left` columns are left-aligned text, and the rest right-aligned numbers."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, name in enumerate(header):
        table.add_column(Text(name), justify="left" if index < left else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    console = Console()
    if not console.is_terminal:  # a log file has no width to fit
        console.width = Measurement.get(console, console.options.update(width=10_000), table).maximum
    say(f"\n{title}")
    console.print(table)


def print_frame(title: str, frame: "pd.DataFrame", columns: Mapping[str, str], *, left: int = 1) -> None:
    """Print a row for each of `frame`'s. `columns` maps each heading to a format such as "{tx:.2f}"."""

    def cell(form: str, row: dict[Any, Any]) -> str:
        return "-" if ":" in form and "nan" in form.format_map(row) else form.format_map(row)

    rows = ([cell(form, row) for form in columns.values()] for row in frame.to_dict("records"))
    print_table(title, list(columns), rows, left=left)


def _mean_text(mean: float, spread: float, digits: int) -> str:
    return f"{mean:.{digits}f}" + ("" if math.isnan(spread) else f" ± {spread:.{digits}f}")


def print_scores(scores: "pd.DataFrame", root: Path) -> None:
    """Print the means on this run's datasets and protocols, earlier methods included. Exit 1 on a failure."""
    from l3fbench.benchmark.records import FAILED
    from l3fbench.benchmark.staleness import current_results
    from l3fbench.reporting.caveats import caveats
    from l3fbench.reporting.summary import summarise
    from l3fbench.results.folder import OK, read_results
    from l3fbench.storage.workspace import Workspace

    folder = Path(scores.attrs["folder"])
    results = current_results(read_results(folder), Workspace.at(root))[0]
    summary = summarise(results, intervals=False)
    sizes = {dataset.name: dataset.scene_count for dataset in results.run.datasets}
    for dataset, protocol in scores[["dataset", "protocol"]].drop_duplicates().to_numpy():
        means = summary[(summary.dataset == dataset) & (summary.protocol == protocol)]
        metrics = [metric for metric in results.run.metrics if metric.name in set(means.metric)]
        rows = []
        for method, own in means.groupby("method", sort=False):
            scored = own[own.status == OK][["metric", "mean", "seed_std"]].to_numpy()
            values = {name: (mean, spread) for name, mean, spread in scored}
            cells = [_mean_text(*values[m.name], m.digits) if m.name in values else "-" for m in metrics]
            seeds = own.seeds.iloc[0]
            notes = [f"{seeds} seeds" * int(seeds > 1), own.marks.iloc[0]]
            rows.append([str(method), "; ".join(filter(None, notes)), *cells])
        title = f"{dataset}, protocol {protocol}: means over {sizes[dataset]} test scene(s)"
        print_table(title, ["method", "notes", *(metric.name for metric in metrics)], rows, left=2)
        if means.seed_std.notna().any():
            say("± is the standard deviation over seeds.")
        for gap in means[(means.seeds > 1) & (means.status != OK)].to_dict("records"):
            say(f"No mean {gap['metric']} for {gap['method']}: {gap['status']}")
        for caveat in caveats(results.run, dataset, protocol):
            say(caveat)
    lacking = scores[scores.status != OK]
    for status, group in lacking.groupby("status", sort=False):
        methods, metrics_named = (", ".join(group[column].unique()) for column in ("method", "metric"))
        what = methods if str(status).startswith(FAILED) else f"No {metrics_named} for {methods}"
        say(f"\n{what} on {', '.join(group.dataset.unique())}: {status}")
    say(f"\nResults are in {folder}")
    if lacking.status.str.startswith(FAILED).any():
        raise typer.Exit(1)
