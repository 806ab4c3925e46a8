"""HOTA (Luiten et al., 2021) and Identity (Ristani et al., 2016), computed by motrics."""

from collections.abc import Iterator
from typing import Any

import motrics
import numpy as np

from trackweave.core.errors import InputError
from trackweave.evaluation.pairs import MIN_OVERLAP, LabelPairs, rows_by_frame
from trackweave.io.boxes import BoxTable

# HOTA keeps 8 bytes for each pair of boxes in a frame, and about 150 for each pair of ids.
MAX_BOX_PAIRS = 500_000_000
MAX_ID_PAIRS = 25_000_000
_IDS_PER_CALL = 400


def require_scorable(labels: BoxTable, predictions: BoxTable) -> None:
    frames, crowds = np.unique(labels.frames, return_counts=True)
    box_pairs = int(crowds @ (predictions.frames.searchsorted(frames + 1) - predictions.frames.searchsorted(frames)))
    id_pairs = len(np.unique(labels.ids)) * len(np.unique(predictions.ids))
    for count, limit, kind in ((box_pairs, MAX_BOX_PAIRS, "boxes within frames"), (id_pairs, MAX_ID_PAIRS, "ids")):
        if count > limit:
            raise InputError(
                f"{predictions.source} and {labels.source} make {count:,} pairs of {kind}, "
                f"over the limit of {limit:,}. Score the sequence in parts."
            )


def count_hota(labels: BoxTable, predictions: BoxTable) -> np.ndarray:
    """The (7, 19) counts that `counts.HOTA_ROWS` names."""
    hota = motrics.compute_hota(*_by_frame(labels, predictions))
    counts = np.array([hota.hota_tp_alphas, hota.hota_fn_alphas, hota.hota_fp_alphas])
    means = np.array([hota.assa_alphas, hota.ass_re_alphas, hota.ass_pr_alphas, hota.loca_alphas])
    return np.concatenate([counts, means * counts[0]])


def count_identity(pairs: LabelPairs) -> int:
    """IDTP: the boxes matched under the best one-to-one assignment of ids."""
    labels, predictions = pairs.labels, pairs.predictions
    parts = (
        (labels.select(np.isin(labels.ids, truth_ids)), predictions.select(np.isin(predictions.ids, track_ids)))
        for truth_ids, track_ids in _independent_ids(pairs)
    )
    return sum(motrics.compute_identity(*_by_frame(*part)).idtp for part in parts)


def _by_frame(*tables: BoxTable) -> list[Any]:
    """Each table's ids and boxes, as lists with an entry for every frame that any of them has."""
    frames = np.union1d(*(table.frames for table in tables))
    columns = []
    for table in tables:
        rows = rows_by_frame(table, frames)
        for column in (table.ids.tolist(), np.ascontiguousarray(table.boxes)):
            columns.append([column[span] for span in rows])
    return columns


def _independent_ids(pairs: LabelPairs) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Split the assignment into small ones with the same total, since motrics' time is cubic in the ids."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    counted = pairs.overlaps >= MIN_OVERLAP
    truth_ids, objects = np.unique(pairs.label_ids[counted], return_inverse=True)
    track_ids, tracks = np.unique(pairs.prediction_ids[counted], return_inverse=True)
    links, shared = np.unique(objects * len(track_ids) + tracks, return_counts=True)
    if not len(links):
        return
    objects, tracks = np.divmod(links, len(track_ids))

    # An object can always have the best of the tracks that touch nothing else, so it never needs a worse one.
    rank = shared.argsort(kind="stable").argsort()
    private = np.bincount(tracks)[tracks] == 1
    fallback = np.zeros(len(truth_ids), np.int64)
    np.maximum.at(fallback, objects[private], rank[private])
    useful = rank >= fallback[objects]
    objects, tracks = objects[useful], tracks[useful]

    size = len(truth_ids) + len(track_ids)
    graph = coo_array((np.ones(len(objects)), (objects, tracks + len(truth_ids))), shape=(size, size))
    groups = connected_components(graph, directed=False)[1][objects]
    calls = (np.bincount(groups).cumsum() // _IDS_PER_CALL)[groups]
    for call in np.unique(calls):
        yield truth_ids[objects[calls == call]], track_ids[tracks[calls == call]]
