"""The cue `position`."""

import math

import numpy as np

from trackweave.core.runtime.compiled import FrameKernel
from trackweave.core.runtime.parameters import param
from trackweave.multicamera.kinds import Cue, Links
from trackweave.multicamera.moment import Moment
from trackweave.multicamera.plane import added, determinant, error_of, matrix, squared_length


class Position(Cue):
    """How well a box's feet agree with where the object stands, by its own past and by the other cameras.

    The odds are Student's density of the error, over the `density` of strangers. Both are taken in the picture,
    in heights of the box, so the ground's unit, origin and axes drop out. Without a shared ground it has no opinion.
    The tails are heavy because a partly hidden box is off for many frames on end, which must not break its link.
    """

    density: float = param(0.2, "New and false boxes in a square of one box's height.", gt=0, search=(0.01, 1.0))
    tails: float = param(4.0, "The degrees of freedom: fewer forgive more outliers.", gt=0, search=(2.0, 20.0))

    def weigh(self, moment: Moment, links: Links) -> np.ndarray:
        odds = np.empty(len(links.index))
        _weigh.call(links.index, moment.sightings, moment.objects.rows, self.density, self.tails, odds)
        return odds


@FrameKernel
def _weigh(
    index: np.ndarray, sightings: np.ndarray, objects: np.ndarray, density: float, tails: float, odds: np.ndarray
) -> None:
    for link in range(len(index)):
        seen, thing = sightings[index[link, 0]], objects[index[link, 1]]
        odds[link] = 0
        if seen.plane == thing.plane >= 0:
            spread = added(matrix(seen.noise), matrix(thing.spread), 1.0)
            peak = abs(determinant(matrix(seen.jacobian))) / (2 * math.pi * math.sqrt(determinant(spread)))
            squared = squared_length(error_of(seen, thing), spread)
            odds[link] = math.log(peak / density) - (tails / 2 + 1) * math.log(1 + squared / tails)
