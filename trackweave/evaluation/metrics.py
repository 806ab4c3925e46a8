"""HOTA (Luiten et al., 2021) and Identity (Ristani et al., 2016) by TrackEval's rules.

An object and a track that overlap somewhere are a link. Only links are held, never a matrix of all ids.
"""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np

from trackweave.evaluation.counts import HOTA_ROWS, THRESHOLDS
from trackweave.evaluation.matching import MAX_MATRIX, match_dense, match_sparse
from trackweave.evaluation.overlaps import require_few_pairs
from trackweave.evaluation.pairs import EPSILON, MIN_OVERLAP, LabelPairs
from trackweave.io.box_table import BoxTable

_LEAST_OVERLAPS = np.arange(0.05, 0.99, 0.05) - EPSILON
_PAIRS_KEPT = 2_000_000  # between HOTA's two passes; the rest are searched for again
_CELLS_AT_ONCE = 2**17
_FEW_IDS = 2000**2  # cells of a matrix that is solved sooner than the compiler is loaded


def count_hota(labels: BoxTable, predictions: BoxTable) -> np.ndarray:
    """The (7, 19) counts that `counts.HOTA_ROWS` names."""
    (labels, object_lengths), (predictions, track_lengths) = _numbered(labels), _numbered(predictions)
    matched_links, overlaps = _match_by_alignment(labels, predictions, object_lengths, track_lengths)
    links, which = np.unique(matched_links, return_inverse=True)
    objects, tracks = object_lengths[links // len(track_lengths)], track_lengths[links % len(track_lengths)]
    counts = np.empty((THRESHOLDS, len(HOTA_ROWS)))
    for row, least in zip(counts, _LEAST_OVERLAPS, strict=True):
        passed = overlaps >= least
        hits = np.bincount(which, passed, len(links))
        associations = [(hits * hits / whole).sum() for whole in (objects + tracks - hits, objects, tracks)]
        found = hits.sum()
        row[:] = found, len(labels) - found, len(predictions) - found, *associations, (overlaps * passed).sum()
    return counts.T


def count_identity(pairs: LabelPairs) -> int:
    """IDTP: the boxes matched under the best one-to-one assignment of ids."""
    counted = pairs.overlaps >= MIN_OVERLAP
    truth_ids, objects = np.unique(pairs.label_ids[counted], return_inverse=True)
    track_ids, tracks = np.unique(pairs.prediction_ids[counted], return_inverse=True)
    links, shared = np.unique(objects * len(track_ids) + tracks, return_counts=True)
    objects, tracks = np.divmod(links, len(track_ids))
    match = match_dense if len(truth_ids) * len(track_ids) <= _FEW_IDS else match_sparse
    return int(shared[match(objects, tracks, shared, (len(truth_ids), len(track_ids)))].sum())


def _numbered(table: BoxTable) -> tuple[BoxTable, np.ndarray]:
    """The table with ids that count from 0, and the number of boxes of each."""
    _, ids, lengths = np.unique(table.ids, return_inverse=True, return_counts=True)
    return replace(table, ids=ids), lengths


def _links(pairs: LabelPairs, track_count: int) -> np.ndarray:
    return pairs.label_ids * track_count + pairs.prediction_ids


def _match_by_alignment(
    labels: BoxTable, predictions: BoxTable, object_lengths: np.ndarray, track_lengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The link and the overlap of each match, where a pair weighs more the better its two ids agree overall."""
    links, shared, blocks = _share_frames(labels, predictions, len(track_lengths))
    matched_links, overlaps = [np.empty(0, np.int64)], [np.empty(0)]
    for pairs in blocks:
        own, counted = _links(pairs, len(track_lengths)), pairs.overlaps >= _LEAST_OVERLAPS[0]
        together = shared[links.searchsorted(own)]
        alignments = together / (object_lengths[pairs.label_ids] + track_lengths[pairs.prediction_ids] - together)
        matched = counted & pairs.match(alignments * pairs.overlaps, among=counted)
        matched_links.append(own[matched])
        overlaps.append(pairs.overlaps[matched])
    return np.concatenate(matched_links), np.concatenate(overlaps)


def _share_frames(
    labels: BoxTable, predictions: BoxTable, track_count: int
) -> tuple[np.ndarray, np.ndarray, Iterable[LabelPairs]]:
    """HOTA's first pass: the sorted links, how many frames each shares, and the pairs for the second pass."""
    links, shared = np.empty(0, np.int64), np.empty(0)
    kept, parts, seen, added = [], [], 0, 0
    for pairs in LabelPairs.in_blocks(labels, predictions):
        parts.append((_links(pairs, track_count), _shares(pairs)))
        seen += len(pairs)
        if seen <= _PAIRS_KEPT:
            kept.append(pairs)
        if 8 * (seen - added) > max(len(links), _PAIRS_KEPT):  # seldom, since adding copies all links
            (links, shared), parts, added = _added(links, shared, parts), [], seen
            require_few_pairs(len(links), labels, predictions, "ids that overlap")
    done = max((pairs.labels.last_frame for pairs in kept), default=0)
    rest = (table.select(slice(table.frames.searchsorted(done + 1), None)) for table in (labels, predictions))
    return *_added(links, shared, parts), chain(kept, LabelPairs.in_blocks(*rest))


def _shares(pairs: LabelPairs) -> np.ndarray:
    """How much of a frame each pair counts for: all of it only if neither box overlaps another."""
    rows, columns, overlaps, frames = pairs.label_rows, pairs.prediction_rows, pairs.overlaps, pairs.labels.frames
    top, bottom, left, right = (
        table.frames.searchsorted(frames, side)
        for table in (pairs.labels, pairs.predictions)
        for side in ("left", "right")
    )
    heights, widths = bottom - top, right - left
    by_row, by_column = np.bincount(rows, overlaps), np.bincount(columns, overlaps)
    rounded = ((np.bincount(rows, minlength=len(frames)) > 2) & (heights * widths <= MAX_MATRIX))[rows]
    own = rows[rounded]
    _add_as_rows(by_row, own, columns[rounded] - left[own], widths[own], overlaps[rounded])
    rounded = (widths == 1)[rows]  # a matrix of one column lies in memory as a row does
    own = rows[rounded]
    _add_as_rows(by_column, columns[rounded], own - top[own], heights[own], overlaps[rounded])
    union = by_column[columns] + by_row[rows] - overlaps
    return np.divide(overlaps, union, out=np.zeros(len(pairs)), where=union > EPSILON)


def _add_as_rows(
    sums: np.ndarray, rows: np.ndarray, places: np.ndarray, widths: np.ndarray, values: np.ndarray
) -> None:
    """Add up each row's values among the zeros of its whole width. `rows` are sorted.

    NumPy adds a row pairwise, so the zeros change the last digit, and that digit breaks TrackEval's ties.
    """
    order = widths.argsort(kind="stable")
    rows, places, widths, values = rows[order], places[order], widths[order], values[order]
    lines = np.cumsum(np.diff(rows, prepend=rows[:1]) != 0)
    starts = np.flatnonzero(np.diff(widths, prepend=0) | np.diff(lines * widths // _CELLS_AT_ONCE, prepend=0))
    for start, stop in pairwise([*starts.tolist(), len(rows)]):
        own = lines[start:stop] - lines[start]
        matrix = np.zeros((own[-1] + 1, widths[start]))
        matrix[own, places[start:stop]] = values[start:stop]
        sums[rows[start:stop]] = matrix.sum(axis=1)[own]


def _added(
    links: np.ndarray, shared: np.ndarray, parts: list[tuple[np.ndarray, np.ndarray]]
) -> tuple[np.ndarray, np.ndarray]:
    """Add pairs' shares to their links, new ones included: in the order of time, and so rounded as in TrackEval."""
    if not parts:
        return links, shared
    more, shares = map(np.concatenate, zip(*parts, strict=True))
    more, which = np.unique(more, return_inverse=True)
    places = links.searchsorted(more)
    is_new = places == links.searchsorted(more, "right")
    links, shared = np.insert(links, places[is_new], more[is_new]), np.insert(shared, places[is_new], 0)
    np.add.at(shared, links.searchsorted(more)[which], shares)
    return links, shared
