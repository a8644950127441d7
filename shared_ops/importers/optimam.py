"""OPTIMAM (Halling-Brown et al., 2021), through its own parser, omidb."""

from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import Any

from pydantic import Field
from tqdm import tqdm

from shared_ops.cohort.label_rules import LabelRule
from shared_ops.errors import UnusableImage, UserError
from shared_ops.importers.options import Folder
from shared_ops.importers.records import Annotation, Entry, Import
from shared_ops.options import Strict
from shared_ops.reading import read_header

_KINDS = {
    "mass": "mass",
    "suspicious_calcifications": "calcification",
    "calcifications": "calcification",
    "architectural_distortion": "architectural distortion",
    "focal_asymmetry": "asymmetry",
}


class Options(Strict):
    images: Folder | None = Field(None, description="the DICOM files, if not under SOURCE")


def read(source: Path, options: Options) -> Import:
    try:
        import omidb
    except ModuleNotFoundError as error:
        raise UserError(
            "The optimam importer needs omidb. Install mammo-bundles with its extra [optimam]."
        ) from error
    database = omidb.DB(source)
    if not database.clients:
        raise UserError(
            f"{source} holds no folder such as demd1 or optm1. Give the folder of the clients' "
            "JSON files, and the folder of their DICOM files as --images."
        )
    found, unread = Import(LabelRule(importer="optimam")), set(database.clients)
    for client in tqdm(database, "Reading clients", len(unread), disable=None, delay=2):
        unread.remove(client.id)
        for episode, study, fault in _studies(client):
            for image in (image for series in study.series for image in series.images):
                path = (options.images or source) / client.id / study.id / f"{image.id}.dcm"
                try:
                    if fault:
                        raise UnusableImage(path, fault)
                    found.entries.append(_entry(path, client, episode, study, image))
                except UnusableImage as error:
                    found.left_out.append((path, error.reason))
    found.left_out.extend((source / name, "omidb cannot parse this client") for name in unread)
    found.entries.sort(key=lambda entry: entry.path)  # omidb's order changes from run to run
    return found


def _studies(client: Any) -> Iterator[tuple[Any, Any, str]]:
    """Each study with its episode, and the reason to leave it out if there is one."""
    cancers = [
        min(_biopsy_dates(episode), default=episode.diagnosis_date or episode.opened_date)
        for episode in client.episodes
        if episode.has_malignant_opinions or episode.is_interval_cancer
    ]
    for episode in client.episodes:
        for study in episode.studies:
            fault = ""
            if not _results(episode):
                fault = "no biopsy or surgery in this episode"
            elif any(day and day < study.date for day in cancers):
                fault = "taken after the patient's cancer diagnosis"
            elif any(day < study.date for day in _biopsy_dates(episode)):
                fault = "taken after a biopsy in this episode"
            elif any(other.date < study.date for other in episode.studies):
                fault = "not from the episode's first day of imaging"
            yield episode, study, fault


def _results(episode: Any) -> list[Any]:
    names = ("biopsy_fine", "biopsy_wide", "surgery")
    return [event for name in names if (event := getattr(episode.events, name, None))]


def _biopsy_dates(episode: Any) -> list[date]:
    return [day for event in _results(episode) for day in event.dates]


def _label(episode: Any, side: str) -> str:
    sided = [e.left_opinion if side == "L" else e.right_opinion for e in _results(episode)]
    opinions = {opinion.value for opinion in sided if opinion}
    if "Malignant" in opinions:
        lesions = [lesion for lesion in episode.lesions.values() if lesion.side.name == side]
        if any(lesion.is_invasive for lesion in lesions):
            return "invasive"
        reports = [report for each in lesions for report in (each.biopsy_wide, each.surgery)]
        return "dcis" if any(report and report.dcis_grade for report in reports) else "malignant"
    if "Benign" in opinions:
        return "benign"
    return "normal" if opinions == {"Normal"} else ""


def _entry(path: Path, client: Any, episode: Any, study: Any, image: Any) -> Entry:
    header = read_header(path)
    if not header.side or not (label := _label(episode, header.side)):
        raise UnusableImage(path, "no definite biopsy or surgery result for this breast")
    return Entry(
        path,
        patient_id=client.id,
        study_id=study.id,
        side=header.side,
        view=header.view or "",
        label=label,
        annotated="yes" if image.marks else "no",
        annotations=[_annotation(mark) for mark in image.marks],
        columns={"site": client.site, "date": str(study.date), "vendor": header.vendor or ""},
        header=header,
    )


def _annotation(mark: Any) -> Annotation:
    kinds = dict.fromkeys(kind for flag, kind in _KINDS.items() if getattr(mark, flag))
    box = mark.boundingBox
    return Annotation(" and ".join(kinds) or "other", corners=[(box.x1, box.y1), (box.x2, box.y2)])
