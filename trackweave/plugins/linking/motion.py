"""A Kalman filter on the ground for each object, to which a moment's boxes can be added and taken away in any order.

Noise is stated in heights of the object. Its `metric` turns those into the ground's own unit and axes, and comes from
how the cameras see that spot. So any linear map of the ground gives the same links, and a projective one nearly so.
"""

import math
from typing import Any

import numpy as np

from trackweave.core.runtime.compiled import helper
from trackweave.multicamera.plane import (
    ZERO,
    Matrix,
    Vector,
    added,
    applied,
    carried,
    determinant,
    difference,
    inverse,
    matrix,
    product,
    scaled,
    squared_length,
    store,
    transposed,
)  # fmt: skip

FILTER = np.dtype(
    [
        ("position", np.float64, (2,)),  # predicted for this moment
        ("position_spread", np.float64, (2, 2)),
        ("cross_spread", np.float64, (2, 2)),  # of position with velocity
        ("velocity_spread", np.float64, (2, 2)),
        ("metric", np.float64, (2, 2)),  # the squared length of a step on the ground, in heights
        ("information", np.float64, (2, 2)),  # the sum of the linked boxes' inverse covariances
        ("pull", np.float64, (2,)),  # the sum of those, each times the box's difference from `position`
        ("updates", np.float64),
    ]
)

PACE = np.dtype([("acceleration", np.float64), ("speed", np.float64), ("samples", np.float64)])
"""How the scene's objects move: variances in heights and seconds, which are learned."""

_COAST = 5.0  # seconds in which an unseen object loses most of its speed
_UNKNOWN = 1e3  # times a box's noise
_MEDIAN = 2 * math.log(2)  # of chi-squared with two degrees of freedom
_LEAST_ACCELERATION, _LEAST_SPEED = 0.05, 0.4
_TURNING = 0.2  # the share of its squared speed by which an object's velocity may spread in a second


def first_pace() -> np.ndarray:
    return np.array([(0.3, 1.0, 0.0)], PACE)


@helper
def _metric_of(seen: Any) -> Matrix:
    to_picture = inverse(matrix(seen.jacobian))
    return product(transposed(to_picture), to_picture)


@helper
def start(thing: Any, own: Any, seen: Any, pace: Any) -> None:
    """Put an object at a sighting, with no knowledge of its own yet."""
    thing.plane, thing.placed, thing.stature, own.updates = seen.plane, seen.time + seen.lag, 0.0, 0
    for axis in range(2):
        thing.estimate[axis] = own.position[axis] = seen.position[axis]
        thing.velocity[axis] = own.pull[axis] = 0
    metric = _metric_of(seen)
    store(own.metric, metric)
    store(own.position_spread, scaled(matrix(seen.noise), _UNKNOWN))
    store(thing.spread, matrix(own.position_spread))
    store(own.cross_spread, ZERO)
    store(own.information, ZERO)
    store(own.velocity_spread, scaled(inverse(metric), pace.speed))


@helper
def predict(thing: Any, own: Any, seconds: float, pace: Any) -> None:
    kept = math.exp(-seconds / _COAST)
    x, y = applied(matrix(own.metric), (thing.velocity[0], thing.velocity[1]))
    agility = pace.acceleration + _TURNING * (x * thing.velocity[0] + y * thing.velocity[1])
    span, noise = _COAST * (1 - kept), scaled(inverse(matrix(own.metric)), agility)
    cross, velocity = matrix(own.cross_spread), matrix(own.velocity_spread)
    position = added(matrix(own.position_spread), added(cross, transposed(cross), 1.0), span)
    position = added(added(position, velocity, span * span), noise, span**3 / 3)
    store(own.position_spread, position)
    store(thing.spread, position)
    store(own.cross_spread, added(scaled(added(cross, velocity, span), kept), noise, span * span / 2))
    store(own.velocity_spread, added(scaled(velocity, kept * kept), noise, span))
    for axis in range(2):
        thing.estimate[axis] = own.position[axis] = own.position[axis] + span * thing.velocity[axis]
        thing.velocity[axis] *= kept


@helper
def include(thing: Any, own: Any, seen: Any, weight: float) -> None:
    """Add a sighting to the object's estimate; the opposite weight takes it away again."""
    information = scaled(inverse(matrix(seen.noise)), weight)
    x, y = difference(seen.position, own.position)
    x, y = applied(information, (x + seen.lag * thing.velocity[0], y + seen.lag * thing.velocity[1]))
    own.pull[0], own.pull[1] = own.pull[0] + x, own.pull[1] + y
    store(own.information, added(matrix(own.information), information, 1.0))
    spread = inverse(added(inverse(matrix(own.position_spread)), matrix(own.information), 1.0))
    store(thing.spread, spread)
    x, y = applied(spread, (own.pull[0], own.pull[1]))
    thing.estimate[0], thing.estimate[1] = own.position[0] + x, own.position[1] + y


@helper
def note_view(thing: Any, own: Any, seen: Any) -> None:
    """Let a linked sighting refine the object's metric and stature."""
    own.updates += 1
    share, metric = max(1 / own.updates, 0.1), matrix(own.metric)
    store(own.metric, added(scaled(metric, 1 - share), _metric_of(seen), share))
    thing.stature += share * (math.sqrt(seen.jacobian[0, 0] ** 2 + seen.jacobian[1, 0] ** 2) - thing.stature)


@helper
def correct(thing: Any, own: Any, pace: Any, is_settled: bool) -> None:
    """Make the estimate the filter's state. A settled object also tells how the scene's objects move."""
    before, after, step = matrix(own.position_spread), matrix(thing.spread), difference(thing.estimate, own.position)
    gain, learned = product(transposed(matrix(own.cross_spread)), inverse(before)), added(before, after, -1.0)
    x, y = applied(gain, step)
    thing.velocity[0], thing.velocity[1] = thing.velocity[0] + x, thing.velocity[1] + y
    store(own.velocity_spread, added(matrix(own.velocity_spread), carried(gain, learned), -1.0))
    store(own.cross_spread, product(after, transposed(gain)))
    store(own.position_spread, after)
    store(own.information, ZERO)
    for axis in range(2):
        own.position[axis], own.pull[axis] = thing.estimate[axis], 0
    if is_settled and determinant(learned) > 0:
        _learn_pace(pace, squared_length(step, learned), (thing.velocity[0], thing.velocity[1]), matrix(own.metric))


@helper
def _learn_pace(pace: Any, surprise: float, velocity: Vector, metric: Matrix) -> None:
    """Seek the acceleration at which three in four steps surprise less than the median should."""
    pace.samples += 1
    rate = max(2 / (pace.samples + 10), 0.005)
    change = 1 + 2 * rate * ((surprise > _MEDIAN) - 0.25)
    pace.acceleration = min(max(pace.acceleration * change, _LEAST_ACCELERATION), 1e4)
    x, y = applied(metric, velocity)
    pace.speed = max(pace.speed + rate / 2 * (x * velocity[0] + y * velocity[1] - pace.speed), _LEAST_SPEED)
