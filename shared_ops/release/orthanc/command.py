"""Predict once for each study that settles in an Orthanc, and log the results or store them.

Credentials come from ORTHANC_USERNAME and ORTHANC_PASSWORD. Research use only.
"""

import argparse
import logging
import time
from pathlib import Path

from shared_ops.errors import UserError
from shared_ops.faults import diagnosed
from shared_ops.release.deploy.models import MODELS_HELP, load_models
from shared_ops.release.orthanc.folder import holding
from shared_ops.release.orthanc.pilot import POLL_SECONDS, Pilot
from shared_ops.release.orthanc.server import Orthanc, ServerFault

logger = logging.getLogger(__name__)


def main(argv: list[str] | None = None) -> None:
    given = _arguments(argv)
    try:  # Ctrl-C passes, since it is the usual way to end a pilot
        with diagnosed():
            _run(given)
    except UserError as error:
        raise SystemExit(f"Error: {error}") from None


def _run(given: argparse.Namespace) -> None:
    orthanc = Orthanc(given.url)
    orthanc.last_change()  # a wrong address or password ends it here
    with holding(given.output_dir):
        options = {name: getattr(given, name) for name in ("store", "backlog", "modalities")}
        pilot = Pilot(orthanc, load_models(given.models), given.output_dir, **options)
        if given.retry_failed:
            pilot.retry_failed()
        logger.info("Following %s from its change %d.", given.url, pilot.place.since)
        if not given.once:
            _follow(pilot)
        pilot.catch_up()
        if delayed := len(pilot.delays) + len(pilot.place.instances):
            raise UserError(
                f"Studies or images delayed by a fault of Orthanc's: {delayed}. See its log, "
                "and run the same command again."
            )


def _follow(pilot: Pilot) -> None:
    """Never returns. A fault that lasts is reported once."""
    reported = ""
    while True:
        try:
            pilot.catch_up()
            if reported:
                logger.info("Orthanc answers again.")
            reported = ""
        except ServerFault as fault:
            if str(fault) != reported:
                logger.warning("%s The pilot keeps trying.", fault)
            reported = str(fault)
        time.sleep(POLL_SECONDS)


def _arguments(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m shared_ops.release.orthanc", description=__doc__, allow_abbrev=False
    )
    add = parser.add_argument
    add("url", help="of Orthanc's REST API")
    add("models", type=Path, help=MODELS_HELP)
    add("--output_dir", type=Path, required=True, help="for the log and the pilot's place")
    add("--store", action="store_true", help="also add DICOM results to each study in Orthanc")
    add("--backlog", action="store_true", help="at the first start, take earlier studies too")
    add("--modalities", nargs="+", default=["MG"], help="a study needs one of these (default: MG)")
    add("--retry_failed", action="store_true", help="try the failed studies again")
    add("--once", action="store_true", help="deal with the studies that are stable, and stop")
    return parser.parse_args(argv)
