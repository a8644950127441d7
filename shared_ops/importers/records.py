"""What an importer hands to the writer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import NamedTuple, Self

from shared_ops.cohort.label_rules import LabelRule
from shared_ops.cohort.layout import name_key
from shared_ops.cohort.records import Lesion
from shared_ops.reading.mammogram import Header

# What may become of a cancer in either kind of table.
LABELLED = "labels a study"
NO_PATIENT = "its patient has no image"
NO_SIDE = "its side is unknown, so neither breast is labelled"
USED = "used"  # of an annotation


@dataclass(frozen=True, slots=True)
class Annotation:
    """A lesion as its source gives it: a box, an outline or a mask file.

    Points are (x, y) in stored pixels.
    """

    kind: str
    corners: Sequence[tuple[float, float]] = ()  # two opposite ones
    outline: Sequence[tuple[float, float]] = ()
    mask: Path | None = None  # of one lesion, in however many parts


@dataclass(frozen=True, slots=True)
class Entry:
    """A row of the manifest. Unknown text is ""."""

    path: Path
    patient_id: str
    study_id: str
    side: str
    view: str
    label: str = ""
    split: str = ""
    annotated: str = ""
    annotations: Sequence[Annotation] = ()
    columns: Mapping[str, str] = field(default_factory=dict)
    header: Header | None = None  # if the importer has read it; else the writer does
    name: str = ""  # as a prediction on the same source spells it
    lesions: Sequence[Lesion] = ()  # besides `annotations`, those that are cut to the image already

    @property
    def breast(self) -> tuple[str, str, str]:
        return self.patient_id, self.study_id, self.side

    @property
    def day(self) -> date | None:
        return date.fromisoformat(self.header.date) if self.header and self.header.date else None

    def with_columns(self, cells: Mapping[str, str]) -> Self:
        """With a table's cells, which yield to those that it has already, in whatever spelling."""
        columns = dict(self.columns)
        spellings = {name_key(name): name for name in columns}
        for heading, cell in cells.items():
            name = spellings.get(name_key(heading), heading)
            columns[name] = columns.get(name) or cell
        return replace(self, columns=columns)


class CancerFate(NamedTuple):
    """What became of a row that tells of a cancer."""

    table: str
    row: int
    patient_id: str
    label: str
    fate: str


class AnnotationFate(NamedTuple):
    """What became of an annotation, or of a file that gave none."""

    file: str
    annotation: str = ""
    image: str = ""
    kind: str = ""
    drawn_by: str = ""
    model_labelled: str = ""
    fate: str = ""


@dataclass(frozen=True)
class Import:
    """An entry's file may be missing: its label still counts for its breast."""

    label_rule: LabelRule | None  # None for a cohort that no importer made
    entries: list[Entry] = field(default_factory=list)
    left_out: list[tuple[Path, str]] = field(default_factory=list)  # file, reason
    notes: list[str] = field(default_factory=list)
    cancers: list[CancerFate] = field(default_factory=list)  # of a hospital's tables
    annotation_fates: list[AnnotationFate] = field(default_factory=list)
    is_cohort: bool = False  # read from a manifest, whose labels stand as they are
    label_text: str = ""  # that cohort's rule, which may be in the user's own words
