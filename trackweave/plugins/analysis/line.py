"""Counts the tracks that cross a line."""

import math
from typing import Any

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.data.tracks import Event, Tracks
from trackweave.core.errors import RecipeError
from trackweave.core.runtime.compiled import FrameKernel, helper, pack
from trackweave.core.runtime.kinds import Shape
from trackweave.core.runtime.parameters import Duration, param
from trackweave.plugins.analysis.points import Points
from trackweave.plugins.analysis.roster import (
    ANCHOR_OFFSETS,
    CLASS,
    HEIGHT,
    ID,
    SEEN_AT,
    SLOT,
    STATUS,
    VX,
    VY,
    WIDTH,
    Anchor,
    Status,
    Watcher,
    X,
    Y,
)  # fmt: skip

# Of each track: its last place in the line's coordinates; the side that it counts as being on; whether it last changed
# sides between the line's ends; and whether it has ever been clear of the line.
ALONG, ACROSS, IS_IN, WENT_THROUGH, WAS_CLEAR = range(5)
ARROW, MAP_ARROW = 0.06, 0.2  # of the line's length, which is shorter on a map


class Line(Watcher):
    """Counts the tracks that cross a line, by direction and class."""

    points: Points = param([], "Its two ends. Looking from the first to the second, `in` is from right to left.")
    anchor: Anchor = param("centre", "The point of a box that must cross.")
    margin: float = param(
        0.2, "How far past the line it must get, in sizes of its box, so that jitter counts once.", ge=0, le=10
    )
    extrapolate: Duration = param(
        "0.3s", "A track that starts or ends with its box on the line is taken to have moved on unseen for this long."
    )

    memory_columns = 5

    def setup(self) -> None:
        if len(self.points) != 2 or self.points[0] == self.points[1]:
            raise RecipeError(f"{self.name}.points: a line needs two different points, not {self.points}")
        (x1, y1), (x2, y2) = self.points
        length = math.hypot(x2 - x1, y2 - y1)
        self._rules = pack(
            x=x1, y=y1, dx=(x2 - x1) / length, dy=(y2 - y1) / length, length=length, margin=float(self.margin),
            anchor=ANCHOR_OFFSETS[self.anchor], unseen=self.context.frames(self.extrapolate) / self.context.fps,
        )  # fmt: skip

    def analyse(self, frame: Frame, tracks: Tracks) -> list[Event] | None:
        sightings, memory, found = self.sightings(frame, tracks)
        count = _find_crossings.call(sightings, memory, self._rules, tracks.time, found)
        return [self._crossed(*crossing) for crossing in found[:count].tolist()] if count else None

    def _crossed(self, track: int, class_number: float, is_in: float, _: float) -> Event:
        direction = "in" if is_in else "out"
        self.tally(direction, class_number)
        return self.event("crossed", track, class_number, direction=direction)

    def summary(self) -> dict[str, Any]:
        return {"in": self.total("in"), "out": self.total("out"), **self.by_class("in", "out")}

    def drawing(self) -> list[Shape]:
        ends = np.array(self.points)
        along = (MAP_ARROW if self.on_ground else ARROW) * (ends[1] - ends[0])
        inwards, middle = along[::-1] * (1, -1), ends.mean(axis=0)
        arrow = middle + np.array([along / 3, inwards * 2 / 3, -along / 3])
        label = f"{self.name}: in {self.total('in')}, out {self.total('out')}"
        return [Shape(ends, label), Shape(arrow), Shape(arrow[1:2], "in")]


@helper
def _place(line: Any, x: float, y: float) -> tuple[float, float]:
    """A vector's parts along the line, and across it towards `in`."""
    return x * line.dx + y * line.dy, x * line.dy - y * line.dx


@helper
def _unseen_step(line: Any, sighting: np.ndarray, size: float, seconds: float) -> tuple[float, float]:
    """Where the track's velocity takes it, but no further across the line than its own box reaches."""
    along, across = _place(line, sighting[VX], sighting[VY])
    if abs(across) * seconds > size / 2:
        seconds = size / 2 / abs(across)
    return along * seconds, across * seconds


@helper
def _move(line: Any, track: np.ndarray, along: float, across: float) -> None:
    if (across > 0) != (track[ACROSS] > 0):
        meeting = along + (track[ALONG] - along) * across / (across - track[ACROSS])
        track[WENT_THROUGH] = 0 <= meeting <= line.length
    track[ALONG], track[ACROSS] = along, across


@FrameKernel
def _find_crossings(
    sightings: np.ndarray, memory: np.ndarray, rules: np.ndarray, time: float, found: np.ndarray
) -> int:
    """Fill `found` with the id, the class and whether it went in, for each crossing. Returns their number."""
    line, count = rules[0], 0
    for index in range(len(sightings)):
        sighting = sightings[index]
        track = memory[int(sighting[SLOT])]
        along, across = _place(line, sighting[X] - line.x, sighting[Y] + line.anchor * sighting[HEIGHT] - line.y)
        size = abs(line.dy) * sighting[WIDTH] + abs(line.dx) * sighting[HEIGHT]
        is_clear = abs(across) >= line.margin * size
        if sighting[STATUS] == Status.NEW.value:
            step = _unseen_step(line, sighting, size, min(line.unseen, time))
            track[ALONG], track[ACROSS] = along - step[0], across - step[1]
            track[IS_IN], track[WAS_CLEAR] = track[ACROSS] > 0, False
        elif sighting[STATUS] == Status.ENDED.value:
            step = _unseen_step(line, sighting, size, line.unseen if sighting[SEEN_AT] < time else 0.0)
            along, across = along + step[0], across + step[1]
            is_clear = track[WAS_CLEAR] > 0  # it will get no further, so the side that it is on is final
        _move(line, track, along, across)
        if is_clear:
            if (across > 0) != track[IS_IN] and track[WENT_THROUGH]:
                found[count, 0], found[count, 1], found[count, 2] = sighting[ID], sighting[CLASS], across > 0
                count += 1
            track[IS_IN], track[WAS_CLEAR] = across > 0, True
    return count
