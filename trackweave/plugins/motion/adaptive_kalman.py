"""The motion stage that learns its noise from the stream."""

from typing import Any

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.data.table import Column
from trackweave.core.runtime.compiled import pack
from trackweave.core.runtime.kinds import Motion
from trackweave.core.runtime.parameters import param
from trackweave.plugins.motion import edge_filter as edges
from trackweave.plugins.motion import scene
from trackweave.plugins.motion.edge_correction import observe
from trackweave.plugins.motion.edge_prediction import follow_camera, predict
from trackweave.plugins.motion.occlusion import mark_hidden

_PRIOR_FPS = 30  # the parameters are for a frame at this rate
_NO_WARP = np.eye(2, 3)
_SLOWING, _ACCELERATION_PER_PACE, _LEAST_ACCELERATION, _KEPT_SPEED = 0.014, 0.035**2, 1e-8, 0.7


def frame_duration(fps: float) -> float:
    """In frames at the rate that the settings are for. It is rounded, since sources differ in how they say 29.97."""
    return float(f"{_PRIOR_FPS / fps:.3g}")


class AdaptiveKalman(Motion):
    """A Kalman filter on a box's edges, which learns how noisy each edge is and how fast velocities change.

    A new track starts with its neighbours' velocity. An edge that the border or a larger object cuts off is left out.
    The noise parameters are only where learning starts: in box sizes and frames at 30 fps.
    """

    recordable = True

    measurement_noise: float = param(0.039, "How far off an edge of a detection is.", gt=0, search=(0.01, 0.1))
    velocity_noise: float = param(0.0068, "How much a velocity changes in a frame.", gt=0, search=(0.001, 0.05))
    first_speed: float = param(0.065, "How far a new track may be moving in a frame.", gt=0, search=(0.02, 0.5))
    learning_rate: float = param(
        0.02, "How quickly the noise follows a scene that changes; 0 keeps it fixed.", ge=0, le=1, search=(0.002, 0.1)
    )
    shared_shift: float = param(
        0.4,
        "With no image or warp, put this share of the error that all matched tracks have in common down to the camera.",
        ge=0,
        le=1,
        search=(0.0, 1.0),
    )

    def setup(self) -> None:
        # Powers below those of constant acceleration, since objects turn back.
        duration = frame_duration(self.context.fps)
        speed = self.first_speed**2 * duration**1.5
        self._prior = self.measurement_noise**2 * duration**0.3, min(1.0, self.velocity_noise**2 * duration**2.5), speed
        self._camera = self.inputs["camera"].name if "camera" in self.inputs else ""
        self._rules = pack(
            first_speed=_KEPT_SPEED * speed,
            learning_rate=float(self.learning_rate),
            shared_shift=float(self.shared_shift),
            slowing=_SLOWING * duration,
            acceleration_per_pace=_ACCELERATION_PER_PACE * duration,
            least_acceleration=_LEAST_ACCELERATION * duration**2,
        )

    def columns(self) -> dict[str, Column]:
        return {
            "filters": Column((2, *edges.FILTER_SHAPE)),
            "outlooks": Column((2, edges.OUTLOOK_WIDTH)),
            "areas": Column((4,)),
            "covered": Column((), np.bool_),
        }

    def predict(self, frame: Frame) -> np.ndarray:
        tracks = frame.tracks
        own, boxes = tracks[self], tracks.predicted
        if not self.state:
            self.state["scene"] = scene.new_scene(*self._prior)
        if frame.warp is not None:
            frame.compute(follow_camera.call, own.filters, frame.warp)
        frame.compute(
            predict.call, tracks.rows, own.filters, own.outlooks, own.covered, self.state["scene"], self._rules,
            frame.steps, frame.clock, boxes, own.areas,
        )  # fmt: skip
        frame.search_areas = own.areas
        return boxes

    def outlooks(self, frame: Frame) -> np.ndarray:
        """What each track's detection should be like, given what else has been detected (see `edge_filter`)."""
        tracks, own = frame.tracks, frame.tracks[self]
        if self not in frame.memo:
            frame.memo[self] = True
            frame.compute(
                mark_hidden.call, tracks.rows, tracks.predicted, own.filters, own.outlooks, own.covered,
                self.state["scene"], frame.detections.rows, frame.any_close_pairs().index,
                _NO_WARP if frame.warp is None else frame.warp, frame.clock,
            )  # fmt: skip
        return own.outlooks

    def observe(self, frame: Frame) -> None:
        tracks = frame.tracks
        frame.compute(
            observe.call, tracks.rows, tracks.predicted, tracks[self].filters, self.outlooks(frame),
            self.state["scene"], self._rules, frame.warp is not None or self._camera in frame.running,
        )  # fmt: skip

    def variance(self, frame: Frame) -> np.ndarray:
        own = frame.tracks[self]
        noise = own.outlooks[..., edges.NOISE : edges.NOISE + 2].sum(axis=2)
        both = own.filters[..., edges.LOW, edges.LOW] + own.filters[..., edges.HIGH, edges.HIGH] + noise
        shared = 2 * own.filters[..., edges.LOW, edges.HIGH]
        return np.hstack([(both + shared) / 4, both - shared])

    def learned(self) -> dict[str, Any]:
        if not self.state or not self.state["scene"][0, scene.STUDIED]:
            return {}
        deviations, fps = np.sqrt(np.abs(self.state["scene"])), self.context.fps

        def named(names: tuple[str, ...], values: np.ndarray) -> dict[str, float]:
            return {name: float(f"{value:.2g}") for name, value in zip(names, values.ravel(), strict=True)}

        axes, noise = ("x", "y"), deviations[:, scene.EDGE_NOISE : scene.EDGE_NOISE + 2]
        return {
            "noise of each edge, in box sizes": named(("left", "right", "top", "bottom"), noise),
            "share of the noise that does not last": named(axes, self.state["scene"][:, scene.FLEETING]),
            "speed, in box sizes a second": named(axes, deviations[:, scene.SPEED] * fps),
            "change of speed in a second": named(axes, deviations[:, scene.ACCELERATION] * fps**1.5),
        }
