import numpy as np

import trackweave as tw
from trackweave.testing import assert_conforms

HORIZON, FOCAL_LENGTH, CAMERA_HEIGHT = 200, 1000, 6  # pixels, pixels, metres


def ids_of_a_hidden_car(recipe, overrides):
    """A car comes nearer at 15 m/s, and is hidden for 1.3 s."""
    tracker, ids = tw.Tracker(recipe, overrides), set()
    for frame in range(85):
        sides = np.array([4, CAMERA_HEIGHT - 1.5, 6, CAMERA_HEIGHT])
        box = sides * FOCAL_LENGTH / (55 - frame / 2) + [640, HORIZON, 640, HORIZON]
        ids.update(tracker.update([] if 35 <= frame < 74 else [[*box, 0.9]]).ids)
    return ids


def test_it_conforms():
    assert_conforms("ground_plane")


def test_an_approaching_car_keeps_the_id_that_a_kalman_filter_loses():
    assert ids_of_a_hidden_car("ground_plane", {"motion.horizon": HORIZON}) == {1}
    assert ids_of_a_hidden_car("ground_plane", {"motion.use": "kalman"}) == {1, 2}
