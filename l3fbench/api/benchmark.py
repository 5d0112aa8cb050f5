"""`run`, `score` and `demo`: from methods, or their saved outputs, to a results folder."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import pandas as pd

from l3fbench.api.output_folders import require_results_folder
from l3fbench.benchmark.evaluate import evaluate
from l3fbench.benchmark.experiment import (
    MethodEntry,
    experiment_file,
    load_experiment,
    name_list,
    with_row_options,
)
from l3fbench.benchmark.external.outputs import open_outputs
from l3fbench.benchmark.planning import Plan, plan_rows, prepare_rows
from l3fbench.benchmark.protocols import protocol_names
from l3fbench.benchmark.rescoring import plan_scoring, usable_datasets
from l3fbench.benchmark.rows import RowSpec, resolve_rows, shared_protocol
from l3fbench.benchmark.setup import build_setup
from l3fbench.benchmark.staleness import current_results, row_inputs
from l3fbench.benchmark.user_metrics import open_metric
from l3fbench.benchmark.workers import Workers
from l3fbench.data.captures import require_outside_captures
from l3fbench.data.generate import write_demo_datasets
from l3fbench.data.index import datasets_to_score, open_dataset
from l3fbench.errors import UsageError
from l3fbench.formats.options import ReaderOptions
from l3fbench.formats.reading import read_options
from l3fbench.isolation.recording import stamp
from l3fbench.methods.spec import Method
from l3fbench.metrics.registry import Metric
from l3fbench.progress import log
from l3fbench.publishing.checksums import CHECKSUMS_NAME
from l3fbench.results.folder import read_results, read_run, require_own_rows
from l3fbench.results.update import copy_curation_table
from l3fbench.storage.atomic import folder_lock
from l3fbench.storage.hashing import code_version, hash_file, hash_values
from l3fbench.storage.workspace import PathLike, Workspace, file_name
from l3fbench.wording import option_words


def run(
    experiment: PathLike | None = None,
    *,
    methods: Sequence[str] | None = None,
    datasets: Sequence[PathLike] | None = None,
    metrics: Sequence[str] | None = None,
    protocol: str | Sequence[str] | None = None,
    weights: Mapping[str, PathLike] | None = None,
    settings: Mapping[str, Any] | None = None,
    train_on: Sequence[PathLike] | None = None,
    budget: str | None = None,
    steps: int | None = None,
    seed: int | None = None,
    seeds: Sequence[int] | None = None,
    precision: str | None = None,
    device: str = "auto",
    jobs: int | None = None,
    scheduler: str | None = None,
    report: bool = True,
    out: PathLike | None = None,
    root: PathLike = ".",
) -> pd.DataFrame:
    """Benchmark methods on datasets, and return this run's rows of scores.csv.

    `experiment` is a TOML file or the name of a shipped one; the other arguments override it, and `methods`
    then picks among its rows. `weights` maps a method to a file, or to "authors".
    `settings` maps "method.name" to a value, or a bare "name" for every method that has it. `protocol` may
    list several, as in "5x5,+matched,+aligned". A method that fails has the reason in `status` and does
    not raise. The results folder is in the table's `attrs["folder"]`. With `seeds`, each network is trained
    and each function of yours is run once for each seed; reports show their mean and spread in one row.
    """
    # Resolve the names: rows, metrics, datasets and the results folder.
    workspace, workers = Workspace.at(root), Workers(jobs, scheduler, device)
    file = None if experiment is None else experiment_file(experiment)
    options = {"budget": budget, "steps": steps, "seed": seed, "seeds": seeds, "precision": precision}
    asked = load_experiment(file, methods, datasets=datasets, metrics=metrics, protocol=protocol, **options)
    asked = with_row_options(asked, weights or {}, settings or {}, name_list(train_on))
    typed = {"train_on": name_list(train_on), **options, "seeds": None if seeds is None else asked.seeds}
    folder = _results_folder(out, file, workspace)
    command_of = partial(_row_command, file, settings or {}, typed, workspace)
    rows = resolve_rows(asked, workspace, command_of, [row.method for row in read_run(folder).methods])
    asked_metrics = _metrics(asked.metrics, workspace)
    require_own_rows(folder, [row.name for row in rows], external=False)
    scored = datasets_to_score(asked.datasets, workspace)
    require_outside_captures(folder, workspace, scored)

    # Validate the datasets, the training data and any given weights.
    setups = [
        build_setup(each, workspace, shared_protocol(name, rows, each), asked_metrics, folder)
        for each in scored
        for name in protocol_names(asked.protocol)
    ]
    plan = plan_rows(rows, setups, asked)

    # Train, then restore and score, then report.
    return _evaluate_and_report(prepare_rows(plan, workers), workers, report=report)


def score(
    outputs: PathLike,
    *,
    dataset: PathLike | None = None,
    method: str | None = None,
    metrics: Sequence[str] | None = None,
    protocol: str | Sequence[str] | None = None,
    saved_by: str | None = None,
    jobs: int | None = None,
    report: bool = True,
    out: PathLike | None = None,
    root: PathLike = ".",
    **reading: Unpack[ReaderOptions],
) -> pd.DataFrame:
    """Score the restored light fields in the folder `outputs` as the row `method`; see `run` for the result.

    Missing or shuffled scenes, wrong view axes and a wrong window raise before anything is scored.
    If `outputs` is a release of results, all its rows are scored, by default under their own protocols and
    on the datasets that have their scenes.
    """
    workspace, workers = Workspace.at(root), Workers(jobs)
    options, metric_names = read_options(reading), name_list(metrics) or ()
    source = Path(outputs).expanduser().resolve()
    if (source / CHECKSUMS_NAME).exists() and read_run(source).is_release:
        if method is not None:
            raise UsageError("A release names its rows itself. Leave out --method.")
        folder = _results_folder(out or workspace.reports / f"{source.name}-scored", None, workspace)
        datasets = usable_datasets(source, workspace, dataset)
        require_outside_captures(folder, workspace, datasets)
        release = read_results(source)
        require_own_rows(folder, set(release.scores.method), external=True, release=source.name)
        plan = plan_scoring(release, datasets, workspace, protocol, _metrics(metric_names, workspace), folder)
        return _evaluate_and_report(plan, workers, report=report)
    if dataset is None or not (method and method.strip()):
        raise UsageError("Give --dataset, and a name for the row with --method. A release needs neither.")
    asked_metrics, folder = _metrics(metric_names, workspace), _results_folder(out, None, workspace)
    opened = open_dataset(dataset, workspace)
    require_outside_captures(folder, workspace, [opened])
    require_own_rows(folder, [method], external=True)
    words = option_words({"method": method, "saved_by": saved_by, **options.as_text()})
    command, plan = ("score", workspace.portable(Path(outputs)), *words), []
    for name in protocol_names(protocol):
        setup = build_setup(opened, workspace, name, asked_metrics, folder)
        found = open_outputs(source, opened, setup.protocol, options, saved_by)
        found.check()
        row = RowSpec(method, method, Method(method), command=command, outputs=found)
        plan.append((setup, [replace(row, inputs=row_inputs(row, setup))]))
    return _evaluate_and_report(plan, workers, report=report)


def _row_command(
    file: Path | None,
    settings: Mapping[str, Any],
    options: Mapping[str, object],
    workspace: Workspace,
    entry: MethodEntry,
    own_settings: Mapping[str, Any],
) -> list[str]:
    """Return the arguments of `run` that make one entry's row alone."""
    name = entry.name or entry.method
    own = {key: settings[key] for key in settings if key.rpartition(".")[0] == name or key in own_settings}
    chosen = {"methods": name, "set": own, "weights": {name: entry.weights} if entry.weights else None}
    words = option_words(chosen | dict(options), workspace.portable)
    return ["run", workspace.portable(file), *words] if file else ["run", *words]


def _metrics(names: Sequence[str], workspace: Workspace) -> list[Metric]:
    return list(dict.fromkeys(open_metric(name, workspace) for name in names))


def _results_folder(out: PathLike | None, experiment: Path | None, workspace: Workspace) -> Path:
    default = workspace.reports / file_name(experiment.stem) if experiment else workspace.default_results
    folder = default if out is None else Path(out).expanduser().resolve()
    require_results_folder(folder)
    return folder


def _evaluate_and_report(plan: Plan, workers: Workers, *, report: bool) -> pd.DataFrame:
    """Score, put what `align` and `audit` found beside the scores and, if `report`, make the report."""
    scores, folder, workspace = evaluate(plan, workers), plan[0][0].folder, plan[0][0].workspace
    with folder_lock(folder):
        for dataset in {setup.dataset.name: setup.dataset for setup, _ in plan}.values():
            keys = {scene.name: dataset.pair_key(scene) for scene in dataset.scenes()}
            for command, name in (("align", "alignment.csv"), ("audit", "statistics.csv")):
                table = workspace.output_folder(command, dataset.name) / name
                copy_curation_table(command, table, dataset.name, keys, folder)
    current, notices = current_results(read_results(folder), workspace)
    # A run with nothing to do leaves the report alone, if that was made from the same files and is intact.
    inputs = [*sorted(folder.glob("*.csv")), *folder.glob("report.json")]
    key = hash_values(
        str(folder), list(map(hash_file, inputs)), current.run.model_dump_json(), code_version()
    )
    if report and workspace.cache.load_value("reports", key) != _file_stamps(folder):
        from l3fbench.api.report import report as make_report  # matplotlib is slow to import

        make_report(folder, root=workspace.root)
        workspace.cache.save_value("reports", key, _file_stamps(folder))
    else:
        for notice in notices:
            log.warning(notice)
    return scores


def _file_stamps(folder: Path) -> str:
    """A hash of the sizes and times of a report's files and previews, and of the files that it quotes."""
    chosen = {}
    with suppress(OSError, ValueError):  # `report` names the fault of a damaged file
        chosen = json.loads((folder / "report.json").read_bytes())
    quoted = [folder / chosen[name] for name in ("quoted", "bib") if chosen.get(name)]
    inputs = {*folder.glob("*.csv"), *folder.glob("*.json")}
    files = [each for each in folder.rglob("[!.]*") if each not in inputs]
    return hash_values([stamp(str(each)) for each in sorted([*files, *quoted]) if not each.is_dir()])


def demo(*, steps: int = 80, jobs: int | None = None, root: PathLike = ".") -> pd.DataFrame:
    """Generate three synthetic datasets; audit, align, train, run and report. Returns the scores.

    Each network is trained three times, once for each level, so it gets fewer `steps` than the quick budget.
    """
    from l3fbench.api.alignment import align
    from l3fbench.api.curation import audit

    workspace = Workspace.at(root)
    log.info("Generating synthetic scenes at L3F's three levels of darkness.")
    names = [dataset.name for dataset in write_demo_datasets(workspace)]
    for name in names:
        log.info(f"Auditing and aligning {name}.")
        audit(name, root=root)
        align(name, root=root)
    methods, metrics = "gain,he,lime,lfmerge,sid,l3fnet", "psnr,ssim,niqe-fit,depth-mae,epi-ssim"
    options: dict[str, Any] = {"steps": steps, "jobs": jobs, "out": workspace.reports / "demo", "root": root}
    return run(methods=methods, datasets=names, metrics=metrics, protocol="5x5", **options)
