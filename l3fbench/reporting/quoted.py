"""Means that the user quotes from other papers. They have no scenes, so they enter no interval or test."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from l3fbench.errors import L3FBenchError, unknown_choice
from l3fbench.progress import log
from l3fbench.reporting.notation import with_unit
from l3fbench.results.run_record import RunRecord
from l3fbench.storage.tables import fold_name, read_cells, read_csv, tidy_name, with_one_spelling

_NAMES = ("method", "dataset", "metric", "source")


@dataclass(frozen=True)
class QuotedRow:
    """The means that one source reports for one method."""

    name: str
    # A BibTeX key, or else text.
    source: str
    # By dataset, protocol and metric.
    values: dict[tuple[str, str, str], float] = field(default_factory=dict)
    # By metric, the most decimals that the source has. A spreadsheet drops the 0 of 0.70.
    digits: dict[str, int] = field(default_factory=dict)


def _spellings(run: RunRecord, labels: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """Map each accepted spelling of a dataset, metric or protocol to its name in the results."""
    others: dict[str, dict[str, list[str | None]]] = {
        "dataset": {each.name: [None if each.synthetic else each.published_as] for each in run.datasets},
        "metric": {each.name: [each.label, with_unit(each)] for each in run.metrics},
        "protocol": {each.name: [] for each in run.protocols},
    }
    spellings: dict[str, dict[str, str]] = {}
    for kind, names in others.items():
        texts = [(text, name) for name, own in names.items() for text in (*own, labels.get(name)) if text]
        spellings[kind] = {fold_name(text): name for text, name in (*texts, *zip(names, names, strict=True))}
    return spellings


def read_quoted(path: Path, run: RunRecord, labels: Mapping[str, str]) -> tuple[QuotedRow, ...]:
    """The rows of a quoted-numbers file. Lines about what `run` lacks are left out, with a warning.

    A line applies under every protocol, unless the optional column `protocol` names one.
    """
    cells = read_cells(path, [*_NAMES, "value"], ["protocol"]).map(tidy_name)
    numbers = read_csv(path, text=_NAMES, numbers=["value"])["value"].dropna()
    cells["method"] = with_one_spelling(cells["method"])
    spellings, unknown = _spellings(run, labels), dict[tuple[str, str], None]()
    rows: dict[tuple[str, str], QuotedRow] = {}
    for line, value in zip(numbers.index, numbers, strict=True):
        typed = {column: str(cells.at[line, column]) for column in cells}
        if blank := [column for column in _NAMES if not typed[column]]:
            raise L3FBenchError(f"{path}, line {line}: {blank[0]} is empty. Fill it in, or remove the row.")
        if not math.isfinite(value):
            raise L3FBenchError(f"{path}, line {line}: the value must be finite.")
        names = {kind: known.get(fold_name(typed[kind]), "") for kind, known in spellings.items()}
        if lacking := [kind for kind, name in names.items() if typed[kind] and not name]:
            unknown[lacking[0], typed[lacking[0]]] = None
            continue
        identity = typed["method"], typed["source"]
        row, metric = rows.setdefault(identity, QuotedRow(*identity)), names["metric"]
        for protocol in [names["protocol"]] if typed["protocol"] else [each.name for each in run.protocols]:
            if row.values.setdefault((names["dataset"], protocol, metric), value) != value:
                raise L3FBenchError(
                    f"{path}, line {line}: {row.source} already gives another {metric} for {row.name} on "
                    f"{names['dataset']}. Remove one."
                )
        decimals = len(re.sub(r"\.?0*$", "", f"{value:.9f}").partition(".")[2])
        zeros = re.search(r"[.,](\d*0)$", typed["value"])
        row.digits[metric] = max(row.digits.get(metric, 0), decimals, len(zeros[1]) if zeros else 0)
    for kind, name in unknown:
        log.warning(f"{path}: {unknown_choice(kind, name, spellings[kind].values())} Its lines are left out.")
    return tuple(rows.values())
