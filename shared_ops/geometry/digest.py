"""Knowing a picture again, whatever file holds it."""

import hashlib

import cv2
import numpy as np

from shared_ops.geometry.judgement import Judgement

KEY_LENGTH = 32  # hexadecimal digits
_ROWS_COMPARED = 256


def picture_digest(judged: Judgement) -> str:
    """Two keys, end to end. Pictures are the same if they share either; see `digest_keys`.

    The first names the grey levels. The second names only which of two neighbours is the
    brighter, in the upright film. So it survives another bit depth, any other change of levels
    that merges none, and all that the judgement puts right.
    """
    # Whole numbers, since two readers may differ in the last bit of a float.
    levels = cv2.multiply(judged.pixels, 65535, dtype=cv2.CV_16U)
    left, top, right, bottom = judged.film
    film = levels[top:bottom, left:right]
    film = film.T if judged.on_its_side else film
    film = film[:: -1 if judged.upside_down else 1, :: 1 if judged.breast.chest_wall_left else -1]
    rows = film[:: max(1, len(film) // _ROWS_COMPARED)]
    return _key(levels.shape, levels) + _key(film.shape, np.packbits(rows[:, 1:] > rows[:, :-1]))


def digest_keys(digest: str) -> list[str]:
    """The keys of a digest, that of the grey levels first. Format version 1 stored it alone."""
    return [digest[at : at + KEY_LENGTH] for at in range(0, len(digest), KEY_LENGTH)]


def _key(shape: tuple[int, ...], content: np.ndarray) -> str:
    digest = hashlib.sha256(str(shape).encode())
    digest.update(content.data)
    return digest.hexdigest()[:KEY_LENGTH]
