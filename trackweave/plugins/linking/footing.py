"""Where a box stands on the ground, and how well each camera tells that, which is learned from the others."""

import math
from typing import Any

import numpy as np

from trackweave.core.runtime.compiled import helper
from trackweave.multicamera.plane import Vector, added, applied, carried, error_of, inverse, mapped, matrix, store
from trackweave.plugins.linking.classes import CLASSES

FOOTING = np.dtype(
    [
        ("side", np.float64),  # votes on which side of the homography's horizon is the ground
        ("bias", np.float64, (2,)),  # of the feet in the picture, in heights of the box
        ("variance", np.float64, (2,)),
        ("samples", np.float64),
        ("slenderness", np.float64, (CLASSES,)),  # height over width of whole boxes, by class; 0 until one is seen
    ]
)

_FIRST_NOISE, _LEAST_NOISE = 0.12, 0.025  # heights
_UPRIGHT = 1.6  # height over width
_FIRST_SQUAT_NOISE = 0.4  # what is long, or seen from above, stands well above its box's bottom
_AT_THE_EDGE = 0.04  # heights
_CUT_NOISE = 0.15  # heights
_DRIFT = 0.2  # heights a second, for a box that comes late
_CLEARANCE = 0.1  # heights below the horizon


def first_footings(cameras: int) -> np.ndarray:
    footings = np.zeros(cameras, FOOTING)
    footings["variance"] = _FIRST_NOISE**2
    return footings


@helper
def vote(seen: Any, camera: Any, footing: Any) -> None:
    """A homography has no sign, and one that was learned may have any horizon. But most feet are on the ground.

    Until the camera has been compared with another, the shape of its boxes also says how far to trust their bottoms.
    """
    divisor = mapped(camera.to_ground, (seen.box[0] + seen.box[2]) / 2, seen.box[3])[2]
    if seen.track and not footing.samples:
        is_squat = seen.box[3] - seen.box[1] < _UPRIGHT * (seen.box[2] - seen.box[0])
        footing.variance[1] += 0.3 * ((_FIRST_SQUAT_NOISE if is_squat else _FIRST_NOISE) ** 2 - footing.variance[1])
    footing.side = min(max(footing.side + math.copysign(seen.score**2, divisor), -1e3), 1e3)


@helper
def locate(seen: Any, camera: Any, footing: Any, unsteadiness: float) -> bool:
    """Give a sighting its position, unless it stands above the horizon. Returns whether the picture cuts its box."""
    left, top, right, bottom = seen.box[0], seen.box[1], seen.box[2], seen.box[3]
    height, width, kind = bottom - top, right - left, int(seen.category) % CLASSES
    margin, across, down = _AT_THE_EDGE * height, unsteadiness * footing.variance[0], unsteadiness * footing.variance[1]
    is_narrowed, is_shortened = (
        min(abs(left), abs(right - camera.width)) < margin / 2,
        abs(bottom - camera.height) < margin,
    )
    whole = footing.slenderness[kind]
    if is_shortened:  # the feet may be below the picture, and then only the width tells how far
        hidden = 0.0 if is_narrowed else min(max(whole * width / height - 1, 0.0), 1.0)
        height, down = height * (1 + hidden), down + (_CUT_NOISE * (1 + hidden)) ** 2
    elif not is_narrowed and seen.track:
        footing.slenderness[kind] += (0.01 if whole else 1.0) * (height / width - whole)
    if is_narrowed:
        across += (width / height / 4) ** 2
    h = camera.to_ground
    x, y, w = mapped(h, (left + right) / 2 - footing.bias[0] * height, top + (1 - footing.bias[1]) * height)
    if w * footing.side > 0 and w * w > (_CLEARANCE * height) ** 2 * (h[2, 0] ** 2 + h[2, 1] ** 2) and height > 0:
        step = height / w
        jacobian = (
            step * (h[0, 0] - x * h[2, 0]), step * (h[0, 1] - x * h[2, 1]),
            step * (h[1, 0] - y * h[2, 0]), step * (h[1, 1] - y * h[2, 1]),
        )  # fmt: skip
        seen.plane, seen.position[0], seen.position[1] = camera.plane, x, y
        store(seen.jacobian, jacobian)
        stale = (_DRIFT * seen.lag) ** 2
        store(seen.noise, carried(jacobian, (across + stale, 0.0, 0.0, down + stale)))
    return is_narrowed or is_shortened


@helper
def learn_footing(seen: Any, thing: Any, footing: Any, weight: float) -> float:
    """Learn from a whole box of an object that another camera sees too.

    The box's error has its own variance less the estimate's, as it is part of that. Returns by what share the squared
    error exceeds this, which is 0 on average once the noise is right.
    """
    to_picture = inverse(matrix(seen.jacobian))
    errors = applied(to_picture, error_of(seen, thing))
    expected = carried(to_picture, added(matrix(seen.noise), matrix(thing.spread), -weight))
    footing.samples += 1
    rate, mean = max(3 / (footing.samples + 10), 0.005), 0.0
    for axis in range(2):
        excess = min(errors[axis] ** 2 / max(expected[3] if axis else expected[0], 1e-12), 9.0) - 1
        footing.variance[axis] = min(max(footing.variance[axis] * (1 + rate * excess), _LEAST_NOISE**2), 1.0)
        footing.bias[axis] += rate / 2 * (errors[axis] - 0.03 * footing.bias[axis])  # or all could drift together
        mean += excess / 2
    return mean


@helper
def in_picture(camera: Any, footing: Any, position: Vector) -> tuple[float, float, float]:
    """The pixel at which a camera sees a point of the ground, and a depth: 0 if that is outside the picture."""
    x, y, depth = mapped(camera.to_image, position[0], position[1])
    is_inside = depth * footing.side > 0 and 0 <= x <= camera.width and 0 <= y <= camera.height
    return x, y, depth if is_inside else 0.0
