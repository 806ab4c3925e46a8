"""Interacting multiple models, on filterpy."""

from typing import Any

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.data.geometry import warp_boxes
from trackweave.core.data.table import Column
from trackweave.core.runtime.kinds import Motion
from trackweave.core.runtime.parameters import param

_MODELS = 2
_SMALLEST = 0.05  # the least share of its size that a box keeps in one step


class InteractingModels(Motion):
    """Mixes a steady and an agile constant-velocity filter, by how well each explains a track's recent boxes.

    It suits objects that alternate between cruising and sudden turns, and is far slower than `kalman`.
    """

    steady_noise: float = param(0.003, "The steady model's change of velocity a frame, relative to size.", gt=0)
    agile_noise: float = param(0.05, "The same for the agile model.", gt=0, search=(0.01, 0.2))
    position_noise: float = param(0.03, "How far a box drifts in a frame, relative to its size.", gt=0)
    measurement_noise: float = param(0.05, "How far off a detection is, relative to its size.", gt=0)
    switching: float = param(0.05, "The chance that a track changes model in a frame.", gt=0, lt=1, search=(0.01, 0.3))

    def columns(self) -> dict[str, Column]:
        # A state is centre x, centre y, width, height and their velocities, in units of the track's first size.
        return {
            "means": Column((_MODELS, 8)),
            "covariances": Column((_MODELS, 8, 8)),
            "chances": Column((_MODELS,)),
            "unit": Column((4,)),
        }

    def load(self) -> None:
        from filterpy.kalman import IMMEstimator, KalmanFilter

        filters = [KalmanFilter(dim_x=8, dim_z=4) for _ in range(_MODELS)]
        for model in filters:
            model.x, model.H = np.zeros(8), np.eye(4, 8)
        self._switches = np.array([[1 - self.switching, self.switching], [self.switching, 1 - self.switching]])
        self._new_estimator = lambda chances: IMMEstimator(filters, chances, self._switches)
        self._filters = filters

    def predict(self, frame: Frame) -> np.ndarray:
        own = frame.tracks[self]
        if frame.warp is not None:
            self._follow_camera(own, frame.warp)
        boxes = np.empty((len(frame.tracks), 4))
        for row in range(len(boxes)):
            means = own.means[row]
            collapsing = means[:, 2:4] + frame.steps * means[:, 6:] < _SMALLEST * means[:, 2:4]
            means[:, 6:][collapsing.any(axis=0, keepdims=True) | (frame.tracks.misses[row] > 0) | collapsing] = 0
            estimator = self._estimator(own, row, frame.steps)
            estimator.predict()
            boxes[row] = self._store(own, row, estimator)
        return boxes

    def observe(self, frame: Frame) -> None:
        tracks, own = frame.tracks, frame.tracks[self]
        measured, born = self.measure(tracks.last_boxes), tracks.born
        own.unit[born] = np.tile(measured[born, 2:], 2)
        own.means[born, :, :4] = (measured[born] / own.unit[born])[:, None]
        own.covariances[born] = np.diag(np.repeat([2 * self.measurement_noise, 1 / 16], 4) ** 2)
        own.chances[born] = 1 / _MODELS
        for row in np.flatnonzero(tracks.observed & ~born).tolist():
            estimator = self._estimator(own, row, frame.steps)
            estimator.update(measured[row] / own.unit[row])
            own.chances[row] = np.clip(estimator.mu, 1e-6, None)
            tracks.boxes[row] = self._store(own, row, estimator)

    def _estimator(self, own: Any, row: int, steps: float) -> Any:
        """filterpy's estimator, holding one track's state."""
        sizes = np.tile(own.chances[row] @ own.means[row, :, 2:4], 2)
        for index, (model, noise) in enumerate(zip(self._filters, (self.steady_noise, self.agile_noise), strict=True)):
            model.x, model.P = own.means[row, index].copy(), own.covariances[row, index].copy()
            model.F = np.eye(8) + steps * np.eye(8, k=4)
            model.Q = steps * np.diag(np.concatenate([self.position_noise * sizes, noise * sizes]) ** 2)
            model.R = np.diag((self.measurement_noise * sizes) ** 2)
        return self._new_estimator(own.chances[row].copy())

    def _store(self, own: Any, row: int, estimator: Any) -> np.ndarray:
        """Keep the estimator's state, and return its box."""
        own.means[row] = [model.x for model in self._filters]
        own.covariances[row] = [model.P for model in self._filters]
        return _corners(estimator.x[:4] * own.unit[row])

    def _follow_camera(self, own: Any, warp: np.ndarray) -> None:
        unit = own.unit[:, None]
        boxes = _corners(own.means[..., :4] * unit).reshape(-1, 4)
        warp_boxes(warp, boxes)
        own.means[..., :4] = self.measure(boxes).reshape(-1, _MODELS, 4) / unit
        own.means[..., 4:6] = (own.means[..., 4:6] * unit[..., :2]) @ warp[:, :2].T / unit[..., :2]


def _corners(measured: np.ndarray) -> np.ndarray:
    centres, halves = measured[..., :2], np.abs(measured[..., 2:]) / 2
    return np.concatenate([centres - halves, centres + halves], axis=-1)
