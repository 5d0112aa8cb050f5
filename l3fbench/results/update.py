"""Adding a run to a results folder, so that runs add up and no row outlives what it was measured on."""

import logging
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import pandas as pd

from l3fbench.errors import UsageError
from l3fbench.results import previews
from l3fbench.results.folder import (
    COSTS,
    DARKNESS,
    ROW_KEY,
    SCORES,
    SEED,
    SEED_KEY,
    VIEWS,
    Keys,
    Results,
    read_results,
    read_run,
    row_keys,
    without,
)
from l3fbench.results.inputs import USED_KINDS, first_change, input_name, of_kinds
from l3fbench.results.run_record import Conditions, MethodRecord, RunRecord
from l3fbench.storage.atomic import folder_lock
from l3fbench.storage.owned_files import amend_file
from l3fbench.storage.records import write_record
from l3fbench.storage.tables import read_csv, write_csv

log = logging.getLogger(__name__)

Item = TypeVar("Item")

_SCENE_KEY = ["dataset", "scene"]


def _replaced_seeds(old: RunRecord, new: RunRecord) -> Keys:
    """The `seed_key` of each earlier record that is not of the method that `new` has under its name."""
    rows, seeds = new.rows, {record.seed_key: [record] for record in new.methods}
    return {
        record.seed_key
        for record in old.methods
        if not all(map(record.can_share_row, seeds.get(record.seed_key) or rows.get(record.row_key, [])))
    }


def _conditions_key(record: Conditions) -> tuple[str, str, str | None, str | None]:
    return record.dataset, record.protocol, record.metric, record.scene


def _latest_of(old: Iterable[Item], new: Iterable[Item], key: Callable[[Item], Hashable]) -> tuple[Item, ...]:
    return tuple({key(item): item for item in (*old, *new)}.values())


def _merged_record(old: RunRecord, new: RunRecord, lost: Keys) -> RunRecord:
    """Add `new` to `old`. `lost` has each (dataset, protocol, scene) whose earlier scores were dropped."""

    def without_lost(row: MethodRecord) -> MethodRecord:
        gone = {input_name("scene", scene) for *group, scene in lost if group == [row.dataset, row.protocol]}
        inputs = row.inputs and {name: sha256 for name, sha256 in row.inputs.items() if name not in gone}
        return row.model_copy(update={"inputs": inputs})

    gone = _replaced_seeds(old, new) - {record.seed_key for record in new.methods}
    kept = [without_lost(record) for record in old.methods if record.seed_key not in gone]
    earlier = {_conditions_key(each): each for each in old.conditions}

    def with_earlier(now: Conditions) -> Conditions:
        """Scores that stay may know what this run did not find out, as when its methods all failed."""
        then = earlier.get(_conditions_key(now), now)
        inputs = (then.inputs if _same_conditions(then, now) else {}) | now.inputs
        blank_views = then.blank_views if now.blank_views is None else now.blank_views
        return now.model_copy(update={"inputs": inputs, "blank_views": blank_views})

    return RunRecord(
        environment=new.environment,
        datasets=_latest_of(old.datasets, new.datasets, lambda record: record.name),
        protocols=_latest_of(old.protocols, new.protocols, lambda record: record.name),
        metrics=_latest_of(old.metrics, new.metrics, lambda record: record.name),
        methods=_latest_of(kept, new.methods, lambda record: record.seed_key),
        conditions=_latest_of(old.conditions, map(with_earlier, new.conditions), _conditions_key),
        inputs=old.inputs | new.inputs,
        workspace_id=new.workspace_id,
    )


def _same_conditions(old: Conditions, new: Conditions) -> bool:
    same_code = first_change(of_kinds(old.inputs, *USED_KINDS), new.inputs) is None
    return old.sha256 == new.sha256 and same_code and new.blank_views in (None, old.blank_views or 0)


def _stale_keys(old: RunRecord, new: RunRecord) -> list[tuple[list[str], Keys]]:
    """Keys of the rows whose scene, method or conditions are no longer what they were measured on."""
    scenes = {dataset.name: dataset.scenes for dataset in new.datasets}
    conditions = {_conditions_key(each): each for each in new.conditions}
    changed_scenes: Keys = {
        (dataset.name, scene)
        for dataset in old.datasets
        for scene, content in dataset.scenes.items()
        if scenes.get(dataset.name, dataset.scenes).get(scene) != content
    }
    changed = [c for c in old.conditions if not _same_conditions(c, conditions.get(_conditions_key(c), c))]
    return [
        (_SCENE_KEY, changed_scenes),
        (SEED_KEY, _replaced_seeds(old, new)),
        (["dataset", "protocol", "metric"], {(c.dataset, c.protocol, c.metric) for c in changed}),
        (["dataset", "protocol", "scene"], {(c.dataset, c.protocol, c.scene) for c in changed}),
    ]


def write_tables(results: Results) -> None:
    tables = (results.views, results.costs, results.darkness, results.scores)
    for file, table in zip((VIEWS, COSTS, DARKNESS, SCORES), tables, strict=True):
        if file is VIEWS:
            table = table.astype({"row": int, "column": int})
        write_csv(results.folder / file.name, table)


def _join_lines(old: pd.DataFrame, new: pd.DataFrame, key: list[str], replaced: Keys) -> pd.DataFrame:
    """Replace lines of `old` by `new`, and sort them, so that the order of the work leaves no trace."""
    return pd.concat([without(old, key, replaced), new]).sort_values(key, kind="stable")


def _previews(scores: pd.DataFrame) -> Keys:
    return {
        (dataset, protocol, scene, previews.source_name(method, seed))
        for dataset, scene, method, protocol, seed in row_keys(scores, [*ROW_KEY, SEED])
    }


def require_own_rows(
    folder: Path, names: Collection[str], *, external: bool, release: str | None = None
) -> None:
    """Refuse to replace a row by one of the same name from elsewhere: a method, a program or a release."""
    for earlier in read_run(folder).methods:
        is_external = earlier.fidelity == "outside" or earlier.origin is not None
        if earlier.method in names and (is_external, earlier.origin) != (external, release):
            origin = "of another program's outputs" if is_external else "that l3fbench ran"
            origin = f"from the release {earlier.origin}" if earlier.origin else origin
            raise UsageError(
                f"{folder} has a row '{earlier.method}' {origin}. Choose another name, or --out."
            )


def add_results(new: Results) -> None:
    """Merge `new` into its folder.

    Stale rows go first, then run.json changes, then the new rows come. Wherever this is interrupted,
    run.json describes every row of the tables.
    """
    with folder_lock(new.folder):
        before = kept = read_results(new.folder)
        for columns, keys in _stale_keys(before.run, new.run):
            kept = kept.without(columns, keys)
        if len(kept.scores) < len(before.scores):
            write_tables(kept)
        scenes = ["dataset", "protocol", "scene"]
        lost = set(row_keys(before.scores, scenes)) - set(row_keys(kept.scores, scenes))
        write_record(new.folder / "run.json", _merged_record(before.run, new.run, lost))
        restored, darkness_key = [*ROW_KEY, SEED], [*_SCENE_KEY, "protocol"]
        scored = [*restored, "metric"]
        rescored = set(row_keys(new.scores, scored))
        merged = replace(
            kept,
            scores=_join_lines(kept.scores, new.scores, scored, rescored),
            views=_join_lines(kept.views, new.views, scored, rescored),
            costs=_join_lines(kept.costs, new.costs, restored, set(row_keys(new.costs, restored))),
            darkness=_join_lines(
                kept.darkness, new.darkness, darkness_key, set(row_keys(new.darkness, darkness_key))
            ),
        )
        write_tables(merged)
        gone = without(before.scores, scored, set(row_keys(merged.scores, scored)))
        for (method, seed), rows in gone.groupby(["method", SEED]):
            what = (", ".join(rows[column].unique()) for column in ("metric", "scene"))
            log.warning(
                "Dropped stale scores of {}: {} on {}.".format(previews.source_name(str(method), seed), *what)
            )
        for preview in _previews(before.scores) - _previews(merged.scores):
            previews.remove_preview(new.folder, *preview)


def copy_curation_table(
    command: str, source: Path, dataset: str, keys: Mapping[str, str], folder: Path
) -> None:
    """Copy into `folder` a dataset's rows of the table of `align` or `audit` that match its `keys`."""
    target = folder / source.name
    tables = [
        read_csv(path, text=["dataset", "scene", "content_key"], numbers=[]).assign(fresh=path == source)
        for path in dict.fromkeys((target, source))
        if path.exists()
    ]
    if not tables:
        return
    table = pd.concat(tables, ignore_index=True)
    own = table["dataset"] == dataset
    current = table["content_key"] == table["scene"].map(keys)
    kept = table[~own | (current & (table["fresh"] == source.exists()))]
    with amend_file(target, command):
        write_csv(target, kept.drop(columns="fresh").sort_values("dataset", kind="stable"))
