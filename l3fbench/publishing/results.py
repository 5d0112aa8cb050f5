"""Writing a release of results, and checking one."""

import math
import shlex
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from l3fbench.benchmark.protocols import choose_protocol
from l3fbench.benchmark.recovery import stored_outputs
from l3fbench.benchmark.released_outputs import outputs_folder, pixels_hash, write_output
from l3fbench.benchmark.rescoring import rescore, usable_datasets
from l3fbench.benchmark.setup import EvalSetup
from l3fbench.benchmark.staleness import current_results, datasets_of
from l3fbench.errors import L3FBenchError
from l3fbench.progress import log, track
from l3fbench.publishing.checksums import Verification, verify_checksums, write_checksums
from l3fbench.publishing.contents import Credits
from l3fbench.publishing.datasheet import credits_text
from l3fbench.publishing.models import copy_models
from l3fbench.publishing.privacy import Privacy
from l3fbench.reporting.choices import Choices
from l3fbench.reporting.load import ALIGNMENT, STATISTICS, ReportInput, load_folder, with_default_records
from l3fbench.reporting.report import AMPLIFICATION, Report
from l3fbench.reporting.tables.plain import escape_markdown, to_markdown
from l3fbench.reporting.tables.scores import metrics_table
from l3fbench.results.folder import SEED_KEY, Results, read_results, require_no_links_out, row_keys
from l3fbench.results.previews import preview_path, source_name
from l3fbench.results.run_record import RunRecord
from l3fbench.storage.atomic import atomic_folder, write_bytes, write_text
from l3fbench.storage.records import write_record
from l3fbench.storage.workspace import Workspace
from l3fbench.wording import listed

# By dataset and protocol.
Setups = dict[tuple[str, str], EvalSetup]

_ROW = SEED_KEY[:3]
_SUMMARY = "Low-light light-field restoration: results that you can check and build on."
_README = """# {name}

{credits}

## Results

{tables}
## Protocols

{protocols}

## Check and compare

Run these in a workspace whose `datasets/` has the data, which is not included. They run no method, and no
code from this folder.

```text
l3fbench verify {quoted}
l3fbench score {quoted} --metrics psnr,ssim,ms-ssim --out reports/rescored
l3fbench report {quoted} reports/results
```

The first scores every output again, the second adds metrics, and the third sets these rows beside your own.

`outputs/DATASET/METHOD/` has the scored views of each scene, side by side and row by row in one image.
`scores.csv` has each scene's scores, and `run.json` what each row was made from.
{models}"""
_MODELS = """
## Models

Copy the contents of `models/` into your workspace, and run these there. They do run the authors' code.

```text
{}
```
"""


def _complete_part(results: Results) -> Results:
    """The results without what has no mean, and without rows that have no outputs of this workspace."""
    rows, scenes = results.run.rows, {each.name: each.scenes for each in results.run.datasets}
    foreign = {key for key, own in rows.items() if any(each.origin or not each.inputs for each in own)}
    counts = Counter(row_keys(results.scores.dropna(subset="value"), [*_ROW, "metric"]))
    scored = set(row_keys(results.scores, [*_ROW, "metric"]))
    gaps = {key for key in scored if counts[key] < len(rows[key[:3]]) * len(scenes[key[0]])}
    kept = results.without([*_ROW, "metric"], gaps)
    unusable = foreign | (rows.keys() - set(row_keys(kept.scores, _ROW)))
    if left_out := sorted(unusable) + sorted(gap for gap in gaps if gap[:3] not in unusable):
        what = listed(map(", ".join, left_out), separator="; ")
        log.warning(f"Left out, as typed by hand, from another release or lacking a scene's score: {what}.")
    return kept.without(_ROW, unusable)


def _public_copy(results: Results, setups: Setups, privacy: Privacy) -> Results:
    """The results as they are released. The records stay in their order, and name their outputs."""
    run, rows, names, hide = results.run, [], dict[str, str](), privacy.redacted
    folders: dict[tuple[str, str], dict[object, str]] = {}
    for row in run.methods:
        # Rows whose names differ only in a path must stay apart.
        name = hide(row.method)
        name = names.setdefault(row.method, f"{name} {len(names) + 1}" if name in names.values() else name)
        # Protocols that differ only in how they score share their outputs.
        source, protocol = source_name(name, row.seed), setups[row.row_key[:2]].protocol
        own = folders.setdefault((row.dataset, source), {})
        cut = row.fingerprint, protocol.views, protocol.bounds, protocol.truncate_to_8_bits
        outputs = own.setdefault(cut, f"{source} {protocol.name}" if own else source)
        rows.append(hide(row.model_dump(mode="json")) | {"method": name, "outputs": outputs})
    pixels = {
        name: {scene.name: pixels_hash(setup.dataset, scene) for scene in setup.scenes}
        for (name, _), setup in setups.items()
    }
    public = hide(run.model_dump(mode="json", exclude={"methods", "inputs", "workspace_id"}))
    datasets = [each for each in public["datasets"] if each["name"] in pixels]
    public["datasets"] = [each | {"folder": None, "pixels": pixels[each["name"]]} for each in datasets]
    places = results.scores[["dataset", "protocol", "scene"]].drop_duplicates()
    renamed = {"method": names, "metric": {each.name: hide(each.name) for each in run.metrics}}
    record = run.model_validate(public | {"methods": rows, "is_release": True})
    return Results(results.folder, record, *(each.merge(places).replace(renamed) for each in results.tables))


def _bytes(setup: EvalSetup) -> int:
    """The size of one row's outputs, in 8 or 16 bits."""
    pixels = sum(map(math.prod, setup.scored_sizes)) * math.prod(setup.protocol.views)
    return pixels * (3 if setup.protocol.truncate_to_8_bits else 6)


def _write_outputs(release: Results, stored: RunRecord, setups: Setups, workspace: Workspace) -> None:
    """Write each row's outputs with the fewest bits that give its scores back, and its previews."""
    datasets, pending = [each.dataset for each in setups.values()], set(release.run.rows)
    pairs = list(zip(release.run.methods, stored.methods, strict=True))
    # Only a row's PSNR can show that 12 bits are enough.
    has_psnr = pending == set(row_keys(release.scores[release.scores.metric == "psnr"], _ROW))
    with TemporaryDirectory(dir=release.folder.parent) as scratch:
        for bits in (12, 16, 32) if has_psnr else (16, 32):
            due = {outputs_folder(release.folder, row): own for row, own in pairs if row.row_key in pending}
            for folder, own in track(list(due.items()), "Writing outputs"):
                shutil.rmtree(folder, ignore_errors=True)
                for name, views in stored_outputs(own, setups[own.row_key[:2]]):
                    write_output(folder, name, views, bits)
            # Half the tolerance leaves room for another machine's last digits.
            rows = release.without(_ROW, release.run.rows.keys() - pending)
            outcome = rescore(rows, datasets, workspace, Path(scratch), share=0.5)
            if not (pending := set(outcome.differing)):
                break
        else:
            raise L3FBenchError(
                f"Nothing was released: {listed(outcome.differing.values(), separator='; ')}. Was a score "
                "edited? If the method does not repeat itself, run it into a new folder, and release that."
            )
        for row, _ in pairs:
            for scene in setups[row.row_key[:2]].scenes:
                place = row.dataset, row.protocol, scene.name, source_name(row.method, row.seed)
                if (preview := preview_path(Path(scratch), *place)).exists():
                    write_bytes(preview_path(release.folder, *place), preview.read_bytes())


def _tables(results: Results) -> str:
    source = ReportInput(with_default_records(results), ALIGNMENT.of([]), STATISTICS.of([]))
    return "\n".join(map(to_markdown, filter(None, map(metrics_table, Report(source, Choices()).groups))))


def write_release(
    source: Path, default: Workspace, folder: Path, credits: Credits, *, models: bool, keep_paths: bool
) -> None:
    """Release the current rows of the results folder `source` into the new `folder`."""
    results, notices = current_results(load_folder(source).results, default)
    for notice in notices:
        log.warning(notice)
    results = _complete_part(with_default_records(results))
    workspace, datasets = datasets_of(results, default)
    if not results.run.methods:
        raise L3FBenchError(f"{results.folder} has no row to release.")
    setups = Setups()
    for row in results.run.methods:
        if (dataset := datasets.get(row.dataset)) is None:
            raise L3FBenchError(f"The workspace lacks {row.dataset}. Name the right one with --root.")
        protocol = choose_protocol(row.protocol, dataset.grid, dataset.name)
        setups[row.row_key[:2]] = EvalSetup(dataset, protocol, (), results.folder, workspace)
    privacy = Privacy(workspace, list(datasets.values()), relative=True)
    release = _public_copy(results, setups, privacy)
    sizes = {(row.dataset, row.outputs): _bytes(setups[row.row_key[:2]]) for row in release.run.methods}
    log.info(f"The outputs to release take {sum(sizes.values()) / 1e6:,.1f} MB before compression.")
    with atomic_folder(folder) as staging:
        release, commands = replace(release, folder=staging), list[str]()
        if models:
            release, commands = copy_models(release, results.run, privacy, keep_paths=keep_paths)
        _write_outputs(release, results.run, setups, workspace)
        release.write_tables()
        write_record(staging / "run.json", release.run)
        used = {setup.protocol.name: setup.protocol.description for setup in setups.values()}
        readme = _README.format(
            name=escape_markdown(folder.name),
            quoted=shlex.quote(folder.name),
            credits=credits_text(credits, _SUMMARY),
            tables=_tables(read_results(staging)),
            protocols="\n".join(f"- `{name}`: {text}" for name, text in used.items()),
            models=_MODELS.format("\n".join(commands)) * models,
        )
        write_text(staging / "README.md", readme)
        write_checksums(staging)


def verify_results(folder: Path, workspace: Workspace) -> Verification:
    """Compare a release of results with its checksums, and its numbers with those that its outputs give."""
    require_no_links_out(folder)
    checked = verify_checksums(folder)
    if checked.missing or any(name.startswith("outputs/") for name in checked.changed):
        return replace(checked, unchecked=["the scores: files are missing or damaged"])
    # The lines are cleaned as for a report, so that what a table would show is what is checked.
    release, unchecked = with_default_records(read_results(folder)), []
    try:
        datasets = usable_datasets(folder, workspace)
    except L3FBenchError as error:
        datasets, unchecked = [], [f"the scores: {error}"]
    # A network reports this of itself, so no output can confirm it.
    reported = {(each.name,) for each in release.run.metrics if each.label.lower() == AMPLIFICATION}
    scored = release.without(["metric"], reported)
    with TemporaryDirectory(prefix="l3fbench-") as scratch:
        outcome = rescore(scored, datasets, workspace, Path(scratch))
    differing, readme = list(outcome.differing.values()), folder / "README.md"
    if not readme.exists() or _tables(release) not in readme.read_text("utf-8", "replace"):
        differing.append("the tables of README.md are not those that this l3fbench makes of scores.csv")
    unchecked += outcome.unchecked
    unchecked += ["costs and amplifications, and that the methods made these outputs: no method was run"]
    return replace(
        checked,
        stated=len(scored.scores),
        rescored=outcome.rescored,
        differing=differing,
        unconfirmed=outcome.unconfirmed,
        unchecked=unchecked,
    )
