"""Memories that sum up a track's appearance in a proxy: GHOST's gallery, and a moving average."""

from typing import Literal

import numpy as np

from trackweave.core.data.descriptions import Descriptions
from trackweave.core.data.detections import SCORE_TOLERANCE
from trackweave.core.data.frame import Frame
from trackweave.core.data.table import Column, State
from trackweave.core.runtime.kinds import Memory
from trackweave.core.runtime.parameters import Duration, param
from trackweave.plugins.memory import proxies

ProxyName = Literal["latest", "mean", "min", "median", "moving_average"]
_LOST = State.LOST.value  # NumPy compares with a plain number much faster


class ProxyMemory(Memory):
    """Keeps one proxy for tracks that are in sight and one for lost tracks, which may be the same."""

    min_score: float = param(0.0, "Remember only observations with at least this score.", search=(0.0, 0.8))
    min_confidence: float = param(0.0, "The same for the calibrated confidence. A min_score replaces it.", ge=0, le=1)
    refresh: Duration = param(1, "Describe a track only this often, unless a round has described its detection anyway.")
    momentum: float = param(0.9, "The old vector's share in a moving average.", ge=0, lt=1, search=(0.5, 0.98))

    def proxy_names(self) -> tuple[ProxyName, ProxyName]:
        """The proxy of active tracks, and that of lost ones."""
        raise NotImplementedError

    def make_proxy(self, name: ProxyName) -> proxies.Proxy:
        return proxies.MovingAverageProxy(f"{self.name}.{name}", self.momentum)

    def setup(self) -> None:
        self._proxies = [self.make_proxy(name) for name in dict.fromkeys(self.proxy_names())]
        self._refresh = self.context.frames(self.refresh)

    def columns(self) -> dict[str, Column]:
        return {"due_at": Column()}

    def recall(self, frame: Frame) -> Descriptions | None:
        tracks, of_active, of_lost = frame.tracks, self._proxies[0], self._proxies[-1]
        if of_active not in tracks:
            return None
        active = of_active.recall(tracks)
        if of_lost is of_active:
            return active
        lost, is_lost = of_lost.recall(tracks), tracks.states == _LOST
        both = (lost if lost.valid.size > active.valid.size else active).blank(len(is_lost))
        for described, (rows,) in ((active, (~is_lost).nonzero()), (lost, is_lost.nonzero())):
            proxies.copy_rows(both, rows, described, rows)
        return both

    def observe(self, frame: Frame) -> None:
        tracks, appearance = frame.tracks, self.inputs["appearance"]
        (rows,) = self._worth_describing(frame).nonzero()
        detections = tracks.detections[rows]
        if frame.observations and (alone := detections < 0).any():  # a round found them without a detection
            if not appearance.is_given(frame):
                seen = appearance.of_boxes(frame, tracks.last_boxes[rows[alone]])
                self._store(frame, rows[alone], seen, np.arange(len(seen)))
            rows, detections = rows[~alone], detections[~alone]
        if len(rows):
            self._store(frame, rows, appearance.of_detections(frame, detections), detections)

    def _worth_describing(self, frame: Frame) -> np.ndarray:
        tracks = frame.tracks
        worth = tracks.observed
        if self.min_score > 0:
            worth = worth & (tracks.rows["own_score"] >= self.min_score - SCORE_TOLERANCE)
        elif self.min_confidence > 0:
            worth = worth & (tracks.scores >= self.min_confidence - SCORE_TOLERANCE)
        if self._refresh > 1:
            at_hand = np.append(self.inputs["appearance"].described(frame), False)  # row -1 is "no detection"
            worth = worth & ((tracks[self].due_at <= frame.clock) | at_hand[tracks.detections])
        return worth

    def _store(self, frame: Frame, rows: np.ndarray, seen: Descriptions, picks: np.ndarray) -> None:
        if not seen.valid.all():  # a box outside the image must not wipe what is known
            visible = seen.valid[picks].any(axis=1)
            rows, picks = rows[visible], picks[visible]
        frame.tracks[self].due_at[rows] = frame.clock + self._refresh
        for proxy in self._proxies:
            proxy.store(frame.tracks, rows, seen, picks)


class Gallery(ProxyMemory):
    """GHOST's memory: an active track is known by its latest embedding, and a lost one by a proxy of them all."""

    active: ProxyName = param("latest", "What stands for a track that is in sight.")
    lost: ProxyName = param("mean", "What stands for a lost track.", search=["mean", "min", "moving_average"])
    size: int = param(30, "How many descriptions `min` and `median` keep for each track.", ge=1, le=1000)

    def proxy_names(self) -> tuple[ProxyName, ProxyName]:
        return self.active, self.lost

    def make_proxy(self, name: ProxyName) -> proxies.Proxy:
        owner = f"{self.name}.{name}"
        if name in ("latest", "mean"):
            return proxies.Latest(owner) if name == "latest" else proxies.Mean(owner)
        if name in ("min", "median"):
            return (proxies.Recent if name == "min" else proxies.Median)(owner, self.size)
        return super().make_proxy(name)


class MovingAverage(ProxyMemory):
    """One exponential moving average of each track's descriptions, as in BoT-SORT."""

    def proxy_names(self) -> tuple[ProxyName, ProxyName]:
        return "moving_average", "moving_average"
