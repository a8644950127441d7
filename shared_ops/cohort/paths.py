"""Finding files: those that a table names, and all those under a folder."""

import os
import re
import unicodedata
from collections import deque
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PureWindowsPath

from shared_ops.cohort.tables import INVISIBLE, WORKBOOKS
from shared_ops.errors import UserError

TABLE_SUFFIXES = (".csv", ".tsv", *WORKBOOKS, ".xls", ".xlsb", ".ods", ".numbers")
# Bytes of a name that are not UTF-8, and the spaces that a table's reader takes off a cell's end.
_UNWRITABLE = re.compile(rf"[\ud800-\udfff]|[\s{INVISIBLE}]\Z")
_ESCAPE = re.compile(r"\\u([0-9a-f]{4})")


def find_table(folder: Path, stem: str) -> Path | None:
    """`folder/stem.csv`, or the same table under another suffix or letter case."""
    names = [stem + suffix for suffix in TABLE_SUFFIXES]
    try:
        found = [path for path in folder.iterdir() if path.name.lower() in names]
    except OSError as error:
        raise UserError(f"{folder} cannot be read: {error.strerror}.") from error
    if len(found) > 1:
        both = " and ".join(sorted(path.name for path in found))
        raise UserError(f"{folder} holds {both}, and only one can be read. Keep one there.")
    return found[0] if found else None


def path_cell(path: Path) -> str:
    """A cell from which `Locator` finds this very file, whatever its name."""
    return _UNWRITABLE.sub(lambda odd: f"\\u{ord(odd[0]):04x}", str(path))


class Locator:
    """Turns a table's path cells into paths, as the system it was typed on would have."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._listing = cache(_listing)
        self._real_folder = cache(os.path.realpath)

    def __call__(self, cell: str) -> Path:
        """The same path for every spelling of one file; `missing` explains one that is absent."""
        path = self._folder / cell
        if not os.path.lexists(path):
            path = self._folder / _ESCAPE.sub(lambda code: chr(int(code[1], 16)), cell)
        if not os.path.lexists(path):
            path = self._in_any_case(self._folder / cell.replace("\\", "/"))
        return Path(self._real_folder(path.parent), path.name)

    def _in_any_case(self, path: Path) -> Path:
        found = Path(path.anchor)
        for part in path.parts[1:]:
            if not os.path.lexists(found / part):
                matches = self._listing(found).get(_folded(part), [])
                if len(matches) != 1:
                    return path
                part = matches[0]
            found /= part
        return found


def missing(cell: str, path: Path) -> str:
    """Why the file that `cell` names cannot be opened, or "" if it is there."""
    if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        return ""
    if os.name != "nt" and PureWindowsPath(cell).drive:
        return "a path on a Windows drive; write it relative to the table's folder"
    return f"no such file ({path}); paths are absolute or relative to the table's folder"


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold().strip()


def _listing(folder: Path) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    try:
        for entry in folder.iterdir():
            names.setdefault(_folded(entry.name), []).append(entry.name)
    except OSError:
        return {}
    return names


def walk(root: Path) -> Iterator[tuple[Path, str]]:
    """Yield (file, "") for each file under `root`, and (entry, reason) for what is not one.

    Links to folders are followed after all real folders, and no folder is read twice.
    """
    folders = deque([root])
    top = root.resolve()
    seen = {top, *top.parents}  # a link that leads upwards would take in the neighbours
    while folders:
        folder = folders.pop()
        if folder is not root:
            real = folder.resolve()
            if real in seen:
                yield folder, "a link back to a folder that is read already, or lies above"
                continue
            seen.add(real)
        try:
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            yield folder, f"the folder cannot be read: {error.strerror}"
            continue
        for entry in entries:
            path = folder / entry.name
            try:
                is_file, is_folder = entry.is_file(), entry.is_dir()
            except OSError as error:
                yield path, f"cannot be read: {error.strerror}"
                continue
            if is_file:
                yield path, ""
            elif not is_folder:
                yield path, "a broken link, or not an ordinary file"
            elif entry.is_symlink():
                folders.appendleft(path)
            else:
                folders.append(path)
