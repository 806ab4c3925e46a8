"""Image files, and folders of them read as a video."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import numpy as np

from trackweave.core.errors import InputError
from trackweave.io.frames import DEFAULT_FPS, MAX_PIXELS, SourceFrame, check_size, opencv

IMAGE_SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"})


@dataclass(frozen=True)
class Images:
    """Image files that are the frames of one video."""

    files: tuple[Path, ...]
    fps: float = DEFAULT_FPS

    @property
    def length(self) -> int:
        return len(self.files)

    @property
    def size(self) -> tuple[int, int]:
        height, width, _ = read_image(self.files[0]).shape
        return width, height

    def frames(self) -> Iterator[SourceFrame]:
        for frame, path in zip(self.moments(), self.files, strict=True):
            frame.image = read_image(path)
            yield frame

    def moments(self) -> Iterator[SourceFrame]:
        """Yield the frames without their pixels."""
        return (SourceFrame(index + 1, index / self.fps) for index in range(self.length))


def read_image(path: Path) -> np.ndarray:
    """Read a colour, grey, transparent or 16-bit image as upright 8-bit BGR."""
    encoded = path.read_bytes()
    check_size(*_stated_size(encoded, path), path)
    cv2 = opencv()
    image = cv2.imdecode(np.frombuffer(encoded, np.uint8), cv2.IMREAD_COLOR)
    if image is None:
        raise InputError(f"{path}: this image is damaged")
    return image


def list_images(folder: Path) -> tuple[Path, ...]:
    return tuple(path for path in list_folder(folder) if path.suffix.lower() in IMAGE_SUFFIXES)


def list_folder(folder: Path) -> list[Path]:
    """List what is not hidden, in natural order: 2.jpg comes before 10.jpg."""
    return sorted((path for path in folder.iterdir() if not path.name.startswith(".")), key=natural_order)


def natural_order(path: Path) -> tuple[list[int | str], str]:
    parts = re.split(r"(\d+)", path.name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name


def _stated_size(encoded: bytes, path: Path) -> tuple[int, int]:
    """Read the header alone, so that a huge image is refused before it takes any memory."""
    from PIL import Image

    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            return Image.open(BytesIO(encoded)).size
    except Image.DecompressionBombError:
        raise InputError(f"{path}: this image is past the limit of {MAX_PIXELS:,} pixels") from None
    except (OSError, ValueError):
        raise InputError(f"{path}: this is not an image, or it is damaged") from None
