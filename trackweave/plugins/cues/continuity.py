"""The cue `continuity`."""

import math
from typing import Any

import numpy as np

from trackweave.core.runtime.compiled import FrameKernel, helper
from trackweave.core.runtime.parameters import param
from trackweave.multicamera.kinds import Cue, Links
from trackweave.multicamera.moment import Moment

_KEPT, _BROKEN = 0, 1
_PRIOR = (20.0, 1.0)
_MEMORY = 2000.0  # links
_LEAST = 0.5


class Continuity(Cue):
    """Speaks for the object that the camera's own track showed last, as strongly as its tracks have proved right.

    The odds are those that a track keeps its object, counted for each camera, and apart for tracks that were just
    found again. So a camera with few frames a second, whose tracks often slip, gets less of a say.
    """

    weight: float = param(
        0.4, "Multiply its evidence by this; position tells most of it already.", ge=0, search=(0.1, 1.0)
    )
    most: float = param(5.0, "The highest log odds that it gives.", gt=0, search=(2.0, 8.0))

    def prepare(self, moment: Moment) -> None:
        if not self.state:
            self.state["outcomes"] = np.tile(_PRIOR, (len(moment.cameras), 2, 1))
        moment.memo[self] = odds = np.empty((len(moment.sightings), 2))
        _look_up.call(
            moment.sightings, moment.cameras, moment.objects.glimpses, self.state["outcomes"], self.most, odds
        )

    def weigh(self, moment: Moment, links: Links) -> np.ndarray | None:
        if links.is_reunion:
            return None
        odds = np.empty(len(links.index))
        _weigh.call(links.index, moment.sightings, moment.memo[self], odds)
        return odds

    def learn(self, moment: Moment) -> None:
        _count.call(moment.sightings, moment.memo[self], self.state["outcomes"])

    def learned(self) -> dict[str, Any]:
        if not self.state:
            return {}
        kept, broken = self.state["outcomes"][:, 0].T
        return {"links kept": dict(zip(self.camera_names, (kept / (kept + broken)).round(3).tolist(), strict=True))}


@helper
def _odds(outcomes: np.ndarray, camera: int, case: int, most: float) -> float:
    return min(max(math.log(outcomes[camera, case, _KEPT] / outcomes[camera, case, _BROKEN]), _LEAST), most)


@FrameKernel
def _look_up(
    sightings: np.ndarray,
    cameras: np.ndarray,
    glimpses: np.ndarray,
    outcomes: np.ndarray,
    most: float,
    odds: np.ndarray,
) -> None:
    """For each sighting: its log odds, and whether its track was just found again."""
    camera, unbroken, found = -1, 0.0, 0.0
    for row in range(len(sightings)):
        seen = sightings[row]
        if seen.camera != camera:
            camera = seen.camera
            unbroken, found = _odds(outcomes, camera, 0, most), _odds(outcomes, camera, 1, most)
        was_lost = seen.former >= 0 and glimpses[camera, seen.former].frame < cameras[camera].frames - 1
        odds[row, 0], odds[row, 1] = found if was_lost else unbroken, was_lost


@FrameKernel
def _weigh(index: np.ndarray, sightings: np.ndarray, known: np.ndarray, odds: np.ndarray) -> None:
    for link in range(len(index)):
        row = index[link, 0]
        odds[link] = known[row, 0] if sightings[row].former == index[link, 1] else 0.0


@FrameKernel
def _count(sightings: np.ndarray, known: np.ndarray, outcomes: np.ndarray) -> None:
    for row in range(len(sightings)):
        seen, case = sightings[row], int(known[row, 1])
        if seen.former >= 0:
            outcomes[seen.camera, case, _KEPT if seen.object == seen.former else _BROKEN] += 1
            if outcomes[seen.camera, case, _KEPT] + outcomes[seen.camera, case, _BROKEN] > _MEMORY:
                for outcome in range(2):
                    outcomes[seen.camera, case, outcome] = outcomes[seen.camera, case, outcome] / 2 + 0.5
