"""Heat maps as files that lie over their source images, pixel for pixel."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from shared_ops.cohort.records import CohortImage
from shared_ops.cohort.tables import write_table
from shared_ops.errors import UnusableImage
from shared_ops.files import replacing
from shared_ops.outputs.combined import CombinedResults, combine
from shared_ops.outputs.results import HeatMap, Results
from shared_ops.parallel import map_ahead
from shared_ops.reading.image import check_unchanged

logger = logging.getLogger(__name__)

FOLDER = "heat_maps"
WHITE = 255
NIFTI_1_LONGEST = 32_767  # pixels along a side
_ITK_FORMATS = {
    ".nrrd": "NrrdImageIO",
    ".nhdr": "NrrdImageIO",
    ".mha": "MetaImageIO",
    ".mhd": "MetaImageIO",
}
_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])  # DICOM's and ITK's axes, to NIfTI's

_Job = tuple[str, str, HeatMap, str, Any]  # image, kind of model, map, file stem, NIfTI header


def write_heat_maps(folder: Path, results: Results | CombinedResults) -> list[Path]:
    """Write a PNG and a NIfTI file for each heat map, and an index of them, in folder/heat_maps."""
    import nibabel

    target = folder / FOLDER

    def jobs() -> Iterator[_Job]:
        # Headers are read here, in one thread, because ITK is not safe in several.
        maps = (
            (part.model.kind, *pair)
            for part in combine(results).parts
            for case in part.cases
            for pair in zip(case.images, case.heat_maps, strict=False)
        )
        for number, (model, image, heat_map) in enumerate(maps, 1):
            yield image.image, model, heat_map, _stem(number, image.image), _nifti_header(image)

    def write(job: _Job) -> tuple[str, str, str, str]:
        name, model, heat_map, stem, header = job
        heat = heat_map.placement.grid_to_stored(heat_map.grid)
        levels = np.rint(heat.clip(0, 1) * WHITE).astype(np.uint8)
        png, nifti = f"{stem}.png", f"{stem}.nii.gz"
        with replacing(target / png) as partial:
            Image.fromarray(levels).save(partial, compress_level=3)
        if header is None:
            return name, png, "", model
        kind = (
            nibabel.Nifti2Image if isinstance(header, nibabel.Nifti2Header) else nibabel.Nifti1Image
        )
        volume = kind(levels.T.reshape(header.get_data_shape()), None, header)
        volume.header.set_slope_inter(1 / WHITE, 0)
        with replacing(target / nifti) as partial:
            volume.to_filename(partial)
        return name, png, nifti, model

    rows = list(map_ahead(write, jobs()))
    write_table(
        pd.DataFrame(rows, columns=["image", "png", "nifti", "model"]), target / "index.csv"
    )
    return [target / "index.csv", *(target / name for row in rows for name in row[1:3] if name)]


def _stem(number: int, name: str) -> str:
    """The number keeps it unique, also where file names ignore case."""
    words = re.findall(r"[A-Za-z0-9]+", re.sub(r"(\.[A-Za-z]{2,5}){1,2}$", "", name))
    return f"{number:05d}_{'_'.join(words)[-60:]}".rstrip("_")


def _nifti_header(image: CohortImage) -> Any:
    """A header that puts the map where a viewer puts the source; None if that is unknown."""
    import nibabel
    from nibabel.filebasedimages import ImageFileError

    fits = max(image.header.rows, image.header.columns) <= NIFTI_1_LONGEST
    header = nibabel.Nifti1Header() if fits else nibabel.Nifti2Header()
    header.set_data_dtype(np.uint8)
    try:
        if image.path.name.lower().endswith((".nii", ".nii.gz")):
            check_unchanged(image.path, image.header)
            source: Any = nibabel.load(image.path).header
            header.set_data_shape(source.get_data_shape())
            header.set_qform(source.get_qform(), int(source["qform_code"]))
            header.set_sform(source.get_sform(), int(source["sform_code"]))
            header["xyzt_units"] = source["xyzt_units"]
            return header
        if image.path.suffix.lower() in _ITK_FORMATS:
            check_unchanged(image.path, image.header)
            shape, affine = _itk_geometry(image.path)
        else:
            down, across = image.header.spacing or (1.0, 1.0)
            shape = (image.header.columns, image.header.rows, 1)
            affine = np.diag([across, down, 1.0, 1.0])
    except (OSError, EOFError, RuntimeError, ImageFileError, UnusableImage):
        logger.warning("%s has changed or gone, so its heat map has no NIfTI file.", image.path)
        return None
    header.set_data_shape(shape)
    header.set_qform(_LPS_TO_RAS @ affine, "scanner")
    header.set_sform(_LPS_TO_RAS @ affine, "scanner")
    header.set_xyzt_units("mm")
    return header


def _itk_geometry(path: Path) -> tuple[tuple[int, ...], NDArray[np.float64]]:
    import itk

    io = getattr(itk, _ITK_FORMATS[path.suffix.lower()]).New()
    io.SetFileName(str(path))
    io.ReadImageInformation()
    axes = min(io.GetNumberOfDimensions(), 3)
    affine = np.eye(4)
    for axis in range(axes):
        affine[:axes, axis] = np.array(io.GetDirection(axis))[:axes] * io.GetSpacing(axis)
        affine[axis, 3] = io.GetOrigin(axis)
    return tuple(io.GetDimensions(axis) for axis in range(axes)), affine
