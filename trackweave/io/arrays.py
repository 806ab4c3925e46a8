"""The caller's own frames as a source."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from trackweave.core.data.conversion import as_image
from trackweave.core.errors import InputError
from trackweave.io.frames import SourceFrame


@dataclass(frozen=True)
class Arrays:
    """Any iterable of BGR arrays. A generator can be gone through only once."""

    images: Iterable[Any]
    fps: float
    size: tuple[int, int]
    files: tuple[Path, ...] = ()

    @property
    def length(self) -> int | None:
        return len(self.images) if isinstance(self.images, Sequence | np.ndarray) else None

    def frames(self) -> Iterator[SourceFrame]:
        for index, given in enumerate(self.images):
            try:
                image = as_image(given)
            except InputError as error:
                raise InputError(f"frame {index + 1}: {error}") from None
            # A generator may fill one buffer again and again, while frames are held for a batch.
            yield SourceFrame(index + 1, index / self.fps, image if self.length else image.copy())

    moments = frames
