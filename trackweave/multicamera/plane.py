"""Algebra on a plane, for kernels: a vector is (x, y), and a matrix (xx, xy, yx, yy)."""

from typing import Any

import numpy as np

from trackweave.core.runtime.compiled import helper

Vector = tuple[float, float]
Matrix = tuple[float, float, float, float]

ZERO = (0.0, 0.0, 0.0, 0.0)


@helper
def matrix(array: np.ndarray) -> Matrix:
    return array[0, 0], array[0, 1], array[1, 0], array[1, 1]


@helper
def store(array: np.ndarray, m: Matrix) -> None:
    array[0, 0], array[0, 1], array[1, 0], array[1, 1] = m


@helper
def difference(a: np.ndarray, b: np.ndarray) -> Vector:
    return a[0] - b[0], a[1] - b[1]


@helper
def scaled(m: Matrix, factor: float) -> Matrix:
    return m[0] * factor, m[1] * factor, m[2] * factor, m[3] * factor


@helper
def added(a: Matrix, b: Matrix, factor: float) -> Matrix:
    """a + factor × b"""
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2], a[3] + factor * b[3]


@helper
def product(a: Matrix, b: Matrix) -> Matrix:
    return a[0] * b[0] + a[1] * b[2], a[0] * b[1] + a[1] * b[3], a[2] * b[0] + a[3] * b[2], a[2] * b[1] + a[3] * b[3]


@helper
def transposed(m: Matrix) -> Matrix:
    return m[0], m[2], m[1], m[3]


@helper
def carried(by: Matrix, covariance: Matrix) -> Matrix:
    """The covariance of a vector after the linear map `by`."""
    m = product(product(by, covariance), transposed(by))
    return m[0], m[1], m[1], m[3]


@helper
def determinant(m: Matrix) -> float:
    return m[0] * m[3] - m[1] * m[2]


@helper
def inverse(m: Matrix) -> Matrix:
    return scaled((m[3], -m[1], -m[2], m[0]), 1 / determinant(m))


@helper
def applied(m: Matrix, v: Vector) -> Vector:
    return m[0] * v[0] + m[1] * v[1], m[2] * v[0] + m[3] * v[1]


@helper
def squared_length(v: Vector, covariance: Matrix) -> float:
    """The squared Mahalanobis length."""
    m = covariance
    return (m[3] * v[0] * v[0] - (m[1] + m[2]) * v[0] * v[1] + m[0] * v[1] * v[1]) / determinant(m)


@helper
def mapped(homography: np.ndarray, x: float, y: float) -> tuple[float, float, float]:
    """Where a point goes, and the divisor, whose sign tells the side of the horizon."""
    h = homography
    w = h[2, 0] * x + h[2, 1] * y + h[2, 2]
    return (h[0, 0] * x + h[0, 1] * y + h[0, 2]) / w, (h[1, 0] * x + h[1, 1] * y + h[1, 2]) / w, w


@helper
def position_at(thing: Any, lag: float) -> Vector:
    """Where an object stood some seconds before the moment."""
    return thing.estimate[0] - lag * thing.velocity[0], thing.estimate[1] - lag * thing.velocity[1]


@helper
def error_of(seen: Any, thing: Any) -> Vector:
    """From where an object stood when a box was taken, to the box's feet."""
    x, y = position_at(thing, seen.lag)
    return seen.position[0] - x, seen.position[1] - y
