import cv2
import numpy as np
import pytest

import trackweave
from tests.plugins.analysis.walks import FPS, box, follow, tracker, walk

ROAD = [[300, 700], [900, 700], [700, 300], [500, 300]]


def test_pixels_a_second_go_by_the_clock():
    meter = tracker({"speed": {"use": "speed"}})
    speeds = [meter.update([box(100 + 50 * t)], timestamp=t).fields["speed"][0] for t in (0, 0.1, 0.4, 0.5, 0.9)]
    np.testing.assert_allclose(speeds, [np.nan, np.nan, 50, 50, 50])
    assert meter.close()[-1].details == {"speed": 50, "top_speed": 50, "unit": "px/s", "class": 0, "stage": "speed"}


@pytest.mark.parametrize("metres", [[7, 30], [[10, 5], [10, 12], [40, 12], [40, 5]]])
def test_a_steady_car_keeps_its_speed_as_it_drives_away(metres):
    to_picture = cv2.getPerspectiveTransform(np.float32([[0, 0], [7, 0], [7, 30], [0, 30]]), np.float32(ROAD))
    feet = cv2.perspectiveTransform(np.array([[[2, 10 * n / FPS] for n in range(30)]]), to_picture)[0]
    meter = tracker({"speed": {"use": "speed", "points": ROAD, "metres": metres, "unit": "km/h"}})
    follow(meter, [[box(x, y - 50)] for x, y in feet])
    summary = meter.summary["speed"]
    assert (summary["measured"], summary["mean_speed"], summary["top_speed"]) == (1, 36, 36)


def test_jitter_does_not_pass_for_speed():
    (event,) = follow(tracker({"speed": {"use": "speed"}}), walk([298, 302] * 20))
    assert event[3]["speed"] < 5  # from frame to frame it is 40


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"points": ROAD}, "speed.metres"),
        ({"points": [[0, 0], [1, 1], [2, 2], [0, 5]], "metres": [7, 30]}, "speed.points"),
        ({"points": [ROAD[at] for at in (0, 2, 1, 3)], "metres": [7, 30]}, "same order"),
        ({"unit": "km/h"}, "speed.unit"),
    ],
)
def test_a_ground_that_cannot_be_is_refused(settings, message):
    with pytest.raises(trackweave.RecipeError, match=message):
        tracker({"speed": {"use": "speed", **settings}})
