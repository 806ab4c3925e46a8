"""Who was seen in a frame and who has gone, worked out once for all stages that remember something of each track."""

import math
from enum import IntEnum
from typing import Any, ClassVar, Literal

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.data.tracks import Change, Event, Tracks
from trackweave.core.errors import RecipeError
from trackweave.core.runtime.compiled import FrameKernel, helper
from trackweave.core.runtime.kinds import Analysis
from trackweave.core.runtime.parameters import param

Anchor = Literal["centre", "bottom", "top"]
ANCHOR_OFFSETS = {"centre": 0.0, "bottom": 0.5, "top": -0.5}  # below the centre, in heights of the box

# Columns of a sighting. SLOT is the track's row in a stage's memory, and ROW its row in the frame's `Tracks`.
ID, SLOT, STATUS, CLASS, X, Y, WIDTH, HEIGHT, VX, VY, SEEN_AT, ROW, LOST = range(13)
_COLUMNS = 13
_FEWEST_SLOTS = 64
UNSEEN_SECONDS, UNSEEN_FRAMES = 3.0, 3  # after the longer of these, a track of a scene counts as ended


class Status(IntEnum):
    NEW = 0
    SEEN = 1
    ENDED = 2
    """The rest of the sighting is the track's last one."""


class Watcher(Analysis):
    """A stage with a row of memory for each living track, which its kernel fills when the track is `NEW`."""

    camera: str | None = param(
        None, "In a scene of several cameras, the one in whose picture it lies; else the ground."
    )

    memory_columns: ClassVar[int]
    on_ground = False
    _patience = math.inf

    def join_scene(self) -> None:
        """A scene's id outlives a long absence, in which its object may have left and come back by another way."""
        self._patience = max(UNSEEN_SECONDS, UNSEEN_FRAMES / self.context.fps)

    def move_to_ground(self, has_ground: bool) -> bool:
        """From now on, its points and its tracks' boxes are on a scene's ground."""
        if not has_ground:
            raise RecipeError(
                f"'{self.name}' lies on the ground, but no camera has a homography. "
                f"If its points are pixels, say of which camera with {self.name}.camera=NAME."
            )
        self.anchor: Any = "centre"
        self.on_ground = True
        self.setup()
        return True

    def sightings(self, frame: Frame, tracks: Tracks) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The frame's sightings, this stage's memory, and two rows of 4 for each sighting, for what a kernel finds."""
        shared = frame.memo.get(Watcher)
        if shared is None:  # the first such stage of the recipe keeps the roster for all
            shared = frame.memo[Watcher] = _call_the_roll(self.state, tracks, self._patience)
        sightings, slots, found = shared
        memory = self.state.get("memory")
        if memory is None or len(memory) < slots:
            memory = self.state["memory"] = _grown(memory, slots, self.memory_columns)
        return sightings, memory, found

    @staticmethod
    def event(kind: str, track: int, class_number: float, **details: Any) -> Event:
        """With the track's class, as one that has ended has no row to look it up in."""
        details["class"] = int(class_number)
        return Event(kind, track, **details)

    def tally(self, what: str, class_number: float, amount: float = 1) -> None:
        by_class, key = self.state.setdefault(what, {}), str(int(class_number))  # JSON's keys are text
        by_class[key] = by_class.get(key, 0) + amount

    def total(self, what: str) -> Any:
        return sum(self.state.get(what, {}).values())

    def by_class(self, *tallies: str) -> dict[str, Any]:
        """These tallies for each class, as a part of a summary. Tracks without a class are only in the totals."""
        numbers = sorted({int(number) for what in tallies for number in self.state.get(what, ())} - {-1})
        classes: dict[str, dict[str, Any]] = {}
        for number in numbers:
            counts = classes.setdefault(self.class_names.get(number, f"class {number}"), dict.fromkeys(tallies, 0))
            for what in tallies:
                counts[what] += self.state.get(what, {}).get(str(number), 0)
        return {"classes": classes} if classes else {}


def _grown(array: np.ndarray | None, rows: int, columns: int) -> np.ndarray:
    grown = np.zeros((rows, columns))
    if array is not None:
        grown[: len(array)] = array
    return grown


def _call_the_roll(state: dict[str, Any], tracks: Tracks, patience: float) -> tuple[np.ndarray, int, np.ndarray]:
    displaced = _rename(state, tracks) if tracks.corrections and "roster" in state else None
    rows, roster, living = tracks[:], state.get("roster"), state.get("living", 0)
    most = living + len(rows)
    if roster is None or len(roster) < most:
        before = 0 if roster is None else len(roster)
        roster = state["roster"] = _grown(roster, max(2 * most, _FEWEST_SLOTS), _COLUMNS)
        roster[before:, SLOT] = np.arange(before, len(roster))
    changes = tracks.changes.copy()
    if patience < math.inf and (gone := roster[:living, SEEN_AT] < tracks.time - patience).any():
        changes = np.vstack([changes, [(track, Change.ENDED) for track in roster[:living, ID][gone]]])
    sightings = np.empty((most + len(rows), _COLUMNS))
    count, state["living"] = _update.call(
        roster, living, rows, tracks.velocities.copy(), changes, tracks.time, sightings
    )
    sightings = sightings[:count] if displaced is None else np.vstack([displaced, sightings[:count]])
    return sightings, len(roster), np.empty((2 * len(sightings), 4))


def _rename(state: dict[str, Any], tracks: Tracks) -> np.ndarray:
    """Memory stays with a track that gets another id. Returns the last sightings of those that lose theirs to one."""
    entries = state["roster"][: state["living"]]
    ids = entries[:, ID].copy()
    is_displaced = np.isin(ids, [event.id for event in tracks.corrections])
    for event in tracks.corrections:
        is_renamed = ids == event.details["was"]
        entries[is_renamed, ID], entries[is_renamed, LOST], is_displaced[is_renamed] = event.id, False, False
    entries[is_displaced, STATUS] = Status.ENDED
    entries[:] = entries[np.lexsort((entries[:, ID], is_displaced))]
    state["living"] -= int(is_displaced.sum())
    return entries[state["living"] :].copy()


@helper
def _place_of(roster: np.ndarray, living: int, track: float) -> int:
    """Where this id is, or belongs."""
    low, high = 0, living
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if roster[middle, ID] < track else (low, middle)
    return low


@helper
def _swap(roster: np.ndarray, one: int, other: int) -> None:
    for column in range(_COLUMNS):
        roster[one, column], roster[other, column] = roster[other, column], roster[one, column]


@helper
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for column in range(_COLUMNS):
        target[column] = source[column]


@FrameKernel
def _update(
    roster: np.ndarray, living: int, rows: np.ndarray, velocities: np.ndarray, changes: np.ndarray, time: float,
    sightings: np.ndarray,
) -> tuple[int, int]:  # fmt: skip
    """`roster` has the living tracks' last sightings by id, then rows that hold the free slots.

    Returns the number of sightings and of living tracks.
    """
    count, endings = 0, 0
    for index in range(len(changes)):
        track, change = changes[index, 0], changes[index, 1]
        if change > Change.STARTED.value:
            place = _place_of(roster, living, track)
            if place < living and roster[place, ID] == track:
                roster[place, LOST] = change != Change.FOUND.value
                if change == Change.ENDED.value:
                    roster[place, STATUS], endings = Status.ENDED.value, endings + 1

    for row in range(len(rows)):
        place = _place_of(roster, living, rows[row, 4])
        entry = roster[place]
        if place == living or entry[ID] != rows[row, 4]:
            for later in range(living, place, -1):
                _swap(roster, later, later - 1)
            entry[ID], entry[STATUS], entry[LOST], living = rows[row, 4], Status.NEW.value, False, living + 1
        elif entry[LOST]:
            continue  # a predicted box is no evidence of where the object went
        else:
            entry[STATUS] = Status.SEEN.value
        entry[X], entry[WIDTH] = (rows[row, 0] + rows[row, 2]) / 2, rows[row, 2] - rows[row, 0]
        entry[Y], entry[HEIGHT] = (rows[row, 1] + rows[row, 3]) / 2, rows[row, 3] - rows[row, 1]
        entry[VX], entry[VY] = velocities[row, 0], velocities[row, 1]
        entry[CLASS], entry[SEEN_AT], entry[ROW] = rows[row, 6], time, row
        _copy(entry, sightings[count])
        count += 1

    kept = 0
    for place in range(living if endings else 0):
        if roster[place, STATUS] == Status.ENDED.value:
            _copy(roster[place], sightings[count])
            count += 1
        else:
            _swap(roster, kept, place)
            kept += 1
    return count, kept if endings else living
