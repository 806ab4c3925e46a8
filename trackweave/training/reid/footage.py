"""Measuring an embedder's distances on footage that nobody labelled."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from trackweave.core.errors import InputError
from trackweave.models.reid.calibration import MODES, Calibration, DistanceSamples
from trackweave.models.reid.embedders import Embedder
from trackweave.running.run import Tracked

SECONDS_APART = 1.0
LEAST_SCORE = 0.5
FEWEST_SAMPLES, ENOUGH_SAMPLES = 10, 1000


class _Look(NamedTuple):
    timestamp: float
    ids: np.ndarray
    vectors: dict[str, np.ndarray]


def calibrate(tracked: Iterable[Tracked], embedder: Embedder) -> Calibration:
    """Compare tracks with themselves and with each other, a second later.

    Only tracks that were found in every frame between count, since a tracker of boxes is seldom wrong about those.
    """
    modes = MODES if embedder.adaptable else {"plain": 0.0}
    samples, last, unbroken = DistanceSamples(), None, np.empty(0, np.int64)
    for frame, tracks in tracked:
        if frame.image is None:
            raise InputError(f"{frame.sequence} has no video or images to embed.")
        if frame.number == 1:
            last = None
        unbroken = np.intersect1d(unbroken, tracks.ids)
        sure = tracks.scores >= LEAST_SCORE
        if not sure.any() or (last and frame.timestamp - last.timestamp < SECONDS_APART):
            continue
        vectors = {mode: embedder.embed(frame.image, tracks.boxes[sure], share) for mode, share in modes.items()}
        look = _Look(frame.timestamp, tracks.ids[sure], vectors)
        if last:
            ids, before, after = np.intersect1d(last.ids, look.ids, return_indices=True)
            kept = np.isin(ids, unbroken)
            for mode in modes:
                samples.add(mode, last.vectors[mode][before[kept]], look.vectors[mode][after[kept]])
        last, unbroken = look, look.ids
        if len(samples) >= ENOUGH_SAMPLES:
            break
    if len(samples) < FEWEST_SAMPLES:
        raise InputError(
            f"Calibration needs {FEWEST_SAMPLES} whole seconds of tracks, and this footage gives {len(samples)}."
        )
    if not (calibration := samples.calibration()):
        raise InputError("Calibration needs objects that are in view together, and that this model can tell apart.")
    return calibration
