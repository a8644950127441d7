"""Any folder tree of DICOM files, with labels per breast, dated outcomes, both or neither.

With --annotations alone it may also be a cohort: a manifest, or a folder that has one.
"""

from contextlib import suppress
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from shared_ops.cohort.folders import index_files
from shared_ops.cohort.label_rules import LabelRule, OutcomeRule, Years
from shared_ops.cohort.paths import find_table
from shared_ops.cohort.records import CohortImage
from shared_ops.cohort.selection import HEADER_COLUMNS
from shared_ops.cohort.tables import read_table
from shared_ops.errors import UserError
from shared_ops.importers.cohorts import read_cohort
from shared_ops.importers.hospital_tables import Archive, Statement, read_statements
from shared_ops.importers.labels import apply_labels
from shared_ops.importers.options import File, FileOrFolder
from shared_ops.importers.outcomes import apply_outcomes
from shared_ops.importers.records import Entry, Import
from shared_ops.importers.terms import Terms, UnknownTerms
from shared_ops.options import Strict

_Days = Annotated[int, Field(ge=0, le=36_500)]
_COLUMNS = (*HEADER_COLUMNS, "institution", "age", "study_description", "accession")


def _past_day(text: object) -> date:
    try:  # pydantic alone would read a number as seconds since 1970
        day = date.fromisoformat(str(text))
    except ValueError:
        raise ValueError("write the date as YYYY-MM-DD") from None
    if day > date.today():
        raise ValueError("no table is complete up to a day in the future")
    return day


class Options(Strict):
    labels: File | None = Field(None, description="a table with a label for each breast and study")
    outcomes: File | None = Field(None, description="a table of dated biopsy or registry results")
    terms: File | None = Field(None, description="the terms.csv that an import wrote, filled in")
    annotations: FileOrFolder | None = Field(
        None, description="outlines: DICOM SR, PR or SEG, COCO JSON, or 3D Slicer's files"
    )
    lesion_free: bool = Field(
        False, description="images that a COCO file lists without an annotation have no lesion"
    )
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(
        None, description="dmy, mdy or ymd, if the tables' dates do not show it"
    )
    window_days: _Days = Field(365, description="an outcome labels studies up to this long before")
    follow_up_days: _Days = Field(730, description="a negative needs this long without cancer")
    episode_days: _Days = Field(270, description="of studies closer than this, the first is used")
    complete_until: Annotated[date, BeforeValidator(_past_day)] | None = Field(
        None, description="YYYY-MM-DD up to which the outcomes miss nobody's cancer"
    )
    years: Years | Literal["auto"] = Field(
        "auto", description="all, followed or matched; auto keeps the year from telling the label"
    )


def read(source: Path, options: Options) -> Import:
    _check(options)
    if not options.annotations:
        return _read_export(source, options)
    from shared_ops.importers.annotations import add_annotations  # highdicom is slow to load

    if manifest := _manifest_of(source, options):
        found, source = read_cohort(manifest), manifest.parent
    elif not (found := _read_export(source, options)).entries:
        return found
    return add_annotations(found, source, options.annotations, lesion_free=options.lesion_free)


def _manifest_of(source: Path, options: Options) -> Path | None:
    if options.labels or options.outcomes:
        return None
    if source.is_file():
        return source
    manifest = find_table(source, "manifest")
    with suppress(UserError):  # an archive may keep a list of its own under that name
        if manifest and len(read_table(manifest, ("image",), aliases={"image_path": "image"})):
            return manifest
    return None


def _read_export(source: Path, options: Options) -> Import:
    if source.is_file():
        raise UserError(
            f"{source} is not a folder. Give the folder that holds the images, or a manifest "
            "with --annotations alone."
        )
    terms = Terms(options.terms)
    cohort = index_files(source)
    found = Import(LabelRule(importer="dicom", labels_table=bool(options.labels)))
    found.left_out.extend((cohort.paths[name], reason) for name, reason in cohort.skipped)
    for image in cohort.images:
        if not image.header.is_dicom:
            found.left_out.append((image.path, "not a DICOM file"))
        elif not image.patient_id:
            found.left_out.append((image.path, "no Patient ID, so no split by patient can hold it"))
        else:
            found.entries.append(_entry(image))
    if not found.entries:
        return found

    archive = Archive(found.entries)
    statements, notes = _read_tables(options, archive, terms)
    found = replace(found, notes=notes)
    binding: list[Statement] = []
    if options.labels:
        found, binding = apply_labels(found, statements["labels"], archive)
    if not options.outcomes:
        return found
    is_auto = options.years == "auto"
    settings = OutcomeRule.model_fields.keys() - ({"years"} if is_auto else set())
    rule = OutcomeRule(**options.model_dump(include=settings))
    return apply_outcomes(
        found, statements["outcomes"], binding, archive, rule, choose_years=is_auto
    )


def _read_tables(
    options: Options, archive: Archive, terms: Terms
) -> tuple[dict[str, list[Statement]], list[str]]:
    """Both tables are tried, so that one terms.csv asks about both."""
    statements, notes, faults = {}, [], []
    for table, path in (("labels", options.labels), ("outcomes", options.outcomes)):
        if not path:
            continue
        try:
            statements[table], own = read_statements(
                path, table, archive, terms, options.date_order
            )
            notes += own
        except UserError as error:
            faults.append(str(error))
    if terms.unknown:
        raise UnknownTerms("\n".join(faults), terms)
    if faults:
        raise UserError("\n".join(faults))
    return statements, notes


def _check(options: Options) -> None:
    for name in OutcomeRule.model_fields:
        if name in options.model_fields_set and not options.outcomes:
            raise UserError(f"--{name} has no effect without --outcomes.")
    for name in ("date_order", "terms"):
        if getattr(options, name) and not (options.labels or options.outcomes):
            raise UserError(f"--{name} has no effect without --labels or --outcomes.")
    if options.lesion_free and not options.annotations:
        raise UserError("--lesion_free has no effect without --annotations.")
    if options.follow_up_days < options.window_days:
        raise UserError(
            f"--follow_up_days ({options.follow_up_days}) must be at least --window_days "
            f"({options.window_days}), or a cancer inside the window could go unseen."
        )


def _entry(image: CohortImage) -> Entry:
    header = image.header
    return Entry(
        image.path,
        patient_id=image.patient_id,
        study_id=image.study_id or header.date or "",
        side=image.side,
        view=image.view,
        columns={name: str(getattr(header, name) or "") for name in _COLUMNS},
        header=header,
        name=image.image,
    )
