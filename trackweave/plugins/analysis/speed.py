"""Measures how fast tracks move, in the picture or on the ground."""

import itertools
import math
from typing import Any, Literal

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
    ROW,
    SLOT,
    STATUS,
    Anchor,
    Status,
    Watcher,
    X,
    Y,
)  # fmt: skip

# Of each track: a straight line through its recent places against time, as a weight, means and co-moments; then the
# time of its first and last place, and its speeds so far.
WEIGHT, MEAN_T, MEAN_X, MEAN_Y, TT, TX, TY, FIRST_AT, LAST_AT, DISTANCE, SECONDS, TOP = range(12)
_PER_METRE_A_SECOND = {"m/s": 1.0, "km/h": 3.6, "mph": 3600 / 1609.344}


class Speed(Watcher):
    """Gives each track the field `speed`: in pixels a second or, from four points on the ground, in metres."""

    points: Points = param([], "Four points of the picture that lie on flat ground. The camera must stand still.")
    metres: Points = param(
        [], "Where those are on the ground; or, for a rectangle, the lengths of its first and second side."
    )
    unit: Literal["m/s", "km/h", "mph"] = param("m/s", "Of speeds on the ground.")
    anchor: Anchor | None = param(
        None, "The point of a box to follow: by default `bottom` on the ground, else `centre`."
    )
    smoothing: Duration = param("0.3s", "A place counts a third as much after this long.")

    gives_fields = ("speed",)
    memory_columns = 12

    def setup(self) -> None:
        on_ground = bool(self.points or self.metres)
        if self.unit != "m/s" and not on_ground:
            raise RecipeError(f"{self.name}.unit: {self.unit} needs points and metres, which place the ground")
        self._to_ground = self._homography() if on_ground else np.eye(3)
        self._unit: str = self.unit if on_ground else "px/s"
        self._rules = pack(
            anchor=ANCHOR_OFFSETS[self.anchor or ("bottom" if on_ground else "centre")],
            smoothing=max(self.context.frames(self.smoothing), 1.0) / self.context.fps,
            scale=_PER_METRE_A_SECOND[self.unit],
        )
        self._shown = np.empty((0, 4)), np.empty(0)

    def move_to_ground(self, has_ground: bool) -> bool:
        """Without a ground, it measures in each camera's pixels."""
        if self.points:
            raise RecipeError(
                f"{self.name}.points are pixels, so say of which camera with {self.name}.camera=NAME. "
                "Without them, speeds are in the unit of the homographies."
            )
        if has_ground and super().move_to_ground(has_ground):
            self._unit = "units/s"
        return has_ground

    def _homography(self) -> np.ndarray:
        """From pixels to metres, with a positive third coordinate below the horizon."""
        ground = np.array(self.metres)
        if len(ground) == 1:
            ground = ground * [[0, 0], [1, 0], [1, 1], [0, 1]]
        bases = []
        for name, points in (("points", np.array(self.points)), ("metres", ground)):
            corners = np.column_stack([points, np.ones(len(points))])
            if len(points) != 4 or any(
                np.linalg.matrix_rank(three) < 3 for three in itertools.combinations(corners, 3)
            ):
                raise RecipeError(
                    f"{self.name}.{name}: the ground needs four points, no three of them in a row, "
                    f"not {getattr(self, name)}"
                )
            bases.append(corners[:3].T * np.linalg.solve(corners[:3].T, corners[3]))
        to_ground = bases[1] @ np.linalg.inv(bases[0])
        if (np.array(self.points) @ to_ground[2, :2] + to_ground[2, 2] <= 0).any():
            raise RecipeError(f"{self.name}: points and metres must go round the area in the same order")
        return to_ground

    def analyse(self, frame: Frame, tracks: Tracks) -> list[Event]:
        sightings, memory, found = self.sightings(frame, tracks)
        speeds = np.full(len(tracks), np.nan)
        count = _measure.call(sightings, memory, self._rules, self._to_ground, tracks.time, speeds, found)
        tracks.fields["speed"], self._shown = speeds, (tracks.boxes, speeds)
        return [self._measured(*track) for track in found[:count].tolist()]

    def _measured(self, track: int, class_number: float, mean: float, top: float) -> Event:
        self.tally("measured", class_number)
        self.tally("sum", class_number, mean)
        self.state["top"] = max(self.state.get("top", 0.0), top)
        return self.event(
            "measured",
            track,
            class_number,
            speed=self._rounded(mean, 3),
            top_speed=self._rounded(top, 3),
            unit=self._unit,
        )

    def _rounded(self, speed: float, decimals: int) -> float:
        """A scene's ground may be in kilometres or degrees."""
        return float(f"{speed:.3g}") if self.on_ground and speed < 1 else round(speed, decimals)

    def _shown_speed(self, speed: float) -> str:
        return f"{speed:.2g}" if self.on_ground and speed < 1 else f"{speed:.{1 if speed < 10 else 0}f}"

    def summary(self) -> dict[str, Any]:
        if not (count := self.total("measured")):
            return {"measured": 0, "unit": self._unit}
        speeds = {
            "mean_speed": self._rounded(self.total("sum") / count, 2),
            "top_speed": self._rounded(self.state["top"], 2),
        }
        by_class = self.by_class("measured", "sum")
        for one in by_class.get("classes", {}).values():
            one["mean_speed"] = self._rounded(one.pop("sum") / one["measured"], 2)
        return {"measured": count, **speeds, "unit": self._unit, **by_class}

    def drawing(self) -> list[Shape]:
        boxes, speeds = self._shown
        places = (boxes[:, :2] + boxes[:, 2:]) / 2 if self.on_ground else boxes[:, [0, 3]]
        labels = [
            Shape(place[None], f"{self._shown_speed(speed)} {self._unit}")
            for place, speed in zip(places, speeds, strict=True)
            if speed >= 0
        ]
        return [Shape(np.array(self.points), closed=True), *labels] if self.points else labels


@helper
def _fit(track: np.ndarray, time: float, x: float, y: float, fading: float) -> None:
    """Add a place to the weighted least-squares line, whose slope is exact for steady motion from the start."""
    track[WEIGHT] = fading * track[WEIGHT] + 1
    later, share = time - track[MEAN_T], 1 / track[WEIGHT]
    for mean, moment, value in ((MEAN_T, TT, time), (MEAN_X, TX, x), (MEAN_Y, TY, y)):
        track[moment] = fading * track[moment] + (1 - share) * later * (value - track[mean])
        track[mean] += share * (value - track[mean])


@FrameKernel
def _measure(
    sightings: np.ndarray, memory: np.ndarray, settings: np.ndarray, to_ground: np.ndarray, time: float,
    speeds: np.ndarray, found: np.ndarray,
) -> int:  # fmt: skip
    """Fill `speeds`, and `found` with the id, class, mean and top speed of tracks that ended. Returns their number."""
    rules, count = settings[0], 0
    for sighting in sightings:
        track = memory[int(sighting[SLOT])]
        if sighting[STATUS] == Status.ENDED.value:
            if track[SECONDS] > 0:
                found[count, 0], found[count, 1] = sighting[ID], sighting[CLASS]
                found[count, 2], found[count, 3] = track[DISTANCE] / track[SECONDS], track[TOP]
                count += 1
            continue
        if sighting[STATUS] == Status.NEW.value:
            track[:] = 0
            track[FIRST_AT] = track[LAST_AT] = time
        x, y = sighting[X], sighting[Y] + rules.anchor * sighting[HEIGHT]
        depth = to_ground[2, 0] * x + to_ground[2, 1] * y + to_ground[2, 2]
        if depth <= 0:  # above the horizon
            continue
        east = (to_ground[0, 0] * x + to_ground[0, 1] * y + to_ground[0, 2]) / depth
        north = (to_ground[1, 0] * x + to_ground[1, 1] * y + to_ground[1, 2]) / depth
        step, track[LAST_AT] = time - track[LAST_AT], time
        _fit(track, time, east, north, math.exp(-min(step / rules.smoothing, 10.0)))
        if time - track[FIRST_AT] >= rules.smoothing * 0.999 and track[TT] > 0:  # before, jitter would pass for speed
            speed = speeds[int(sighting[ROW])] = rules.scale * math.hypot(track[TX], track[TY]) / track[TT]
            track[DISTANCE] += speed * step
            track[SECONDS] += step
            track[TOP] = max(track[TOP], speed)
    return count
