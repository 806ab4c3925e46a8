"""The cue `travel_time`."""

from typing import Any

import numpy as np

from trackweave.core.data.table import Column
from trackweave.core.errors import RecipeError, nearest
from trackweave.core.runtime.parameters import Duration, param
from trackweave.multicamera.kinds import Cue, Links
from trackweave.multicamera.moment import Moment

_EDGES = np.geomspace(1, 1024, 21) - 1  # seconds
_SHAPE = 1 / ((_EDGES[1:] + _EDGES[:-1]) / 2 + 1) / np.log(61)  # before any journey: the density of a gap
_RETURNING = 0.5  # the share of objects that turn up again, before any has
_PRIOR_JOURNEYS, _PRIOR_SECONDS = 10.0, 30.0
_EARLY = 0.1  # how much rarer it is to arrive before having left
_PATIENCE = 0.5  # seconds: a newcomer is asked about again and again, which must not add up to a match by chance
_AT_ONCE = 0.02  # stands in for the density of a gap, for an object that two cameras see at once


class TravelTime(Cue):
    """How likely an object is to turn up in this camera, this long after it left that one.

    The odds are the rate of such journeys over the rate of new objects there, and both are learned from the streams.
    It refuses an object that is still in sight elsewhere, and a time outside the `routes` that you give.
    """

    weight: float = param(
        0.4, "Multiply its evidence by this; at 1, few objects are recognised.", ge=0, search=(0.2, 1.0)
    )
    routes: list[tuple[str, str, float, float]] = param(
        [], "The fewest and the most seconds between two cameras, either way, such as [[door, hall, 5, 20]]."
    )
    overlap: Duration = param("1s", "How long an object may be in both cameras as it goes from one to the other.")
    at_once: bool = param(False, "Let cameras that share no ground see one object at once, for any length of time.")

    def object_columns(self) -> dict[str, Column]:
        return {"entrance": Column((), np.int64)}  # the camera in which it was first shown, plus 1

    def prepare(self, moment: Moment) -> None:
        if not self.state:
            self._limits()
            cameras = len(moment.cameras)
            self.state.update(
                start=moment.time,
                visits=np.zeros(cameras),
                journeys=np.zeros((cameras, cameras, len(_SHAPE)), np.float32),
            )

    def _limits(self) -> list[tuple[int, int, float, float]]:
        names = self.camera_names
        for *ends, least, most in self.routes:
            for name in (name for name in ends if name not in names):
                raise RecipeError(f"{self.name}.routes: there is no camera '{name}'. {nearest(name, names)}")
            if least > most:
                raise RecipeError(f"{self.name}.routes: the fewest seconds come first, not {least:g} and then {most:g}")
        return [(names.index(one), names.index(other), least, most) for one, other, least, most in self.routes]

    def weigh(self, moment: Moment, links: Links) -> np.ndarray | None:
        if not links.is_reunion:
            return None
        seen, old = moment.sightings[links.sightings], moment.objects.rows[links.objects]
        new, visits, journeys = moment.objects.rows[seen["object"]], self.state["visits"], self.state["journeys"]
        origin, goal, gap = old["cameras"][:, 0], seen["camera"], new["born"] - old["seen"]
        bins = _bins(gap)
        counted = journeys[origin, goal, bins] / np.diff(_EDGES)[bins]
        rate = (counted + _PRIOR_JOURNEYS * _RETURNING / len(visits) * _SHAPE[bins]) / (
            visits[origin] + _PRIOR_JOURNEYS
        )
        is_twice = (old["until"][:, 0] >= moment.time) | (gap < -self.seconds(self.overlap))
        is_twice |= (gap < 0) & (origin == goal)
        rate *= np.where(gap < 0, _EARLY, 1) / (1 + (moment.time - new["born"]) / _PATIENCE)
        shares_ground = (seen["plane"] == old["plane"]) & (seen["plane"] >= 0)
        rate[is_twice] = _AT_ONCE * (self.at_once & ~(shares_ground | (origin == goal))[is_twice])
        for one, other, least, most in self._limits():
            on_route = ~is_twice & (((origin == one) & (goal == other)) | ((origin == other) & (goal == one)))
            is_in_time = (least <= gap.clip(0)) & (gap <= most)
            rate[on_route] = (is_in_time * np.maximum(rate, _RETURNING / (most - least + 1)))[on_route]
        arrivals = (visits - journeys.sum(axis=(0, 2))).clip(0) + 1
        with np.errstate(divide="ignore"):
            return np.log(rate * (moment.time - self.state["start"] + _PRIOR_SECONDS) / arrivals[goal])

    def learn(self, moment: Moment) -> None:
        sightings = moment.sightings
        if sightings["described"].any():
            seen, entrance = (
                sightings[sightings["described"] & (sightings["object"] >= 0)],
                moment.objects[self]["entrance"],
            )
            seen = seen[(entrance[seen["object"]] == 0) & moment.objects.rows["shown"][seen["object"]]]
            entrance[seen["object"]] = seen["camera"] + 1
            np.add.at(self.state["visits"], seen["camera"], 1)

    def merge(self, moment: Moment, kept: int, newer: int) -> None:
        old, new, entrance = moment.objects.rows[kept], moment.objects.rows[newer], moment.objects[self]["entrance"]
        if entrance[newer] and old["until"][0] < moment.time:
            counts, at = (
                self.state["journeys"][old["cameras"][0], entrance[newer] - 1],
                _bins(new["born"] - old["seen"]),
            )
            np.add.at(counts, np.clip([at - 1, at, at + 1], 0, len(counts) - 1), [0.25, 0.5, 0.25])

    def learned(self) -> dict[str, Any]:
        journeys, names, usual = self.state.get("journeys", np.zeros((0, 0, 0))), self.camera_names, {}
        for origin, goal in np.argwhere(journeys.sum(axis=2) > 1.5):
            counts = journeys[origin, goal].cumsum()
            usual[f"{names[origin]} to {names[goal]}"] = round(
                float(np.interp(counts[-1] / 2, [0, *counts], _EDGES)), 1
            )
        return {"usual seconds": usual} if usual else {}


def _bins(gaps: Any) -> Any:
    return _EDGES[1:-1].searchsorted(gaps)
