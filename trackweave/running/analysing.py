"""What a run does for analysis stages: their shorthands, their columns, and a check of their points."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from trackweave.core.errors import InputError, TrackweaveWarning
from trackweave.core.recipe.merge import OPTIONS
from trackweave.core.recipe.resolve import RecipeSource, load_recipe
from trackweave.core.runtime.registry import kinds
from trackweave.core.runtime.tracker import Tracker
from trackweave.io.box_table import LARGEST_FRACTION, BoxTable
from trackweave.io.sources import Clip


def analysis_overrides(recipe: RecipeSource, lines: Any, zones: Any, speed: Any) -> dict[str, Any]:
    """`lines` and `zones` are points by name. `speed` is True, or that stage's parameters."""
    others = load_recipe(recipe).stages.values() if lines or zones else ()
    taken = {*kinds(), *OPTIONS, *(stage.name for stage in others if stage.kind != "analysis")}
    stages = {"speed": {"use": "speed", **(speed if isinstance(speed, Mapping) else {})}} if speed else {}
    for use, named in (("line", lines), ("zone", zones)):
        if not isinstance(named, Mapping | None):
            raise InputError(f"{use}s are points by name, as in {{'door': [[500, 0], [500, 700]]}}, not {named!r:.60}")
        for name, points in (named or {}).items():
            if (name := str(name).lower()) in stages or name in taken or "." in name:
                raise InputError(f"a {use} cannot be called '{name}': that name is taken, or has a dot")
            stages[name] = {"use": use, "points": points.tolist() if isinstance(points, np.ndarray) else points}
    return {name: {"kind": "analysis", **stage} for name, stage in stages.items()}


def measures_of(tracker: Tracker) -> list[str]:
    """The fields that its analysis stages give."""
    return list(dict.fromkeys(field for stage in tracker.analyses.stages for field in stage.gives_fields))


def warn_of_misplaced(tracker: Tracker, sequence: Clip, table: BoxTable | None) -> None:
    """Points in the wrong unit, or read from a picture of another size, would count nothing without a word."""
    for stage in tracker.analyses.stages:
        for shape in stage.drawing()[:1]:
            points, doubt = np.reshape(shape.points, (-1, 2)), None
            if sequence.size and ((points > sequence.size).all(axis=0) | (points < 0).all(axis=0)).any():
                doubt = "lies outside the picture, which is {}×{} pixels".format(*sequence.size)
            elif (np.abs(points) <= 1).all() and (table is None or (table.boxes > LARGEST_FRACTION).any()):
                doubt = "has points that look like fractions of the picture, but they are pixels"
            if doubt and len(points) > 1:
                message = f"{sequence.name}: '{stage.name}' {doubt}. `trackweave grid` shows the coordinates."
                warnings.warn(message, TrackweaveWarning, stacklevel=2)
