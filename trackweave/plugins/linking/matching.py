"""One camera's turn: which objects its boxes may show, and which they are taken to."""

import math
from typing import Any

import numpy as np

from trackweave.core.data.assignment import best_assignment
from trackweave.core.runtime.compiled import AllocatingFrameKernel, FrameKernel, helper
from trackweave.multicamera.plane import added, error_of, matrix, position_at, squared_length
from trackweave.plugins.linking.classes import class_odds
from trackweave.plugins.linking.footing import locate, vote
from trackweave.plugins.linking.motion import include, predict, start
from trackweave.plugins.linking.records import is_seen_elsewhere
from trackweave.plugins.linking.trust import NOISE, TRUST, bin_of, revise_trust

_GATE = 25.0  # squared standard deviations
_OUTLIER = 9.0  # likewise: beyond this a box counts for less in its object's position
_OFF_THE_GROUND = 0.5  # seconds for which an object keeps a position that the cameras that see it cannot measure
_RIVAL, _CLOSE_CALL, _CERTAIN = 1.0, 3.0, 1e6  # log odds
_UNCHALLENGED = 3.0  # log odds for a camera's own track, where no position can be held against it
_UNTRACKED = -1.0  # log odds for a detection that the camera's own tracker left over


@FrameKernel
def begin(
    sightings: np.ndarray, choices: np.ndarray, cameras: np.ndarray, objects: np.ndarray, filters: np.ndarray,
    standings: np.ndarray, extents: np.ndarray, size: int, footings: np.ndarray, trust: np.ndarray,
    pace: np.ndarray, rules: np.ndarray, time: float, elapsed: float,
) -> None:  # fmt: skip
    """Move the objects on, and put the boxes on the ground."""
    lag = 0.0
    for row in range(len(sightings)):
        lag = max(lag, min(sightings[row].lag, rules[0].keep_lost))
    for row in range(size):
        thing, extents[row, 0] = objects[row], np.inf
        if thing.alive:
            standings[row].boxes, standings[row].is_new, standings[row].taken, standings[row].doubt = 0, 0, 0, 1.0
            # What was seen only briefly is often false, and many cameras would leave many such.
            trial = 2 * (thing.seen - thing.born + cameras[max(thing.cameras[0], 0)].interval) + _OFF_THE_GROUND
            coasting = min(rules[0].keep_lost, trial)
            if time - thing.placed > coasting or thing.seen - thing.placed > _OFF_THE_GROUND:
                thing.plane = -1
            if thing.plane >= 0:
                predict(thing, filters[row], elapsed, pace[0])
                _bound(thing, lag, extents[row])
    revise_trust(trust)
    for row in range(len(sightings)):
        if cameras[sightings[row].camera].plane >= 0:
            vote(sightings[row], cameras[sightings[row].camera], footings[sightings[row].camera])
    for row in range(len(sightings)):
        seen, choice = sightings[row], choices[row]
        is_on_ground = cameras[seen.camera].plane >= 0 and seen.lag <= rules[0].keep_lost and not seen.is_stray
        choice.is_cut = is_on_ground and locate(
            seen, cameras[seen.camera], footings[seen.camera], trust[NOISE, bin_of(seen.score)]
        )
        choice.trust = trust[TRUST, bin_of(seen.score)] if seen.plane >= 0 else 1.0
        choice.prior = (math.log(choice.trust) if choice.trust < 1 else 0.0) + (0.0 if seen.track else _UNTRACKED)


@FrameKernel
def propose(
    first: int, last: int, sightings: np.ndarray, choices: np.ndarray, objects: np.ndarray, filters: np.ndarray,
    standings: np.ndarray, extents: np.ndarray, size: int, confusion: np.ndarray, nearby: np.ndarray,
    index: np.ndarray,
) -> int:  # fmt: skip
    """Undo the links of a camera's sightings, and list its candidates. Returns how many, or -1 if they do not fit."""
    left = top = np.inf
    right = bottom = -np.inf
    plane = -2
    for row in range(first, last):
        seen = sightings[row]
        if seen.object >= 0:
            thing, standing = objects[seen.object], standings[seen.object]
            if choices[row].weight:
                include(thing, filters[seen.object], seen, -choices[row].weight)
            standing.boxes, standing.taken, seen.object = standing.boxes - 1, 0, -1
            thing.alive = standing.boxes > 0 or not standing.is_new
        if seen.plane >= 0:
            x, y, plane = math.sqrt(_GATE * seen.noise[0, 0]), math.sqrt(_GATE * seen.noise[1, 1]), seen.plane
            left, right = min(left, seen.position[0] - x), max(right, seen.position[0] + x)
            top, bottom = min(top, seen.position[1] - y), max(bottom, seen.position[1] + y)
    near = 0
    for row in range(size):
        if (
            (extents[row, 0] <= right)
            & (extents[row, 1] <= bottom)
            & (extents[row, 2] >= left)
            & (extents[row, 3] >= top)
        ):
            thing, entry = objects[row], nearby[near]
            entry[0], entry[1] = position_at(thing, sightings[first].lag)
            entry[2], entry[3], entry[4] = _GATE * thing.spread[0, 0], _GATE * thing.spread[1, 1], row
            near += thing.alive and thing.plane == plane
    count = 0
    for row in range(first, last):
        seen = sightings[row]
        if count + near + 1 > len(index):
            return -1
        if seen.former >= 0:
            index[count, 0], index[count, 1], count = row, seen.former, count + 1
        x, y, across, down = seen.position[0], seen.position[1], _GATE * seen.noise[0, 0], _GATE * seen.noise[1, 1]
        for at in range(near if seen.plane >= 0 else 0):
            entry = nearby[at]
            if ((x - entry[0]) ** 2 <= across + entry[2]) & ((y - entry[1]) ** 2 <= down + entry[3]):
                other = int(entry[4])
                thing = objects[other]
                is_alike = class_odds(confusion, seen.group, thing.group) > -np.inf
                if other != seen.former and is_alike and _squared_distance(seen, thing) <= _GATE:
                    index[count, 0], index[count, 1], count = row, other, count + 1
    return count


@helper
def _bound(thing: Any, lag: float, extent: np.ndarray) -> None:
    """A box around all that an object's gate can reach in this moment. Every camera reads these, so they are small."""
    for axis in range(2):
        reach = math.sqrt(_GATE * thing.spread[axis, axis]) + lag * abs(thing.velocity[axis])
        extent[axis], extent[axis + 2] = thing.estimate[axis] - reach, thing.estimate[axis] + reach


@helper
def _squared_distance(seen: Any, thing: Any) -> float:
    return squared_length(error_of(seen, thing), added(matrix(seen.noise), matrix(thing.spread), 1.0))


@AllocatingFrameKernel
def settle(
    first: int, last: int, index: np.ndarray, odds: np.ndarray, sightings: np.ndarray, choices: np.ndarray,
    cameras: np.ndarray, objects: np.ndarray, filters: np.ndarray, standings: np.ndarray, extents: np.ndarray,
    size: int, glimpses: np.ndarray, pace: np.ndarray, confusion: np.ndarray, rules: np.ndarray, time: float,
) -> tuple[int, bool]:  # fmt: skip
    """Make the links whose odds have the largest sum, and start objects for the tracks that are left.

    Returns the table's new size, and whether a second turn could change anything: a track went to another object than
    before, or a link that other cameras have a say in was a close call.
    """
    camera, local, gains = sightings[first].camera, np.empty_like(index), np.empty(len(index))
    columns = 0
    for link in range(len(index)):
        standings[index[link, 1]].column = -1
    for link in range(len(index)):
        row, other = index[link, 0], index[link, 1]
        if standings[other].column < 0:  # numbered afresh, so that the solver's work does not grow with the scene
            standings[other].column, columns = columns, columns + 1
        local[link, 0], local[link, 1] = row - first, standings[other].column
        was_here = glimpses[camera, other].frame == cameras[camera].frames - 1
        gain = odds[link] + choices[row].prior + _expectation(objects[other], standings[other], was_here, time)
        if other != sightings[row].former:
            gain += class_odds(confusion, sightings[row].group, objects[other].group)
        elif not sightings[row].plane == objects[other].plane >= 0:
            gain += _UNCHALLENGED
        gains[link] = min(gain, _CERTAIN) if gain > 0 else 0.0
    chosen = best_assignment(local, gains, last - first, columns)
    for row in range(first, last):
        choices[row].is_held, choices[row].rival, choices[row].next_best = False, -1, 0.0
        if chosen[row - first] >= 0:
            seen = sightings[row]
            seen.object = index[chosen[row - first], 1]
            standings[seen.object].taken, standings[seen.object].next_best = camera + 1, 0.0
    best, free, is_open = 0.0, 0, False
    for link in range(len(index)):
        choice, standing = choices[index[link, 0]], standings[index[link, 1]]
        if chosen[local[link, 0]] != link:
            choice.next_best, standing.next_best = (
                max(choice.next_best, gains[link]),
                max(standing.next_best, gains[link]),
            )
        if standing.taken != camera + 1 and odds[link] > (_RIVAL if choice.rival < 0 else best):
            choice.rival, best = index[link, 1], odds[link]
    for row in range(first, last):
        seen, choice, sureness = sightings[row], choices[row], 1.0
        if seen.object >= 0:  # a close call must not pull its object away before the other cameras have spoken
            next_best = max(choice.next_best, standings[seen.object].next_best)
            margin = gains[chosen[row - first]] - next_best
            sureness = max(1 / (1 + math.exp(0.7 * (1 - margin))), 0.05)
            is_open |= next_best > 0 and margin < _CLOSE_CALL and is_seen_elsewhere(objects[seen.object], camera, time)
        elif seen.former >= 0 and standings[seen.former].taken != camera + 1:
            glimpse, thing = glimpses[camera, seen.former], objects[seen.former]
            is_contested = is_seen_elsewhere(thing, camera, time) and seen.time - glimpse.agreed > rules[0].patience
            if glimpse.frame == cameras[camera].frames - 1 and not is_contested:
                seen.object, choice.is_held = seen.former, True
        if seen.object < 0 and seen.track:
            while free < size and objects[free].alive:
                free += 1
            seen.object, size = free, max(size, free + 1)
            _be_born(objects[free], standings[free], seen, time)
        if seen.object >= 0:
            was_placed = objects[seen.object].plane >= 0
            _join(
                seen,
                choice,
                sureness,
                objects[seen.object],
                filters[seen.object],
                standings[seen.object],
                pace[0],
                time,
            )
            if not was_placed:
                _bound(objects[seen.object], 0.0, extents[seen.object])
            is_open |= seen.track > 0 and (seen.object != seen.former or choice.is_held > 0)
    return size, is_open


@helper
def _expectation(thing: Any, standing: Any, was_here: bool, time: float) -> float:
    """Log odds that a camera sees an object, wherever that is: higher if it just did, and if others do."""
    is_lost = thing.until[0] < time and not standing.boxes
    return float(0.5 * (was_here + min(standing.boxes, 2)) - is_lost)


@helper
def _be_born(thing: Any, standing: Any, seen: Any, time: float) -> None:
    thing.alive, thing.plane, thing.group, thing.born, thing.seen = True, -1, seen.group, time, time
    for which in range(2):
        thing.cameras[which], thing.until[which] = -1, -np.inf
    standing.is_new, standing.boxes, standing.doubt, standing.rival = True, 0, 1.0, -1


@helper
def _join(seen: Any, choice: Any, sureness: float, thing: Any, own: Any, standing: Any, pace: Any, time: float) -> None:
    standing.boxes, standing.taken, choice.weight = standing.boxes + 1, seen.camera + 1, 0.0
    if seen.plane >= 0 > thing.plane:
        start(thing, own, seen, pace)
    if seen.plane == thing.plane >= 0:
        if standing.boxes == 1 and not is_seen_elsewhere(thing, seen.camera, time):
            choice.weight = 1.0
        elif not choice.is_held:
            choice.weight = min(_OUTLIER / _squared_distance(seen, thing), 1.0)
        choice.weight *= sureness
        include(thing, own, seen, choice.weight)
