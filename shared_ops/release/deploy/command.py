"""Runs the application, and records how it ended.

Nothing heavy is imported before the status file is written, since the SDK may fail to load.
"""

import argparse
import os
import signal
import sys
from pathlib import Path

from shared_ops.errors import UserError
from shared_ops.release.deploy.status import is_status_file, recording_status


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if {"-h", "--help"} & set(sys.argv):
        from monai.deploy.core import parse_args

        parse_args()  # prints the SDK's options, and exits
    study, output, models, others = _arguments()
    with recording_status(output) as status:
        from shared_ops.faults import diagnosed

        with diagnosed():
            _check(study, output)
            from shared_ops.release.deploy.models import load_models

            predictor = load_models(models)
            from shared_ops.release.deploy.application import run_application

            status.models = run_application(study, output, predictor, others)


def _arguments() -> tuple[Path, Path, Path, list[str]]:
    """With the SDK's flags, variables and defaults. The SDK judges the other arguments later."""
    parser = argparse.ArgumentParser(add_help=False)
    defaults = {"input": "input", "output": "output", "model": "models"}
    for name in defaults:
        parser.add_argument(f"-{name[0]}", f"--{name}", nargs="?")
    given, others = parser.parse_known_args()
    study, output, models = (
        Path(getattr(given, name) or os.environ.get(f"HOLOSCAN_{name.upper()}_PATH", default))
        for name, default in defaults.items()
    )
    return study.absolute(), output.absolute(), models, others


def _check(study: Path, output: Path) -> None:
    from shared_ops.cohort.paths import find_table

    if not all(map(is_status_file, output.iterdir())):
        raise UserError(
            f"{output} is not empty, and an earlier patient's results must not be sent on with "
            "these. Give a new folder as --output."
        )
    if not study.is_dir():
        raise UserError(f"{study} is not a folder. Give a study's folder as --input.")
    if manifest := find_table(study, "manifest"):
        raise UserError(
            f"{manifest} would choose the files, and a report must cover the whole study. Move it "
            "away, or use `mammo predict`."
        )
