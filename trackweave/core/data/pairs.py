"""Candidate (track, detection) pairs."""

from operator import attrgetter
from typing import Any

import numpy as np
from numpy import empty

from trackweave.core.data.detections import WIDTH
from trackweave.core.data.geometry import find_overlaps
from trackweave.core.errors import ContractError, InputError
from trackweave.core.runtime.compiled import FrameKernel

MAX_PAIRS = 2**25
_ROW = np.dtype(np.int64)


class Pairs:
    """K candidate pairs. They are valid during one frame only."""

    __slots__ = ("_detection_table", "_index", "_track_table", "memo")

    index = property(attrgetter("_index"))
    """(K, 2) int64: a row of the track table and a row of the detections."""
    track_table = property(attrgetter("_track_table"))
    """(N, 4): the box that stands for each track, which is its prediction unless the round says otherwise."""
    detection_table = property(attrgetter("_detection_table"))
    """`Detections.rows`."""

    def __init__(self, index: Any, track_table: Any, detection_table: Any) -> None:
        """Kernels trust what is in a `Pairs`, so any layout is converted and rows that do not exist are refused."""
        index = np.ascontiguousarray(index, np.int64)
        tracks, detections = np.ascontiguousarray(track_table, float), np.ascontiguousarray(detection_table, float)
        if index.shape[1:] != (2,) or tracks.shape[1:] != (4,) or detections.shape[1:] != (WIDTH,):
            raise ContractError(
                "Pairs takes a (K, 2) index, (N, 4) boxes of tracks, and frame.detections.rows; "
                f"got shapes {index.shape}, {tracks.shape} and {detections.shape}"
            )
        if not _rows_exist.call(index, len(tracks), len(detections)):
            raise ContractError(f"a pair names a row beyond the {len(tracks)} tracks or {len(detections)} detections")
        self._hold(index, tracks, detections)

    @classmethod
    def touching(
        cls, boxes: np.ndarray, areas: np.ndarray, detections: np.ndarray, share: float, margin: float, least: float
    ) -> "Pairs":
        """The pairs in which the track's area and a detection with a score of at least `least` overlap, once grown."""
        if not areas.size == boxes.size == 4 * len(areas) == 4 * len(boxes) or detections.size != WIDTH * len(
            detections
        ):
            raise ContractError("pairs are searched from a box and an area for each track, in frame.detections.rows")
        pairs = cls.__new__(cls)
        pairs._hold(overlapping(areas, detections, share, margin, least), boxes, detections)
        return pairs

    def _hold(self, index: np.ndarray, track_table: np.ndarray, detection_table: np.ndarray) -> None:
        self._index, self._track_table, self._detection_table = index, track_table, detection_table
        self.memo: dict[Any, Any] = {}

    def __len__(self) -> int:
        return len(self._index)

    def __getitem__(self, chosen: np.ndarray) -> "Pairs":
        return Pairs(self.index[chosen], self.track_table, self.detection_table)

    def check_against(self, tracks: np.ndarray, detections: np.ndarray) -> None:
        """Refuse pairs that may name rows which these tables do not have."""
        if len(self.track_table) > len(tracks) or len(self.detection_table) > len(detections):
            raise ContractError("these pairs are of other tracks or detections than the frame's")

    @property
    def tracks(self) -> np.ndarray:
        return self.index[:, 0]

    @property
    def detections(self) -> np.ndarray:
        return self.index[:, 1]

    @property
    def track_boxes(self) -> np.ndarray:
        """(K, 4): the track's box in each pair."""
        return self.track_table.take(self.index[:, 0], axis=0)

    @property
    def detection_boxes(self) -> np.ndarray:
        """(K, 4): the detection's box in each pair."""
        return self.detection_table.take(self.index[:, 1], axis=0)[:, :4]


@FrameKernel
def _rows_exist(index: np.ndarray, tracks: int, detections: int) -> bool:
    exist = True
    for pair in range(len(index)):
        exist &= (
            (index[pair, 0] >= 0) & (index[pair, 0] < tracks) & (index[pair, 1] >= 0) & (index[pair, 1] < detections)
        )
    return exist


def check_pair_count(count: int) -> None:
    if count > MAX_PAIRS:
        raise InputError(
            f"more than {MAX_PAIRS:,} pairs of boxes would be compared in one frame. "
            "Pass fewer boxes, or use a recipe that only compares boxes that overlap, such as 'default'."
        )


def overlapping(
    queries: np.ndarray, boxes: np.ndarray, share: float = 0.0, margin: float = 0.0, min_score: float = -np.inf
) -> np.ndarray:
    """(K, 2) indices of the (query, box) pairs that overlap once both are grown. Both tables are C-ordered float64."""
    room = 16 * len(queries) + len(boxes)
    while True:
        found = empty((room, 2), _ROW)
        count = find_overlaps.call(queries, boxes, share, margin, min_score, found)
        if count >= 0:
            return found[:count]
        check_pair_count(room)
        room = min(4 * room, MAX_PAIRS + 1)
