"""Turns the failures that a user can cure into one line."""

import errno
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from shared_ops.errors import UserError

OUT_OF_MEMORY = (
    "Out of memory. Run again with a smaller --micro_batch (training) or --batch_size "
    "(prediction), fewer --workers, or a smaller preset. What was saved is intact, but a "
    "detector that has saved weights needs a new output_dir for another --micro_batch."
)
OTHER_BUILD = "Install a build of torch that supports it, or use --device cpu."


def causes(error: BaseException) -> Iterator[BaseException]:
    """The error and those behind it. MONAI and torch wrap what goes wrong inside them."""
    cause: BaseException | None = error
    while cause is not None:
        yield cause
        cause = cause.__cause__ or cause.__context__


def diagnose(error: BaseException) -> UserError | None:
    for cause in causes(error):
        if isinstance(cause, UserError):
            return cause
        if isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return UserError(
                f"The disk is full ({cause.strerror}). Free some space where output_dir and "
                "cache_dir lie, and run the same command again. What was saved is intact."
            )
        if (
            isinstance(cause, MemoryError)
            or type(cause).__name__ == "OutOfMemoryError"  # torch's and CUDA's
            or "can't allocate memory" in str(cause)  # torch's, on a CPU
            or "Insufficient memory" in str(cause)  # OpenCV's
        ):
            return UserError(OUT_OF_MEMORY)
        if "no kernel image is available" in str(cause):
            return UserError(f"This build of torch cannot drive the GPU. {OTHER_BUILD}")
    if isinstance(error, OSError) and error.filename:
        return UserError(f"{error.filename}: {error.strerror}. Check the path and its permissions.")
    return None


@contextmanager
def diagnosed() -> Iterator[None]:
    """Raise a `UserError` in place of any failure that has a known cure."""
    try:
        yield
    except Exception as error:
        diagnosis = diagnose(error)
        if diagnosis is None or diagnosis is error:
            raise
        raise diagnosis from None


@contextmanager
def exiting_on_mistakes() -> Iterator[None]:
    """For commands: a mistake or Ctrl-C gets one line and no traceback, and the status says so."""
    try:
        with diagnosed():
            yield
    except UserError as error:
        raise SystemExit(f"Error: {error}") from None
    except KeyboardInterrupt:
        print(
            "Interrupted. What was saved is intact: repeat the command to go on.", file=sys.stderr
        )
        raise SystemExit(130) from None
