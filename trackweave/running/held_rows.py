"""The rows that are held back for looking ahead, and what a later detection changes about them."""

from typing import Any

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.data.overlap import iou_matrix
from trackweave.core.data.table import SEEN_AT, State
from trackweave.core.data.tracks import Tracks

ROW = np.dtype(
    [
        ("count", np.int64),  # of its frame
        ("clock", np.float64),
        ("serial", np.int64),
        ("id", np.int64),
        ("state", np.int8),
        ("box", np.float64, (4,)),  # in pixels, whatever the detections' unit
        ("filtered", np.float64, (4,)),
        ("velocity", np.float64, (2,)),
        ("score", np.float64),
        ("label", np.int64),
        ("detection", np.int64),
        ("shown", np.bool_),
        ("showable", np.bool_),
        ("shown_in", np.int64),  # the frame whose result has its fields, and its row there
        ("shown_as", np.int64),
    ]
)


def rows_of(frame: Frame, tracks: Tracks, follower: Any) -> np.ndarray:
    """A row for each living track of a frame that has just been tracked, reported or not, in the table's order."""
    table, detections = frame.tracks, frame.detections
    rows, is_seen = np.zeros(len(table), ROW), table.seen_at == frame.clock
    rows["count"], rows["clock"], rows["shown_in"], rows["detection"] = frame.count, frame.clock, frame.count, -1
    rows["serial"], rows["id"], rows["state"] = table.serials, table.ids, table.states
    rows["score"], rows["label"] = table.rows["own_score"], table.classes
    rows["box"] = rows["filtered"] = np.where(is_seen[:, None], table.boxes, table.predicted)
    unit = np.ones(4) if detections.unit is None else detections.unit
    if len(detections) and (unproven := is_seen & (table.ids == 0)).any():
        overlaps = iou_matrix(table.last_boxes[unproven], detections.boxes * unit)
        rows["detection"][unproven] = detections.indices[overlaps.argmax(axis=1)]

    shown = _places(tracks.ids, table.ids)
    rows["box"][shown], rows["filtered"][shown] = tracks.boxes * unit, tracks.filtered_boxes * unit
    rows["velocity"][shown], rows["detection"][shown] = tracks.velocities * unit[:2], tracks.detection_indices
    rows["shown"][shown], rows["shown_as"][shown] = True, np.arange(len(tracks))
    # An active track without a row was left out on purpose.
    rows["showable"] = (table.states != State.ACTIVE) & (follower.in_view(frame) if follower else True)
    return rows


def correct(rows: np.ndarray, now: np.ndarray, frame: Frame, fps: float) -> None:
    """Spread the error of each detected track's prediction over the time since its last detection."""
    table = frame.tracks
    held, track = _of_detected(rows, frame)
    last_seen = table.recent[track, 1, SEEN_AT]
    gap = np.maximum(frame.clock - last_seen, 1e-9)[:, None]
    share = ((rows["clock"][held] - last_seen)[:, None] / gap).clip(0, 1)
    for name in ("box", "filtered"):
        boxes = rows[name][held] + share * (now[name] - table.predicted)[track]
        is_upright = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
        rows[name][held[is_upright]] = boxes[is_upright]
    moves = (table.recent[track, 0, :4] - table.recent[track, 1, :4]).reshape(-1, 2, 2).mean(axis=1)
    is_news = (share[:, 0] > 0) | (table.hits[track] == 2)  # until its second detection, a track has no velocity
    rows["velocity"][held[is_news]] = (fps * moves / gap)[is_news]


def fill(rows: np.ndarray, now: np.ndarray, frame: Frame, midway: float, longest: float) -> None:
    """Show tracks that are reported now in the frames in which they were unconfirmed, or lost for at most `longest`."""
    held, track = _of_detected(rows, frame)
    last_seen, clock = frame.tracks.recent[track, 1, SEEN_AT], rows["clock"][held]
    is_bridged = clock > np.where(frame.clock - last_seen <= longest, last_seen, midway)
    filled = now["shown"][track] & (is_bridged | (rows["id"][held] == 0))
    held, track = held[filled], track[filled]
    rows["state"][held] = State.ACTIVE
    added = rows["showable"][held] & ~rows["shown"][held]
    for name in ("id", "shown", "shown_in", "shown_as"):
        rows[name][held[added]] = now[name][track[added]]


def hide_vanished(rows: np.ndarray, now: np.ndarray, midway: float) -> None:
    """For all we know, a track that the detector has just missed vanished midway since the last detection."""
    vanished = rows["shown"] & (rows["clock"] > midway) & ~np.isin(rows["serial"], now["serial"][now["shown"]])
    rows["shown"][vanished], rows["showable"][vanished] = False, True


def _of_detected(rows: np.ndarray, frame: Frame) -> tuple[np.ndarray, np.ndarray]:
    """The held rows of the tracks that were found in this frame, and each one's place in the table."""
    table = frame.tracks
    held = np.flatnonzero(np.isin(rows["serial"], table.serials[table.seen_at == frame.clock]))
    return held, _places(rows["serial"][held], table.serials)


def _places(wanted: np.ndarray, keys: np.ndarray) -> np.ndarray:
    order = keys.argsort()
    return order[keys.searchsorted(wanted, sorter=order)]
