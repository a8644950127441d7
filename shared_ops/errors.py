"""Mistakes that a user can put right."""

from collections.abc import Iterable
from difflib import get_close_matches
from os import PathLike


class UserError(Exception):
    """Bad input. The message names the file or setting, the cause and the cure."""


class UnusableImage(UserError):
    """A file that is damaged, or is not a whole-breast 2D mammogram for presentation."""

    def __init__(self, path: str | PathLike[str], reason: str) -> None:
        super().__init__(path, reason)
        self.path = path
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}"


def refuse_files(bad: Iterable[tuple[str, str]]) -> None:
    """Raise one error for all these files, each with its reason, if there are any."""
    if listed := "".join(f"\n  {image}: {reason}" for image, reason in bad):
        raise UserError(f"Replace these files, or remove their rows:{listed}")


def suggestion(word: str, valid: Iterable[str]) -> str:
    """Return " Did you mean 'x'?" for the valid word nearest to `word`, or "" if none is near."""
    nearest = get_close_matches(word, list(valid), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""
