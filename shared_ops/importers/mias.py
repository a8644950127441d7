"""mini-MIAS (Suckling et al., 1994): 322 films with circles round their abnormalities."""

import re
from collections import defaultdict
from pathlib import Path

from shared_ops.cohort.label_rules import LabelRule
from shared_ops.cohort.records import worst
from shared_ops.errors import UserError
from shared_ops.importers.download import Download
from shared_ops.importers.records import Annotation, Entry, Import
from shared_ops.options import Strict as Options

SIZE = 1024
_KINDS = {
    "CALC": "calcification",
    "CIRC": "circumscribed mass",
    "SPIC": "spiculated mass",
    "MISC": "ill-defined mass",
    "ARCH": "architectural distortion",
    "ASYM": "asymmetry",
}
_LABELS = {None: "normal", "B": "benign", "M": "malignant"}
_TISSUES = {"F": "fatty", "G": "fatty-glandular", "D": "dense-glandular"}
_ROW = re.compile(
    rf"(?P<film>mdb\d{{3}}) (?P<tissue>[FGD]) (NORM|(?P<kind>{'|'.join(_KINDS)}) (?P<severity>[BM])"
    r"( (?P<x>\d+) (?P<y>\d+) (?P<radius>\d+)| \*NOTE \d\*)?)"
)


def read(source: Path, options: Options) -> Import:
    download = Download(source)
    files = download.by_stem(*(f"mdb???.{suffix}" for suffix in ("pgm", "jpg", "jpeg", "png")))
    found = Import(LabelRule(importer="mias"))
    for film, rows in _films(download.one("Info.txt")).items():
        number = int(film[3:])
        patient = f"mias-{(number + 1) // 2:03}"
        entry = Entry(
            files.get(film, source / f"{film}.pgm"),
            patient_id=patient,
            study_id=patient,
            # As the lead markers on the films say; the prose in Info.txt has it the other way.
            side="L" if number % 2 else "R",
            view="MLO",
            label=worst(_LABELS[row["severity"]] for row in rows),
            annotated="no" if any(row["kind"] and not row["x"] for row in rows) else "yes",
            annotations=[_circle(row) for row in rows if row["x"]],
            columns={"tissue": _TISSUES[rows[0]["tissue"]]},
        )
        found.entries.append(entry)
    return found


def _films(info: Path) -> dict[str, list[re.Match[str]]]:
    """The rows of each film. They stand amid prose, so this is no table for `read_table`."""
    films = defaultdict(list)
    for number, line in enumerate(info.read_text("utf-8-sig", "replace").splitlines(), start=1):
        if re.match(r"\s*mdb\d{3}\s+[A-Z]\s", line):
            if not (row := _ROW.fullmatch(" ".join(line.split()))):
                raise UserError(
                    f"{info}, line {number}: {line.strip()!r} is not in the form "
                    "'mdb001 G CIRC B 535 425 197'. Use the publisher's file."
                )
            films[row["film"]].append(row)
    return films


def _circle(row: re.Match[str]) -> Annotation:
    x, y, radius = int(row["x"]), SIZE - int(row["y"]), int(row["radius"])  # y counts upwards
    corners = [(x - radius, y - radius), (x + radius, y + radius)]
    return Annotation(_KINDS[row["kind"]], corners)
