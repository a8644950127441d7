"""What a pilot keeps in its folder, so that another can carry on wherever it stops."""

import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import pandas as pd
from pydantic import BaseModel, Field

from shared_ops.cohort.tables import read_table, write_table
from shared_ops.errors import UserError
from shared_ops.files import claiming, write_json

PLACE = "pilot.json"
DOWNLOADS, RESULTS = "study", "results"  # in a scratch folder
_SCRATCH = {DOWNLOADS, RESULTS, "detector", "classifier"}  # the last two in format version 1
_ORTHANC_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{8}){4}")
_LOG_COLUMNS = ("time", "patient_id", "accession", "study_id", "outcome")

LogRow = dict[str, Any]
Record = TypeVar("Record", bound=BaseModel)


class Place(BaseModel):
    """pilot.json: how far Orthanc's changes have been read, and what is left to do."""

    setup: dict[str, Any]  # the address, the models and --store
    since: int  # the number of the last change that was read
    waiting: list[str]  # studies, by Orthanc's id
    instances: list[str] = []  # new ones, whose study has yet to be asked for
    first: int = 0  # changes up to this one were made before the pilot's first start
    last_id: str | None = None  # what change `since` was about
    last_date: str = Field(default_factory=lambda: f"{datetime.now(UTC):%Y%m%dT%H%M%S}")


class Arrival(BaseModel):
    """What the log must say of a study that Orthanc deletes before it has results."""

    identity: dict[str, str] = {}
    images: list[str] = []  # SOP Instance UIDs


class Note(BaseModel):
    """studies/ID.json: what became of a study."""

    revision: str = ""
    starts: int = 0  # on that revision, which the process did not survive
    failed: bool | None = None  # None until that revision has been dealt with
    arrival: Arrival | None = None
    delayed_rows: int = 0  # how many rows the log has on the present delay


class PilotFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def place(self) -> Place | None:
        return _read(self.path / PLACE, Place)

    def save_place(self, place: Place) -> None:
        write_json(self.path / PLACE, place.model_dump())

    def note(self, study: str) -> Note:
        return _read(self.path / "studies" / f"{study}.json", Note) or Note()

    def save_note(self, study: str, note: Note) -> None:
        write_json(self.path / "studies" / f"{study}.json", note.model_dump(exclude_none=True))

    def studies(self) -> list[str]:
        names = (path.stem for path in self.path.glob("studies/*.json"))
        return sorted(filter(_ORTHANC_ID.fullmatch, names))

    def log(self, identity: Mapping[str, str], outcome: str, rows: Iterable[LogRow]) -> None:
        """A file for each day, since each is rewritten whole."""
        now = datetime.now(UTC)
        study = dict.fromkeys(_LOG_COLUMNS, "") | dict(identity)
        study |= {"time": now.isoformat(timespec="milliseconds"), "outcome": outcome}
        path = self.path / "log" / f"{now.date()}.csv"
        earlier = read_table(path).to_dict("records") if path.exists() else []
        write_table(pd.DataFrame([*earlier, *(study | row | study for row in rows)]), path)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A private folder for one study's images and results."""
        with TemporaryDirectory(prefix="images-", dir=self.path) as name:
            Path(name, DOWNLOADS).mkdir()
            with claiming(Path(name), "pilot"):  # keeps these files off the pilot's own ledger
                yield Path(name)


@contextmanager
def holding(path: Path) -> Iterator[None]:
    """Claim a new folder or a pilot's own, and delete the images that a killed pilot left."""
    if PilotFolder(path).place() is None and any(path.glob("[!.]*")):
        raise UserError(f"{path} is not empty, and no pilot's. Give a new folder as output_dir.")
    with claiming(path, "pilot", again="resume", recognise=_own_files):
        for leftover in filter(_is_scratch, path.glob("images-????????")):
            shutil.rmtree(leftover)
        yield


def _own_files(path: Path) -> list[Path]:
    notes = [path / "studies" / f"{study}.json" for study in PilotFolder(path).studies()]
    return [path / PLACE, *notes, *path.glob("log/????-??-??.csv")]


def _is_scratch(path: Path) -> bool:
    """Told by its content, since a user's folder may have a name like ours."""
    if path.is_symlink() or not (path / DOWNLOADS).is_dir():
        return False
    parts = {one.name for one in path.glob("[!.]*")}
    return parts <= _SCRATCH and all(
        _ORTHANC_ID.fullmatch(one.name) for one in (path / DOWNLOADS).iterdir()
    )


def _read(path: Path, kind: type[Record]) -> Record | None:
    try:
        return kind.model_validate_json(path.read_bytes()) if path.exists() else None
    except ValueError as error:
        raise UserError(
            f"{path} is damaged, or no pilot's. Restore it, or give a new output_dir."
        ) from error
