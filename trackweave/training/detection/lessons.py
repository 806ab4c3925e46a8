"""From what was read to what is taught: one list of classes, and a part held out."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from trackweave.core.errors import InputError, TrackweaveWarning, nearest
from trackweave.io.formats.classes import name_key
from trackweave.models.centernet.targets import IGNORED
from trackweave.training.detection.examples import Collection, Example, ImageLabels


@dataclass(frozen=True)
class Lessons:
    """What a detector learns from, and what it is tested on."""

    class_names: Sequence[str]
    sets: Sequence[Sequence[Example]]
    held_out: Sequence[Example]

    def __str__(self) -> str:
        images = sum(map(len, self.sets))
        return f"training on {images} images, holding out {len(self.held_out)}; classes: {', '.join(self.class_names)}"


def plan_lessons(sets: Sequence[Sequence[Collection]], classes: Sequence[str], held_out: float) -> Lessons:
    """Match classes by name across the sets, keep `classes` (or all), and hold a share of each collection out."""
    collections = [collection for members in sets for collection in members]
    present = {name_key(name): name for collection in collections for name in _present(collection).values()}
    for name in classes:
        if name_key(name) not in present:
            unnamed = " Name numbered classes with --names." if any(key.isdigit() for key in present) else ""
            raise InputError(f"The data has no object of class '{name}'. {nearest(name, present.values())}{unnamed}")
    keys = list(dict.fromkeys(map(name_key, classes))) or list(present)
    if not keys:
        raise InputError(f"There is not one labelled object in {', '.join(each.origin for each in collections)}.")

    parts = [[_split(each, _renumbered(each, keys), held_out) for each in members] for members in sets]
    training = [examples for members in parts if (examples := [e for taught, _ in members for e in taught])]
    kept_back = [example for members in parts for _, kept in members for example in kept]
    if not kept_back:
        raise InputError("Training needs at least two images, so that one can be held out.")
    if all((example.truth.classes == IGNORED).all() for example in kept_back):
        warnings.warn("The held-out images show no object, so AP will be 0. Raise --held-out.", TrackweaveWarning, 2)
    return Lessons([present[key] for key in keys], training, kept_back)


def _present(collection: Collection) -> dict[int, str]:
    numbers = {number for example in collection.examples for number in example.truth.classes.tolist()} - {IGNORED}
    return {number: collection.class_names.get(number, str(number)) for number in sorted(numbers)}


def _renumbered(collection: Collection, keys: list[str]) -> list[Example]:
    """Objects of the classes that are not kept become background."""
    ours = {
        number: keys.index(name_key(name)) for number, name in _present(collection).items() if name_key(name) in keys
    }
    ours[IGNORED] = IGNORED
    examples = []
    for example in collection.examples:
        boxes, classes = example.truth
        kept = np.isin(classes, list(ours))
        renumbered = np.array([ours[number] for number in classes[kept].tolist()], int)
        examples.append(replace(example, truth=ImageLabels(boxes[kept], renumbered)))
    return examples


def _split(collection: Collection, examples: list[Example], share: float) -> tuple[list[Example], list[Example]]:
    """Neighbouring frames are near copies, so a clip gives its end. Photos are drawn, the same for every seed."""
    if not collection.is_clip:
        examples = [examples[index] for index in np.random.default_rng(0).permutation(len(examples))]
    taught = max(1, len(examples) - math.ceil(share * len(examples)))
    return examples[:taught], examples[taught:]
