"""Putting every embedder's distances on one scale, so that a recipe's limits hold for all of them."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from trackweave.core.errors import InputError

FORMAT_VERSION = 1
SMALLEST_GAP, FARTHEST = 1e-3, 2.0
MODES = {"plain": 0.0, "adapted": 1.0}  # each with its share of adaptation


@dataclass(frozen=True)
class Distances:
    """An embedder's median cosine distance between two crops of one object, and between two objects, in one scene."""

    same: float
    different: float

    @classmethod
    def between(cls, calibration: "Calibration", adaptation: float) -> "Distances":
        """The distances at a share of adaptation from 0 to 1."""
        plain = calibration.get("plain") or calibration["adapted"]
        adapted = calibration.get("adapted", plain)
        return cls(
            plain.same + adaptation * (adapted.same - plain.same),
            plain.different + adaptation * (adapted.different - plain.different),
        )

    @property
    def tell_apart(self) -> bool:
        return 0 < self.same <= self.different - SMALLEST_GAP and self.different < FARTHEST

    def standardised(self, distances: np.ndarray) -> np.ndarray:
        """Stretch distances, keeping their order, so that 0 stays 0 and these medians become the standard ones."""
        knots = (0, self.same, self.different, FARTHEST)
        return np.interp(distances, knots, (0, STANDARD.same, STANDARD.different, FARTHEST))


STANDARD = Distances(same=0.2, different=1.0)

Calibration = dict[str, Distances]
"""By mode, since adaptation spreads the vectors out: `plain`, and `adapted` for a network that can adapt."""


class DistanceSamples:
    """Collects distances, to take their medians."""

    def __init__(self) -> None:
        self._same: dict[str, list[float]] = defaultdict(list)
        self._different: dict[str, list[float]] = defaultdict(list)

    def __len__(self) -> int:
        return len(self._same["plain"])

    def add(self, mode: str, before: np.ndarray, after: np.ndarray) -> None:
        """Take the unit vectors of the same objects, in the same order, at two moments."""
        distances = 1 - before @ after.T
        self._same[mode] += distances.diagonal().tolist()
        self._different[mode] += distances[~np.eye(len(distances), dtype=bool)].tolist()

    def calibration(self) -> Calibration:
        """The medians, for each mode in which they tell objects apart."""
        medians = {
            mode: Distances(
                *(max(SMALLEST_GAP, round(median(samples), 4)) for samples in (self._same[mode], different))
            )
            for mode, different in self._different.items()
            if different
        }
        return {mode: distances for mode, distances in medians.items() if distances.tell_apart}


def as_metadata(calibration: Calibration) -> dict[str, Any]:
    return {"distances": {mode: asdict(distances) for mode, distances in calibration.items()}}


def from_metadata(metadata: Mapping[str, Any], source: object) -> Calibration:
    try:
        found = {
            mode: Distances(float(pair["same"]), float(pair["different"]))
            for mode, pair in metadata.get("distances", {}).items()
            if mode in MODES
        }
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(f"{source}: each entry of 'distances' needs the numbers 'same' and 'different'.") from None
    for mode, distances in found.items():
        if not distances.tell_apart:
            raise InputError(f"{source}: distances.{mode} must have 0 < same < different < 2.")
    return found


def write_calibration(path: Path, calibration: Calibration, model: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"format": FORMAT_VERSION, "model": model, **as_metadata(calibration)}, indent=2) + "\n")


def read_calibration(path: Path) -> tuple[Calibration, str]:
    """The distances in a file, and the name of the model that they were measured with, if it is given."""
    try:
        document = json.loads(path.read_bytes())
        version = document["format"]
    except OSError as error:
        raise InputError(f"The calibration {path} cannot be read: {error.strerror}.") from None
    except (KeyError, TypeError, ValueError, RecursionError):
        raise InputError(f"{path} is not a file that `trackweave calibrate` wrote.") from None
    if version != FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}; this trackweave reads version {FORMAT_VERSION}.")
    if not (calibration := from_metadata(document, path)):
        raise InputError(f"{path} holds no distances.")
    return calibration, str(document.get("model", ""))
