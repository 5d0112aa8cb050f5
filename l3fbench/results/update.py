"""Adding a run to a results folder, so that runs add up and no row outlives what it was measured on."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from pathlib import Path
from typing import TypeVar

import pandas as pd

from l3fbench.progress import log
from l3fbench.results import previews
from l3fbench.results.folder import ROW_KEY, SEED, SEED_KEY, Keys, Results, read_results, row_keys, without
from l3fbench.results.inputs import USED_KINDS, first_change, input_name, of_kinds
from l3fbench.results.run_record import Conditions, MethodRecord, RunRecord
from l3fbench.storage.atomic import folder_lock
from l3fbench.storage.owned_files import amend_file
from l3fbench.storage.records import write_record
from l3fbench.storage.tables import read_csv, write_csv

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
    earlier = {each.key: each for each in old.conditions}

    def with_earlier(now: Conditions) -> Conditions:
        """Scores that stay may know what this run did not find out, as when its methods all failed."""
        then = earlier.get(now.key, now)
        inputs = (then.inputs if _same_conditions(then, now) else {}) | now.inputs
        blank_views = then.blank_views if now.blank_views is None else now.blank_views
        return now.model_copy(update={"inputs": inputs, "blank_views": blank_views})

    return RunRecord(
        environment=new.environment,
        datasets=_latest_of(old.datasets, new.datasets, lambda record: record.name),
        protocols=_latest_of(old.protocols, new.protocols, lambda record: record.name),
        metrics=_latest_of(old.metrics, new.metrics, lambda record: record.name),
        methods=_latest_of(kept, new.methods, lambda record: record.seed_key),
        conditions=_latest_of(old.conditions, map(with_earlier, new.conditions), lambda record: record.key),
        inputs=old.inputs | new.inputs,
        workspace_id=new.workspace_id,
    )


def _same_conditions(old: Conditions, new: Conditions) -> bool:
    same_code = first_change(of_kinds(old.inputs, *USED_KINDS), new.inputs) is None
    return old.sha256 == new.sha256 and same_code and new.blank_views in (None, old.blank_views or 0)


def _stale_keys(old: RunRecord, new: RunRecord) -> list[tuple[list[str], Keys]]:
    """Keys of the rows whose scene, method or conditions are no longer what they were measured on."""
    scenes = {dataset.name: dataset.scenes for dataset in new.datasets}
    conditions = {each.key: each for each in new.conditions}
    changed_scenes: Keys = {
        (dataset.name, scene)
        for dataset in old.datasets
        for scene, content in dataset.scenes.items()
        if scenes.get(dataset.name, dataset.scenes).get(scene) != content
    }
    changed = [c for c in old.conditions if not _same_conditions(c, conditions.get(c.key, c))]
    return [
        (_SCENE_KEY, changed_scenes),
        (SEED_KEY, _replaced_seeds(old, new)),
        (["dataset", "protocol", "metric"], {(c.dataset, c.protocol, c.metric) for c in changed}),
        (["dataset", "protocol", "scene"], {(c.dataset, c.protocol, c.scene) for c in changed}),
    ]


def _join_lines(old: pd.DataFrame, new: pd.DataFrame, key: list[str], renewed: pd.DataFrame) -> pd.DataFrame:
    """Replace the lines of `old` that `renewed` has by `new`. Sorting hides the order of the work."""
    return pd.concat([without(old, key, set(row_keys(renewed, key))), new]).sort_values(key, kind="stable")


def _previews(scores: pd.DataFrame) -> Keys:
    return {
        (dataset, protocol, scene, previews.source_name(method, seed))
        for dataset, scene, method, protocol, seed in row_keys(scores, [*ROW_KEY, SEED])
    }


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
            kept.write_tables()
        scenes = ["dataset", "protocol", "scene"]
        lost = set(row_keys(before.scores, scenes)) - set(row_keys(kept.scores, scenes))
        write_record(new.folder / "run.json", _merged_record(before.run, new.run, lost))
        scored = [*ROW_KEY, SEED, "metric"]
        line_keys = scored, scored, [*ROW_KEY, SEED], [*_SCENE_KEY, "protocol"]
        # A new score replaces the earlier one's views, even if it has none itself.
        renewed = new.scores, new.scores, new.costs, new.darkness
        merged = Results(new.folder, kept.run, *map(_join_lines, kept.tables, new.tables, line_keys, renewed))
        merged.write_tables()
        gone = without(before.scores, scored, set(row_keys(merged.scores, scored)))
        for (method, seed), rows in gone.groupby(["method", SEED]):
            metrics, names = (", ".join(rows[column].unique()) for column in ("metric", "scene"))
            source = previews.source_name(str(method), seed)
            log.warning(f"Dropped stale scores of {source}: {metrics} on {names}.")
        for preview in _previews(before.scores) - _previews(merged.scores):
            previews.preview_path(new.folder, *preview).unlink(missing_ok=True)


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
