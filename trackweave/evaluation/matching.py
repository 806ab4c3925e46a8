"""One-to-one matching of greatest total weight, on a list of pairs that is sorted by row."""

import numpy as np

MARGIN = 1e-9  # totals that are closer than this may be a tie, which rounding decides
SMALL_MATRIX = 300**2  # cells; up to here, filling in the whole matrix is as fast as anything else
MAX_MATRIX = 5000**2


def match_in_frame(
    rows: np.ndarray, columns: np.ndarray, weights: np.ndarray, shape: tuple[int, int], among: np.ndarray
) -> np.ndarray:
    """Which pairs are chosen. The answer is TrackEval's for the pairs that `among` marks.

    How TrackEval breaks a tie depends on every row and column of the frame, so a tie needs the whole matrix.
    """
    cells = shape[0] * shape[1]
    if cells > SMALL_MATRIX:
        chosen = match_sparse(rows, columns, weights, shape)
        if cells > MAX_MATRIX:
            return chosen
        handicapped = weights + among * np.where(chosen, -MARGIN, MARGIN)
        if (match_sparse(rows, columns, handicapped, shape) == chosen)[among].all():
            return chosen
    return match_dense(rows, columns, weights, shape)


def match_dense(rows: np.ndarray, columns: np.ndarray, weights: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    import scipy.optimize

    costs = np.zeros(shape)
    costs[rows, columns] = -weights
    assigned_rows, assigned_columns = scipy.optimize.linear_sum_assignment(costs)
    if shape[0] <= shape[1]:  # every row is assigned, in order
        return assigned_columns[rows] == columns
    partners = np.empty(shape[1], np.int64)
    partners[assigned_columns] = assigned_rows
    return partners[columns] == rows


def match_sparse(rows: np.ndarray, columns: np.ndarray, weights: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    from trackweave.core.data.assignment import best_assignment  # only large inputs pay for loading the compiler

    picks = best_assignment(np.column_stack([rows, columns]).astype(np.int64), weights.astype(float), *shape)
    return picks[rows] == np.arange(len(rows))


def settle(rows: np.ndarray, columns: np.ndarray, least: np.ndarray, most: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs that are certain, as they outweigh all their rivals together, and those that these leave open.

    Each weight lies between `least` and `most`.
    """
    rivals = np.bincount(rows, most)[rows] + np.bincount(columns, most)[columns] - 2 * most
    certain = least > rivals + MARGIN
    return certain, (np.bincount(rows, certain)[rows] + np.bincount(columns, certain)[columns]) == 0
