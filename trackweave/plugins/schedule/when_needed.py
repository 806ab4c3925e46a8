"""The `when_needed` schedule."""

from typing import Any, ClassVar

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.data.geometry import warp_boxes
from trackweave.core.data.table import State
from trackweave.core.runtime.kinds import Schedule
from trackweave.core.runtime.parameters import Duration, param
from trackweave.io.frames import opencv
from trackweave.plugins.follower.pictures import is_cut, small_grey

_SIDE = 160  # of the grey copy, in pixels
_CHANGE = 12  # grey levels by which a pixel must leave the range of its neighbours at the last detection
_LEAST_NEW = 0.001  # of the image
_MARGIN = 0.15  # round each track, as a share of its size
_USUAL_MULTIPLE = 2.0
_USUAL_SECONDS = 1.0
_ROUNDING = 0.25  # of a frame, as live sources have no steady pace


class WhenNeeded(Schedule):
    """Detects at an interval; and sooner when following fails, the scene cuts, or something moves outside the tracks.

    It goes by the video's time and pixels alone, so its choices do not depend on how fast the machine is.
    """

    needs: ClassVar[tuple[str, ...]] = ("follower",)
    wants: ClassVar[tuple[str, ...]] = ("image",)

    interval: Duration = param(
        "0.19s", "The longest time between detections, to the nearest frame.", search=["0.1s", "0.19s", "0.3s", "0.5s"]
    )
    min_interval: Duration = param(2, "How soon it may detect again because following fails or something new moves.")
    max_failure: float = param(
        0.6, "Detect once the follower's confidence is lower by this share, over all tracks, than it usually is.", ge=0
    )

    def is_due(self, frame: Frame) -> bool:
        reason = self._reason(frame)
        if reason:
            self.state.update(detected_at=frame.clock, alarm="")
            self.count(f"detections {reason}")
        return bool(reason)

    def _reason(self, frame: Frame) -> str:
        state = self.state
        waited = frame.clock - state.get("detected_at", -np.inf) + _ROUNDING
        if waited >= self.context.frames(self.interval):
            return "at the interval"
        if frame.image is not None and "grey" in state and is_cut(state["grey"], small_grey(frame.image, _SIDE)):
            return "after a cut"
        return state.get("alarm", "") if waited >= self.context.frames(self.min_interval) else ""

    def observe(self, frame: Frame) -> None:
        if frame.image is None:
            return
        state, tracks, grey = self.state, frame.tracks, small_grey(frame.image, _SIDE)
        scale, tracked = np.divide(grey.shape, frame.image.shape[:2])[::-1], tracks.states < State.LOST
        boxes, state["grey"] = tracks.predicted[tracked] * np.tile(scale, 2), grey
        if frame.detected or state.get("reference", grey[:0]).shape != grey.shape:
            if "changed" in state:  # so that leaves in the wind, or passing walls, raise no alarm for long
                state["usual_change"] = (state["usual_change"] + state.pop("changed")) / 2
            state.update(reference=grey, reference_boxes=boxes, warp=np.eye(2, 3))
            return
        if frame.warp is not None:
            state["warp"] = (scale[:, None] * frame.warp / [*scale, 1]) @ np.vstack([state["warp"], [0, 0, 1]])
        vacated = state["reference_boxes"].copy()
        warp_boxes(state["warp"], vacated)
        changed = state["changed"] = _changed(state["reference"], state["warp"], grey, np.vstack([boxes, vacated]))
        if self._is_failing(frame, tracks[self.inputs["follower"]].confidence[tracked]):
            state["alarm"] = "as following failed"
        if changed > _LEAST_NEW + _USUAL_MULTIPLE * state.setdefault("usual_change", changed):
            state["alarm"] = state.get("alarm") or "as something new moved"

    def _is_failing(self, frame: Frame, confidences: np.ndarray) -> bool:
        """Compared with the recent past, since in a crowd some tracks are always hidden."""
        if not len(confidences):
            return False
        now = float(confidences.mean())
        usual: float = self.state.get("usual_confidence", now)
        share = min(1.0, frame.steps / (_USUAL_SECONDS * self.context.fps))
        self.state["usual_confidence"] = usual + share * (now - usual)
        return now < (1 - self.max_failure) * usual

    def learned(self) -> dict[str, Any]:
        usual = self.state.get("usual_confidence")
        return {} if usual is None else {"usual confidence of following": round(usual, 2)}


def _changed(reference: np.ndarray, warp: np.ndarray, grey: np.ndarray, boxes: np.ndarray) -> float:
    """The share of the image that differs from an earlier one, apart from these boxes and the camera's motion."""
    cv2 = opencv()
    earlier = cv2.warpAffine(reference, warp, grey.shape[::-1], grey.copy(), borderMode=cv2.BORDER_TRANSPARENT)
    near = np.ones((3, 3), np.uint8)
    differs = np.maximum(cv2.subtract(grey, cv2.dilate(earlier, near)), cv2.subtract(cv2.erode(earlier, near), grey))
    margins = _MARGIN * (boxes[:, 2:] - boxes[:, :2]) + 1
    corners = np.hstack([boxes[:, :2] - margins, boxes[:, 2:] + margins + 1])
    for left, top, right, bottom in corners.clip(0, _SIDE).astype(np.int64).tolist():
        differs[top:bottom, left:right] = 0
    return float((differs > _CHANGE).mean())
