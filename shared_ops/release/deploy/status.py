"""status.json, which says how a run ended: the container's entry script exits with 0 regardless."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Any, Literal

from shared_ops import __version__
from shared_ops.errors import UserError
from shared_ops.files import write_json

APPLICATION = "mammo-bundles"


@dataclass
class Status:
    status: Literal["unfinished", "succeeded", "failed"] = "unfinished"
    exit_status: int | None = None
    message: str = "The application is running, or was killed."
    models: dict[str, dict[str, Any]] = field(default_factory=dict)  # by kind


@contextmanager
def recording_status(folder: Path) -> Iterator[Status]:
    """Write the file now, and again when the block ends. A failure ends the process."""
    names = (f"status-{number}.json" if number > 1 else "status.json" for number in count(1))
    paths = (folder / name for name in names)
    # An earlier run's file is replaced, since its "succeeded" would pass for this run's.
    path = next(one for one in paths if not os.path.lexists(one) or is_status_file(one))
    status = Status()

    def end(exit_status: int, message: str) -> None:
        status.status = "failed" if exit_status else "succeeded"
        status.exit_status, status.message = exit_status, message
        _write(path, status)

    _write(path, status)
    try:
        yield status
    except UserError as error:
        end(1, str(error))
        raise SystemExit(f"Error: {error}") from None
    except KeyboardInterrupt:
        end(130, "Stopped before the end.")
        print(status.message, file=sys.stderr)
        raise SystemExit(130) from None
    except SystemExit:  # from the SDK's parser, which has printed why
        end(2, f"The SDK refused the arguments {sys.argv[1:]}. --help lists the valid ones.")
        raise
    except Exception as error:
        end(1, f"{type(error).__name__}: {error}")
        raise
    end(0, "Every analysed study has its report.")


def is_status_file(path: Path) -> bool:
    """One that this application wrote."""
    try:
        is_named_so = path.match("status*.json") and path.is_file()
        return is_named_so and json.loads(path.read_bytes())["application"] == APPLICATION
    except (OSError, ValueError, KeyError, TypeError):
        return False


def _write(path: Path, status: Status) -> None:
    time = datetime.now(UTC).isoformat(timespec="seconds")
    about = {"application": APPLICATION, "version": __version__, "time": time}
    try:
        write_json(path, about | asdict(status))
    except OSError as error:
        raise SystemExit(
            f"Error: {path} cannot be written ({error.strerror}). Give a writable folder with "
            "free space as --output."
        ) from None
