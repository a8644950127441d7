"""A hospital's own headings and words, whose meanings the user gives in terms.csv."""

from collections import Counter
from itertools import count
from pathlib import Path

import pandas as pd

from shared_ops.cohort.cells import composed, is_empty
from shared_ops.cohort.layout import name_key
from shared_ops.cohort.records import LABELS
from shared_ops.cohort.tables import csv_bytes, write_table
from shared_ops.errors import UserError
from shared_ops.importers.rows import rows_of
from shared_ops.importers.vocabulary import HEADINGS, usual_meaning

EXCLUDE = "exclude"  # an outcome that is neither cancer nor negative: its breast is left out
IGNORE = "ignore"  # a row that says nothing about the breast, or a column that is none of ours
# Where a term stands -> what it may mean.
CHOICES = {
    "label": (*LABELS, EXCLUDE, IGNORE),
    "side": ("L", "R", "both", "unknown"),
    **{f"{table} heading": (*columns, IGNORE) for table, columns in HEADINGS.items()},
}
_ALIASES = {"word": "term", "means": "meaning", "label": "meaning", "outcome": "meaning"}
_SYNONYMS = {"outcome": "label", "left": "L", "right": "R"}

Term = tuple[str, str]  # a key of CHOICES, and the text without case and double spaces


class Terms:
    """The meanings that the user gave, and the terms that still lack one."""

    def __init__(self, path: Path | None = None) -> None:
        self.unknown: Counter[Term] = Counter()
        self._meanings: dict[Term, str] = {}
        self._spellings: dict[Term, str] = {}
        for row in rows_of(path, ("term", "meaning"), ("used_as",), _ALIASES) if path else ():
            places = [place for place in CHOICES if name_key(place) == name_key(row["used_as"])]
            choices = {place: CHOICES[place] for place in places or CHOICES}
            meanings = {place: _chosen(row["meaning"], own) for place, own in choices.items()}
            if not row["term"]:
                raise row.fault("the term is empty. Restore it, or delete the row.")
            if not is_empty(row["meaning"]) and not any(meanings.values()):
                valid = ", ".join(dict.fromkeys(one for own in choices.values() for one in own))
                raise row.fault(f"the meaning {row['meaning']!r} is not one of: {valid}.")
            for place, meaning in meanings.items():
                term = self._term(place, row["term"])
                if meaning and self._meanings.setdefault(term, meaning) != meaning:
                    raise row.fault(f"{row['term']!r} has another meaning above. Keep one.")

    def given(self, place: str, text: str) -> str:
        return self._meanings.get(self._term(place, text), "")

    def headings(self, place: str) -> set[str]:
        """The `name_key` of each heading that the user gave a column."""
        given = self._meanings.items()
        return {
            name_key(text) for (at, text), meaning in given if at == place and meaning != IGNORE
        }

    def meaning(self, column: str, cell: str) -> str:
        """Of a `label` or `side` cell: the user's meaning, or else the usual one, or ""."""
        return self.given(column, cell) or usual_meaning(column, cell)

    def ask(self, place: str, text: str) -> None:
        """Note a term for the user to explain."""
        self.unknown[self._term(place, text)] += 1

    def write(self, folder: Path) -> Path:
        """List the open terms above those answered, under a name that no file has yet."""
        terms = [*(term for term, _ in self.unknown.most_common()), *self._meanings]
        rows = [
            (self._spellings[term], term[0], " ".join(CHOICES[term[0]]), self.given(*term))
            for term in dict.fromkeys(terms)
        ]
        table = pd.DataFrame(rows, columns=["term", "used_as", "choices", "meaning"])
        names = ("terms.csv" if number == 1 else f"terms-{number}.csv" for number in count(1))
        path = next(folder / name for name in names if _is_free(folder / name, table))
        write_table(table, path)
        return path

    def _term(self, place: str, text: str) -> Term:
        term = place, " ".join(composed(text).casefold().split())
        self._spellings.setdefault(term, text)
        return term


class UnknownTerms(UserError):
    """A table has headings or words that only the user can explain."""

    def __init__(self, message: str, terms: Terms) -> None:
        super().__init__(message)
        self.terms = terms


def _chosen(cell: str, choices: tuple[str, ...]) -> str:
    key = name_key(_SYNONYMS.get(name_key(cell), cell))
    return next((choice for choice in choices if name_key(choice) == key), "")


def _is_free(path: Path, table: pd.DataFrame) -> bool:
    """Whether nothing would be lost, as when the same import is tried twice."""
    return not path.exists() or (path.is_file() and path.read_bytes() == csv_bytes(table))
