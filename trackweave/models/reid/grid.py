"""Describing a box in parts: equal cells, numbered row by row from the top left."""

from functools import cache

import numpy as np

from trackweave.core.data.descriptions import Descriptions
from trackweave.models.reid.crops import in_image


@cache
def cell_centres(rows: int, columns: int) -> np.ndarray:
    """(rows × columns, 2): x and y in the box, from 0 to 1."""
    row, column = np.indices((rows, columns)).reshape(2, -1)
    return np.column_stack([(column + 0.5) / columns, (row + 0.5) / rows]).astype(np.float32)


def pool(maps: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """Average (N, height, width, D) maps over each cell, by area, to (N, rows × columns, D)."""
    count, height, width, length = maps.shape
    return _cell_shares(rows, columns, height, width) @ maps.reshape(count, height * width, length)


def whole_vectors(maps: np.ndarray) -> np.ndarray:
    """(N, D): the mean of each map, as a unit vector."""
    return Descriptions.of_embeddings(maps.mean(axis=(1, 2))).vectors[:, 0]


def describe_cells(vectors: np.ndarray, rows: int, columns: int, boxes: np.ndarray, image: np.ndarray) -> Descriptions:
    """Take (N, rows × columns, D) vectors of any length. A part whose centre is outside the image is not valid."""
    count, cells, length = vectors.shape
    flat = Descriptions.of_embeddings(vectors.reshape(count * cells, length))
    centres, valid = cell_centres(rows, columns), flat.valid.reshape(count, cells)
    if cells > 1:
        valid &= in_image(image, boxes, centres)
    return Descriptions(flat.vectors.reshape(vectors.shape), valid, centres[None].repeat(count, axis=0))


@cache
def _cell_shares(rows: int, columns: int, height: int, width: int) -> np.ndarray:
    return np.kron(_shares(rows, height), _shares(columns, width)).astype(np.float32)


def _shares(cells: int, places: int) -> np.ndarray:
    """(cells, places): how much of each cell each place of the map covers, along one side."""
    return np.eye(places).repeat(cells, axis=0).reshape(cells, places, places).mean(axis=1)
