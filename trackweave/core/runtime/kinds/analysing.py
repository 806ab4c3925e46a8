"""The kinds that work on reported tracks: post-processing and analysis."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.data.tracks import Event, Tracks
from trackweave.core.data.trajectories import Trajectories
from trackweave.core.runtime.stage import Phase, Stage


class Postprocess(Stage):
    """Improves whole tracks after the last frame. In `observe` it may collect what it will need."""

    kind = "postprocess"
    gives = "whole tracks"
    method = "process"
    phase = Phase.POSTPROCESS

    def process(self, trajectories: Trajectories) -> Trajectories:
        raise NotImplementedError


class Shape(NamedTuple):
    """Something for the video to show."""

    points: np.ndarray
    """(P, 2) in pixels. A single point only places the label."""
    label: str = ""
    closed: bool = False


class Analysis(Stage):
    """Reads the reported tracks, with their ids. In a recipe that post-processes, it reads the final ones."""

    kind = "analysis"
    gives = "events, fields, a summary and a drawing"
    method = "analyse"
    phase = Phase.ANALYSE

    _detectors: Any = None

    @property
    def class_names(self) -> dict[int, str]:
        """By number, as `Tracker.class_names` has them."""
        return self._detectors.class_names if self._detectors else {}

    def analyse(self, frame: Frame, tracks: Tracks) -> Iterable[Event] | None:
        """Return the frame's events, and add any fields to `tracks.fields`. Of `frame`, use `image`, `warp` and `memo`.

        If tracks are alive when the run is over, it is called once more with their `ended` events and no rows.
        """
        raise NotImplementedError

    def summary(self) -> dict[str, Any]:
        """What it has found so far, as plain data."""
        return {}

    def drawing(self) -> list[Shape]:
        """What to show on the frame that it analysed last."""
        return []
