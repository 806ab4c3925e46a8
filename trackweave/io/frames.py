"""What every source of pictures shares: the frame, its clock and the limit on its size."""

from dataclasses import dataclass, field
from types import ModuleType

import numpy as np

from trackweave.core.errors import InputError, TrackweaveError

DEFAULT_FPS = 30.0
MAX_PIXELS = 8192 * 8192
JITTER = 0.25  # of a frame
REINSTALL = "Run: pip install --upgrade --force-reinstall opencv-python"


@dataclass(slots=True)
class SourceFrame:
    """One moment of a source."""

    number: int
    """Counted from 1, as in MOTChallenge files."""
    timestamp: float
    """Seconds since the first frame."""
    image: np.ndarray | None = field(default=None, repr=False)
    """BGR uint8 of shape (height, width, 3), or None where no pixels were read."""
    sequence: str = ""
    """The name of the sequence that it belongs to, once it has been tracked."""
    wall_time: float | None = None
    """When a live source's frame arrived, as `time.time()` has it."""


class SourceClock:
    """Turns a container's times into timestamps that start at 0 and always rise.

    Containers round their times, so a step close to a whole number of frames is made whole. Constant-rate video then
    steps by exactly one frame, as `Tracker.update` does without timestamps, while real gaps keep their length.
    """

    def __init__(self, fps: float) -> None:
        self.fps = fps
        self._position = -1.0  # of the last frame, in frames
        self._origin: float | None = None

    def stamp(self, time: float | None) -> float:
        """Return the timestamp of the next frame, given the container's time for it, if it has one."""
        position = self._position + 1
        if time is not None:
            measured = None if self._origin is None else self._snapped((time - self._origin) * self.fps)
            if measured is None or measured <= self._position:
                self._origin = time - position / self.fps
            else:
                position = measured
        self._position = position
        return position / self.fps

    def resume(self, pause: float) -> None:
        """Continue `pause` seconds after the last frame, with times that count from a new origin."""
        self._position += max(round(pause * self.fps) - 1, 0)
        self._origin = None

    def _snapped(self, position: float) -> float:
        whole = self._position + max(round(position - self._position), 1)
        return whole if abs(position - whole) <= JITTER else position


def check_size(width: int, height: int, where: object) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(f"{where}: {width}×{height} is past the limit of {MAX_PIXELS:,} pixels in an image")


def sampled_grey(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """The grey of the nearest pixels. OpenCV picks colour pixels slowly, so rows are picked first and columns last."""
    cv2 = opencv()
    rows = cv2.resize(
        np.arange(len(image), dtype=np.int32)[:, None], (1, height), interpolation=cv2.INTER_NEAREST_EXACT
    )
    grey = cv2.cvtColor(image[rows.ravel()], cv2.COLOR_BGR2GRAY)
    return cv2.resize(grey, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)


def opencv() -> ModuleType:
    """Import OpenCV, which is slow to load and fails on servers that lack libGL."""
    try:
        import cv2
    except ImportError as error:
        lacks_library = "cannot open shared object file" in str(error)
        remedy = "On Debian or Ubuntu, run: apt-get install libgl1 libglib2.0-0" if lacks_library else REINSTALL
        raise TrackweaveError(f"OpenCV cannot be loaded ({error}). {remedy}") from error
    return cv2
