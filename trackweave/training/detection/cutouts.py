"""Objects on a transparent ground, which training pastes onto its images."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from trackweave.core.errors import InputError
from trackweave.io.formats.classes import name_key
from trackweave.io.frames import opencv
from trackweave.io.images import list_folder, list_images


@dataclass(frozen=True)
class Cutouts:
    """One folder of BGRA images, each cropped to its object."""

    images: list[np.ndarray]
    label: int | None
    """Their class. None for things that are not to be found, which teach that a pasted edge alone means nothing."""


def read_cutouts(folder: Path, class_names: Sequence[str]) -> list[Cutouts]:
    """Read `folder/CLASS/*.png`. A name such as `person.dancers` gives a class a second folder."""
    labels = {name_key(name): label for label, name in enumerate(class_names)}
    found = [
        Cutouts([_read(path) for path in paths], labels.get(name_key(child.name.partition(".")[0])))
        for child in list_folder(folder)
        if child.is_dir() and (paths := list_images(child))
    ]
    if all(cutouts.label is None for cutouts in found):
        raise InputError(f"{folder} has no folder of images named after a class, such as {class_names[0]}/.")
    return found


def _read(path: Path) -> np.ndarray:
    cv2 = opencv()
    image = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
    if image is None or image.shape[2:] != (4,) or image.dtype != np.uint8 or image[..., 3].max() < 128:
        raise InputError(f"{path}: a cut-out is an 8-bit PNG or WebP of an object on a transparent ground.")
    x, y, width, height = cv2.boundingRect(image[..., 3] // 128)
    return image[y : y + height, x : x + width]
