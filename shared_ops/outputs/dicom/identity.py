"""What every object says about its origin, and UIDs that follow from content."""

import hashlib
import uuid
from typing import Any

from shared_ops.outputs.results import Mark, ModelSummary

MANUFACTURER = "mammo-bundles"
RESEARCH_ONLY = "Research use only"


def derived_uid(model: ModelSummary, *content: object) -> str:
    """A UUID-derived UID (PS3.5 B.2) that is the same just when the model and content are."""
    digest = hashlib.sha256(ascii((MANUFACTURER, model, content)).encode()).digest()
    return f"2.25.{uuid.UUID(bytes=digest[:16], version=4).int}"


def instance(model: ModelSummary, *content: object) -> dict[str, Any]:
    """highdicom's arguments for an object in a series of its own."""
    return {
        "series_instance_uid": derived_uid(model, "series", *content),
        "sop_instance_uid": derived_uid(model, "instance", *content),
        "instance_number": 1,
        "manufacturer": MANUFACTURER,
        "manufacturer_model_name": model.name,
        "software_versions": model.version,
        "device_serial_number": model.fingerprint[:64],
        "specific_character_set": "ISO_IR 192",
    }


def printable(text: str) -> str:
    """Text that quotes a user's file may hold control characters, which DICOM forbids."""
    return "".join(character if character.isprintable() else "?" for character in text)


def mark_label(number: int, side: str, view: str) -> str:
    """The name that a mark has in both the report and the presentation state."""
    return printable(" ".join(filter(None, [side, view, f"mark {number}"])))


def outline_of(mark: Mark) -> list[tuple[float, float]]:
    """A closed polyline. DICOM, too, measures from the corner of the top-left pixel."""
    left, top, right, bottom = mark.box
    return [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)]
