"""Copy what the application needs of some models, and nothing private, for a container image.

The packager copies all that it is given, and a run's folder names patients and files.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from shared_ops.errors import UserError
from shared_ops.faults import exiting_on_mistakes
from shared_ops.files import copy_file
from shared_ops.release.deploy.models import MODELS_HELP, find_models
from shared_ops.release.privacy import shareable_record
from shared_ops.workflow.runs.folder import weights_file, write_record


def copy_models(models: Path, output_dir: Path) -> None:
    """A folder for each kind, with the weights and a record as `mammo pack` would publish it."""
    if output_dir.exists() and any(output_dir.iterdir()):
        raise UserError(
            f"{output_dir} is not empty, and all that it holds would go into the image. Give a "
            "new folder as output_dir."
        )
    found = find_models(models)
    output_dir.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".partial-", dir=output_dir.parent) as scratch:
        for kind, run in found.items():
            record, copy = shareable_record(run), Path(scratch, "models", kind)
            for member in range(record.members):
                copy_file(weights_file(run, member), weights_file(copy, member))
            write_record(copy, record)
        Path(scratch, "models").rename(output_dir)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "python -m shared_ops.release.deploy.container", description=__doc__, allow_abbrev=False
    )
    add = parser.add_argument
    add("models", type=Path, help=MODELS_HELP)
    add("--output_dir", type=Path, required=True, help="a new folder, for the packager's --models")
    given = parser.parse_args(argv)
    with exiting_on_mistakes():
        copy_models(given.models, given.output_dir)
    print(f"Give `monai-deploy package` the option --models {given.output_dir}")


if __name__ == "__main__":
    main()
