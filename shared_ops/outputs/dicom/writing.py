"""Write each study's objects, and refuse to pass over one that gets none."""

import logging
from dataclasses import replace
from pathlib import Path

from pydicom import Dataset

from shared_ops.errors import UserError
from shared_ops.files import replacing
from shared_ops.outputs.combined import CombinedResults, combine
from shared_ops.outputs.dicom.cad_report import cad_report
from shared_ops.outputs.dicom.presentation_state import presentation_state
from shared_ops.outputs.dicom.structured_report import structured_report
from shared_ops.outputs.dicom.studies import ReportedStudy, files_by_study, load_study
from shared_ops.outputs.results import ModelSummary, Results
from shared_ops.reading.quiet import quiet_libraries

logger = logging.getLogger(__name__)
logging.getLogger("highdicom").setLevel(logging.WARNING)  # it narrates every module it copies

FAILURES_LISTED = 10


def write_dicom_results(folder: Path, model: ModelSummary, results: Results) -> list[Path]:
    """`write_studies` for one model."""
    return write_studies(folder, combine(replace(results, model=model)))


def write_studies(folder: Path, results: CombinedResults) -> list[Path]:
    """Write `SR.<UID>.dcm` for each study and, if a detector ran, `CAD.<UID>.dcm` for each study
    and `PR.<UID>.dcm` for each image that it analysed.

    Returns the files written. If an analysed image gets no object, that is a `UserError` once
    the other studies are written. Picture files beside DICOM ones get only a warning.
    """
    written, failures = [], []
    with quiet_libraries():
        studies, homeless = files_by_study(results)
        for uid, files in studies.items():
            try:
                objects = _objects(load_study(uid, files, results.models))
            except Exception as error:  # highdicom raises many kinds on an odd header
                failure = f"The study of {files[0].path}: {error}"
                if files[0].analysed_as:
                    failures.append(failure)
                else:
                    logger.warning("No DICOM report says that nothing was analysed. %s", failure)
                continue
            for prefix, dataset in objects:
                written.append(Path(folder) / f"{prefix}.{dataset.SOPInstanceUID}.dcm")
                with replacing(written[-1]) as partial:
                    dataset.save_as(partial, enforce_file_format=True)

    analysed = [file.analysed_as for file in homeless if file.analysed_as]
    pictures = [image for image in analysed if not image.header.is_dicom]
    failures += [
        f"{image.path} has no Study Instance UID. Export it again."
        for image in analysed
        if image.header.is_dicom
    ]
    if pictures:
        fact = (
            f"{len(pictures):,} analysed file(s), such as {pictures[0].image!r}, are not DICOM, "
            "so no object can refer to them."
        )
        if len(pictures) == len(results.images):
            failures.append(f"{fact} Give the DICOM files, or leave out --dicom.")
        else:
            logger.warning("%s They are in the CSV tables only.", fact)
    if failures:
        more = len(failures) - FAILURES_LISTED
        lines = [*failures[:FAILURES_LISTED], *[f"And {more:,} more."] * (more > 0)]
        raise UserError(
            "DICOM results that were asked for are missing; all other results are written.\n  "
            + "\n  ".join(lines)
        )
    return written


def _objects(study: ReportedStudy) -> list[tuple[str, Dataset]]:
    objects = [("SR", structured_report(study))]
    if detector := study.detector:
        drawn = study.analysed(detector)
        objects += [("PR", presentation_state(detector, study, image)) for image in drawn]
        objects.append(("CAD", cad_report(detector, study)))
    return objects
