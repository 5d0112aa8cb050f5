"""The commands that audit, correct, align and release a dataset."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import typer

import l3fbench
from l3fbench.cli.options import (
    DATASET,
    OUT,
    READER_OPTIONS,
    REQUIRED,
    VIEW_ORDER_OPTIONS,
    argument,
    command,
    datasets_argument,
    option,
    switch,
)
from l3fbench.cli.printing import print_frame, say

if TYPE_CHECKING:
    from pandas import DataFrame

    from l3fbench.data.dataset import Dataset

_STATISTICS = {
    "dark_mean": ("dark mean", "{dark_mean:.4f}"),
    "dark_max": ("dark max", "{dark_max:.2f}"),
    "reference_mean": ("reference mean", "{reference_mean:.3f}"),
    "brightness_ratio": ("ratio", "{brightness_ratio:.1f}"),
    "noise_sigma": ("noise", "{noise_sigma:.4f}"),
}
_MOTION = {"tx": "{tx:z.3f}", "ty": "{ty:z.3f}", "theta": "{theta_deg:z.3f}"}
_MOTION_SIZE = {"|tx|": "{abs_tx:.3f}", "|ty|": "{abs_ty:.3f}", "|theta|": "{abs_theta_deg:.3f}"}
_ACCURACY = {
    "estimator": "{estimator}",
    "exposure": "{level}",
    "found": "{found} of {trials}",
    "ok": "{ok}",
    "median": "{median_px:.3f}",
    "worst": "{worst_px:.3f}",
    "ok but 0.5 px off": "{over_half_px}",
    "within 2 uncertainties": "{within_2_uncertainties}",
}

_SCENES = argument("scenes", "SCENE...", "The scenes' names.", list[str])
_REASON = option("--reason", "TEXT", "The reason, saved in the manifest.", default=REQUIRED)

_TAKES = {
    "take": "{scene}",
    "reference": "{reference}",
    "exposure": "{exposure}",
    "rank": "{rank}",
    "penalty": "{penalty:.2f}",
    "shift": "{shift_px:.2f}",
    "blur": "{blur_px:.2f}",
    "moved": "{moved_share:.1%}",
    "stops": "{exposure_stops:+.2f}",
}


@command(
    argument("target", "DATASET", "A dataset's name or folder, or one light field."),
    OUT,
    *READER_OPTIONS,
)
def audit(**arguments: Any) -> None:
    """Look for wrong pairs, train/test leakage, wrong view axes and other problems.

    Each finding comes with the command that fixes it. The exit status is 1 if any finding is an error.

    l3fbench audit L3F-100
    l3fbench audit shots/park.png --layout interleaved --grid 7x7
    """
    result = l3fbench.audit(**arguments)
    if measured := dict(each for name, each in _STATISTICS.items() if result.statistics[name].notna().any()):
        columns = {"scene": "{scene}", "split": "{split}"} | measured
        print_frame(result.name, result.statistics, columns, left=2)
    for row in result.findings.to_dict("records"):
        say(f"\n{row['severity']}: {row['scene']} ({row['check']})\n  {row['message']}")
    counts = result.findings["severity"].value_counts()
    tally = ", ".join(f"{severity}s: {counts.get(severity, 0)}" for severity in ("error", "warning", "note"))
    say(f"\n{tally.capitalize()}. Wrote {result.folder}")
    if not result.passed:
        raise typer.Exit(1)


@command(DATASET, switch("--choose", "Exclude all but the best take of each scene and exposure."), OUT)
def takes(**arguments: Any) -> None:
    """Rank the dark captures that share a reference by shift, blur, moved objects and exposure.

    l3fbench takes night
    l3fbench takes night --choose
    """
    table = l3fbench.takes(**arguments)
    print_frame("Takes, best first. Shift and blur are in pixels.", table, _TAKES, left=3)
    say(f"\n{table['included'].sum()} of {len(table)} takes are included. Wrote {table.attrs['folder']}")


def _print_split_sizes(dataset: "Dataset") -> None:
    every = dataset.manifest.scenes
    excluded = len({scene.take_group for scene in every}) - dataset.scene_count()
    takes = f" {len(dataset.scenes())} of {len(every)} takes are in use." * any(s.take_of for s in every)
    validation = f"{count} validation, " if (count := dataset.scene_count("val")) else ""
    say(
        f"{dataset.name} has {dataset.scene_count('train')} training, {validation}"
        f"{dataset.scene_count('test')} test and {excluded} excluded scenes.{takes} "
        f"Decisions are in {dataset.folder / 'manifest.json'}"
    )


@command(DATASET, _SCENES, _REASON)
def exclude(**arguments: Any) -> None:
    """Exclude scenes from training, scoring and alignment.

    l3fbench exclude night park gate --reason "a car drove through"
    """
    _print_split_sizes(l3fbench.exclude(**arguments))


@command(DATASET, _SCENES, _REASON)
def include(**arguments: Any) -> None:
    """Include scenes that were excluded.

    l3fbench include night gate --reason "the car is in both shots"
    """
    _print_split_sizes(l3fbench.include(**arguments))


@command(
    datasets_argument("dataset"),
    argument("to", "SPLIT", "train, val or test."),
    _REASON,
    argument("scenes", "[SCENE...]", "As the first dataset that has them names them.", list[str], None),
    option("--share", "F", "Instead of names: draw this share of the scenes.", float),
    option("--seed", "N", "Seed for the draw. Default: 0.", int),
)
def split(**arguments: Any) -> None:
    """Move scenes to the training, the validation or the test split.

    l3fbench split night train park --reason "same bench as a training scene"
    l3fbench split night-20,night-100 test --share 0.3 --reason "drawn before any training"
    """
    for each in cast("list[Dataset]", l3fbench.split(**arguments)):
        _print_split_sizes(each)


@command(
    DATASET,
    _REASON,
    argument("scenes", "[SCENE...]", "Default: all.", list[str], None, parse=lambda names: names or None),
    *VIEW_ORDER_OPTIONS,
)
def orient(**arguments: Any) -> None:
    """Correct the order of views, in dark captures and references alike.

    The flags apply to the stored order and replace any earlier correction. Give no flag to undo it.

    l3fbench orient night --transpose --reason "our decoder writes columns first"
    l3fbench orient night park --flip-rows --reason "the gantry ran upwards"
    """
    _print_split_sizes(l3fbench.orient(**arguments))


@command(
    DATASET,
    argument("scene", "SCENE", "The scene, named after its reference."),
    option("--dark", "FILE", "Its correct dark capture.", Path, default=REQUIRED),
    _REASON,
)
def pair(**arguments: Any) -> None:
    """Fix a wrong pair by swapping the dark captures of two scenes.

    l3fbench pair night park --dark shots/low/gate.png --reason "named the wrong way round"
    """
    _print_split_sizes(l3fbench.pair(**arguments))


@command(
    DATASET,
    argument("scenes", "[SCENE...]", "The scenes' names.", list[str], default=None),
    _REASON,
    option("--copy-of", "ID", "A training scene from elsewhere, as a refusal names it."),
    option("--published-as", "LEVEL", "The level of L3F that the dataset is, such as L3F-100."),
)
def confirm(**arguments: Any) -> None:
    """Accept an unverified pair, a test scene that training has seen, or a dataset as L3F.

    l3fbench confirm night wall --reason "featureless, but shot seconds apart"
    l3fbench confirm LOL 22 --reason "the public split has it on both sides"
    l3fbench confirm copy --published-as L3F-100 --reason "from the authors' link"
    """
    _print_split_sizes(l3fbench.confirm(**arguments))


def _print_scenes(rows: "DataFrame", *, takes: bool) -> None:
    from pandas import concat

    columns = {"take" if takes else "scene": "{scene}", "estimator": "{estimator}", "status": "{status}"}
    columns |= _MOTION | {"+/-": "{uncertainty_px:.3f}"}
    lines = rows.assign(status=rows["status"].where(rows["flag"] == "", rows["status"] + " *"))
    if rows["planted_tx"].notna().any():
        columns["error"] = "{error_px:.3f}"
        truths = rows.drop_duplicates("scene", keep="last").filter(regex="^(scene$|planted_)")
        truths.columns = truths.columns.str.removeprefix("planted_")
        lines = concat([lines, truths.assign(estimator="(planted)", status="")]).sort_index(kind="stable")
    name = rows["dataset"].iloc[0] + (" (synthetic)" if rows["synthetic"].any() else "")
    title = f"{name}: dark to reference in the central view, in pixels and degrees"
    print_frame(title, lines, columns, left=3)
    if flagged := ", ".join(rows.loc[rows["flag"] != "", "scene"].unique()):
        say(f"* The estimators differ by over half a pixel. Check on the page: {flagged}.")


def _print_means(title: str, counted: str, means: "DataFrame") -> None:
    columns = {"estimator": "{estimator}", counted: "{measured} of {total}"}
    print_frame(title, means, columns | _MOTION | _MOTION_SIZE)


@command(
    DATASET,
    option("--views", "centre|all", "The central view, or each of the central 9x9.", default="centre"),
    option("--points", "FILE", "A CSV saved from the inspection page.", Path),
    option("--export", "NAME", "Write a new dataset with the references aligned."),
    OUT,
)
def align(**arguments: Any) -> None:
    """Measure the misalignment of each dark capture from its reference.

    `sift` is the L3Fnet paper's procedure. `dense` pools many views and is far more accurate in the dark.

    l3fbench align datasets/L3F-100
    l3fbench align L3F-100 --views all
    l3fbench align L3F-100 --points points.csv
    l3fbench align L3F-100 --export L3F-100-aligned
    """
    from l3fbench.alignment.table import central_rows, column_or_scene, has_take_rows, mean_motions

    table = l3fbench.align(**arguments)
    central = central_rows(table)
    _print_scenes(central.assign(scene=column_or_scene(central, "paper_name")), takes=has_take_rows(table))
    takes = ", each with its takes averaged" * has_take_rows(table)
    _print_means(f"Mean over the scenes whose status is ok{takes}", "scenes", mean_motions(central))
    if len(table) > len(central):
        _print_means("Mean over all views whose status is ok", "views", mean_motions(table))


@command(
    argument("sources", "SOURCE...", "Well-lit light fields.", list[Path]),
    option("--trials", "N", "Total number of known motions to test.", int, default=63),
    option("--seed", "N", "Seed for the motions and the noise.", int, default=0),
    OUT,
    *READER_OPTIONS,
)
def align_accuracy(sources: list[Path], **arguments: Any) -> None:
    """Measure the errors of `align` on your own scenes, with known shifts at L3F's exposure levels.

    l3fbench align-accuracy datasets/L3F-dataset/jpeg/test/1/*
    l3fbench align-accuracy scene.png --layout interleaved --grid 7x7 --trials 18
    """
    from l3fbench.alignment.accuracy import summarise_accuracy

    table = l3fbench.align_accuracy(*sources, **arguments)
    title = (
        "Errors on planted motions under synthetic darkening, in pixels, over the trials that found a motion"
    )
    print_frame(title, summarise_accuracy(table), _ACCURACY, left=2)


@command(
    datasets_argument("datasets"),
    argument("out", "OUT", "A new folder.", Path),
    option("--licence --license", "TEXT|FILE", "Such as CC-BY-4.0."),
    option("--citation", "TEXT|FILE", "How to cite the data."),
    option("--description", "TEXT|FILE", "The camera, the scenes and the purpose."),
    option("--creator", "NAME", "Who made the data."),
    option("--url", "URL", "The data's home page."),
    switch("--keep-metadata", "Publish captures that hold names, places or paths."),
    switch("--models", "With a results folder: add the weights and your methods' files."),
)
def release(**arguments: Any) -> None:
    """Write datasets, or results with their outputs, as a self-contained folder that others can verify.

    Datasets get a datasheet, checksums and Croissant metadata.

    l3fbench release reports/results paper-v1 --models
    l3fbench release night-20,night-100 night-v1 --licence CC-BY-4.0 --citation paper.bib
    """
    say(f"Wrote {l3fbench.release(**arguments)}. Read its README.md before you publish it.")


@command(argument("folder", "OUT", "A release, or a copy of one.", Path))
def verify(folder: Path, root: Path) -> None:
    """Check a release's checksums, and rescore its results on the datasets that the workspace has.

    The exit status is 1 if anything differs, or if a score on such a dataset cannot be confirmed.

    l3fbench verify night-v1
    """
    result = l3fbench.verify(folder, root=root)
    differences = {"missing": result.missing, "changed": result.changed, "extra": result.extra}
    differences |= {"differing": [*result.differing], "unconfirmed": [*result.unconfirmed]}
    for kind, names in (*differences.items(), ("not checked", result.unchecked)):
        for name in names:
            say(f"{kind}: {name}")
    if not result.passed:
        tally = ", ".join(f"{len(names)} {kind}" for kind, names in differences.items() if names)
        say(f"{folder}, a release of {result.listed} files, does not pass: {tally}.")
        raise typer.Exit(1)
    say(f"All {result.listed} files of {folder} are as released.")
    if result.rescored:
        say(f"{result.rescored} scores were computed again, and agree.")
    if skipped := result.stated - result.rescored:
        say(f"NOT VERIFIED: {skipped} of its {result.stated} scores. Only their dataset can show them true.")
