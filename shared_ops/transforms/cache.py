"""Canvases, decoded once and kept on disk."""

import hashlib
import os
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from shared_ops import __version__
from shared_ops.errors import UnusableImage
from shared_ops.files import replacing
from shared_ops.geometry.canvas import VERSION, place_on_canvas, tissue_width
from shared_ops.geometry.digest import picture_digest
from shared_ops.geometry.judgement import Judgement, read_breast, require_breast
from shared_ops.geometry.placement import Placement
from shared_ops.reading import Header, Mammogram
from shared_ops.reading.image import check_unchanged

# An entry: a checksum of the rest, the digest, the placement, then the columns that hold tissue.
HEAD = struct.Struct("<I32s15d")


@dataclass(frozen=True)
class Canvas:
    pixels: NDArray[np.uint16]
    placement: Placement
    digest: str  # of the stored picture


def default_cache_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mammo-bundles"


def file_stamp(path: Path) -> str:
    """Changes whenever the file does. Copying can restore the size and mtime, but not the ctime."""
    try:
        status = path.stat()
    except OSError as error:
        raise UnusableImage(path, f"cannot be opened: {error.strerror}") from error
    return repr((str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns))


class CanvasSource:
    """Gives the canvas of a file, through a cache if `cache_dir` is set."""

    def __init__(self, canvas: Sequence[int], fit: str, cache_dir: Path | None = None) -> None:
        self.shape = (canvas[0], canvas[1])
        self.fit = fit
        self.cache_dir = cache_dir
        self.folder = None if cache_dir is None else Path(cache_dir) / "canvases"

    def __call__(
        self,
        path: Path,
        listed: Header | None = None,
        read: Callable[[Path, Header | None], Judgement] = read_breast,
    ) -> Canvas:
        """Raises UnusableImage unless the file shows one breast, and is the one `listed`."""
        if self.folder is None:
            return self._draw(read(path, listed))
        key = repr((file_stamp(path), listed, self.shape, self.fit, VERSION, __version__))
        name = hashlib.sha256(key.encode()).hexdigest()[:32]
        entry = self.folder / name[:2] / f"{name}.canvas"
        if canvas := self._load(entry):
            if listed is not None:
                check_unchanged(path, listed)
            return canvas
        canvas = self._draw(read(path, listed))
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.folder.chmod(0o700)
        _store(canvas, entry)
        return canvas

    def of_mammogram(self, mammogram: Mammogram, name: str) -> Canvas:
        """The canvas of a picture that is in memory. `name` is for the refusal."""
        return self._draw(require_breast(mammogram, name))

    def _draw(self, judged: Judgement) -> Canvas:
        return Canvas(*place_on_canvas(judged, self.shape, self.fit), picture_digest(judged))

    def _load(self, entry: Path) -> Canvas | None:
        """None if the entry is absent or damaged."""
        try:
            content = memoryview(entry.read_bytes())
            checksum, digest, *placement = HEAD.unpack_from(content)
        except (OSError, struct.error):
            return None
        if checksum != imagecodecs.deflate_crc32(content[4:]):  # type: ignore[arg-type]
            return None
        tissue = np.frombuffer(content[HEAD.size :], "<u2").reshape(self.shape[0], -1)
        pixels = np.zeros(self.shape, np.uint16)
        pixels[:, : tissue.shape[1]] = tissue
        return Canvas(pixels, Placement.from_array(placement), digest.hex())


def _store(canvas: Canvas, entry: Path) -> None:
    head = HEAD.pack(0, bytes.fromhex(canvas.digest), *canvas.placement.as_array())
    body = head[4:] + canvas.pixels[:, : tissue_width(canvas.pixels)].astype("<u2").tobytes()
    with replacing(entry, shared=True) as partial:
        partial.touch(mode=0o600)
        partial.write_bytes(imagecodecs.deflate_crc32(body).to_bytes(4, "little") + body)
