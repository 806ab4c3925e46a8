"""Watches who is in an area, and for how long."""

from typing import Any

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.data.tracks import Event, Tracks
from trackweave.core.errors import RecipeError
from trackweave.core.runtime.compiled import FrameKernel, helper, pack
from trackweave.core.runtime.kinds import Shape
from trackweave.core.runtime.parameters import param
from trackweave.plugins.analysis.points import Points
from trackweave.plugins.analysis.roster import (
    ANCHOR_OFFSETS,
    CLASS,
    HEIGHT,
    ID,
    SLOT,
    STATUS,
    WIDTH,
    Anchor,
    Status,
    Watcher,
    X,
    Y,
)  # fmt: skip

IS_INSIDE, ENTERED_AT, LAST_INSIDE_AT = range(3)


class Zone(Watcher):
    """Says who enters and leaves an area, how many are in it, and how long they stay. A lost track stays in it."""

    points: Points = param([], "Its corners in order, or two opposite corners of a rectangle.")
    anchor: Anchor = param("bottom", "The point of a box that must be inside.")
    margin: float = param(
        0.2, "How far outside it must get to have left, in sizes of its box, so that jitter counts once.", ge=0, le=10
    )

    memory_columns = 3

    def setup(self) -> None:
        corners = np.reshape(self.points, (-1, 2))
        if len(corners) == 2:
            corners = np.column_stack([corners[[0, 1, 1, 0], 0], corners[[0, 0, 1, 1], 1]])
        if len(corners) < 3 or np.linalg.matrix_rank(corners - corners[0]) < 2:
            raise RecipeError(f"{self.name}.points: a zone needs corners that enclose an area, not {self.points}")
        self._corners = corners
        (left, top), (right, bottom) = corners.min(axis=0).tolist(), corners.max(axis=0).tolist()
        self._rules = pack(
            left=left, top=top, right=right, bottom=bottom, margin=float(self.margin),
            anchor=ANCHOR_OFFSETS[self.anchor], frame_time=1 / self.context.fps,
        )  # fmt: skip

    def analyse(self, frame: Frame, tracks: Tracks) -> list[Event] | None:
        sightings, memory, found = self.sightings(frame, tracks)
        count = _find_visits.call(sightings, memory, self._rules, self._corners, tracks.time, found)
        if not count:
            return None
        events = [self._event(*change) for change in found[:count].tolist()]
        self.state["most"] = max(self.state.get("most", 0), self.occupancy)
        return events

    def _event(self, track: int, class_number: float, has_entered: float, seconds: float) -> Event:
        if has_entered:
            self.tally("entered", class_number)
            return self.event("entered", track, class_number)
        self.tally("left", class_number)
        self.tally("seconds", class_number, seconds)
        self.state["longest"] = max(self.state.get("longest", 0.0), seconds)
        return self.event("left", track, class_number, seconds=round(seconds, 3))

    @property
    def occupancy(self) -> int:
        return self.total("entered") - self.total("left")

    def summary(self) -> dict[str, Any]:
        summary = {"entered": self.total("entered"), "left": self.total("left"), "inside": self.occupancy}
        summary["most_inside"] = self.state.get("most", 0)
        if summary["left"]:
            summary["mean_seconds"] = round(self.total("seconds") / summary["left"], 2)
            summary["longest_seconds"] = round(self.state["longest"], 2)
        return summary | self.by_class("entered")

    def drawing(self) -> list[Shape]:
        return [Shape(self._corners, f"{self.name}: {self.occupancy} inside, {self.total('entered')} entered", True)]


@helper
def _contains(corners: np.ndarray, x: float, y: float) -> bool:
    """A ray from a point inside meets an odd number of edges."""
    is_inside, x1, y1 = False, corners[-1, 0], corners[-1, 1]
    for index in range(len(corners)):
        x2, y2 = corners[index, 0], corners[index, 1]
        if (y1 >= y) != (y2 >= y) and x < x1 + (x2 - x1) * (y - y1) / (y2 - y1):
            is_inside = not is_inside
        x1, y1 = x2, y2
    return is_inside


@helper
def _is_near(corners: np.ndarray, x: float, y: float, width: float, height: float, margin: float) -> bool:
    """Whether an edge is within `margin` of the point, in sizes of the box."""
    x1, y1 = (corners[-1, 0] - x) / width, (corners[-1, 1] - y) / height
    for index in range(len(corners)):
        x2, y2 = (corners[index, 0] - x) / width, (corners[index, 1] - y) / height
        dx, dy = x2 - x1, y2 - y1
        share = min(max(-(x1 * dx + y1 * dy) / (dx * dx + dy * dy), 0.0), 1.0) if dx or dy else 0.0
        if (x1 + share * dx) ** 2 + (y1 + share * dy) ** 2 < margin**2:
            return True
        x1, y1 = x2, y2
    return False


@helper
def _note(found: np.ndarray, sighting: np.ndarray, has_entered: bool, seconds: float) -> None:
    found[0], found[1], found[2], found[3] = sighting[ID], sighting[CLASS], has_entered, seconds


@FrameKernel
def _find_visits(
    sightings: np.ndarray, memory: np.ndarray, rules: np.ndarray, corners: np.ndarray, time: float, found: np.ndarray
) -> int:
    """Fill `found` with the id, the class, whether it entered, and else how long it stayed. Returns their number."""
    zone, count = rules[0], 0
    for index in range(len(sightings)):
        sighting = sightings[index]
        track, has_ended = memory[int(sighting[SLOT])], sighting[STATUS] == Status.ENDED.value
        x, y = sighting[X], sighting[Y] + zone.anchor * sighting[HEIGHT]
        is_in_bounds = (zone.left <= x) & (x <= zone.right) & (zone.top <= y) & (y <= zone.bottom)
        if is_in_bounds and not has_ended and _contains(corners, x, y):
            if not track[IS_INSIDE]:
                track[IS_INSIDE], track[ENTERED_AT] = True, time
                _note(found[count], sighting, True, 0.0)
                count += 1
            track[LAST_INSIDE_AT] = time
        elif track[IS_INSIDE] and (
            has_ended or not _is_near(corners, x, y, sighting[WIDTH], sighting[HEIGHT], zone.margin)
        ):
            track[IS_INSIDE] = False
            _note(found[count], sighting, False, track[LAST_INSIDE_AT] - track[ENTERED_AT] + zone.frame_time)
            count += 1
    return count
