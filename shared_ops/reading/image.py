"""Open a file of any format, told by its content, as a header, a mammogram or a mask."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from shared_ops.errors import UnusableImage
from shared_ops.reading import dicom_file, pictures, volumes
from shared_ops.reading.dicom_file import DicomFile
from shared_ops.reading.dicom_header import check_is_mammogram, dicom_header
from shared_ops.reading.grey_levels import dicom_grey_levels, picture_grey_levels
from shared_ops.reading.limits import Refusal
from shared_ops.reading.mammogram import Header, Mammogram
from shared_ops.reading.masks import binarise
from shared_ops.reading.pictures import Picture
from shared_ops.reading.quiet import quiet_libraries


def read_header(path: str | PathLike[str]) -> Header:
    """Describe a mammogram without decoding it. Raises UnusableImage if it can tell already."""
    with _opened(path) as source:
        return _header(source)


def read_mammogram(path: str | PathLike[str]) -> Mammogram:
    """Read a mammogram as it is meant to be displayed, or raise UnusableImage with the reason."""
    with _opened(path) as source:
        header = _header(source)
        if isinstance(source, DicomFile):
            pixels = dicom_grey_levels(source.decode(), source.dataset)
        else:
            pixels = picture_grey_levels(source.decode(), white_is_zero=source.white_is_zero)
        if not np.ptp(pixels[::64]) and not np.ptp(pixels):  # a few rows nearly always tell
            raise Refusal("blank: every pixel has the same grey level")
        return Mammogram(pixels, header)


def read_mask(path: str | PathLike[str]) -> NDArray[np.bool_]:
    """Read a lesion mask: rows x columns as stored, True on the lesion."""
    with _opened(path) as source:
        return binarise(source.decode(), lossy=source.lossy)


def _header(source: DicomFile | Picture) -> Header:
    if isinstance(source, Picture):
        return source.header
    check_is_mammogram(source.dataset)
    source.check_pixels()
    return dicom_header(source.dataset)


@contextmanager
def _opened(path: str | PathLike[str]) -> Iterator[DicomFile | Picture]:
    """Whatever goes wrong with the file inside this block leaves it as UnusableImage."""
    file = Path(path)
    try:
        if not file.is_file():  # opening a named pipe would wait for ever
            raise Refusal("not a file" if file.exists() else "no such file; check the path")
        with quiet_libraries(), file.open("rb") as stream:
            start = stream.read(352)
            stream.seek(0)
            if not start:
                raise Refusal("the file is empty")
            # First, because a DICOM preamble may hold a TIFF header.
            if dicom_file.is_dicom(start):
                yield dicom_file.open_dicom(stream, start)
            elif picture := pictures.open_picture(stream, start) or volumes.open_volume(
                file, stream, start
            ):
                yield picture
            else:
                raise Refusal("not an image: not DICOM, PNG, JPEG, TIFF, PGM, NIfTI, NRRD or MHA")
    except Refusal as refusal:
        raise UnusableImage(path, str(refusal)) from None
    except PermissionError:
        raise UnusableImage(path, "you have no permission to read it") from None
    except MemoryError as error:
        raise UnusableImage(path, "damaged, or too large for the memory that is free") from error
    except Exception as error:  # parsers and codecs raise every kind on damaged bytes
        detail = " ".join(str(error).split())[:120] or type(error).__name__
        raise UnusableImage(path, f"damaged ({detail!a}); copy or export it again") from error
