"""Writing files whole or not at all, and never over a file that is somebody else's."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from shared_ops.errors import UserError

LEDGER = ".written.jsonl"  # in an output folder: a line of [job, file, stamp] for each write
LOCK = ".lock"
STAMPED_BYTES = 2**24

Again = Literal["replace", "resume", "refuse"]
Recognise = Callable[[Path], Iterable[Path]]

_claims: dict[Path, "_Ledger"] = {}


@contextmanager
def replacing(path: Path, *, durable: bool = False, shared: bool = False) -> Iterator[Path]:
    """Yield a temporary name with the same suffix, which becomes `path` if the block succeeds.

    `durable` flushes it to the disk first, for files that must outlive a power cut. A `shared`
    file, such as an entry of a cache, belongs to no job even if it lies in a claimed folder.
    """
    place = _absolute(path)
    ledger = None if shared else next((_claims[up] for up in place.parents if up in _claims), None)
    if ledger:
        ledger.require_ours(place)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid.uuid4().hex[:12]}-{path.name}")
    try:
        yield partial
        if durable:
            with partial.open("rb+") as stream:
                os.fsync(stream.fileno())
        if ledger:
            ledger.enter(place, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, indent=2, allow_nan=False) + "\n")


def copy_file(source: Path, target: Path) -> None:
    with replacing(target, durable=True) as partial:
        shutil.copyfile(source, partial)


@contextmanager
def claiming(
    folder: Path,
    job: str,
    names: Iterable[str] = (),
    *,
    again: Again = "replace",
    recognise: Recognise = lambda _: (),
) -> Iterator[None]:
    """Hold `folder` for `job`: within the block, `replacing` writes only over that job's own files.

    A file that was edited since is no longer the job's own. `names` are files that the job will
    write, so that a clash is refused before any work. Other processes are kept out meanwhile.

    `again` says what becomes of the job's earlier files. With "replace", those that are not
    written anew are removed at the end, or they would pass for new results. "refuse" does the
    same with the leftovers of an interrupted job, but what a finished one wrote is the user's.
    "resume" keeps them all, edited or not.

    `recognise` lists the job's files in a folder that has no ledger.
    """
    names = list(names)
    check_claim(folder, job, names, again, recognise)
    with _locked(folder):
        ledger = _Ledger(folder, job, again, recognise)
        ledger.check(names)
        ledger.open(names)
        _claims[ledger.folder] = ledger
        try:
            yield
        finally:
            del _claims[ledger.folder]
        ledger.close()


def check_claim(
    folder: Path, job: str, names: Iterable[str], again: Again, recognise: Recognise
) -> None:
    """Refuse what `claiming` would, without leaving a trace."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file. Give a folder as output_dir.")
    _Ledger(folder, job, again, recognise).check(names)


class _Ledger:
    """Which files of a folder one job wrote. A line goes in before its file does."""

    def __init__(self, folder: Path, job: str, again: Again, recognise: Recognise) -> None:
        self.folder, self.job, self.again = _absolute(folder), job, again
        self.path = self.folder / LEDGER
        self.lines: list[tuple[str, str, str]] = []
        if self.path.exists():
            for line in self.path.read_bytes().splitlines():
                with suppress(ValueError):  # cut short by a kill
                    writer, name, stamp = json.loads(line)
                    self.lines.append((writer, name, stamp))
        elif self.folder.is_dir():
            found = [_absolute(path) for path in recognise(folder) if path.is_file()]
            self.lines = [self._line(path, path) for path in found]
        self.ours = set(self.lines)
        self.written: set[tuple[str, str, str]] = set()

    def check(self, names: Iterable[str]) -> None:
        for name in names:
            self.require_ours(self.folder / name)

    def require_ours(self, path: Path) -> None:
        if not os.path.lexists(path) or self._is_ours(path):
            return
        if self.again == "refuse":
            raise UserError(
                f"{self.folder} is not empty, and its {path.relative_to(self.folder)} would be "
                "lost. Give a new folder as output_dir."
            )
        raise UserError(
            f"{path} was not written by `mammo {self.job}`, or has been edited since, and would "
            "be lost. Move it, or give another output_dir."
        )

    def open(self, names: list[str]) -> None:
        files = [*self._earlier_files(), *(self.folder / name for name in names)]
        for folder in {self.folder, *(path.parent for path in files)}:
            for leftover in folder.glob(".partial-*"):
                shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
        self._rewrite(self.lines)

    def enter(self, path: Path, content: Path) -> None:
        line = self._line(path, content)
        if line not in self.ours:
            with self.path.open("a", encoding="ascii") as stream:
                stream.write("\n" + json.dumps(line))
        self.ours.add(line)
        self.written.add(line)

    def close(self) -> None:
        if self.again == "resume":
            return
        for path in self._earlier_files() - {self.folder / name for _, name, _ in self.written}:
            if self._is_ours(path):
                path.unlink()
                if path.parent != self.folder and not any(path.parent.iterdir()):
                    path.parent.rmdir()
        others = [line for line in self.lines if line[0] != self.job]
        if kept := others + (sorted(self.written) if self.again == "replace" else []):
            self._rewrite(kept)
        else:
            self.path.unlink()
            (self.folder / LOCK).unlink(missing_ok=True)

    def _earlier_files(self) -> set[Path]:
        paths = {_absolute(self.folder / name) for job, name, _ in self.lines if job == self.job}
        return {path for path in paths if self.folder in path.parents}

    def _is_ours(self, path: Path) -> bool:
        return path.is_file() and self._line(path, path) in self.ours

    def _line(self, path: Path, content: Path) -> tuple[str, str, str]:
        stamp = ""
        if self.again != "resume":
            with content.open("rb") as stream:
                digest = hashlib.sha256(stream.read(STAMPED_BYTES)).hexdigest()[:16]
            stamp = f"{content.stat().st_size}:{digest}"
        return self.job, path.relative_to(self.folder).as_posix(), stamp

    def _rewrite(self, lines: Iterable[tuple[str, str, str]]) -> None:
        with replacing(self.path, shared=True) as partial:
            partial.write_text("\n".join(map(json.dumps, lines)), encoding="ascii")


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The lock dies with this process."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise UserError(
            f"Another process is writing to {folder}. Wait for it, or give another output_dir."
        ) from None
    try:
        yield
    finally:
        lock.release()


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (resolve would follow links out of a folder)
