"""Bringing the frames of a scene's cameras into one order of time, a moment at a time."""

import heapq
import math
import time
import warnings
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from trackweave.core.data.frame import Frame
from trackweave.core.data.tracks import Tracks
from trackweave.core.errors import InputError, TrackweaveWarning
from trackweave.core.runtime.perception import perceive_together
from trackweave.io.cameras import Placement
from trackweave.io.frames import SourceFrame
from trackweave.models.sharing import SharedNetworks
from trackweave.running.run import AHEAD, Run
from trackweave.running.threads import ahead

CLOCK_MEMORY = 10.0  # seconds
_ALMOST = 0.999


class CameraFrame(NamedTuple):
    """A frame on its way through its camera's tracker."""

    time: float
    """On the scene's clock."""
    run: Run
    source: SourceFrame
    frame: Frame | None = None
    tracks: Tracks | None = None


def moments_of(
    runs: Sequence[Run], placements: Mapping[str, Placement], networks: SharedNetworks, images: bool = False
) -> Iterator[list[CameraFrame]]:
    """Yield the frames of each moment, once their cameras' own trackers have stepped through them."""
    offsets = {name: placement.offset or 0.0 for name, placement in placements.items()}
    return _live_moments(runs, offsets, networks) if runs[0].sequence.live else _recorded_moments(runs, offsets, images)


def _recorded_moments(runs: Sequence[Run], offsets: Mapping[str, float], images: bool) -> Iterator[list[CameraFrame]]:
    """Step through files together. A moment's frames go through the detector as one batch, ahead of the trackers."""
    failures: list[InputError] = []
    cameras = [_readable(run, offsets[run.sequence.name], images, failures) for run in runs]
    moments = _in_moments(heapq.merge(*cameras, key=lambda one: one.time), runs)
    if not any(run.is_scheduled for run in runs) and any(run.needs_pixels for run in runs):
        moments = ahead(map(_perceived, moments), AHEAD)
    elif any(run.needs_pixels for run in runs):
        moments = (_perceived([_accepted(one) for one in moment]) for moment in moments)
    for moment in moments:
        yield [one._replace(tracks=one.run.step(one.source, one.frame)[1]) for one in moment]  # type: ignore[arg-type]
    if failures:
        raise failures[0]


def _readable(run: Run, offset: float, images: bool, failures: list[InputError]) -> Iterator[CameraFrame]:
    """A `schedule` stage must see a frame's tracks before the next frame can be accepted."""
    try:
        for source in run.frames(images or run.needs_pixels):
            yield CameraFrame(
                source.timestamp + offset, run, source, None if run.is_scheduled else run.accept(source)[1]
            )
    except InputError as error:
        failures.append(error)
        if run.sequence.among > len(failures):
            warnings.warn(f"{error}; the other cameras go on", TrackweaveWarning, stacklevel=2)


def _accepted(one: CameraFrame) -> CameraFrame:
    return one if one.frame else one._replace(frame=one.run.accept(one.source, one.run.is_due(one.source))[1])


def _perceived(moment: list[CameraFrame]) -> list[CameraFrame]:
    perceive_together((one.run.tracker.assembly, one.frame) for one in moment if one.frame)
    return moment


def _live_moments(
    runs: Sequence[Run], offsets: Mapping[str, float], networks: SharedNetworks
) -> Iterator[list[CameraFrame]]:
    """Track streams as their frames come. A silent one holds up no other."""
    from trackweave.running.live import live_steps

    def arriving() -> Iterator[CameraFrame]:
        start = time.time()
        by_name = {run.sequence.name: (run, ArrivalClock(start)) for run in runs}
        for source, frame, tracks in live_steps(list(runs), networks):
            run, clock = by_name[source.sequence]
            yield CameraFrame(clock.time_of(source) + offsets[source.sequence], run, source, frame, tracks)

    delay = max(offsets.values()) - min(offsets.values()) + _tick(runs)
    return _in_moments(_sorted_within(arriving(), delay), runs)


class ArrivalClock:
    """Puts a stream's times on this computer's clock, from `start`, by the frame that has lately arrived soonest.

    A frame can be late but never early. Forgetting the older ones follows a camera's drift, and its reconnections.
    """

    def __init__(self, start: float) -> None:
        self._start = start
        self._lags: deque[tuple[float, float]] = deque()  # rising, each with its frame's arrival
        self._last = -math.inf

    def time_of(self, source: SourceFrame) -> float:
        arrival, lags = (source.wall_time or 0.0) - self._start, self._lags
        while lags and lags[-1][0] >= arrival - source.timestamp:
            lags.pop()
        lags.append((arrival - source.timestamp, arrival))
        while lags[0][1] < arrival - CLOCK_MEMORY:
            lags.popleft()
        self._last = max(source.timestamp + lags[0][0], self._last)
        return self._last


def _sorted_within(frames: Iterable[CameraFrame], delay: float) -> Iterator[CameraFrame]:
    """Hold each frame until one that is `delay` later has come. Those held when the run is stopped are not lost."""
    held: list[tuple[float, int, CameraFrame]] = []
    try:
        for order, one in zip(count(), frames):
            heapq.heappush(held, (one.time, order, one))
            while held[0][0] < one.time - delay:
                yield heapq.heappop(held)[2]
    except (KeyboardInterrupt, Exception):
        yield from (one for *_, one in sorted(held))
        raise
    yield from (one for *_, one in sorted(held))


def _in_moments(frames: Iterable[CameraFrame], runs: Sequence[Run]) -> Iterator[list[CameraFrame]]:
    """A moment has at most one frame of each camera, and lasts less than a frame of the fastest."""
    moment: dict[Run, CameraFrame] = {}
    length, end = _ALMOST * _tick(runs), 0.0
    try:
        for one in frames:
            if moment and (one.time >= end or one.run in moment):
                yield _taken(moment)
            end, moment[one.run] = end if moment else one.time + length, one
            if len(moment) == len(runs):
                yield _taken(moment)
    except (KeyboardInterrupt, Exception):
        if moment:
            yield _taken(moment)
        raise
    if moment:
        yield _taken(moment)


def _taken(moment: dict[Run, CameraFrame]) -> list[CameraFrame]:
    frames = list(moment.values())
    moment.clear()
    return frames


def _tick(runs: Sequence[Run]) -> float:
    return 1 / max(run.sequence.fps for run in runs)
