"""What follows from a moment's links: the objects' state, what is learned, and what is reported."""

from typing import Any

import numpy as np

from trackweave.core.runtime.compiled import FrameKernel, helper
from trackweave.multicamera.plane import mapped, position_at
from trackweave.plugins.linking.classes import note_class
from trackweave.plugins.linking.footing import in_picture, learn_footing
from trackweave.plugins.linking.motion import correct, note_view
from trackweave.plugins.linking.records import are_apart, is_seen_elsewhere, were_apart
from trackweave.plugins.linking.trust import count_box, learn_noise

GONE = -1
_IN_SIGHT = 1.5  # frames of a camera for which its box counts as current
_CHANCE = 0.4  # that two cameras agree on a false object, compared with one seeing it
_BELIEVED, _DISBELIEVED = 0.8, 0.4
_BELIEF_SPAN, _PROVEN, _FRESH = 1.0, 1.0, 0.25  # seconds
_OVERRULING = 5.0  # times `merge_after`, for objects that a camera once told apart


@FrameKernel
def conclude(
    sightings: np.ndarray, choices: np.ndarray, cameras: np.ndarray, objects: np.ndarray, filters: np.ndarray,
    standings: np.ndarray, size: int, glimpses: np.ndarray, tracks: np.ndarray, footings: np.ndarray,
    trust: np.ndarray, pace: np.ndarray, rules: np.ndarray, time: float, confusion: np.ndarray, leaving: np.ndarray,
) -> int:  # fmt: skip
    """Returns how many objects are `leaving`: each a row, and the row that it is a duplicate of, or `GONE`."""
    for row in range(len(sightings)):
        seen = sightings[row]
        if seen.former >= 0 and seen.object != seen.former and tracks[seen.camera, seen.former] == seen.track:
            tracks[seen.camera, seen.former] = 0
        if seen.object >= 0:
            _note(seen, choices[row], cameras[seen.camera], objects[seen.object], standings[seen.object])
            _glimpse(seen, choices[row], cameras[seen.camera], objects[seen.object], glimpses[seen.camera, seen.object])
            if seen.track:
                tracks[seen.camera, seen.object] = seen.track
                if seen.group >= 0:
                    note_class(confusion, seen, objects[seen.object], standings[seen.object])
    for row in range(size):
        if objects[row].alive and objects[row].until[0] > -np.inf:
            _note_misses(objects[row], row, cameras, glimpses)
    for row in range(len(sightings)):
        seen, choice = sightings[row], choices[row]
        if seen.plane < 0 or seen.detection < 0:
            continue
        is_confirmed, weight = False, 0.25
        if seen.object >= 0:
            thing, standing = objects[seen.object], standings[seen.object]
            is_confirmed = is_seen_elsewhere(thing, seen.camera, time)
            weight = 1 / glimpses[seen.camera, seen.object].hits  # so that no single object decides
            if choice.weight:
                note_view(thing, filters[seen.object], seen)
                if is_confirmed and thing.shown and not choice.is_cut:
                    learn_noise(trust, seen.score, learn_footing(seen, thing, footings[seen.camera], choice.weight))
            if (
                choice.rival >= 0
                and objects[choice.rival].alive
                and not are_apart(glimpses, cameras, seen.object, choice.rival)
            ):
                _note_rival(standing, choice.rival, time, cameras[seen.camera].interval)
        is_counted = rules[0].doubt_scores and weight > 0.02
        if is_counted and (
            is_confirmed or _is_overlooked(seen.camera, seen.plane, seen.position, cameras, footings, time)
        ):
            count_box(trust, seen.score, is_confirmed, weight)
    count = 0
    for row in range(size):
        thing, standing = objects[row], standings[row]
        if thing.alive and standing.boxes:
            _judge(thing, standing, cameras, footings, time)
            if thing.plane >= 0:
                correct(thing, filters[row], pace[0], thing.shown and standing.moments > 3)
            if standing.rivalled == time and _is_duplicate(row, standing, glimpses, cameras, rules[0]):
                leaving[count, 0], leaving[count, 1], count = row, standing.rival, count + 1
        elif thing.alive and _is_gone(thing, tracks, row, rules[0], time):
            leaving[count, 0], leaving[count, 1], count = row, GONE, count + 1
    return count


@helper
def _note(seen: Any, choice: Any, camera: Any, thing: Any, standing: Any) -> None:
    if thing.cameras[0] != seen.camera:
        if thing.cameras[1] == seen.camera or thing.until[0] > thing.until[1]:
            thing.cameras[1], thing.until[1] = thing.cameras[0], thing.until[0]
        thing.cameras[0] = seen.camera
    thing.seen = seen.time + seen.lag
    thing.until[0] = thing.seen + _IN_SIGHT * camera.interval
    if choice.weight:
        thing.placed = thing.seen
    if seen.track:
        thing.category, thing.score, standing.is_tracked = seen.category, seen.score, True
    standing.doubt *= 1 - choice.trust


@helper
def _note_misses(thing: Any, row: int, cameras: np.ndarray, glimpses: np.ndarray) -> None:
    """A box is out of date as soon as its camera has a frame without the object."""
    for which in range(2):
        camera = thing.cameras[which]
        if camera >= 0 and glimpses[camera, row].frame < cameras[camera].frames:
            thing.until[which] = -np.inf
    if thing.until[0] < thing.until[1] and thing.until[0] == -np.inf:
        thing.cameras[0], thing.cameras[1] = thing.cameras[1], thing.cameras[0]
        thing.until[0], thing.until[1] = thing.until[1], thing.until[0]


@helper
def _glimpse(seen: Any, choice: Any, camera: Any, thing: Any, glimpse: Any) -> None:
    if not glimpse.frame:
        glimpse.since = seen.time
    if not choice.is_held:
        glimpse.agreed = seen.time
    glimpse.seen, glimpse.frame, glimpse.hits = seen.time, camera.frames, glimpse.hits + 1
    glimpse.score, glimpse.category = seen.score, seen.category
    if choice.weight and not choice.is_cut:
        x, y, depth = mapped(camera.to_image, *position_at(thing, seen.lag))
        glimpse.outlines += 1
        share = max(1 / glimpse.outlines, 0.2 * choice.weight * choice.trust)
        for side in range(4):
            glimpse.outline[side] += share * ((seen.box[side] - (y if side % 2 else x)) * depth - glimpse.outline[side])


@helper
def _note_rival(standing: Any, rival: int, time: float, interval: float) -> None:
    if standing.rival != rival or time - standing.rivalled > 2 * _IN_SIGHT * interval:
        standing.rival, standing.rivalry = rival, 0.0
    else:
        standing.rivalry += time - standing.rivalled
    standing.rivalled = time


@helper
def _is_duplicate(row: int, standing: Any, glimpses: np.ndarray, cameras: np.ndarray, rules: Any) -> bool:
    """Whether an object has stood in its rival's place for long enough to be the same."""
    if standing.rivalry <= rules.merge_after:
        return False
    # A camera that went to and fro between two duplicates looks as if it had told them apart.
    return standing.rivalry > _OVERRULING * rules.merge_after or not were_apart(glimpses, cameras, row, standing.rival)


@helper
def _is_overlooked(
    own: int, plane: int, position: np.ndarray, cameras: np.ndarray, footings: np.ndarray, time: float
) -> bool:
    """Whether another working camera has this spot in its picture."""
    for other in range(len(cameras)):
        camera = cameras[other]
        is_working = other != own and camera.time + _IN_SIGHT * camera.interval >= time
        if is_working and camera.plane == plane and in_picture(camera, footings[other], (position[0], position[1]))[2]:
            return True
    return False


@helper
def _judge(thing: Any, standing: Any, cameras: np.ndarray, footings: np.ndarray, time: float) -> None:
    """An object is shown while its boxes are trusted, and for good once several cameras have agreed on it."""
    is_confirmed, interval = thing.until[1] >= time, cameras[thing.cameras[0]].interval
    standing.moments += 1
    share = min(max(1 / standing.moments, interval / _BELIEF_SPAN), 1.0)
    belief = 1 - standing.doubt * (_CHANCE if is_confirmed else 1.0)
    standing.belief += share * (belief - standing.belief)
    if is_confirmed and standing.belief > 0.9:
        standing.confirmed += interval
    is_believed = standing.belief > _DISBELIEVED or standing.confirmed > _PROVEN
    if is_believed and not thing.shown and standing.belief <= _BELIEVED:  # it takes more where others should see it
        is_believed = not _is_overlooked(thing.cameras[0], thing.plane, thing.estimate, cameras, footings, time)
    thing.shown = is_believed and standing.is_tracked


@helper
def _is_gone(thing: Any, tracks: np.ndarray, row: int, rules: Any, time: float) -> bool:
    """It stays while it can be followed on the ground, recognised, or found again by a camera's own tracker."""
    absence = time - thing.seen
    if time <= thing.until[0] or absence <= (rules.keep_lost if thing.id else min(rules.keep_lost, 0.5)):
        return False
    if absence > rules.remember or not thing.id:
        return True
    for camera in range(len(tracks)):
        if tracks[camera, row]:
            return False
    return not thing.described


@FrameKernel
def report(
    present: np.ndarray, starts: np.ndarray, sightings: np.ndarray, cameras: np.ndarray, objects: np.ndarray,
    size: int, glimpses: np.ndarray, reported: np.ndarray, footings: np.ndarray, rules: np.ndarray, time: float,
    last_id: int, reports: np.ndarray,
) -> tuple[int, int]:  # fmt: skip
    """Give ids to objects that are shown for the first time. Returns the number of reports, and the last id."""
    count = 0
    for shot in range(len(present)):
        number = present[shot]
        camera = cameras[number]
        for row in range(starts[shot], starts[shot + 1]):
            seen, entry = sightings[row], reports[count]
            if seen.object >= 0 and objects[seen.object].shown:
                if not objects[seen.object].id:
                    objects[seen.object].id = last_id = last_id + 1
                entry.camera, entry.object, entry.sighting, count = number, seen.object, row, count + 1
                for side in range(4):
                    entry.box[side] = seen.box[side]
        for row in range(size if camera.plane >= 0 else 0):
            if reported[number, row]:
                thing, glimpse, entry = objects[row], glimpses[number, row], reports[count]
                is_missed = 0 < glimpse.frame < camera.frames and camera.time - glimpse.seen <= rules[0].infer
                is_known = thing.shown and thing.plane == camera.plane and time - thing.placed <= _FRESH
                is_known &= is_seen_elsewhere(thing, number, time)
                if (
                    is_missed
                    and is_known
                    and glimpse.outlines > 1
                    and _infer(camera, footings[number], thing, glimpse, time - camera.time, entry.box)
                ):
                    entry.camera, entry.object, entry.sighting, count = number, row, -1, count + 1
    return count, last_id


@helper
def _infer(camera: Any, footing: Any, thing: Any, glimpse: Any, lag: float, box: np.ndarray) -> bool:
    """Put the camera's usual box of an object where the others see it, unless that is outside the picture."""
    x, y, depth = in_picture(camera, footing, position_at(thing, lag))
    for side in range(4):
        box[side] = (y if side % 2 else x) + glimpse.outline[side] / depth
    return bool(depth)
