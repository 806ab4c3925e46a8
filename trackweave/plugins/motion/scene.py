"""What `adaptive_kalman` learns of a scene, for each axis: its noise, its speeds and where its picture ends.

A filter with the right noise is surprised by the amount that it expects, and no surprise foretells the next. So three
rules move the noise a little in each frame. Large surprises of an edge raise that edge's noise. Surprises of the centre
that keep their sign mean that velocities change faster. Surprises of the size that alternate mean that the noise is the
detector's, and does not last.
"""

from typing import Any

import numpy as np

from trackweave.core.runtime.compiled import helper
from trackweave.plugins.motion.edge_filter import HISTORY, RESIZE, TREND

# A scene is a (2, SCENE_WIDTH) array. Variances are relative to the square of a box's size.
EDGE_NOISE, BORDER, BORDER_HITS = 0, 2, 4  # each edge has one. A border is counted outwards, so the low one is negated.
ACCELERATION, FLEETING, SPEED, MEAN_SIZE, SEEN, STUDIED = range(6, 12)  # FLEETING: the noise's share that does not last
_EDGE_PULL, _ACCELERATION_PULL, _FLEETING_PULL, _SPEEDS, _SIZES, _WEIGHT, _TRACKS = 12, *range(14, 20)  # of one frame
SCENE_WIDTH = 20

_BORDER_TOLERANCE, _BORDER_DEVIATIONS = 0.03, 2.0  # of a box's size, and of an edge's noise

# What a well-set filter shows: the mean squared surprise of an edge, and how much one surprise foretells the next.
_USUAL_SURPRISE, _USUAL_TREND, _USUAL_RESIZE = 0.42, 0.12, 0.34
_TREND_MEMORY = 0.8
_ACCELERATION_GAIN, _FLEETING_GAIN = 2.6, 1.3
_PRIOR_WEIGHT = 10.0  # observations
_LEAST_NOISE, _MOST_NOISE, _LEAST_FLEETING = 0.005**2, 0.3**2, 0.05
_LEAST_SPEED = 1e-5


def new_scene(edge_noise: float, acceleration: float, speed: float) -> np.ndarray:
    scene = np.zeros((2, SCENE_WIDTH))
    scene[:, EDGE_NOISE : EDGE_NOISE + 2], scene[:, BORDER : BORDER + 2] = edge_noise, -np.inf
    scene[:, ACCELERATION], scene[:, FLEETING], scene[:, SPEED] = acceleration, 0.5, speed
    return scene


@helper
def border_tolerance(scene: np.ndarray, size: float) -> float:
    """How near a border an edge must be to lie on it. A sliver's edges are as noisy as a whole box's."""
    noise = np.sqrt(scene[FLEETING] * (scene[EDGE_NOISE] + scene[EDGE_NOISE + 1]))
    return max(_BORDER_TOLERANCE, _BORDER_DEVIATIONS * noise) * max(size, scene[MEAN_SIZE])


@helper
def find_borders(scene: np.ndarray, detections: np.ndarray) -> None:
    """The picture ends where boxes reach furthest, and surely so if several have ended just there."""
    for row in range(len(detections)):
        for axis in range(2):
            tolerance = border_tolerance(scene[axis], detections[row, axis + 2] - detections[row, axis])
            for edge in range(2):
                reach = detections[row, axis + 2 * edge] * (2 * edge - 1)
                if reach > scene[axis, BORDER + edge] + tolerance:
                    scene[axis, BORDER + edge], scene[axis, BORDER_HITS + edge] = reach, 1.0
                elif reach > scene[axis, BORDER + edge] - tolerance:
                    scene[axis, BORDER_HITS + edge] += 1


@helper
def note_edges(scene: np.ndarray, weight: float, low: float, high: float) -> None:
    """Take in one track's squared surprises, in variances."""
    scene[_EDGE_PULL] += weight * (min(low, 4.0) - _USUAL_SURPRISE)
    scene[_EDGE_PULL + 1] += weight * (min(high, 4.0) - _USUAL_SURPRISE)


@helper
def note_course(scene: np.ndarray, state: np.ndarray, weight: float, shift: float, resize: float) -> None:
    """Take in the surprises of one track's centre and size, in standard deviations."""
    shift, resize = min(2.0, max(-2.0, shift)), min(2.0, max(-2.0, resize))
    scene[_ACCELERATION_PULL] += weight * shift * (state[HISTORY, TREND] - _USUAL_TREND * shift)
    scene[_FLEETING_PULL] -= weight * resize * (state[HISTORY, RESIZE] - _USUAL_RESIZE * resize)
    state[HISTORY, TREND] = (_TREND_MEMORY * state[HISTORY, TREND] + (1 - _TREND_MEMORY) * shift) * (weight > 0)
    state[HISTORY, RESIZE] = resize * (weight > 0)


@helper
def note_track(scene: np.ndarray, weight: float, speed: float, size: float) -> None:
    scene[_WEIGHT] += weight
    scene[_TRACKS] += 1
    scene[_SPEEDS] += min(speed * speed, 9 * scene[SPEED])
    scene[_SIZES] += 1 / size


@helper
def learn(scene: np.ndarray, rules: Any) -> None:
    """Move one axis of the scene by what was noted in this frame: quickly at first, then at the learning rate."""
    tracks, weight = scene[_TRACKS], scene[_WEIGHT]
    if tracks:
        scene[SEEN] += tracks
        share = max(tracks / (scene[SEEN] + _PRIOR_WEIGHT), 0.01)
        scene[SPEED] += share * (scene[_SPEEDS] / tracks + _LEAST_SPEED - scene[SPEED])
        share = min(1.0, tracks / min(scene[SEEN], 500.0))  # the mean is harmonic, so one huge box does not sway it
        scene[MEAN_SIZE] = 1 / (share * scene[_SIZES] / tracks + (1 - share) / (scene[MEAN_SIZE] or 1.0))
    if weight and rules.learning_rate:
        scene[STUDIED] += weight
        rate = min(0.5 / weight, max(3 / (scene[STUDIED] + _PRIOR_WEIGHT), rules.learning_rate / max(1.0, weight / 4)))
        pull = _ACCELERATION_GAIN * scene[_ACCELERATION_PULL] + (scene[_EDGE_PULL] + scene[_EDGE_PULL + 1]) / 2
        scene[ACCELERATION] = min(1.0, max(rules.least_acceleration, scene[ACCELERATION] * np.exp(rate * pull)))
        odds = scene[FLEETING] / (1 - scene[FLEETING]) * np.exp(rate * _FLEETING_GAIN * scene[_FLEETING_PULL])
        scene[FLEETING] = min(1 - _LEAST_FLEETING, max(_LEAST_FLEETING, odds / (1 + odds)))
        for edge in range(2):
            noise = scene[EDGE_NOISE + edge] * np.exp(rate * scene[_EDGE_PULL + edge])
            scene[EDGE_NOISE + edge] = min(_MOST_NOISE, max(_LEAST_NOISE, noise))
    for column in range(_EDGE_PULL, SCENE_WIDTH):
        scene[column] = 0.0
