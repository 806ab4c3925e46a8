from typing import ClassVar

import cv2
import numpy as np
import pytest

import trackweave
from tests.running.detectors import installed
from tests.running.moving import SIZE, Red, box, picture, red_boxes, speckles, zigzag
from trackweave.running import look_ahead


class Witness(trackweave.Analysis):
    calls: ClassVar[list]

    def analyse(self, frame, tracks):
        self.calls.append((tracks.number, tracks.ids.tolist(), list(tracks.events)))


class Forgetful(Red):
    def detect(self, frame):
        return np.empty((0, 5)) if frame.number == 13 else super().detect(frame)


def tracked(images, overrides=None, detector=Red, **options):
    with installed(detector):
        options = {"detector": detector.__name__, "detect_every": 6} | options
        return [tracks for _, tracks in trackweave.track(images, "fast", overrides, **options)]


def events_of(results):
    return [(tracks.number, *event) for tracks in results for event in tracks.events]


def test_rows_between_detections_use_both_sides():
    """The follower is given no say, so only the later detection can tell of the speed."""
    corners = [(20 + 2 * number, 50) for number in range(7)]
    results = tracked(list(map(picture, corners)), {"follower.weight": 0, "lifecycle.report_box": "detected"})
    np.testing.assert_allclose([tracks.boxes[0] for tracks in results], list(map(box, corners)), atol=0.5)
    np.testing.assert_allclose([tracks.velocities[0] for tracks in results], [[60, 0]] * 7, atol=3)


def test_a_track_starts_and_is_lost_midway_between_detections_and_analysis_agrees():
    images = [picture((200, 100), *[zigzag(number)] * (10 < number < 29)) for number in range(1, 40)]
    with installed(Witness) as seen:
        results = tracked(images, {"witness": {"use": "witness"}})
    assert [tracks.number for tracks in results if 2 in tracks.ids] == list(range(11, 29))
    assert events_of(results) == [
        (1, "started", 1),
        (11, "started", 2),
        (29, "lost", 2),
        (39, "ended", 1),
        (39, "ended", 2),
    ]
    for tracks in results[10:25]:
        (row,) = np.flatnonzero(tracks.ids == 2)
        np.testing.assert_allclose(tracks.boxes[row], box(zigzag(tracks.number)), atol=3)
    assert [(number, ids) for number, ids, _ in seen[:-1]] == [(one.number, one.ids.tolist()) for one in results]
    assert [(number, *event) for number, _, events in seen for event in events] == events_of(results)


def test_fields_and_detections_belong_to_the_rows_that_were_added():
    results = tracked([picture((200, 100), *[(20 + number, 30)] * (number > 10)) for number in range(1, 20)])
    unconfirmed, before = results[12], results[10]
    assert unconfirmed.ids.tolist() == before.ids.tolist() == [1, 2]
    assert unconfirmed.fields["left"].tolist() == unconfirmed.detected_boxes[:, 0].tolist() == [200, 33]
    assert before.detection_indices.tolist() == [-1, -1]
    assert before.fields["left"][0] == 200 and before.fields["left"][1] in (33, 39)


def test_one_missed_detection_leaves_no_gap():
    results = tracked([picture((20 + 2 * number, 50)) for number in range(25)], detector=Forgetful)
    assert [tracks.ids.tolist() for tracks in results] == [[1]] * 25
    assert events_of(results) == [(1, "started", 1), (25, "ended", 1)]


def test_neither_scene_reaches_across_a_cut():
    other = picture((200, 90), ground=speckles(9, *SIZE, low=170, high=250))
    results = tracked([picture((50, 50))] * 11 + [other] * 14, detect_every=1)
    assert [tracks.ids.tolist() for tracks in results] == [[1]] * 11 + [[2]] * 14


def test_boxes_that_are_fractions_stay_fractions():
    class Fractions(Red):
        def detect(self, frame):
            return red_boxes(frame.image) / [*SIZE, *SIZE, 1]

    images = [picture(zigzag(number)) for number in range(8)]
    for fractions, pixels in zip(
        *(tracked(images, None, one, detect_every=1) for one in (Fractions, Red)), strict=True
    ):
        np.testing.assert_allclose(fractions.boxes * [*SIZE, *SIZE], pixels.boxes, atol=0.01)


@pytest.mark.parametrize(("most_pixels", "held"), [(look_ahead.MOST_PIXELS, 30), (5 * SIZE[0] * SIZE[1], 5)])
def test_few_frames_are_held_and_a_failure_loses_none(monkeypatch, most_pixels, held):
    monkeypatch.setattr(look_ahead, "MOST_PIXELS", most_pixels)
    read, lags = [], []

    def images():
        for number in range(45):
            read.append(number)
            yield picture(zigzag(number))
        raise OSError("the disk is gone")

    with installed(Red), pytest.raises(OSError, match="disk"):
        for frame, tracks in trackweave.track(images(), "fast", detector="red"):
            np.testing.assert_array_equal(frame.image, picture(zigzag(frame.number - 1)))
            lags += [len(read) - frame.number] * len(tracks)
    assert len(lags) == 45
    assert max(lags) == held + 1


def test_explain_agrees_with_a_real_run(tmp_path):
    for number in range(1, 15):
        cv2.imwrite(str(tmp_path / f"{number:03}.png"), picture(zigzag(number)))
    x1, y1, x2, y2 = tracked(tmp_path, {"schedule.look_ahead": 0}, detect_every=1)[9].boxes[0]
    with installed(Red):
        text = str(trackweave.explain(tmp_path, "fast", {"detector": "red"}, frame=10, id=1))
    assert f"Followed through the pixels to ({x1:.0f}, {y1:.0f}, {x2:.0f}, {y2:.0f})" in text


def test_a_line_is_crossed_in_the_frame_in_which_the_final_rows_cross_it():
    images, line = [picture((20 + 4 * number, 50)) for number in range(30)], {"door": [[84, 0], [84, 180]]}
    crossings = [
        [event for event in events_of(results) if event[1] == "crossed"]
        for results in (tracked(images, lines=line), tracked(images, {"schedule": "none"}, lines=line, detect_every=1))
    ]
    assert crossings[0] == crossings[1] != []


def test_detect_every_looks_ahead_in_a_recording_but_not_in_the_callers_frames(tmp_path):
    images = [picture(zigzag(number)) for number in range(14)]
    for number, image in enumerate(images):
        cv2.imwrite(str(tmp_path / f"{number:03}.png"), image)

    def boxes(source, overrides=None):
        with installed(Forgetful):
            run = trackweave.track(source, "default", overrides, detector="forgetful", detect_every=6)
            return [tracks.boxes.tolist() for _, tracks in run]

    online = boxes(tmp_path, {"schedule.look_ahead": 0})
    assert boxes(images) == online
    assert online[11] and not boxes(tmp_path)[11]  # the next detection shows that it has gone
