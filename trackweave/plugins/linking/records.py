"""What the consensus keeps for each object, and for each sighting of a moment."""

from typing import Any

import numpy as np

from trackweave.core.runtime.compiled import helper

STANDING = np.dtype(
    [
        ("boxes", np.int64),  # linked to it in this moment
        ("is_new", np.int64),  # born in this moment
        ("taken", np.int64),  # the last camera that linked a box to it, plus 1
        ("column", np.int64),  # in this camera's assignment
        ("next_best", np.float64),  # the highest gain of a link to it that this camera did not make
        ("moments", np.float64),  # in which it was seen
        ("doubt", np.float64),  # the chance that all of this moment's boxes are false
        ("belief", np.float64),  # the running mean of the opposite
        ("confirmed", np.float64),  # seconds in which several cameras saw it
        ("is_tracked", np.int64),  # whether some camera's own tracker has reported it
        ("votes", np.int64),  # by which its group of classes leads the others
        ("rival", np.int64),  # the row of another object that may be the same
        ("rivalry", np.float64),  # seconds for which that has been so
        ("rivalled", np.float64),  # when last
    ]
)

CHOICE = np.dtype(
    [
        ("trust", np.float64),
        ("prior", np.float64),
        ("next_best", np.float64),  # the highest gain of a link that was not made
        ("is_cut", np.int64),
        ("weight", np.float64),  # in its object's position
        ("is_held", np.int64),  # linked against the cues, because its track is unbroken
        ("rival", np.int64),  # the best other object that is free in its camera, or -1
    ]
)


@helper
def is_seen_elsewhere(thing: Any, camera: int, time: float) -> bool:
    """Whether another camera had the object in its last frame before this moment was linked."""
    return bool(thing.until[1 if thing.cameras[0] == camera else 0] >= time)


@helper
def are_apart(glimpses: np.ndarray, cameras: np.ndarray, one: int, other: int) -> bool:
    """Whether some camera last saw the two objects in one frame."""
    for camera in range(len(cameras)):  # noqa: SIM110, as kernels have no generators
        if 0 < glimpses[camera, one].frame == glimpses[camera, other].frame:
            return True
    return False


@helper
def were_apart(glimpses: np.ndarray, cameras: np.ndarray, one: int, other: int) -> bool:
    """Whether some camera shows the two objects as two, or has done for a while."""
    for camera in range(len(cameras)):
        a, b = glimpses[camera, one], glimpses[camera, other]
        if a.frame and b.frame and min(a.seen, b.seen) - max(a.since, b.since) > 1.0:
            return True
    return bool(are_apart(glimpses, cameras, one, other))
