"""GHOST's motion model."""

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.data.geometry import box_at, centre, store_box, warp_point
from trackweave.core.data.table import SEEN_AT, Column
from trackweave.core.runtime.compiled import kernel
from trackweave.core.runtime.kinds import Motion
from trackweave.core.runtime.parameters import param

SMALLEST_SHARE = 0.1  # of its last size that a shrinking box keeps, so that it never turns inside out
SETTLING = 0.1  # the share of the measured camera speed that fades in a frame


class AdaptiveVelocity(Motion):
    """Moves the last observed box on at the mean velocity of the last k observations, each side by itself.

    With `shortest_window`, k follows the camera: k = window / (1 + camera speed / `halving_speed`).
    """

    window: int = param(30, "k: how many observations the velocity is averaged over.", ge=2, le=1000, search=(3, 90))
    shortest_window: int | None = param(
        None, "Let k fall as far as this while the camera stage measures motion. None keeps k fixed.", ge=2
    )
    halving_speed: float = param(0.3, "The camera speed, in box heights a second, at which k is halved.", gt=0)
    resize_lost: bool = param(True, "Whether a lost track's box goes on growing or shrinking.")

    def columns(self) -> dict[str, Column]:
        return {"steps": Column((self.window - 1, 4)), "velocity": Column((4,))}

    def predict(self, frame: Frame) -> np.ndarray:
        tracks = frame.tracks
        _extrapolate(tracks.rows, tracks[self].velocity, frame.clock, self.resize_lost, tracks.predicted)
        return tracks.predicted

    def observe(self, frame: Frame) -> None:
        own = frame.tracks[self]
        _average(frame.tracks.rows, own.steps, own.velocity, self._window_now(frame))

    def _window_now(self, frame: Frame) -> int:
        if self.shortest_window is None:
            return self.window
        speed = 0.0 if frame.warp is None else _camera_shift(frame.tracks.predicted, frame.warp)
        speed *= self.context.fps / frame.steps
        speed = self.state["camera speed"] = max(speed, (1 - SETTLING) * self.state.get("camera speed", 0.0))
        return min(self.window, max(self.shortest_window, round(self.window / (1 + speed / self.halving_speed))))


@kernel
def _extrapolate(
    tracks: np.ndarray, velocity: np.ndarray, clock: float, resize_lost: bool, predicted: np.ndarray
) -> None:
    for row in range(len(tracks)):
        last = tracks[row].recent[0]
        elapsed = clock - last[SEEN_AT]
        resizing = elapsed if resize_lost or tracks[row].misses == 0 else 0.0
        for low in range(2):
            high = low + 2
            middle = (last[low] + last[high] + elapsed * (velocity[row, low] + velocity[row, high])) / 2
            size = last[high] - last[low]
            size = max(size + resizing * (velocity[row, high] - velocity[row, low]), SMALLEST_SHARE * size)
            predicted[row, low], predicted[row, high] = middle - size / 2, middle + size / 2


@kernel
def _average(tracks: np.ndarray, steps: np.ndarray, velocity: np.ndarray, window: int) -> None:
    """Put each observed track's newest step into its ring, and average the last `window` - 1."""
    ring = steps.shape[1]
    for row in range(len(tracks)):
        track = tracks[row]
        if not track.observed or track.hits < 2:
            continue
        now, before, slot = track.recent[0], track.recent[1], (track.hits - 2) % ring
        for side in range(4):
            steps[row, slot, side] = (now[side] - before[side]) / (now[SEEN_AT] - before[SEEN_AT])
        count = min(track.hits, window) - 1
        x1 = y1 = x2 = y2 = 0.0
        for _ in range(count):
            step = steps[row, slot]
            x1, y1, x2, y2 = x1 + step[0], y1 + step[1], x2 + step[2], y2 + step[3]
            slot = slot - 1 if slot else ring - 1
        store_box(velocity[row], (x1 / count, y1 / count, x2 / count, y2 / count))


@kernel
def _camera_shift(boxes: np.ndarray, warp: np.ndarray) -> float:
    """How far the warp moves the boxes, on average and in their own heights."""
    total = 0.0
    for row in range(len(boxes)):
        box = box_at(boxes, row)
        x, y = centre(box)
        moved_x, moved_y = warp_point(warp, x, y)
        total += np.sqrt((moved_x - x) ** 2 + (moved_y - y) ** 2) / (box[3] - box[1])
    return total / max(len(boxes), 1)
