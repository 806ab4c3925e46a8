"""Turns timestamps into steps of the nominal frame rate."""

import math
from dataclasses import dataclass
from typing import Any

from trackweave.core.errors import InputError

_JITTER = 0.05  # containers round timestamps, often to milliseconds


@dataclass(slots=True)
class Clock:
    fps: float
    frames: int = 0
    """Frames tracked so far."""
    elapsed: float = 0.0
    """Time so far, in frames."""
    timestamp: float | None = None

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

    def advance(self, steps: float, timestamp: Any) -> None:
        self.frames += 1
        self.elapsed += steps
        if timestamp is not None:
            self.timestamp = float(timestamp)
        elif self.timestamp is not None:
            self.timestamp += 1 / self.fps
