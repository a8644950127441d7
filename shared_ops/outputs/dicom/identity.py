"""What every object says about its origin, and UIDs that follow from content."""

import hashlib
import uuid
from collections.abc import Sequence
from typing import Any

from shared_ops.outputs.results import Mark, ModelSummary

MANUFACTURER = "mammo-bundles"
RESEARCH_ONLY = "Research use only"
LONG_STRING = 64  # the most characters of a name or description


def derived_uid(model: ModelSummary, *content: object) -> str:
    """A UUID-derived UID (PS3.5 B.2) that is the same just when the model and content are."""
    digest = hashlib.sha256(ascii((MANUFACTURER, model, content)).encode()).digest()
    return f"2.25.{uuid.UUID(bytes=digest[:16], version=4).int}"


def instance(models: Sequence[ModelSummary], outcome: str, *content: object) -> dict[str, Any]:
    """highdicom's arguments for an object in a series of its own."""
    content = (*content, models, [model.cannot_find for model in models])
    names = " + ".join(model.name for model in models)
    room = LONG_STRING - len(f"{RESEARCH_ONLY}: , {outcome}")
    return {
        "series_instance_uid": derived_uid(models[0], "series", *content),
        "sop_instance_uid": derived_uid(models[0], "instance", *content),
        "instance_number": 1,
        "series_description": f"{RESEARCH_ONLY}: {names[:room]}, {outcome}",
        "manufacturer": MANUFACTURER,
        "manufacturer_model_name": names[:LONG_STRING],
        "software_versions": models[0].version,
        "device_serial_number": "+".join(model.fingerprint for model in models)[:LONG_STRING],
        "specific_character_set": "ISO_IR 192",
    }


def printable(text: str) -> str:
    """Text that quotes a user's file may hold control characters, which DICOM forbids."""
    return "".join(character if character.isprintable() else "?" for character in text)


def mark_label(number: int, side: str, view: str) -> str:
    """The name that a mark has in every object."""
    return printable(" ".join(filter(None, [side, view, f"mark {number}"])))


def mark_uid(model: ModelSummary, image_uid: str, mark: Mark) -> str:
    """The tracking UID that a mark has in every object."""
    return derived_uid(model, "mark", image_uid, mark)


def outline_of(mark: Mark) -> list[tuple[float, float]]:
    """A closed polyline. DICOM, too, measures from the corner of the top-left pixel."""
    left, top, right, bottom = mark.box
    return [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)]
