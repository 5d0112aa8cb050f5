"""LaTeX helpers for tables and figures: text escaping, and the user's LaTeX labels."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from l3fbench.reporting.notation import Mark, NoteLevel

_MATH = {
    "$": r"\$", "*": r"\ast", "<": "<", ">": ">", "|": "|", "≤": r"\leq", "≥": r"\geq", "·": r"\cdot",
    "↑": r"\uparrow", "↓": r"\downarrow", "→": r"\rightarrow", "±": r"\pm", "∞": r"\infty", "°": r"{}^\circ",
    "†": r"\dagger", "‡": r"\ddagger", "§": r"\mathsection", "¶": r"\mathparagraph", "◊": r"\diamond",
    "‖": r"\|", "△": r"\triangle", "∘": r"\circ", "▷": r"\triangleright",
    "✓": r"\ifdefined\checkmark\checkmark\else\surd\fi",
    "\N{MINUS SIGN}": "-", "\N{MULTIPLICATION SIGN}": r"\times", "\N{MICRO SIGN}": r"\mu",
}  # fmt: skip
# LaTeX's commands are the letters' Unicode names, but for the b that Unicode leaves out of lambda.
_MATH |= {
    letter: "\\" + (str.lower if letter.islower() else str.title)(name.replace("LAMDA", "LAMBDA"))
    for letter in "αβγδεζηθικλμνξπρστφχψωΓΔΘΛΞΠΣΦΨΩ"
    for name in unicodedata.name(letter).split()[-1:]
}

_TEXT = {
    "&": r"\&", "%": r"\%", "#": r"\#", "_": r"\_", "{": r"\{", "}": r"\}", "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", '"': r"\texttt{\char34}", "`": r"{}`{}",
    # A bracket that starts a row would be read as the optional argument of the line break before it.
    "[": "{[}", "]": "{]}",
    "ß": r"\ss{}", "æ": r"\ae{}", "Æ": r"\AE{}", "œ": r"\oe{}", "Œ": r"\OE{}", "ø": r"\o{}", "Ø": r"\O{}",
    "ł": r"\l{}", "Ł": r"\L{}", "\N{LATIN SMALL LETTER DOTLESS I}": r"\i{}", "…": r"\ldots{}",
    "\N{EN DASH}": "--", "\N{EM DASH}": "---", "“": "``", "”": "''",
    "\N{LEFT SINGLE QUOTATION MARK}": "`", "\N{RIGHT SINGLE QUOTATION MARK}": "'",
} | {sign: rf"\ensuremath{{{{{command}}}}}" for sign, command in _MATH.items()}  # fmt: skip

_ACCENTS = {
    "\u0300": "`", "\u0301": "'", "\u0302": "^", "\u0303": "~", "\u0304": "=", "\u0306": "u", "\u0307": ".",
    "\u0308": '"', "\u030a": "r", "\u030b": "H", "\u030c": "v", "\u0323": "d", "\u0327": "c",
}  # fmt: skip

# Longer than this, a name without spaces may be broken anywhere, though only as a last resort.
_LONGEST_WORD = 20


def _letter(letter: str) -> str | None:
    """Return a character as LaTeX, or None if it cannot be typeset without extra packages."""
    if letter in _TEXT:
        return _TEXT[letter]
    base, *accents = list(unicodedata.normalize("NFD", letter))
    if not (" " <= base <= "~" and all(accent in _ACCENTS for accent in accents)):
        return None
    command = r"\i" if base == "i" and accents else base
    for accent in accents:
        command = rf"\{_ACCENTS[accent]}{{{command}}}"
    return command


def replace_unsettable(text: str) -> str:
    """The text on one line, with each letter that plain LaTeX lacks replaced by its code."""
    letters = unicodedata.normalize("NFC", " ".join(text.split()))
    return "".join(letter if _letter(letter) else f"[U+{ord(letter):04X}]" for letter in letters)


def _word(word: str, longest: int) -> str:
    # Two hyphens or two apostrophes would join into another sign.
    letters = [
        (_letter(letter) or "") + ("{}" if letter == following and letter in "-'," else "")
        for letter, following in zip(word, f"{word[1:]} ", strict=False)
    ]
    return (r"\penalty500{}" if len(word) > longest else "").join(letters)


def tex(text: str, longest_word: int = _LONGEST_WORD) -> str:
    """Escape text for LaTeX. Words longer than `longest_word` may be broken across lines."""
    return " ".join(_word(word, longest_word) for word in replace_unsettable(text).split())


def tex_marks(marks: Sequence[Mark]) -> str:
    return rf"\textsuperscript{{{''.join(tex(mark.symbol) for mark in marks)}}}" if marks else ""


def tex_legend(marks: Sequence[Mark], level: NoteLevel) -> list[str]:
    return [tex_marks([mark]) + tex(mark.legend(level)) for mark in marks if level != "none"]


@dataclass(frozen=True)
class LatexLabels:
    """The user's own LaTeX for some labels."""

    # Every label, with None for those that stay text: a label may be part of a longer one. Empty if all do.
    by_label: Mapping[str, str | None]

    def tex(self, text: str, longest_word: int = _LONGEST_WORD) -> str:
        """Escape `text`, and replace each label in it that has the user's own LaTeX."""
        if not self.by_label:
            return tex(text, longest_word)
        labels = "|".join(map(re.escape, sorted(self.by_label, key=len, reverse=True)))
        pieces = re.split(rf"(?<![\w.-])({labels})(?![\w-]|\.\d)", text)

        def set_piece(piece: str) -> str:
            if own := self.by_label.get(piece):
                return f"{{{own}}}"
            before, after = (" " * end.isspace() for end in (piece[:1], piece[-1:]))
            return before + tex(piece, longest_word) + after

        return "".join(map(set_piece, pieces))
