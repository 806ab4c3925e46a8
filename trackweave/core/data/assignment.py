"""Optimal assignment on a sparse list of pairs, by shortest augmenting paths.

A track whose best detection is still free is settled in one step, and a contested one only explores the pairs that
are connected to it. So the time follows the size of the contests, not of the frame.
"""

import numpy as np

from trackweave.core.runtime.compiled import kernel

_UNSEEN, _QUEUED, _SETTLED = range(3)


@kernel
def best_assignment(index: np.ndarray, gains: np.ndarray, track_count: int, detection_count: int) -> np.ndarray:
    """For each track, the pair that it gets, or -1, such that the chosen `gains` have the largest sum.

    `index` lists (track, detection) pairs, each track's in one run. A pair without a positive gain is never chosen.
    """
    marks = np.zeros((7, max(track_count, detection_count)), np.int64)
    chosen, first_pair, end_pair = marks[4, :track_count], marks[5], marks[6]
    for pair in range(len(index)):
        track, counts = index[pair, 0], gains[pair] > 0
        first_pair[track] = pair if end_pair[track] == 0 else first_pair[track]
        end_pair[track] = max(end_pair[track], counts * (pair + 1))
    values = np.zeros((2, detection_count))
    holders, reached_by, status, queue = marks[0], marks[1], marks[2], marks[3]  # a holder is a track + 1
    prices, distances = values[0], values[1]

    for newcomer in range(track_count):
        chosen[newcomer] = -1
        if end_pair[newcomer] == 0:
            continue
        # Dijkstra's search for the cheapest chain of exchanges. It ends at a free detection, or with a track that
        # gives up. Only held detections are queued, and `queue[:settled]` are at their final distance.
        track, offset, settled, queued = newcomer, 0.0, 0, 0
        length, quitter, free = 0.0, newcomer, -1
        while True:
            for pair in range(first_pair[track], end_pair[track]):
                detection = index[pair, 1]
                distance = offset + prices[detection] - gains[pair]
                if (gains[pair] <= 0) | (status[detection] == _SETTLED) | (distance >= length):
                    continue
                if holders[detection] == 0:
                    length, free, reached_by[detection] = distance, detection, pair
                    continue
                if status[detection] == _UNSEEN:
                    status[detection], queue[queued] = _QUEUED, detection
                    queued += 1
                elif distance >= distances[detection]:
                    continue
                distances[detection], reached_by[detection] = distance, pair
            nearest, shortest = -1, length
            for place in range(settled, queued):
                if distances[queue[place]] < shortest:
                    nearest, shortest = place, distances[queue[place]]
            if nearest < 0:
                break
            detection = queue[nearest]
            queue[nearest], queue[settled], status[detection] = queue[settled], detection, _SETTLED
            settled += 1
            track = holders[detection] - 1
            offset = shortest + gains[chosen[track]] - prices[detection]
            if offset < length:
                length, quitter, free = offset, track, -1

        for place in range(queued):
            status[queue[place]] = _UNSEEN
            if place < settled:
                prices[queue[place]] += length - distances[queue[place]]
        if free < 0 and quitter != newcomer:
            free, chosen[quitter] = index[chosen[quitter], 1], -1
        while free >= 0:  # each track on the chain takes the detection that the next one left
            pair = reached_by[free]
            track = index[pair, 0]
            given_up = chosen[track]
            chosen[track], holders[free] = pair, track + 1
            free = index[given_up, 1] if given_up >= 0 else -1
    return chosen


def best_dense_assignment(index: np.ndarray, gains: np.ndarray, track_count: int, detection_count: int) -> np.ndarray:
    """The pairs that `best_assignment` chooses, for a list that holds most pairs, where every contest is a large one.

    `lap` pads a matrix until it is square, which makes it slower than SciPy once there are lost tracks.
    """
    from scipy.optimize import linear_sum_assignment

    places = index[:, 0] * detection_count + index[:, 1]
    matrix = np.zeros(track_count * detection_count)
    matrix[places] = gains.clip(0)
    tracks, detections = linear_sum_assignment(matrix.reshape(track_count, detection_count), maximize=True)
    is_chosen = np.zeros(len(matrix), np.bool_)
    is_chosen[tracks * detection_count + detections] = True
    return np.flatnonzero(is_chosen[places] & (gains > 0))
