"""The commands that audit, correct and align a dataset."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import l3fbench
from l3fbench.cli.options import (
    HERE,
    READER_OPTIONS,
    VIEW_ORDER_OPTIONS,
    DatasetArgument,
    DatasetsArgument,
    Out,
    Root,
    shared_options,
)
from l3fbench.cli.printing import print_table, say

if TYPE_CHECKING:
    from pandas import DataFrame

    from l3fbench.data.dataset import Dataset

_STATISTICS = {
    "dark_mean": ("dark mean", ".4f"),
    "dark_max": ("dark max", ".2f"),
    "reference_mean": ("reference mean", ".3f"),
    "brightness_ratio": ("ratio", ".1f"),
    "noise_sigma": ("noise", ".4f"),
}

Scenes = Annotated[list[str], typer.Argument(metavar="SCENE...", help="The scenes' names.")]
Reason = Annotated[str, typer.Option("--reason", metavar="TEXT", help="The reason, saved in the manifest.")]
_MOTION = ("tx", "ty", "theta_deg")


@shared_options(READER_OPTIONS)
def audit(
    context: typer.Context,
    target: Annotated[
        str, typer.Argument(metavar="DATASET", help="A dataset's name or folder, or one light field.")
    ],
    out: Out = None,
    root: Root = HERE,
) -> None:
    """Look for wrong pairs, train/test leakage, wrong view axes and other problems.

    Each finding comes with the command that fixes it. The exit status is 1 if any finding is an error.

    \b
    Examples:
      l3fbench audit L3F-100
      l3fbench audit shots/park.png --layout interleaved --grid 7x7
    """

    result = l3fbench.audit(**context.params)
    measured = [column for column in _STATISTICS if result.statistics[column].notna().any()]
    if measured:
        rows = [
            (
                row["scene"],
                row["split"],
                *(format(row[column], _STATISTICS[column][1]) for column in measured),
            )
            for row in result.statistics.to_dict("records")
        ]
        print_table(
            result.name, ("scene", "split", *(_STATISTICS[each][0] for each in measured)), rows, left=2
        )
    for row in result.findings.to_dict("records"):
        say(f"\n{row['severity']}: {row['scene']} ({row['check']})\n  {row['message']}")
    counts = result.findings["severity"].value_counts()
    tally = ", ".join(f"{severity}s: {counts.get(severity, 0)}" for severity in ("error", "warning", "note"))
    say(f"\n{tally.capitalize()}. Wrote {result.folder}")
    if not result.passed:
        raise typer.Exit(1)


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


def exclude(
    context: typer.Context, dataset: DatasetArgument, scenes: Scenes, reason: Reason, root: Root = HERE
) -> None:
    """Exclude scenes from training, scoring and alignment.

    \b
    Example:
      l3fbench exclude night park gate --reason "a car drove through"
    """

    _print_split_sizes(l3fbench.exclude(**context.params))


def include(
    context: typer.Context, dataset: DatasetArgument, scenes: Scenes, reason: Reason, root: Root = HERE
) -> None:
    """Include scenes that were excluded.

    \b
    Example:
      l3fbench include night gate --reason "the car is in both shots"
    """

    _print_split_sizes(l3fbench.include(**context.params))


def split(
    context: typer.Context,
    dataset: DatasetsArgument,
    to: Annotated[str, typer.Argument(metavar="SPLIT", help="train, val or test.")],
    reason: Reason,
    scenes: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SCENE...]", help="As the first dataset that has them names them."),
    ] = None,
    share: Annotated[
        float | None, typer.Option(metavar="F", help="Instead of names: draw this share of the scenes.")
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Seed for the draw. Default: 0.")] = None,
    root: Root = HERE,
) -> None:
    """Move scenes to the training, the validation or the test split.

    \b
    Examples:
      l3fbench split night train park --reason "same bench as a training scene"
      l3fbench split night-20,night-100 test --share 0.3 --reason "drawn before any training"
    """

    for each in l3fbench.split(**context.params):
        _print_split_sizes(each)


@shared_options(VIEW_ORDER_OPTIONS)
def orient(
    context: typer.Context,
    dataset: DatasetArgument,
    reason: Reason,
    scenes: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SCENE...]", help="Default: all.", callback=lambda names: names or None),
    ] = None,
    root: Root = HERE,
) -> None:
    """Correct the order of views, in dark captures and references alike.

    The flags apply to the stored order and replace any earlier correction. Give no flag to undo it.

    \b
    Examples:
      l3fbench orient night --transpose --reason "our decoder writes columns first"
      l3fbench orient night park --flip-rows --reason "the gantry ran upwards"
    """

    _print_split_sizes(l3fbench.orient(**context.params))


def pair(
    context: typer.Context,
    dataset: DatasetArgument,
    scene: Annotated[str, typer.Argument(metavar="SCENE", help="The scene, named after its reference.")],
    dark: Annotated[Path, typer.Option("--dark", metavar="FILE", help="Its correct dark capture.")],
    reason: Reason,
    root: Root = HERE,
) -> None:
    """Fix a wrong pair by swapping the dark captures of two scenes.

    \b
    Example:
      l3fbench pair night park --dark shots/low/gate.png --reason "named the wrong way round"
    """

    _print_split_sizes(l3fbench.pair(**context.params))


def confirm(
    context: typer.Context,
    dataset: DatasetArgument,
    scenes: Scenes,
    reason: Reason,
    copy_of: Annotated[
        str | None, typer.Option(metavar="ID", help="A training scene from elsewhere, as a refusal names it.")
    ] = None,
    root: Root = HERE,
) -> None:
    """Accept a pair that the audit cannot verify, or a test scene that training has seen.

    \b
    Examples:
      l3fbench confirm night wall --reason "featureless, but shot seconds apart"
      l3fbench confirm LOL 22 --reason "the public split has it on both sides"
    """

    _print_split_sizes(l3fbench.confirm(**context.params))


def _format_numbers(row: dict[Any, Any], *names: str) -> list[str]:
    return ["-" if math.isnan(row[name]) else f"{row[name]:z.3f}" for name in names]


def _print_scenes(rows: "DataFrame", *, takes: bool) -> None:
    planted = rows["planted_tx"].notna().any()
    evidence = {"uncertainty_px": "+/-"} | ({"error_px": "error"} if planted else {})
    lines = []
    for scene, own in rows.groupby("scene", sort=False):
        for row in own.to_dict("records"):
            status = row["status"] + (" *" if row["flag"] else "")
            lines.append([str(scene), row["estimator"], status, *_format_numbers(row, *_MOTION, *evidence)])
        if planted:
            lines.append(
                [str(scene), "(planted)", "", *_format_numbers(row, *(f"planted_{name}" for name in _MOTION))]
            )
    synthetic = " (synthetic)" if rows["synthetic"].any() else ""
    print_table(
        f"{rows['dataset'].iloc[0]}{synthetic}: dark to reference in the central view, in pixels and degrees",
        ["take" if takes else "scene", "estimator", "status", "tx", "ty", "theta", *evidence.values()],
        lines,
        left=3,
    )
    flagged = rows.loc[rows["flag"] != "", "scene"].unique()
    if len(flagged):
        say(f"* The estimators differ by over half a pixel. Check on the page: {', '.join(flagged)}.")


def _print_means(title: str, counted: str, means: "DataFrame") -> None:
    columns = (*_MOTION, *(f"abs_{name}" for name in _MOTION))
    print_table(
        title,
        ["estimator", counted, "tx", "ty", "theta", "|tx|", "|ty|", "|theta|"],
        (
            [row["estimator"], f"{row['measured']} of {row['total']}", *_format_numbers(row, *columns)]
            for row in means.to_dict("records")
        ),
    )


def align(
    context: typer.Context,
    dataset: DatasetArgument,
    views: Annotated[
        str, typer.Option(metavar="centre|all", help="The central view, or each of the central 9x9.")
    ] = "centre",
    points: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A CSV saved from the inspection page.")
    ] = None,
    export: Annotated[
        str | None, typer.Option(metavar="NAME", help="Write a new dataset with the references aligned.")
    ] = None,
    out: Out = None,
    root: Root = HERE,
) -> None:
    """Measure the misalignment of each dark capture from its reference.

    `sift` is the L3Fnet paper's procedure. `dense` pools many views and is far more accurate in the dark.

    \b
    Examples:
      l3fbench align datasets/L3F-100
      l3fbench align L3F-100 --views all
      l3fbench align L3F-100 --points points.csv
      l3fbench align L3F-100 --export L3F-100-aligned
    """
    from l3fbench.alignment.table import central_rows, has_take_rows, mean_motions

    table = l3fbench.align(**context.params)
    central = central_rows(table)
    _print_scenes(central, takes=has_take_rows(table))
    takes = ", each with its takes averaged" * has_take_rows(table)
    _print_means(f"Mean over the scenes whose status is ok{takes}", "scenes", mean_motions(central))
    if len(table) > len(central):
        _print_means("Mean over all views whose status is ok", "views", mean_motions(table))


@shared_options(READER_OPTIONS)
def align_accuracy(
    context: typer.Context,
    sources: Annotated[list[Path], typer.Argument(metavar="SOURCE...", help="Well-lit light fields.")],
    trials: Annotated[int, typer.Option(metavar="N", help="Total number of known motions to test.")] = 63,
    seed: Annotated[int, typer.Option(metavar="N", help="Seed for the motions and the noise.")] = 0,
    out: Out = None,
    root: Root = HERE,
) -> None:
    """Measure the errors of `align` on your own scenes, with known shifts at L3F's exposure levels.

    \b
    Examples:
      l3fbench align-accuracy datasets/L3F-dataset/jpeg/test/1/*
      l3fbench align-accuracy scene.png --layout interleaved --grid 7x7 --trials 18
    """
    from l3fbench.alignment.accuracy import summarise_accuracy

    table = l3fbench.align_accuracy(*context.params.pop("sources"), **context.params)
    print_table(
        "Errors on planted motions under synthetic darkening, in pixels, over the trials that found a motion",
        [
            "estimator",
            "exposure",
            "found",
            "ok",
            "median",
            "worst",
            "ok but 0.5 px off",
            "within 2 uncertainties",
        ],
        (
            [
                *(row["estimator"], row["level"], f"{row['found']} of {row['trials']}", str(row["ok"])),
                *_format_numbers(row, "median_px", "worst_px"),
                *(str(row["over_half_px"]), str(row["within_2_uncertainties"])),
            ]
            for row in summarise_accuracy(table).to_dict("records")
        ),
        left=2,
    )
