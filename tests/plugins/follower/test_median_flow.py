import numpy as np
import pytest

import trackweave
from tests.running.detectors import installed
from tests.running.moving import SIZE, Red, box, picture, red_boxes, speckles, zigzag

FOLLOWING = {"follower": "median_flow"}


def tracked(images, recipe="default", overrides=FOLLOWING, every=6):
    tracker = trackweave.Tracker(recipe, overrides)
    for index, image in enumerate(images):
        yield (
            tracker.update(red_boxes(image), image) if index % every == 0 else tracker.update(None, image, detect=False)
        )


def worst_error(results, corners):
    """Of the centre of the first track; infinite where it has no row."""
    return max(
        np.abs((tracks.boxes[0] - box(corner)).reshape(2, 2).mean(axis=0)).max() if 1 in tracks.ids else np.inf
        for tracks, corner in zip(results, corners, strict=True)
    )


@pytest.mark.parametrize("motion", ["kalman", "imm", "adaptive_velocity"])
def test_it_follows_turns_with_any_motion_stage(motion):
    corners = [zigzag(number) for number in range(30)]
    images = [picture(corner) for corner in corners]
    assert worst_error(tracked(images, "bytetrack", {"motion.use": motion, **FOLLOWING}), corners) < 3
    assert worst_error(tracked(images, "bytetrack", {"motion.use": motion}), corners) > 10


def test_it_follows_an_object_without_texture():
    corners, ground = [zigzag(number) for number in range(24)], np.full((*SIZE[::-1], 3), 60, np.uint8)
    assert worst_error(tracked(picture(corner, ground=ground, plain=True) for corner in corners), corners) < 4


def test_where_the_pixels_say_nothing_the_motion_stage_goes_on():
    blank, results = np.zeros((180, 320, 3), np.uint8), []
    for overrides in (FOLLOWING, {}):
        tracker = trackweave.Tracker("bytetrack", overrides)
        for number in range(20):
            last = tracker.update([[*box((10 + 3 * number, 50)), 0.9]], blank)
        results.append([tracker.update(None, blank, detect=False).boxes - last.boxes for _ in range(5)])
    np.testing.assert_allclose(*results, atol=0.2)
    assert results[0][-1][0, 0] == pytest.approx(15, abs=1)


def test_a_covered_track_does_not_go_off_with_what_covers_it():
    tracker, still = trackweave.Tracker("bytetrack", FOLLOWING), (150, 60)
    for number in range(40):
        passing = (70 + 4 * number, 66)
        detections = [[*box(still), 0.9], [*box(passing), 0.9]] if number < 10 else None
        tracks = tracker.update(detections, picture(still, passing), detect=number < 10)
    np.testing.assert_allclose(tracks.boxes, [box(still), box(passing)], atol=6)


def test_a_track_that_leaves_the_image_gets_no_more_rows():
    results = list(tracked((picture((270 + 5 * number, 60)) for number in range(12)), every=4))
    assert [len(tracks) for tracks in results[:5]] == [1] * 5
    assert not any(len(tracks) for tracks in results[10:])
    assert max(tracks.boxes[0, 2] for tracks in results[:4]) <= SIZE[0]


def test_nothing_is_followed_across_a_cut():
    images = [picture((50, 50))] * 3 + [speckles(9, *SIZE, low=170, high=250)] * 3
    assert [len(tracks) for tracks in tracked(images)] == [1, 1, 1, 0, 0, 0]


@pytest.mark.parametrize(("every", "with_images"), [(1, True), (3, False)])
def test_it_changes_nothing_without_images_or_without_gaps(every, with_images):
    plain, following = trackweave.Tracker("bytetrack"), trackweave.Tracker("bytetrack", FOLLOWING)
    for number in range(12):
        image, detect = picture(zigzag(number)), number % every == 0
        given = red_boxes(image) if detect else None, image if with_images else None
        np.testing.assert_array_equal(plain.update(*given, detect=detect), following.update(*given, detect=detect))


def test_a_saved_tracker_goes_on_following(tmp_path):
    images, tracker = [picture(zigzag(number)) for number in range(6)], trackweave.Tracker("default", FOLLOWING)
    tracker.update(red_boxes(images[0]), images[0])
    tracker.update(None, images[1], detect=False)
    tracker.save(tmp_path / "state")
    loaded = trackweave.Tracker.load(tmp_path / "state")
    for image in images[2:]:
        np.testing.assert_array_equal(*(one.update(None, image, detect=False) for one in (tracker, loaded)))


@pytest.mark.parametrize(("overrides", "follows"), [({}, True), ({"follower": "none"}, False)])
def test_detect_every_follows_unless_told_not_to(overrides, follows):
    corners = [zigzag(number) for number in range(20)]
    with installed(Red) as calls:
        run = trackweave.track(list(map(picture, corners)), "bytetrack", overrides, detector="red", detect_every=6)
        assert (worst_error([tracks for _, tracks in run], corners) < 3) == follows
    assert calls == [1, 7, 13, 19]
