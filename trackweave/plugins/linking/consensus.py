"""The linking stage `consensus`."""

from itertools import pairwise
from typing import Any

import numpy as np

from trackweave.core.data.table import Column
from trackweave.core.runtime.compiled import pack
from trackweave.core.runtime.parameters import Duration, param
from trackweave.core.runtime.trace import Decision
from trackweave.core.runtime.validation import warn
from trackweave.multicamera.kinds import Linking, Links
from trackweave.multicamera.moment import REPORT, Moment
from trackweave.plugins.linking.classes import first_confusion
from trackweave.plugins.linking.concluding import GONE, conclude, report
from trackweave.plugins.linking.footing import first_footings
from trackweave.plugins.linking.identity import merge, reunite
from trackweave.plugins.linking.matching import begin, propose, settle
from trackweave.plugins.linking.motion import FILTER, first_pace
from trackweave.plugins.linking.reasons import Turn, reasons_for
from trackweave.plugins.linking.records import CHOICE, STANDING
from trackweave.plugins.linking.trust import ALL, BINS, TRUST, first_trust

_ABSURD = 0.2  # heights of error on the ground; a fair homography has 0.03 to 0.08
_ENOUGH, _CHECK_EVERY = 150, 2.0  # boxes, seconds


class Consensus(Linking):
    """Links each camera's boxes to the scene's objects in turn, then again in the light of what the others saw.

    Every link is decided anew in every moment, so a camera whose own track slips is put right by the others. From the
    streams it learns each camera's error on the ground, how objects move, and which scores other cameras confirm.
    A new object that a cue can describe is compared with those that went out of sight, and may get an old id.
    """

    sweeps: int = param(2, "The most turns that a camera gets in one moment.", ge=1, le=10)
    keep_lost: Duration = param("3s", "How long an object that no camera sees is followed on the ground.")
    remember: Duration = param("60s", "How long it can still be recognised, or found by a camera's own tracker.")
    patience: Duration = param("0.4s", "How long an unbroken track keeps its object against the other cameras.")
    merge_after: Duration = param("0.4s", "How long two objects must stand in one place to be merged.")
    recognise_within: Duration = param("3s", "How long a new object may still turn out to be an old one.")
    recognise_at: float = param(0.6, "The probability that this takes.", gt=0.5, lt=1, search=(0.55, 0.95))
    infer: Duration = param("2s", "How long a camera that misses an object gets a box for it from the others.")
    doubt_scores: bool = param(True, "Hold back what one camera alone sees, at scores that others seldom confirm.")

    def setup(self) -> None:
        durations = ("keep_lost", "remember", "patience", "merge_after", "infer")
        self._rules = pack(
            **{name: self.seconds(getattr(self, name)) for name in durations}, doubt_scores=self.doubt_scores
        )
        self._youth = self.seconds(self.recognise_within)
        self._index = np.empty((1024, 2), np.int64)

    def object_columns(self) -> dict[str, Column]:
        return {"filter": Column((), FILTER), "standing": Column((), STANDING)}

    def link(self, moment: Moment) -> np.ndarray:
        state, objects, sightings, cameras = self.state, moment.objects, moment.sightings, moment.cameras
        if not state:
            state.update(footings=first_footings(len(cameras)), trust=first_trust(), pace=first_pace())
            state.update(confusion=first_confusion(), next_check=moment.time, suspects=[])
        table = objects.rows, objects[self]["filter"], objects[self]["standing"]
        known = state["footings"], state["trust"], state["pace"], self._rules
        choices, extents = np.empty(len(sightings), CHOICE), np.empty((len(objects.rows), 4))
        begin.call(sightings, choices, cameras, *table, extents, objects.size, *known, moment.time, moment.elapsed)
        for cue in self.cues:
            cue.prepare(moment)
        self._sweep(moment, choices, (*table, extents))
        leaving = np.empty((objects.size, 2), np.int64)
        count = conclude.call(
            sightings, choices, cameras, *table, objects.size, objects.glimpses, objects.tracks, *known, moment.time,
            state["confusion"], leaving,
        )  # fmt: skip
        for cue in self.cues:
            cue.learn(moment)
        for row, same in leaving[:count].tolist():
            if same != GONE:
                merge(self, moment, row, same, "merge_after", is_proven=True)
            elif objects.rows[row]["seen"] < moment.time - moment.elapsed / 2:  # unless it was merged with just now
                objects.release(row)
        if sightings["described"].any():
            reunite(self, moment, self._youth, self.recognise_at)
        if moment.time >= state["next_check"]:
            self._check_homographies(moment)
        return self._report(moment)

    def _sweep(self, moment: Moment, choices: np.ndarray, table: tuple[np.ndarray, ...]) -> None:
        objects, sightings, pace = moment.objects, moment.sightings, self.state["pace"]
        turns = [(first, last) for first, last in pairwise(moment.starts.tolist()) if last > first]
        nearby, confusion = np.empty((len(objects.rows), 5)), self.state["confusion"]
        for _ in range(self.sweeps if len(turns) > 1 else 1):
            still_open = []
            for first, last in turns:
                turn = first, last, sightings, choices, *table, objects.size, confusion, nearby
                while (count := propose.call(*turn, self._index)) < 0:
                    self._index = np.empty((2 * len(self._index), 2), np.int64)
                links = Links(self._index[:count])
                odds, terms = self.weigh(moment, links)
                objects.size, is_open = settle.call(
                    first, last, links.index, odds, sightings, choices, moment.cameras, *table, objects.size,
                    objects.glimpses, pace, confusion, self._rules, moment.time,
                )  # fmt: skip
                if is_open:
                    still_open.append((first, last))
                if moment.notes is not None:
                    moment.notes.append(Turn(range(first, last), Links(links.index.copy()), odds, terms, choices))
            turns = still_open

    def _report(self, moment: Moment) -> np.ndarray:
        objects = moment.objects
        reports = np.empty(len(moment.sightings) + len(moment.shots) * objects.size + 1, REPORT)
        count, objects.last_id = report.call(
            moment.present, moment.starts, moment.sightings, moment.cameras, objects.rows, objects.size,
            objects.glimpses, objects.reported, self.state["footings"], self._rules, moment.time, objects.last_id,
            reports,
        )  # fmt: skip
        if moment.notes is not None:
            moment.notes.append(reports[:count])
        return reports[:count]

    def _errors(self) -> dict[str, float]:
        """Of each camera that has been compared with others often enough."""
        footings = self.state["footings"]
        errors = zip(
            self.camera_names, np.sqrt(footings["variance"].mean(axis=1)).tolist(), footings["samples"], strict=True
        )
        return {name: round(error, 3) for name, error, samples in errors if samples >= _ENOUGH}

    def _check_homographies(self, moment: Moment) -> None:
        self.state["next_check"] = moment.time + _CHECK_EVERY
        for name, error in self._errors().items():
            if error > _ABSURD and name not in self.state["suspects"]:
                self.state["suspects"].append(name)
                warn(
                    f"camera '{name}' disagrees with the others by {error:.2f} of an object's height, so its links are "
                    "unreliable. Check that its homography is its own and leads from its pixels to the ground, and "
                    "that its clock agrees; `trackweave align` learns both."
                )

    def explain_object(self, moment: Moment, row: int) -> list[Decision]:
        return list(reasons_for(self, moment, row))

    def learned(self) -> dict[str, Any]:
        if not (self.state and (errors := self._errors())):
            return {}
        trust = self.state["trust"]
        doubted = np.flatnonzero((trust[TRUST] < 0.5) & (trust[ALL] > 0))
        return {
            "error on the ground, in heights": errors,
            "scores seldom confirmed below": round(float(doubted.max(initial=-1) + 1) / BINS, 2),
        }
