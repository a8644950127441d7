"""The one judgement of a picture: is it one breast, and what must be put right first?"""

from dataclasses import dataclass
from os import PathLike

from shared_ops.errors import UnusableImage
from shared_ops.geometry.breast import BreastRegion, Pixels, find_breast
from shared_ops.geometry.placement import Box, Correction, Placement, Shape
from shared_ops.reading import Header, Mammogram, read_mammogram


@dataclass(frozen=True, eq=False)
class Judgement:
    """A picture as it should be seen. Every coordinate is that of the stored image."""

    pixels: Pixels  # as stored, but for a negative, which is inverted
    header: Header
    film: Box  # all of the picture but a page round it
    breast: BreastRegion
    upside_down: bool  # once rows and columns are swapped, if it is on its side
    corrections: Correction
    refusal: str  # why it is not one breast; "" if it is

    @property
    def on_its_side(self) -> bool:
        return Correction.TURNED in self.corrections

    def placement(self, crop: Box, canvas: Shape, target: Box) -> Placement:
        """The map that sets `crop` upright in `target`, with the chest wall on the left."""
        flips = not self.breast.chest_wall_left, self.upside_down
        rows, columns = self.pixels.shape
        return Placement((rows, columns), canvas, crop, target, *flips, self.corrections)


def read_breast(path: str | PathLike[str], listed: Header | None = None) -> Judgement:
    """Read and judge a file. Raises UnusableImage unless it shows one breast.

    With `listed`, the header that was read earlier, it also refuses a file replaced since.
    """
    return require_breast(read_mammogram(path, listed), path)


def require_breast(mammogram: Mammogram, name: str | PathLike[str]) -> Judgement:
    judged = judge(mammogram)
    if judged.refusal:
        raise UnusableImage(name, judged.refusal)
    return judged


def judge(mammogram: Mammogram) -> Judgement:
    pixels, header = mammogram.pixels, mammogram.header
    corrections = Correction.WINDOW if mammogram.window_ignored else Correction.NONE
    film = (0, 0, pixels.shape[1], pixels.shape[0])
    upside_down = header.upside_down and not header.on_its_side
    return Judgement(pixels, header, film, find_breast(pixels), upside_down, corrections, "")
