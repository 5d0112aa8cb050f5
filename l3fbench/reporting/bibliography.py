"""The works that tables cite: l3fbench's own entries, and those of the user's .bib file."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cache
from importlib.resources import files
from pathlib import Path

from l3fbench.errors import L3FBenchError
from l3fbench.progress import log

OWN_NAME = "references.bib"
# The report's copy of the user's file, for paper.tex.
USERS_NAME = "user-references.bib"

_ENTRY = re.compile(r"^[ \t]*@\s*(\w+)\s*[{(]\s*(?:([^\s,{}%#~=\\]+)\s*,)?", re.M)
_TITLE = re.compile(r"\btitle\s*=(.*?)(?=,\s*[\w-]+\s*=|\Z)", re.I | re.S)
_DATASETS = {
    "L3F": "lamba2021l3fnet",
    "HCI": "honauer2016hci",
    "LOL": "wei2018retinexnet",
    "LRT": "zhang2023lrt",
}


def _parse(text: str) -> dict[str, str]:
    """Split a .bib file into its entries, by key."""
    starts = list(_ENTRY.finditer(text))
    ends = [*(match.start() for match in starts[1:]), len(text)]
    return {
        match[2]: text[match.start() : end].strip()
        for match, end in zip(starts, ends, strict=False)
        if match[2] and match[1].lower() not in ("comment", "string", "preamble")
    }


def _title(entry: str) -> str:
    """The letters and digits of an entry's title, which its copies from different catalogues share."""
    match = _TITLE.search(re.sub(r"(?m)^\s*%.*", "", entry))
    return re.sub(r"\\[a-z]+|[^a-z0-9]", "", match[1].lower()) if match else ""


@cache
def entries() -> dict[str, str]:
    """l3fbench's BibTeX entries by key."""
    return _parse(files("l3fbench.reporting").joinpath(OWN_NAME).read_text(encoding="utf-8"))


@dataclass(frozen=True)
class Bibliography:
    """The user's BibTeX entries and l3fbench's. Where both have a work, the user's entry is cited."""

    users_text: str = ""
    # The `_title` of each of the user's keys.
    users_titles: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> "Bibliography":
        try:
            text = path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError as error:
            raise L3FBenchError(f"Cannot read {path} as UTF-8: {error}. Save it as UTF-8.") from None
        if not (found := _parse(text)):
            raise L3FBenchError(f"{path} has no BibTeX entry. Give --bib a .bib file.")
        return cls(text, {key: _title(entry) for key, entry in found.items()})

    @property
    def keys(self) -> list[str]:
        return [*self.users_titles, *entries()]

    def key_for(self, citation: str | None) -> str | None:
        """The key to cite, or None if there is no entry. A work that the user has too gets the user's key."""
        # BibTeX takes keys that differ only in case for one.
        key = next((each for each in self.keys if each.lower() == (citation or "").lower()), None)
        if key is None or key in self.users_titles:
            return key
        title = _title(entries()[key])
        return next((own for own, other in self.users_titles.items() if title and other == title), key)

    def dataset_key(self, published_as: str | None) -> str | None:
        """The key of a public dataset, looked up by its family (L3F for L3F-100), or None."""
        return self.key_for(_DATASETS.get((published_as or "").partition("-")[0]))

    def warn_of_unknown(self, citations: Iterable[str | None]) -> None:
        for key in sorted({each for each in citations if each and self.key_for(each) is None}):
            hint = "".join(f" Did you mean '{each}'?" for each in get_close_matches(key, self.keys, 1))
            log.warning(
                f"The citation key '{key}' is in no bibliography, so it is not cited.{hint} "
                "Give a file that has it with --bib."
            )

    def files(self, cited: Collection[str]) -> dict[str, str]:
        """The .bib files by name. They share no key, since BibTeX refuses a repeated entry."""
        ours = [entry for key, entry in entries().items() if key in cited and key not in self.users_titles]
        users = {USERS_NAME: self.users_text} if self.users_text else {}
        return users | {OWN_NAME: "\n".join(f"{entry}\n" for entry in ours)}
