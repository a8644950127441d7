"""A study folder in, DICOM results out."""

from pathlib import Path
from typing import Any

from monai.deploy.conditions import CountCondition
from monai.deploy.core import Application

from shared_ops.release.deploy.operators import STUDIES, MammographyOperator, StudyLoader
from shared_ops.workflow.jobs.predictor import Predictor


class MammographyApplication(Application):
    def __init__(self, study: Path, output: Path, models: Predictor) -> None:
        self.study, self.output, self.models = study, output, models
        super().__init__()

    def compose(self) -> None:
        loader = StudyLoader(self, CountCondition(self, 1), input_folder=self.study, name="loader")
        self.predictor = MammographyOperator(
            self,
            models=self.models,
            input_folder=self.study,
            output_folder=self.output,
            name="mammography",
        )
        self.add_flow(loader, self.predictor, {(STUDIES, STUDIES)})


def run_application(
    study: Path, output: Path, models: Predictor, arguments: list[str]
) -> dict[str, dict[str, Any]]:
    """Returns what each model did, for the status file."""
    Application.init_app_context(
        ["application", *arguments]
    )  # checks the arguments, and sets up logging
    application = MammographyApplication(study, output, models)
    application.run()
    if not application.predictor.done:  # Holoscan takes the signal, and returns as if all were well
        raise KeyboardInterrupt
    return application.predictor.done
