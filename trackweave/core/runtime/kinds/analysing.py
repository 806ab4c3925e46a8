"""The kinds that work on reported tracks: post-processing and analysis."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.data.tracks import Event, Tracks
from trackweave.core.data.trajectories import Trajectories
from trackweave.core.runtime.stage import Phase, Stage

if TYPE_CHECKING:
    from trackweave.core.recipe.resolve import Recipe


class _ReadsTracks(Stage):
    _detectors: Any = None

    @property
    def class_names(self) -> dict[int, str]:
        """By number, as `Tracker.class_names` has them."""
        return self._detectors.class_names if self._detectors else {}


class Postprocess(_ReadsTracks):
    """Improves whole tracks after the last frame. In `observe` it may collect what it will need."""

    kind = "postprocess"
    gives = "whole tracks"
    method = "process"
    phase = Phase.POSTPROCESS

    _recipe: Any = None

    @property
    def recipe(self) -> "Recipe":
        """The recipe that it is part of."""
        return self._recipe

    def process(self, trajectories: Trajectories) -> Trajectories:
        raise NotImplementedError


class Shape(NamedTuple):
    """Something for the video to show."""

    points: np.ndarray
    """(P, 2) in pixels. A single point only places the label."""
    label: str = ""
    closed: bool = False


class Analysis(_ReadsTracks):
    """Reads the reported tracks, with their ids. In a recipe that post-processes, it reads the final ones."""

    kind = "analysis"
    gives = "events, fields, a summary and a drawing"
    method = "analyse"
    phase = Phase.ANALYSE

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
