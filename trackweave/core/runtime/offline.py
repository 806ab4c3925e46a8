"""Keeps a run's rows, passes them through the recipe's post-processing, and hands them out again frame by frame."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from trackweave.core.data.corrections import corrected
from trackweave.core.data.fields import Blocks, compressed, expanded
from trackweave.core.data.frame import Frame, checked
from trackweave.core.data.tracks import (
    CHANGE,
    DETAILS,
    FIELD_BLOCK,
    FIELD_ROW,
    LIVING_ID,
    VELOCITY,
    Change,
    Event,
    Tracks,
)
from trackweave.core.data.trajectories import Trajectories
from trackweave.core.errors import ContractError
from trackweave.core.runtime.assembly import Assembly
from trackweave.core.runtime.kinds import Postprocess
from trackweave.core.runtime.validation import warn


class RowLog:
    def __init__(self) -> None:
        self._rows: dict[int, np.ndarray] = {}
        self._times: dict[int, float] = {}
        self._fields: dict[int, dict[str, Any]] = {}
        self._warps: dict[int, np.ndarray] = {}
        self._steps: dict[int, float] = {}
        self._corrections: dict[int, Sequence[Event]] = {}

    def add(self, frame: Frame, tracks: Tracks) -> None:
        number, skipped = frame.number, frame.number - next(reversed(self._rows), 0) - 1
        self._rows[number], self._times[number] = np.array(tracks), tracks.time
        if frame.corrections:
            self._corrections[number] = tracks.corrections
        if frame.given_fields:
            self._fields[number] = compressed(frame.given_fields)
        if frame.steps - skipped != 1:
            self._steps[number] = frame.steps - skipped
        if frame.warp is not None:
            self._warps[number] = frame.warp

    def processed(self, assembly: Assembly) -> Trajectories:
        frames = np.repeat(np.array(list(self._rows), np.int64), [len(rows) for rows in self._rows.values()])
        rows, length = np.concatenate([np.empty((0, 8)), *self._rows.values()]), next(reversed(self._rows), 0)
        whole = Trajectories(frames, rows, length, self._warps, self._steps)
        if assembly.recipe.of_kind("postprocess"):  # otherwise the rows stay as `update` gave them
            whole = self._corrected(whole)
        for spec in assembly.recipe.of_kind("postprocess"):
            stage, count = assembly.loaded(spec.name), len(whole.rows)
            try:
                whole = _verified(stage.work(whole), stage).renumbered()
            except Exception as error:
                raise assembly.blame(error, None, stage)  # noqa: B904
            if count and not len(whole.rows):
                warn(f"nothing is reported, as stage '{spec.name}' ({spec.use}) removed every track.")
        if assembly.validator.unit is not None:
            whole.rows[:, :4] /= assembly.validator.unit
        return whole

    def _corrected(self, whole: Trajectories) -> Trajectories:
        ids, kept = whole.rows[:, 4], np.ones(len(whole.rows), np.bool_)
        for number, events in self._corrections.items():
            span = slice(*whole.frames.searchsorted([min(event.details["since"] for event in events), number]))
            ids[span], still = corrected(whole.frames[span], ids[span] * kept[span], events)
            kept[span] &= still
        return whole.select(kept) if self._corrections else whole

    def frames(self, whole: Trajectories, names: dict[int, str]) -> Iterator[tuple[Frame, Tracks]]:
        """Each frame of the run with its final rows, whose events, velocities and fields follow from those rows."""
        numbers, times = np.array(list(self._times), np.int64), np.array(list(self._times.values()))
        whole = whole.select(np.lexsort((whole.frames, whole.ids)))
        places = numbers.searchsorted(whole.frames)
        details, leavings = _details(whole, places, times[places])
        order = np.argsort(places, kind="stable")
        starts = places[order].searchsorted(np.arange(len(numbers) + 1)).tolist()
        blocks: Blocks = {}
        before = order[:0]
        for place, number in enumerate(numbers.tolist()):
            now = order[starts[place] : starts[place + 1]]
            now = now[whole.frames[now] == number]
            gone = before[leavings[before] > 0]
            listed = details[np.concatenate([now, gone])]
            listed[len(now) :, CHANGE] = leavings[gone]
            keys = self._fields.keys() & details[now, FIELD_BLOCK].astype(np.int64).tolist() if self._fields else ()
            blocks = {key: blocks.get(key) or expanded(self._fields[key]) for key in keys}
            frame, before = Frame(number), now
            frame.warp = self._warps.get(number)
            yield frame, Tracks(whole.rows[now], listed, None, number, self._times[number], blocks, names)


def _details(whole: Trajectories, places: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For rows sorted by id and frame: their details (see `Tracks`), and the `Change` that the next frame brings."""
    rows, each = whole.rows, np.arange(len(whole.rows))
    is_first, is_last = np.diff(whole.ids, prepend=0) != 0, np.diff(whole.ids, append=0) != 0
    details = np.zeros((len(rows), DETAILS))
    details[:, :4], details[:, LIVING_ID] = rows[:, :4], whole.ids
    details[:, CHANGE] = np.select([is_first, np.diff(places, prepend=0) > 1], [Change.STARTED, Change.FOUND])
    leavings = np.select([is_last, np.diff(places, append=0) > 1], [Change.ENDED, Change.LOST])

    earlier, later = each - ~is_first, each + ~is_last
    centres, spans = (rows[:, :2] + rows[:, 2:4]) / 2, (times[later] - times[earlier])[:, None]
    np.divide(centres[later] - centres[earlier], spans, out=details[:, VELOCITY : VELOCITY + 2], where=spans > 0)

    source = np.maximum.accumulate(np.where((rows[:, 7] >= 0) | is_first, each, 0))  # the last row with a detection
    details[:, FIELD_BLOCK] = np.where(rows[source, 7] >= 0, whole.frames[source], 0)
    details[:, FIELD_ROW] = rows[source, 7]
    return details, leavings


def _verified(whole: Trajectories, stage: Postprocess) -> Trajectories:
    try:
        if not isinstance(whole, Trajectories):
            raise ContractError(f"process must return Trajectories, not {type(whole).__name__}")
        checked(whole.rows, (len(whole.frames), 8), "the rows")
        if not ((whole.frames >= 1) & (whole.frames <= whole.length)).all():
            raise ContractError(f"frames must lie between 1 and {whole.length}")
        if len(np.unique(whole.ids * (whole.length + 1) + whole.frames)) < len(whole.frames):
            raise ContractError("an id appears twice in one frame")
    except ContractError as error:
        error.stage = stage
        raise
    return whole
