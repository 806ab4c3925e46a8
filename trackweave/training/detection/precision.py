"""Average precision of a detector, by COCO's rules of matching and interpolation."""

from collections.abc import Sequence

import numpy as np
import torch
from torchvision.ops import box_iou

from trackweave.models.centernet.targets import IGNORED
from trackweave.training.detection.examples import ImageLabels

OVERLAPS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)


def average_precision(found: Sequence[np.ndarray], truths: Sequence[ImageLabels]) -> dict[str, float]:
    """Return AP50 and AP (over overlaps 0.5 to 0.95) in per cent, as means over the classes that have objects.

    `found` has an (N, 6) array for each image: corners, score, class. A detection of an
    ignored object counts neither way.
    """
    classes = np.concatenate([truth.classes for truth in truths])
    precisions = []
    for label in np.unique(classes[classes != IGNORED]):
        _, outcomes = _ranked(found, truths, label)
        precisions.append([_area(column[~np.isnan(column)], (classes == label).sum()) for column in outcomes.T])
    means = 100 * np.mean(precisions, axis=0) if precisions else np.zeros(len(OVERLAPS))
    return {"AP50": float(means[0]), "AP": float(means.mean())}


def best_threshold(found: Sequence[np.ndarray], truths: Sequence[ImageLabels]) -> float | None:
    """The score that best parts right detections from wrong ones (by F1 at overlap 0.5), if any is right."""
    classes = np.concatenate([truth.classes for truth in truths])
    ranked = [_ranked(found, truths, label) for label in np.unique(classes[classes != IGNORED])]
    scores = np.concatenate([[], *(scores for scores, _ in ranked)])
    right = np.concatenate([[], *(outcomes[:, 0] for _, outcomes in ranked)])
    if not (right == 1).any():
        return None
    order = np.argsort(-scores, kind="stable")
    f1 = np.nancumsum(right[order]) / (np.cumsum(~np.isnan(right[order])) + (classes != IGNORED).sum())
    # Halfway to the next score, so that a clean gap between right and wrong is not cut at its upper edge.
    return float(np.append(scores[order], 0)[f1.argmax() :][:2].mean())


def _ranked(found: Sequence[np.ndarray], truths: Sequence[ImageLabels], label: int) -> tuple[np.ndarray, np.ndarray]:
    """The scores of one class's detections, best first, and what `_match` says of each."""
    rows = [boxes[boxes[:, 5] == label] for boxes in found]
    outcomes = np.concatenate([_match(boxes, truth, label) for boxes, truth in zip(rows, truths, strict=True)])
    scores = np.concatenate(rows)[:, 4]
    order = np.argsort(-scores, kind="stable")
    return scores[order], outcomes[order]


def _match(found: np.ndarray, truth: ImageLabels, label: int) -> np.ndarray:
    """For each detection and each of `OVERLAPS`: 1 if it is right, 0 if it is wrong, NaN if it does not count."""
    overlaps = box_iou(torch.tensor(found[:, :4]).double(), torch.tensor(truth.boxes).double()).numpy()
    excused = overlaps[:, truth.classes == IGNORED].max(axis=1, initial=0)[:, None] >= OVERLAPS
    outcomes = np.where(excused, np.nan, 0.0)
    overlaps = overlaps[:, truth.classes == label]
    free = np.ones((len(OVERLAPS), overlaps.shape[1]), bool)
    for row in np.argsort(-found[:, 4], kind="stable"):
        if overlaps[row].max(initial=0) >= OVERLAPS[0]:
            offered = overlaps[row] * free
            right = offered.max(axis=1) >= OVERLAPS
            outcomes[row, right] = 1
            free[right, offered.argmax(axis=1)[right]] = False
    return outcomes


def _area(right: np.ndarray, objects: int) -> float:
    hits = np.cumsum(right)
    precision = np.maximum.accumulate((hits / np.arange(1, len(hits) + 1))[::-1])[::-1]
    return float(np.append(precision, 0)[np.searchsorted(hits / objects, RECALLS)].mean())
