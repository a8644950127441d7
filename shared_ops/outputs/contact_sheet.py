"""One picture of many canvases, with their lesions drawn on."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from shared_ops.cohort.records import Lesion
from shared_ops.files import replacing
from shared_ops.geometry.canvas import place_on_canvas
from shared_ops.geometry.judgement import Judgement
from shared_ops.geometry.placement import Shape

TILE_SIDE = 320  # the longer one, in pixels
SHEET_WIDTH = 2000
CAPTION_WIDTH = 160
LINE_HEIGHT = 14
CAPTION_LINES = 3
GREEN, ORANGE, GREY = (80, 255, 80), (0, 165, 255), (220, 220, 220)  # blue, green, red

Picture = NDArray[np.uint8]  # rows x columns x (blue, green, red)


def draw_canvas(judged: Judgement, lesions: Iterable[Lesion], canvas: Shape) -> Picture:
    """A small copy of the image's canvas, with the lesions' outlines in green."""
    rows, columns = (max(1, round(length * TILE_SIDE / max(canvas))) for length in canvas)
    pixels, placement = place_on_canvas(judged, (rows, columns))
    picture = np.dstack([(pixels >> 8).astype(np.uint8)] * 3)
    outlines = [
        np.floor(placement.to_canvas(outline)).astype(np.int32)
        for lesion in lesions
        for outline in lesion.outlines
    ]
    cv2.polylines(picture, outlines, isClosed=True, color=GREEN)
    return picture


def captioned(picture: Picture, name: str, details: str, warning: str = "") -> Picture:
    """Put three lines under a picture. A line that is too long loses its start."""
    rows, columns, _ = picture.shape
    width = max(columns, CAPTION_WIDTH)
    tile = np.full((rows + CAPTION_LINES * LINE_HEIGHT + 6, width + 4, 3), 40, np.uint8)
    tile[:rows, :columns] = picture
    font = cv2.FONT_HERSHEY_SIMPLEX, 0.38
    for number, (line, colour) in enumerate([(name, GREY), (details, GREY), (warning, ORANGE)], 1):
        text = line[-80:].encode("ascii", "replace").decode()  # all that the font is sure to have
        while cv2.getTextSize(text, *font, 1)[0][0] > width:
            text = text[1:]
        cv2.putText(tile, text, (2, rows + number * LINE_HEIGHT), *font, colour, 1, cv2.LINE_AA)
    return tile


def write_contact_sheet(path: Path, tiles: Sequence[Picture]) -> None:
    """Write tiles of one size as a PNG, in reading order."""
    across = min(len(tiles), SHEET_WIDTH // tiles[0].shape[1])
    filled = [*tiles, *[np.zeros_like(tiles[0])] * (-len(tiles) % across)]
    sheet = np.vstack([np.hstack(filled[at : at + across]) for at in range(0, len(filled), across)])
    with replacing(path) as partial:
        partial.write_bytes(cv2.imencode(".png", sheet)[1].tobytes())
