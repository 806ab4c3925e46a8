"""Turns timestamps into steps of the nominal frame rate."""

import math
from dataclasses import dataclass
from typing import Any

from trackweave.core.data.frame import Frame
from trackweave.core.errors import InputError

_JITTER = 0.05  # containers round timestamps, often to milliseconds
_ABSURD_STEP = 250  # frames


@dataclass(slots=True)
class Clock:
    fps: float
    frames: int = 0
    """Frames tracked so far."""
    elapsed: float = 0.0
    """Time so far, in frames."""
    timestamp: float | None = None
    number: int = 0
    """Of the last frame."""

    def steps_to(self, timestamp: Any) -> float:
        """How many frames lie between the last frame and this time."""
        try:
            seconds = float(timestamp)
        except (TypeError, ValueError):
            seconds = math.nan
        if not math.isfinite(seconds):
            raise InputError(f"a timestamp is a finite number of seconds, not {timestamp!r}")
        if self.timestamp is None:
            return 1.0
        steps = (seconds - self.timestamp) * self.fps
        if steps < -1e-6:
            raise InputError(
                f"time went backwards on frame {self.frames + 1}, from {self.timestamp:g} s to {seconds:g} s. "
                "Call reset() before a new video."
            )
        whole = round(steps)
        return float(whole) if whole and abs(steps - whole) < _JITTER else max(steps, 0.0)

    def check_unit(self, timestamp: Any) -> None:
        """Refuse a video that starts with two huge steps, which is how milliseconds look."""
        if (steps := self.steps_to(timestamp)) > _ABSURD_STEP and self.frames == 2 and self.elapsed > _ABSURD_STEP:
            interval = steps / self.fps
            raise InputError(
                f"timestamps are in seconds, but these rise by {interval:g} a frame, where fps={self.fps:g} means "
                f"{1 / self.fps:.3g}. If they are milliseconds, divide them by 1000; if frames really come so seldom, "
                f"pass fps={1 / interval:.3g}."
            )

    def advance(self, frame: Frame) -> None:
        """Place the frame after the last one."""
        if frame.timestamp is not None:
            frame.steps = self.steps_to(frame.timestamp)
            self.timestamp = float(frame.timestamp)
        elif self.timestamp is not None:
            self.timestamp += 1 / self.fps
        frame.count = self.frames = self.frames + 1
        frame.clock = self.elapsed = self.elapsed + frame.steps
        self.number = frame.number
