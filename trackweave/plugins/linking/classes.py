"""An object's class, and how far another class speaks against a link, as the cameras' own tracks tell."""

import math
from typing import Any

import numpy as np

from trackweave.core.runtime.compiled import helper

CLASSES = 128
_MISTAKEN, _ALL = range(2)
_SCEPTICISM, _MEMORY, _MOST_VOTES = 20.0, 500.0, 5  # boxes
_UNRELIABLE = 0.15  # a share of mistakes that slipped tracks do not explain


def first_confusion() -> np.ndarray:
    """For each group of classes: its boxes on objects of another group, and all its boxes."""
    return np.zeros((CLASSES, 2))


@helper
def class_odds(confusion: np.ndarray, one: int, other: int) -> float:
    """Log odds for a link between two groups. It is ruled out unless the detector often gives one of them wrongly."""
    if one == other or min(one, other) < 0:
        return 0.0
    share = max(_mistaken(confusion, one), _mistaken(confusion, other))
    return math.log(share) if share > _UNRELIABLE else -np.inf


@helper
def _mistaken(confusion: np.ndarray, group: int) -> float:
    return float(confusion[group % CLASSES, _MISTAKEN] / (confusion[group % CLASSES, _ALL] + _SCEPTICISM))


@helper
def note_class(confusion: np.ndarray, seen: Any, thing: Any, standing: Any) -> None:
    """Let a linked box vote on its object's group."""
    if seen.object == seen.former and thing.group >= 0:
        row, kept = seen.group % CLASSES, 1 - 1 / _MEMORY
        confusion[row, _MISTAKEN] = kept * confusion[row, _MISTAKEN] + (seen.group != thing.group)
        confusion[row, _ALL] = kept * confusion[row, _ALL] + 1
    standing.votes = min(standing.votes + (1 if seen.group == thing.group else -1), _MOST_VOTES)
    if standing.votes < 0:
        thing.group, standing.votes = seen.group, 1
