"""Mean scores over scenes and seeds. A mean is given only if every seed has a value on every test scene."""

import math
from collections import defaultdict
from itertools import product

import pandas as pd

from l3fbench.reporting.load import seeds_of, with_default_records
from l3fbench.reporting.notation import marks_in_words
from l3fbench.reporting.statistics import estimate, mean_of_takes
from l3fbench.results.folder import OK, Results

_NAMES = ("dataset", "protocol", "method", "label", "metric")
_NUMBERS = ("mean", "low", "high", "scenes")
_ABOUT = ("status", "marks", "seeds", "seed_std")


def summarise(results: Results, *, intervals: bool = True) -> pd.DataFrame:
    """One row per dataset, protocol, method and metric, in the order of run.json.

    `mean` is NaN unless every test scene has a value; `status` then gives the first reason. `low` and `high`
    bound the 95% interval over scenes, `scenes` counts those with a value, and `marks` lists the caveats.
    The takes of one reference are averaged first, and count as one scene.
    A method with several `seeds` needs a value under each. Its interval then covers seeds too, and `seed_std`
    is the standard deviation of their means. `intervals=False` leaves the bounds NaN, and spares SciPy.
    """
    results = with_default_records(results)
    datasets = {record.name: record for record in results.run.datasets}
    scored: dict[tuple[str, ...], dict[tuple[str, str], tuple[float, str]]] = defaultdict(dict)
    for dataset_name, scene, name, protocol, metric_name, value, status, seed in results.scores.to_numpy():
        scored[dataset_name, protocol, name, metric_name][seed, scene] = value, status
    lines = results.scores.groupby(["dataset", "protocol", "method"])
    rows = []
    for key, records in results.run.rows.items():
        dataset, seeds = datasets[key[0]], seeds_of(lines.get_group(key))
        for metric in results.run.metrics:
            if not (found := scored.get((*key, metric.name))):
                continue
            cells = {at: found.get(at, (math.nan, "not run")) for at in product(seeds, dataset.scenes)}
            reasons = [
                (scene, f"{status} (seed {seed})" if len(seeds) > 1 else status)
                for (seed, scene), (_, status) in cells.items()
                if status != OK
            ]
            by_seed = [[cells[seed, scene][0] for scene in dataset.scenes] for seed in seeds]
            count, lacking = dataset.scene_count, len({dataset.take_group(scene) for scene, _ in reasons})
            overall = estimate([mean_of_takes(each, dataset.take_groups) for each in by_seed])
            status = f"{lacking} of {count} scenes lack a value: {reasons[0][1]}" if reasons else OK
            low, high = overall.interval() if intervals else (math.nan, math.nan)
            numbers = overall.mean, low, high, count - lacking
            about = status, marks_in_words(records, dataset), len(seeds), overall.seed_spread
            rows.append((*key, records[0].label, metric.name, *numbers, *about))
    table = pd.DataFrame(rows, columns=[*_NAMES, *_NUMBERS, *_ABOUT])
    return table.astype(dict.fromkeys(("mean", "low", "high", "seed_std"), float))
