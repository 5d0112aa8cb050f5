"""Formatting of numbers and ranks, and the footnote marks that flag caveats on a method."""

import math
from collections.abc import Iterable, Sequence
from enum import Enum
from typing import Literal

from l3fbench.results.run_record import DatasetRecord, MethodRecord, MetricRecord, ProtocolRecord

MISSING = "\N{EN DASH}"
MINUS = "\N{MINUS SIGN}"
TIMES = "\N{MULTIPLICATION SIGN}"
BEST, SECOND = 1, 2

# The fidelity of a row of scores.csv that run.json does not describe.
UNRECORDED = "unrecorded"
SYNTHETIC = "synthetic"

# How much of their notes tables and figures print.
NoteLevel = Literal["short", "full", "none"]


def format_number(value: float, digits: int, *, signed: bool = False) -> str:
    """Format a number with `digits` decimals. NaN becomes a dash."""
    if math.isnan(value):
        return MISSING
    sign = "+" if signed else ""
    text = f"{value:{sign}z.{digits}f}" if abs(value) < 1e9 else f"{value:{sign}.2e}"
    return text.replace("inf", "∞").replace("-", MINUS)


def format_range(low: float, high: float, digits: int) -> str:
    ends = dict.fromkeys([format_number(low, digits), format_number(high, digits)])
    return (" to " if low < 0 else "\N{EN DASH}").join(ends)


def ranks(values: Sequence[float], metric: MetricRecord) -> list[int]:
    """Return BEST, SECOND or 0 for each value. Values that print alike tie. SECOND needs three values."""
    shown = [round(float(value), metric.digits) for value in values]
    present = [value for value in shown if not math.isnan(value)]
    if metric.higher_is_better is None or len(present) < 2:
        return [0] * len(values)
    top = sorted(set(present), reverse=metric.higher_is_better)[: min(SECOND, len(present) - 1)]
    return [top.index(value) + 1 if value in top else 0 for value in shown]


def with_unit(metric: MetricRecord) -> str:
    return f"{metric.label} ({metric.unit})" if metric.unit else metric.label


def heading(metric: MetricRecord) -> str:
    """A metric's column heading: its label, its unit and an arrow for the better direction."""
    return with_unit(metric) + {True: " ↑", False: " ↓", None: ""}[metric.higher_is_better]


def colour_space(protocol: ProtocolRecord) -> str:
    """Say what a protocol scores, as in " in RGB". Empty for one that was typed by hand."""
    spaces = {"+luma": " on the Y channel", "+grey": " in grey", "": " in RGB"}
    return next(text for part, text in spaces.items() if part in protocol.name) * bool(protocol.description)


def count_text(number: int, noun: str) -> str:
    """A count with its noun, such as "1 scene" or "9 scenes"."""
    return f"{number} {noun}{'' if number == 1 else 's'}"


class Mark(Enum):
    """A caveat on a method's scores, shown as a footnote symbol. Footnotes are in this order."""

    # Not "the published recipe": a user's network has none.
    SHORT = "short training", "†", "Short training: fewer steps than a full schedule."
    LONG = "long training", "+", "Long training: more steps than its recipe has."
    GAIN_TONE = "trained to a gain's tone", "△", "Trained to a linear gain's tone, not the reference's."
    OTHER_DATA = "other training data", "▷", "Trained on other data than the dataset's training scenes."
    LEAK = "saw test scenes", "!", "Its training data contains test scenes."
    APPROXIMATE = "approximate", "‡", "Approximate: known to differ from the published method."
    BF16 = "bf16", "§", "Run in bf16 precision."
    MIXED_SEEDS = "seeds of mixed precision", "‖", "Its seeds were trained in different precisions."
    STALE_WEIGHTS = "outdated weights", "#", "Trained before its code or the training scenes last changed."
    EXTERNAL_WEIGHTS = "external weights", "¶", "External weights, with no record of their training."
    EXTERNAL_OUTPUTS = "outside outputs", "*", "Outputs of another program, scored here."
    NO_RECORD = "no run record", "◊", "No record of how these scores were made."
    QUOTED = "quoted", "∘", "Quoted from the cited source: not measured here, and not tested."

    def __init__(self, words: str, symbol: str, meaning: str) -> None:
        self.words, self.symbol, self.meaning = words, symbol, meaning

    def legend(self, level: NoteLevel) -> str:
        return self.meaning if level == "full" else f"{self.words.capitalize()}."


def own_training_sets(record: MethodRecord, dataset: DatasetRecord) -> set[str | None]:
    """Those of the datasets that a row learnt from which are `dataset` itself."""
    # A merged report may have added a folder's name to the dataset's.
    return {dataset.name, dataset.name.rpartition(" (")[0], dataset.published_as} & {*record.trained_on}


def method_marks(records: Sequence[MethodRecord], dataset: DatasetRecord) -> list[Mark]:
    """Return the marks of a row, given the record of each of its seeds."""
    weights = [each.weights for each in records if each.weights]
    fidelities = {each.fidelity for each in records}
    applies = {
        Mark.SHORT: any(each.short for each in weights),
        Mark.LONG: any(each.budget == "custom" and not each.short for each in weights),
        Mark.GAIN_TONE: any(each.tone_from_gain for each in weights),
        Mark.OTHER_DATA: any({*each.trained_on} - own_training_sets(each, dataset) for each in records),
        Mark.APPROXIMATE: "approximate" in fidelities,
        Mark.BF16: any(each.precision == "bf16" for each in records),
        Mark.MIXED_SEEDS: len({each.precision for each in weights} - {None}) > 1,
        Mark.STALE_WEIGHTS: any(each.outdated for each in weights),
        Mark.EXTERNAL_WEIGHTS: any(each.budget == "external" for each in weights),
        Mark.EXTERNAL_OUTPUTS: "outside" in fidelities,
        Mark.NO_RECORD: UNRECORDED in fidelities,
    }
    return [mark for mark in Mark if applies.get(mark)]


def authors_note(method: MethodRecord) -> str | None:
    """Say what a row's released or pretrained weights learnt from. None for weights trained only here."""
    if not (method.weights and method.weights.authors_trained_on):
        return None
    if method.weights.budget == "pretrained":
        return f"pretrained weights, trained on {method.weights.authors_trained_on}"
    tuned = "" if method.weights.budget == "authors" else "fine-tuned from "
    return f"{tuned}the authors' weights, trained on {method.weights.authors_trained_on}"


def marks_in_words(records: Sequence[MethodRecord], dataset: DatasetRecord) -> str:
    """Spell out a row's marks and caveats, given the record of each of its seeds."""
    method = next((each for each in records if each.weights), records[0])
    steps = f" ({method.weights.steps} steps)" if method.weights and method.weights.steps else ""
    origin = authors_note(method)  # it names the training data itself
    marks = [mark for mark in method_marks(records, dataset) if not (origin and mark is Mark.OTHER_DATA)]
    words = [mark.words + steps * (mark in (Mark.SHORT, Mark.LONG)) for mark in marks]
    words += filter(None, [origin])
    overlaps = [each for each in (*dataset.overlaps, *method.overlaps) if each.test in dataset.scenes]
    words += dict.fromkeys(
        "test scene in training" if each.same_content else "shared objects" for each in overlaps
    )
    return "; ".join(words + [SYNTHETIC] * dataset.synthetic)


def symbols(marks: Iterable[Mark]) -> str:
    return "".join(mark.symbol for mark in marks)


def in_order(marks: Iterable[Mark]) -> list[Mark]:
    """The distinct marks, in the order of their footnotes."""
    return sorted(set(marks), key=list(Mark).index)
