"""One decoding of each file for several models, whose canvases may differ."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, islice

from shared_ops.cohort.records import CohortImage
from shared_ops.errors import UnusableImage
from shared_ops.geometry.judgement import read_breast
from shared_ops.parallel import map_ahead
from shared_ops.transforms.cache import Canvas
from shared_ops.transforms.loading import HeldImage, LoadCanvasd


def decoded_in_turn(
    groups: Mapping[str, Mapping[str, CohortImage]], readers: Sequence[LoadCanvasd], threads: int
) -> Iterator[str]:
    """Yield each group's key while the readers hold its canvases. Threads decode ahead."""

    def draw(image: CohortImage) -> Iterable[Canvas | UnusableImage]:
        if isinstance(image, HeldImage):
            return []  # the readers have it from memory
        once = cache(lambda: read_breast(image.path, image.header))  # or never, if all are cached
        try:
            return [one.source(image.path, image.header, lambda *_: once()) for one in readers]
        except UnusableImage as error:
            return [error] * len(readers)

    drawn = map_ahead(draw, chain.from_iterable(one.values() for one in groups.values()), threads)
    for key, images in groups.items():
        for name, canvases in zip(images, islice(drawn, len(images)), strict=True):
            for reader, canvas in zip(readers, canvases, strict=False):
                reader.ready[name] = canvas
        try:
            yield key
        finally:
            for reader in readers:
                reader.ready.clear()
