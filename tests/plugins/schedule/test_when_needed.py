import numpy as np
import pytest

import trackweave
from tests.running.detectors import installed
from tests.running.moving import SIZE, Red, picture, red_boxes, speckles, zigzag

SELDOM = {"detector": "red", "schedule.interval": "1s"}


def detected_frames(images, overrides=SELDOM, fps=30):
    with installed(Red) as calls:
        tracker = trackweave.Tracker("fast", overrides, fps)
        for image in images:
            tracker.update(image=image)
    return calls, tracker.counts


@pytest.mark.parametrize(("fps", "frames"), [(30, [1, 7, 13]), (20, [1, 5, 9, 13]), (7.5, [*range(1, 14)])])
def test_it_detects_by_elapsed_time(fps, frames):
    images = [picture(zigzag(number)) for number in range(13)]
    assert detected_frames(images, {"detector": "red"}, fps)[0] == frames


def test_it_detects_in_the_first_frame_after_a_cut():
    other = picture((200, 90), ground=speckles(9, *SIZE, low=170, high=250))
    frames, counts = detected_frames([picture((50, 50))] * 10 + [other] * 5)
    assert frames == [1, 11]
    assert counts["detections after a cut"] == 1


def test_it_detects_when_something_new_moves():
    images = [picture((50, 50), (min(400 - 8 * number, 330), 100)) for number in range(16)]  # it shows from frame 12 on
    frames, counts = detected_frames(images)
    assert frames[1] in (13, 14)
    assert counts["detections as something new moved"]


def test_it_notices_what_creeps_in():
    frames, _ = detected_frames([picture((50, 50), (325 - number, 100)) for number in range(25)])
    assert 7 < frames[1] < 16


def test_what_always_moves_raises_no_alarm():
    images = [picture((50, 50)) for _ in range(25)]
    for seed, image in enumerate(images):
        image[100:160, 200:300] = speckles(seed, 100, 60)
    assert detected_frames(images)[0] == [1]


def test_it_detects_when_following_fails():
    ground = np.full((*SIZE[::-1], 3), 100, np.uint8)
    frames, counts = detected_frames([picture((50, 50), ground=ground)] * 10 + [ground] * 5)
    assert frames[1] in (12, 13)
    assert counts["detections as following failed"]


def test_detections_that_are_passed_are_always_used():
    tracker = trackweave.Tracker("fast")
    for number in range(4):
        image = picture(zigzag(number))
        assert tracker.update(red_boxes(image), image).detection_indices.tolist() == [0]


def test_any_recipe_can_have_it_and_track_agrees_with_update():
    images, overrides = (
        [picture(zigzag(number)) for number in range(14)],
        {"detector": "red", "schedule": "when_needed"},
    )
    with installed(Red) as calls:
        tracker = trackweave.Tracker("bytetrack", overrides)
        for frame, tracks in trackweave.track(images, "bytetrack", overrides):
            np.testing.assert_array_equal(tracks, tracker.update(image=frame.image))
    assert sorted(calls) == [1, 1, 7, 7, 13, 13]
