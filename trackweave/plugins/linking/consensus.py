"""The linking stage `consensus`."""

from itertools import pairwise
from typing import Any

import numpy as np

from trackweave.core.data.table import Column
from trackweave.core.runtime.compiled import pack
from trackweave.core.runtime.parameters import Duration, param
from trackweave.multicamera.kinds import Linking, Links
from trackweave.multicamera.moment import REPORT, Moment
from trackweave.plugins.linking.concluding import GONE, conclude, report
from trackweave.plugins.linking.footing import first_footings
from trackweave.plugins.linking.identity import merge
from trackweave.plugins.linking.matching import begin, propose, settle
from trackweave.plugins.linking.motion import FILTER, first_pace
from trackweave.plugins.linking.records import CHOICE, STANDING
from trackweave.plugins.linking.trust import first_trust


class Consensus(Linking):
    """Links each camera's boxes to the scene's objects in turn, then again in the light of what the others saw."""

    sweeps: int = param(2, "How often the cameras may take their turns in one moment.", ge=1, le=10)
    keep_lost: Duration = param("3s", "How long an object that no camera sees is followed on the ground.")
    remember: Duration = param("60s", "How long it can still be recognised, or found by a camera's own tracker.")
    patience: Duration = param("0.4s", "How long an unbroken track keeps its object against the cues.")
    merge_after: Duration = param("0.4s", "How long two objects must look like one before they are merged.")
    infer: Duration = param("2s", "How long a camera that misses an object gets a box for it from the others.")
    trusting: float = 1.0
    untracked: float = 1.0
    unshown: float = 1.5

    def setup(self) -> None:
        durations = ("keep_lost", "remember", "patience", "merge_after", "infer")
        self._rules = pack(
            **{name: self.seconds(getattr(self, name)) for name in durations},
            trusting=self.trusting,
            untracked=self.untracked,
            unshown=self.unshown,
        )
        self._index = np.empty((1024, 2), np.int64)

    def object_columns(self) -> dict[str, Column]:
        return {"filter": Column((), FILTER), "standing": Column((), STANDING)}

    def link(self, moment: Moment) -> np.ndarray:
        state, objects, sightings, cameras = self.state, moment.objects, moment.sightings, moment.cameras
        if not state:
            state.update(footings=first_footings(len(cameras)), trust=first_trust(), pace=first_pace())
        own, rules, time = objects[self], self._rules, moment.time
        table, learned = (
            (objects.rows, own["filter"], own["standing"]),
            (state["footings"], state["trust"], state["pace"]),
        )
        choices = np.empty(len(sightings), CHOICE)
        begin.call(sightings, choices, cameras, *table, objects.size, *learned, rules, time, moment.elapsed)
        for cue in self.cues:
            cue.prepare(moment)
        self._sweep(moment, choices, table)
        leaving = np.empty((objects.size, 2), np.int64)
        count = conclude.call(
            sightings, choices, cameras, *table, objects.size, objects.glimpses, objects.tracks, *learned, rules, time,
            leaving,
        )  # fmt: skip
        for cue in self.cues:
            cue.learn(moment)
        for row, same in leaving[:count].tolist():
            if same == GONE:
                objects.release(row)
            else:
                merge(self, moment, row, same)
        reports = np.empty(len(sightings) + len(moment.shots) * objects.size + 1, REPORT)
        count, objects.last_id = report.call(
            moment.present, moment.starts, sightings, cameras, objects.rows, objects.size, objects.glimpses,
            objects.reported, state["footings"], rules, time, objects.last_id, reports,
        )  # fmt: skip
        return reports[:count]

    def _sweep(self, moment: Moment, choices: np.ndarray, table: tuple[np.ndarray, ...]) -> None:
        objects, sightings, starts = moment.objects, moment.sightings, moment.starts.tolist()
        rows, filters, standings = table
        turns = [(first, last) for first, last in pairwise(starts) if last > first]
        nearby, pace = np.empty((len(rows), 5)), self.state["pace"]
        for _ in range(self.sweeps if len(turns) > 1 else 1):
            is_changed = False
            for first, last in turns:
                while (
                    count := propose.call(
                        first, last, sightings, choices, rows, filters, standings, objects.size, nearby, self._index
                    )
                ) < 0:
                    self._index = np.empty((2 * len(self._index), 2), np.int64)
                links = Links(self._index[:count])
                objects.size, changed = settle.call(
                    first, last, links.index, self.odds(moment, links), sightings, choices, moment.cameras, rows,
                    filters, standings, objects.size, objects.glimpses, pace, self._rules, moment.time,
                )  # fmt: skip
                is_changed |= changed
            if not is_changed:
                break

    def odds(self, moment: Moment, links: Links) -> np.ndarray:
        total = None
        for cue in self.cues:
            if (odds := cue.evidence(moment, links)) is not None:
                total = odds if total is None else total + odds
        return np.zeros(len(links)) if total is None else np.ascontiguousarray(total)

    def learned(self) -> dict[str, Any]:
        return {}
