"""The parts of each kind's contract that are too slow for the runner to check in every frame."""

import json
from typing import Any

import numpy as np

from trackweave.core.data.descriptions import Descriptions
from trackweave.core.data.frame import Frame, checked
from trackweave.core.data.pairs import Pairs, overlapping
from trackweave.core.data.tracks import Tracks
from trackweave.core.errors import ContractError
from trackweave.core.runtime.kinds import Analysis, Cost, Detector, Motion, Shape

_SLACK = 1e-6


def audit(stage: Any, call: str, arguments: tuple[Any, ...], output: Any) -> None:
    """Raise a `ContractError` if what one of a stage's calls did is not as promised."""
    frame = arguments[0]
    try:
        if call == "run" and not isinstance(stage, Detector) and len(getattr(frame, "detections", ())):
            _audit_fields(stage, frame.fields)
        if call != "work":
            return
        if isinstance(stage, Analysis):
            _audit_analysis(stage, arguments[1], output or [])
        elif isinstance(stage, Cost):
            _audit_promises(stage, frame)
        elif isinstance(stage, Motion):
            _audit_variance(stage, frame)
        elif isinstance(output, Descriptions):
            _audit_descriptions(output)
    except ContractError as error:
        raise ContractError(str(error), stage) from None


def _audit_fields(stage: Any, fields: Any) -> None:
    if missing := [name for name in stage.gives_fields if name not in fields]:
        raise ContractError(f"it declares '{missing[0]}' in gives_fields, but did not add it")


def _audit_analysis(stage: Analysis, tracks: Tracks, events: list[Any]) -> None:
    if len(tracks):
        _audit_fields(stage, tracks.fields)
    try:
        json.dumps([stage.summary(), [getattr(event, "details", None) for event in events]])
    except (TypeError, ValueError) as error:
        raise ContractError(f"its summary and its events' details must be plain data: {error}") from None
    for shape in stage.drawing():
        if not isinstance(shape, Shape):
            raise ContractError(f"drawing must return Shapes, not {shape!r}")
        checked(shape.points, (len(shape.points), 2), "a shape's points")


def _audit_promises(stage: Cost, frame: Frame) -> None:
    """Rounds skip distant pairs on the word of `lowest`, `apart` and `gate_areas`, so these must be true."""
    shape = len(frame.tracks), len(frame.detections)
    pairs = Pairs(np.argwhere(np.ones(shape)), frame.tracks.predicted, frame.detections.rows)
    values = np.asarray(type(stage).cost(stage, frame, pairs), np.float64)
    if values.shape != (len(pairs),):
        raise ContractError(f"{len(pairs)} pairs need {len(pairs)} costs, not an array of {values.shape}")
    if (values < stage.lowest - _SLACK).any():
        raise ContractError(f"it declares lowest = {stage.lowest:g}, but a pair costs {np.nanmin(values):g}")
    if stage.gate is not None and (areas := stage.gate_areas(frame, pairs.track_table)) is not None:
        outside = np.ones(shape, bool)
        outside[*overlapping(checked(areas, (shape[0], 4), "the gate's areas"), pairs.detection_table).T] = False
        if (values[outside.ravel()] <= stage.gate).any():
            raise ContractError("a detection outside a track's gate_areas passes the gate")
    if stage.apart is None:
        return
    distant, reach = np.ones(shape, bool), stage.reach()
    distant[*overlapping(pairs.track_table, pairs.detection_table, reach.share, reach.margin).T] = False
    wrong = (values > stage.apart + _SLACK) | (distant.ravel() & (values < stage.apart - _SLACK))
    if wrong.any():
        raise ContractError(
            f"it declares apart = {stage.apart:g}, which every pair out of reach must cost and none may exceed, "
            f"but such a pair costs {values[wrong][0]:g}"
        )


def _audit_variance(stage: Motion, frame: Frame) -> None:
    if (checked(stage.variance(frame), (len(frame.tracks), 4), "the variance") < 0).any():
        raise ContractError("the variance must not be negative")


def _audit_descriptions(described: Descriptions) -> None:
    if described.vectors.ndim != 3:
        raise ContractError(f"the vectors must have shape (N, S, D), not {described.vectors.shape}")
    count, places, _ = described.vectors.shape
    checked(described.vectors, described.vectors.shape, "the vectors")
    checked(described.valid, (count, places), "the mask of valid vectors")
    checked(described.positions, (count, places, 2), "the positions")
