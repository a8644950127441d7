"""One thing that is wrong with a cohort."""

from typing import NamedTuple

from shared_ops.errors import UserError


class Finding(NamedTuple):
    stops_training: bool
    problem: str
    where: str


def findings_in(error: UserError) -> list[Finding]:
    """From one of training's refusals, which has a heading and perhaps a line for each case."""
    heading, *cases = str(error).split("\n  ")
    return [Finding(True, heading.rstrip(":"), case) for case in cases or [""]]
