"""Which image an annotation is on: by SOP Instance UID, or else by a name that only one has."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import dropwhile
from pathlib import Path
from urllib.parse import unquote

from shared_ops.cohort.records import CohortImage
from shared_ops.errors import UserError
from shared_ops.outputs.coco import picture_name

_UID = re.compile(r"\d+(?:\.\d+){2,}")
_SUFFIXES = re.compile(r"(\.(dcm|dicom|ima|png|jpe?g|tiff?|bmp|webp|pgm|nrrd|mha|nii|gz))+$", re.I)
# Where tools keep pictures. Such a folder says nothing about whose they are.
_TOOLS_FOLDER = re.compile(
    r"(image|picture|png|jpe?g|data|default|train|val|test|annotation|markup|segmentation|mask"
    r"|slicer|reader|batch|task|job|export)s?[ _-]?\d*|\.{0,2}",
    re.I,
)
_UPLOADS = re.compile(r".*(/upload/\d+/|\?d=)")
_NOT_IN_COHORT = "its image is not in the cohort: see skipped.csv"

Words = tuple[str, ...]


class ImageIndex:
    """`left_out` are images too, since a name that one of them shares is ambiguous."""

    def __init__(self, images: Sequence[CohortImage], left_out: Iterable[Path], root: Path) -> None:
        self._images = {image.path: image for image in images}
        self._uids: dict[str, list[CohortImage]] = defaultdict(list)
        self._exported: dict[Words, Path] = {}
        for image in images:
            self._uids[image.header.instance_uid or ""].append(image)
            for name in (image.image, str(image.path)):
                self._exported[_words([picture_name(name)])] = image.path
        self._uids.pop("", None)
        paths = [*self._images, *left_out]
        self._endings: dict[Words, dict[Path, bool]] = defaultdict(dict)  # is it the whole path?
        for path in paths:
            below = path.relative_to(root).parts if root in path.parents else path.parts
            depth = len(_telling(below))
            for count in range(1, len(path.parts)):
                self._endings[_words(path.parts[-count:])][path] = count >= depth
        names = Counter(_words(path.parts[-1:]) for path in paths)
        folders = {path.parent for path in paths}
        # Otherwise a name may be unique only because its namesakes were not exported.
        self._names_are_ids = len(names) == len(paths) and len(folders) > 1

    def by_uid(self, uid: str | None, patient_id: str | None = None) -> CohortImage:
        if not uid:
            raise UserError("it does not say which image it is on")
        if uid not in self._uids:
            raise UserError("no image of the cohort has the SOP Instance UID that it refers to")
        own = [
            image
            for image in self._uids[uid]
            if not patient_id or image.header.patient_id in (patient_id, None)
        ]
        if not own:
            raise UserError("its Patient ID is not that of the image that it refers to")
        if own[1:]:
            raise UserError("several images have the SOP Instance UID that it refers to")
        return own[0]

    def is_shared(self, uid: str) -> bool:
        return len(self._uids.get(uid, ())) > 1

    def by_name(self, names: Iterable[str], within: Sequence[str] = ()) -> CohortImage:
        """The image that the first of `names` to fit any stands for.

        `within` are the folders above the names, which may tell namesakes apart.
        """
        for name in names:
            parts = re.split(r"[/\\]", _UPLOADS.sub("", unquote(name)))
            for uid in _UID.findall(parts[-1]):
                if uid in self._uids and not self.is_shared(uid):
                    return self._uids[uid][0]
            if paths := self._named([*within, *parts], len(_telling(parts))):
                if paths[1:]:
                    raise UserError("several images have its name; name it by SOP Instance UID")
                if paths[0] not in self._images:
                    raise UserError(_NOT_IN_COHORT)
                return self._images[paths[0]]
        raise UserError("no image of the cohort has its name; name it by path or SOP Instance UID")

    def _named(self, parts: Sequence[str], telling: int) -> list[Path]:
        """The longest ending that fits, unless both sides have other folders before it."""
        if path := self._exported.get(_words(parts[-1:])):
            return [path]
        for count in range(len(parts), 0, -1):
            if fits := self._endings.get(_words(parts[-count:])):
                whole = [path for path, is_whole in fits.items() if is_whole]
                return list(fits) if count >= telling or self._names_are_ids else whole
        return []


def shortened(name: str) -> Iterator[str]:
    """`name`, then without each last word, as `L-CC_mass_2` gives `L-CC`. Never `1` for `1-2`."""
    yield name
    for word in reversed(list(re.finditer(r"[\W_]+(?=[^\W\d_])", name))):
        yield name[: word.start()]


def _telling(parts: Sequence[str]) -> list[str]:
    return [*dropwhile(_TOOLS_FOLDER.fullmatch, parts[:-1]), *parts[-1:]]


def _words(parts: Sequence[str]) -> Words:
    """What `P1/L-CC.dcm`, `p1_L_CC.png` and `P1-L-CC.dcm.jpg` have in common."""
    text = unicodedata.normalize("NFC", _SUFFIXES.sub("", "/".join(parts)))
    return tuple(re.findall(r"[^\W_]+", text.casefold()))
