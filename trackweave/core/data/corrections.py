"""Late decisions about which object a track is."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trackweave.core.data.table import State, TrackTable
from trackweave.core.data.tracks import DETAILS, LIVING_ID, REIDENTIFIED, Change, Event
from trackweave.core.errors import ContractError


class Correction(NamedTuple):
    row: int
    id: int
    """One that has been reported before, or 0 for a new one."""
    since: int
    """The number of the first frame in which the track was that object."""


def correct_ids(
    table: TrackTable, corrections: Sequence[Correction], last_id: int
) -> tuple[np.ndarray, list[Event], int]:
    """Move the ids, all at once. Returns more rows for the frame's details, the events, and the last id used.

    Each id still lives from a `started` to an `ended`, for those who know no other events.
    """
    rows, wanted = [one.row for one in corrections], [one.id for one in corrections if one.id]
    if len(set(rows)) < len(rows) or len(set(wanted)) < len(wanted) or not all(0 < id <= last_id for id in wanted):
        raise ContractError("reidentify takes each track once, and each id once. An id must have been reported before")
    displaced = np.setdiff1d(np.flatnonzero(np.isin(table.ids, wanted)), rows)
    involved = [*rows, *displaced]
    before = {int(table.ids[row]): table.rows["last_state"][row] for row in involved if table.ids[row]}
    table.ids[displaced], table.states[displaced] = 0, State.ENDED

    changes, events = dict.fromkeys(before, Change.ENDED), []
    for row, id, since in corrections:
        if not id:
            id = last_id = last_id + 1
        events.append(Event(REIDENTIFIED, id, was=int(table.ids[row]) or None, since=since))
        changes[id] = {None: Change.STARTED, State.LOST: Change.FOUND}.get(before.get(id), Change.NONE)
        table.ids[row], table.rows["last_state"][row] = id, table.states[row]
    details = np.zeros((len(changes), DETAILS))
    details[:, LIVING_ID:] = list(changes.items())
    return details, events, last_id


def corrected(numbers: np.ndarray, ids: np.ndarray, events: Sequence[Event]) -> tuple[np.ndarray, np.ndarray]:
    """The ids that earlier rows, of frames with these numbers, have in the light of one frame's `reidentified` events.

    Also returns a mask of the rows to keep: an id cannot be in two places in one frame.
    """
    result, moved = ids.copy(), np.zeros(len(ids), np.bool_)
    for event in events:
        rows = (ids == event.details["was"]) & (numbers >= event.details["since"])
        result[rows], moved[rows] = event.id, True
    kept = np.ones(len(ids), np.bool_)
    for event in events:
        has_id = result == event.id
        kept &= moved | ~(has_id & np.isin(numbers, numbers[has_id & moved]))
    return result, kept
