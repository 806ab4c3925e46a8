"""The kinds that say what to expect of each detection and track: calibration, motion and memory."""

from typing import ClassVar

import numpy as np

from trackweave.core.data.descriptions import Descriptions
from trackweave.core.data.frame import Frame, checked
from trackweave.core.data.table import State
from trackweave.core.errors import ContractError
from trackweave.core.runtime.stage import Phase, Stage
from trackweave.core.runtime.trace import Decision, Notes, Turn


class Calibration(Stage):
    """Turns the detector's scores into confidences, which costs and the `confidence` thresholds then work with.

    Reported scores, and the thresholds that are named `score`, stay the detector's own.
    """

    kind = "calibration"
    gives = "a confidence for each detection"
    method = "calibrate"
    phase = Phase.PREDICT
    single = True

    def calibrate(self, frame: Frame) -> np.ndarray | None:
        """Return a number from 0 to 1 for each detection, or None having written `frame.detections.scores`."""
        raise NotImplementedError

    def run(self, frame: Frame) -> None:
        confidences = self.work(frame)
        if confidences is not None:
            frame.detections.scores[:] = checked(confidences, (len(frame.detections),), "the confidences")


class Motion(Stage):
    """Predicts where tracks are. In `observe` it may refine `frame.tracks.boxes`, the estimate that is reported."""

    kind = "motion"
    gives = "a predicted box for each track"
    method = "predict"
    phase = Phase.PREDICT
    single = True
    essential = True
    wants: ClassVar[tuple[str, ...]] = ("camera",)

    def predict(self, frame: Frame) -> np.ndarray:
        """Return a box for each track, `frame.steps` frames on and moved by `frame.warp`."""
        raise NotImplementedError

    def measure(self, boxes: np.ndarray) -> np.ndarray:
        """(N, 4) boxes in the coordinates of `variance`: by default centre x, centre y, width, height."""
        return np.hstack([(boxes[:, :2] + boxes[:, 2:4]) / 2, boxes[:, 2:4] - boxes[:, :2]])

    def variance(self, frame: Frame) -> np.ndarray:
        """(N, 4): the expected squared error of each prediction. By default it grows with size and time unseen."""
        sizes = np.tile(self.measure(frame.tracks.predicted)[:, 2:], 2)
        return (0.15 * sizes) ** 2 * np.maximum(frame.clock - frame.tracks.seen_at, 1)[:, None]

    def run(self, frame: Frame) -> None:
        boxes, predicted = self.work(frame), frame.tracks.predicted
        if boxes is not predicted:
            predicted[:] = checked(boxes, predicted.shape, "the predicted boxes")

    def explain(self, notes: Notes, turn: Turn, row: int) -> Decision | None:
        if row >= len(turn.after.predicted):
            return None
        track = notes.tracks[row]
        state, born = State(track["last_state"]).name.lower(), notes.born[int(track["serial"])]
        box = ", ".join(f"{side:.0f}" for side in turn.after.predicted[row])
        camera = "" if notes.frame.warp is None else ", with the camera's motion"
        return Decision(
            self.name, f"The track, born in frame {born} and {state} so far, was expected at ({box}){camera}."
        )


class Memory(Stage):
    """Remembers what tracks look like. It stores descriptions in `observe`."""

    kind = "memory"
    gives = "a description of each track"
    method = "recall"
    phase = Phase.PREDICT
    on_demand = True
    needs: ClassVar[tuple[str, ...]] = ("appearance",)

    def recall(self, frame: Frame) -> Descriptions | None:
        """Return a description for each track, or None while nothing has been stored."""
        raise NotImplementedError

    def remembered(self, frame: Frame) -> Descriptions | None:
        """What `recall` gives, asked for once a frame."""
        if self not in frame.memo:
            recalled = frame.memo[self] = self.work(frame)
            if recalled is not None and not (isinstance(recalled, Descriptions) and len(recalled) == len(frame.tracks)):
                raise ContractError("recall must return Descriptions with a row for each track, or None")
        return frame.memo[self]
