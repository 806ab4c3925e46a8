"""The `when_needed` schedule."""

from typing import Any, ClassVar

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.data.table import State
from trackweave.core.runtime.kinds import Schedule
from trackweave.core.runtime.parameters import Duration, param
from trackweave.io.frames import opencv
from trackweave.plugins.follower.pictures import is_cut, small_grey

_SIDE = 160  # of the grey copy, in pixels
_CHANGE = 12  # grey levels by which a pixel must leave the range of its neighbours in the frame before
_LEAST_NEW = 0.001  # of the image
_MARGIN = 0.15  # round each track, as a share of its size
_USUAL_MULTIPLE = 3.0
_USUAL_SECONDS = 1.0
_ROUNDING = 1e-6


class WhenNeeded(Schedule):
    """Detects at an interval; and sooner when following fails, the scene cuts, or something moves outside the tracks.

    It goes by the video's time and pixels alone, so its choices do not depend on how fast the machine is.
    """

    needs: ClassVar[tuple[str, ...]] = ("follower",)
    wants: ClassVar[tuple[str, ...]] = ("image",)

    interval: Duration = param("0.2s", "The longest time between detections.", search=["0.1s", "0.2s", "0.3s", "0.5s"])
    min_interval: Duration = param(2, "The shortest, unless the scene cuts. It overrules `interval`.")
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
        may_detect = waited >= self.context.frames(self.min_interval)
        if may_detect and waited >= self.context.frames(self.interval):
            return "at the interval"
        if frame.image is not None and "grey" in state and is_cut(state["grey"], small_grey(frame.image, _SIDE)):
            return "after a cut"
        return state.get("alarm", "") if may_detect else ""

    def observe(self, frame: Frame) -> None:
        if frame.image is None:
            return
        grey, last = small_grey(frame.image, _SIDE), self.state.get("grey")
        self.state["grey"] = grey
        if last is None or last.shape != grey.shape:
            return
        tracks = frame.tracks
        tracked = tracks.states < State.LOST
        moving = _moving_outside(frame, last, grey, tracks.predicted[tracked])
        is_new = moving > _LEAST_NEW + _USUAL_MULTIPLE * self._usual("moving", moving, frame)
        followed = tracks[self.inputs["follower"]].confidence[tracked & ~tracks.born]
        confidence = float(followed.mean()) if len(followed) else None
        fails = confidence is not None and confidence < (1 - self.max_failure) * self._usual(
            "confidence", confidence, frame
        )
        if not frame.detected and (fails or is_new):
            self.state["alarm"] = "as following failed" if fails else "as something new moved"

    def _usual(self, name: str, value: float, frame: Frame) -> float:
        """The recent mean before this value, so that leaves in the wind, or a crowd, raise no alarm for long."""
        usual: float = self.state.get(name, value)
        self.state[name] = usual + (value - usual) * min(1.0, frame.steps / (_USUAL_SECONDS * self.context.fps))
        return usual

    def learned(self) -> dict[str, Any]:
        return (
            {"usual confidence of following": round(self.state["confidence"], 2)} if "confidence" in self.state else {}
        )


def _moving_outside(frame: Frame, last: np.ndarray, grey: np.ndarray, boxes: np.ndarray) -> float:
    """The share of the image that has changed, apart from these boxes and the camera's motion."""
    assert frame.image is not None
    cv2 = opencv()
    scale = np.divide(grey.shape, frame.image.shape[:2])[::-1]
    if frame.warp is not None:
        warp = scale[:, None] * frame.warp / [*scale, 1]
        last = cv2.warpAffine(last, warp, grey.shape[::-1], grey.copy(), borderMode=cv2.BORDER_TRANSPARENT)
    near = np.ones((3, 3), np.uint8)
    moving = (cv2.subtract(grey, cv2.dilate(last, near)) | cv2.subtract(cv2.erode(last, near), grey)) > _CHANGE
    margins = _MARGIN * (boxes[:, 2:] - boxes[:, :2]) * scale + 1
    corners = np.hstack([boxes[:, :2] * scale - margins, boxes[:, 2:] * scale + margins + 1])
    for left, top, right, bottom in corners.clip(0, _SIDE).astype(np.int64).tolist():
        moving[top:bottom, left:right] = False
    return float(moving.mean())
