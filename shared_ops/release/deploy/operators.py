"""The application's two operators: the SDK's loader, and one that predicts and writes.

The SDK's own inference operators expect a volume, and cannot pair views.
"""

import logging
from pathlib import Path
from typing import Any

from monai.deploy.core import Fragment, Operator, OperatorSpec
from monai.deploy.core.domain.dicom_study import DICOMStudy
from monai.deploy.operators import DICOMDataLoaderOperator

from shared_ops.cohort.paths import walk
from shared_ops.errors import UserError
from shared_ops.outputs.combined import combine
from shared_ops.outputs.folder import write_results
from shared_ops.reading.quiet import quiet_libraries
from shared_ops.workflow.jobs.predictor import Predictor

logger = logging.getLogger(__name__)

STUDIES = DICOMDataLoaderOperator.DEFAULT_OUTPUT_NAME


class StudyLoader(DICOMDataLoaderOperator):
    """The SDK's loader, except that one damaged file or stray link does not end the run."""

    def load_data_to_studies(self, input_path: Path) -> list[DICOMStudy]:
        files = [str(path) for path, fault in walk(input_path) if not fault]
        try:
            with quiet_libraries():
                return self._load_data(files)
        except Exception as error:  # pydicom raises many kinds on damaged bytes
            logger.warning("The SDK's loader failed on a file in %s: %r", input_path, error)
            return []


class MammographyOperator(Operator):
    """Does what `mammo predict --dicom true` does, into the first model's subfolder.

    The folder, not the loader, decides which files there are. The loader drops views that share
    a position, and a report on the rest would pass for one on the whole study.
    """

    def __init__(
        self,
        fragment: Fragment,
        *args: Any,
        models: Predictor,
        input_folder: Path,
        output_folder: Path,
        **kwargs: Any,
    ) -> None:
        self.models, self.input_folder, self.output_folder = models, input_folder, output_folder
        self.done: dict[str, dict[str, Any]] = {}  # filled once all is written
        super().__init__(fragment, *args, **kwargs)

    def setup(self, spec: OperatorSpec) -> None:
        spec.input(STUDIES)

    def compute(self, op_input: Any, op_output: Any, context: Any) -> None:
        _say_what_was_dropped(op_input.receive(STUDIES), self.input_folder)
        results = combine(self.models.predict(self.input_folder))
        first, *others = results.parts
        for part in others:  # its tables alone: the DICOM results of both are one set
            write_results(self.output_folder / part.model.kind, part, report=False)
        folder = self.output_folder / first.model.kind
        write_results(folder, results, report=False, dicom=True)
        if not results.cases:
            raise UserError(
                f"Nothing in {self.input_folder} could be analysed. {folder / 'skipped.csv'} "
                "says why."
            )
        self.done = {
            part.model.kind: {
                "fingerprint": part.model.fingerprint,
                "images_analysed": len(part.images),
                "files_skipped": len(part.skipped),
            }
            for part in results.parts
        }


def _say_what_was_dropped(studies: list[DICOMStudy], folder: Path) -> None:
    delivered = {
        Path(instance.get_native_sop_instance().filename)
        for study in studies
        for series in study.get_all_series()
        for instance in series.get_sop_instances()
    }
    files = [path for path, _ in walk(folder)]
    if dropped := sorted(set(files) - delivered):
        logger.warning(
            "The SDK's loader left out %d of %d files, such as %r. Each is analysed all the same, "
            "or listed in skipped.csv.",
            *(len(dropped), len(files), str(dropped[0].relative_to(folder))),
        )
