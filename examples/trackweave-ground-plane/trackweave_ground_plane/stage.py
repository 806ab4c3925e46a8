import numpy as np

import trackweave as tw

MOST_GROWTH = 5.0  # without a limit, an object that would reach the camera gets an infinite box


class GroundPlane(tw.Motion):
    """Moves objects at a steady speed over flat ground, so that their boxes speed up and grow as they come nearer.

    A box's distance below the horizon is inversely proportional to its depth. If that distance grows at the relative
    rate r, every side p of the box is at p + p' t / (1 - r t) after a time t. The camera must be level and still.
    """

    wants = ()

    horizon: float = tw.param(0.0, "The image row of the horizon; negative if it lies above the image.")
    position_gain: float = tw.param(0.5, "How far a detection pulls the box.", gt=0, le=1, search=(0.2, 0.9))
    velocity_gain: float = tw.param(0.1, "How far it pulls the velocity.", gt=0, le=1, search=(0.03, 0.4))

    def columns(self) -> dict[str, tw.Column]:
        """Each as of the track's last observation."""
        return {"box": tw.Column((4,)), "velocity": tw.Column((4,)), "time": tw.Column((1,))}

    def predict(self, frame: tw.Frame) -> np.ndarray:
        own = frame.tracks[self]
        return own.box + own.velocity * (frame.clock - own.time) * self._growth(frame)

    def observe(self, frame: tw.Frame) -> None:
        tracks, own = frame.tracks, frame.tracks[self]
        seen, hits = tracks.observed, np.maximum(tracks.hits, 1)[:, None]
        error = tracks.last_boxes - tracks.predicted
        # A young track follows its detections closely, as a least-squares line through them would.
        position_gain = np.maximum(self.position_gain, 2 * (2 * hits - 1) / (hits * (hits + 1)))
        velocity_gain = np.maximum(self.velocity_gain, 6 / (hits * (hits + 1)))
        elapsed = np.maximum(frame.clock - own.time, 1)
        velocity = own.velocity * self._growth(frame) ** 2 + velocity_gain * error / elapsed
        own.box[seen] = tracks.boxes[seen] = (tracks.predicted + position_gain * error)[seen]
        own.velocity[seen], own.time[seen] = velocity[seen], frame.clock

    def _growth(self, frame: tw.Frame) -> np.ndarray:
        """How many times larger each object looks now than when it was last seen."""
        own = frame.tracks[self]
        below_horizon = own.box[:, 3:] - self.horizon
        rate = own.velocity[:, 3:] / np.where(below_horizon > 1, below_horizon, np.inf)
        return 1 / np.maximum(1 - rate * (frame.clock - own.time), 1 / MOST_GROWTH)
