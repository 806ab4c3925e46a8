import pickle
import threading

import numpy as np
import pytest

import trackweave
from tests.io.footage import write_video
from tests.io.servers import wait_until
from tests.running.detectors import Batched, Pixels, Shift, command, installed
from trackweave.io import video
from trackweave.io.boxes import read_boxes
from trackweave.io.sources import open_source
from trackweave.running.run import Run
from trackweave.running.settings import Settings
from trackweave.testing.scenes import make_scene

SCENE = make_scene("mixed", frames=45, size=(320, 180), fps=29.97)


@pytest.fixture(scope="module")
def tank(tmp_path_factory):
    return SCENE.write(tmp_path_factory.mktemp("data") / "tank", "video")


def rows_of(tracked):
    return np.vstack([np.insert(np.asarray(tracks), 0, frame.number, axis=1) for frame, tracks in tracked])


@pytest.mark.parametrize("recipe", ["default", "bytetrack", "ocsort"])
def test_update_track_and_the_command_give_the_same_rows(tank, tmp_path, recipe):
    clip, boxes = tank / "video.mp4", tank / "det" / "det.txt"
    table, tracker = read_boxes(boxes), trackweave.Tracker(recipe, fps=29.97)
    frames = open_source(clip)[0].frames()
    by_hand = rows_of((frame, tracker.update(table.detections_at(frame.number), frame.image)) for frame in frames)
    assert len(by_hand) > 100
    assert np.array_equal(rows_of(trackweave.track(tank, recipe)), by_hand)
    assert np.array_equal(rows_of(trackweave.track(clip, recipe, detections=boxes, images=False)), by_hand)

    assert command("track", clip, "-r", recipe, "--detections", boxes, "-o", tmp_path / "a.txt") == 0
    sent = pickle.loads(pickle.dumps((open_source(tank)[0], Settings.of(recipe))))
    for result in (read_boxes(tmp_path / "a.txt"), Run(*sent).all_tracks()):
        assert np.column_stack([result.frames, result.boxes, result.ids]) == pytest.approx(by_hand[:, :6], abs=0.02)


def test_nothing_is_decoded_unless_it_is_needed(tank, monkeypatch):
    assert all(frame.image is not None for frame, _ in trackweave.track(tank, "bytetrack"))
    monkeypatch.setattr(video, "upright_bgr", lambda *_: pytest.fail("a frame was decoded"))
    assert len(list(trackweave.track(tank, "bytetrack", images=False))) == 45


def test_the_gaps_of_variable_rate_video_reach_the_tracker(tmp_path):
    clip = write_video(tmp_path / "a.mkv", [*np.arange(10) / 30, *(5 + np.arange(10) / 30)])
    with installed(Pixels):
        ids = [tracks.ids.tolist() for _, tracks in trackweave.track(clip, "bytetrack", detector="pixels")]
    assert (ids[9], ids[-1]) == ([1, 2], [3, 4])


def test_one_detector_serves_all_files_in_batches_and_gives_the_same_rows(tmp_path):
    for name in ("a.mp4", "b.mp4"):
        write_video(tmp_path / name, np.arange(10) / 30)
    with installed(Batched) as calls, installed(Pixels):
        batched = list(trackweave.track(tmp_path, "bytetrack", detector="batched", classes="Dog"))
        single = rows_of(trackweave.track(tmp_path, "bytetrack", detector="pixels", classes=[1]))
    assert calls == ["load", 4, 4, 2, 4, 4, 2]
    assert [frame.sequence for frame, _ in batched] == ["a"] * 10 + ["b"] * 10
    assert np.array_equal(rows_of(batched), single)
    assert set(single[:, 7]) == {1}


def test_detecting_every_third_frame_still_reports_every_frame(tmp_path):
    with installed(Batched) as calls:
        tracked = list(trackweave.track(write_video(tmp_path / "a.mp4"), detector="batched", detect_every=3))
    assert sum(calls[1:]) == 4
    assert [tracks.detection_indices.tolist() for _, tracks in tracked[3:7]] == [[0, 1], [-1, -1], [-1, -1], [0, 1]]


def test_predicted_rows_come_on_request(tank):
    assert (rows_of(trackweave.track(tank, "bytetrack"))[:, 8] >= 0).all()
    assert (rows_of(trackweave.track(tank, "bytetrack", predicted=True))[:, 8] == -1).any()


def test_a_named_detector_replaces_the_detections_of_the_sequence(tank):
    with installed(Pixels):
        for choice in ({"detector": "pixels"}, {"overrides": {"detector.use": "pixels"}}):
            assert len(rows_of(trackweave.track(tank, "bytetrack", max_frames=5, **choice))) == 10


def test_post_processed_tracks_come_with_their_images(tank):
    with installed(Shift):
        tracked = list(trackweave.track(tank, "bytetrack", {"postprocess": "shift"}))
    assert np.array_equal(tracked[-1][0].image, list(open_source(tank)[0].frames())[-1].image)
    assert rows_of(tracked)[:, 1].sum() == pytest.approx((rows_of(trackweave.track(tank, "bytetrack"))[:, 1] + 7).sum())


def test_leaving_the_loop_stops_its_threads(tank):
    before = set(threading.enumerate())
    with installed(Batched):
        for _ in trackweave.track(tank, detector="batched"):
            break
    wait_until(lambda: set(threading.enumerate()) <= before)


def test_a_failing_batch_names_its_stage(tank, monkeypatch):
    monkeypatch.setattr(Batched, "detect_batch", lambda self, images: [])
    with installed(Batched), pytest.raises(trackweave.PluginError, match=r"'detector'.*frame 1.*4 images gave 0"):
        list(trackweave.track(tank, detector="batched"))


def test_detections_past_the_end_of_the_video_are_pointed_out(tank, tmp_path):
    with pytest.warns(trackweave.TrackweaveWarning, match="goes on to frame 45.*ends at frame 12"):
        list(trackweave.track(write_video(tmp_path / "a.mp4"), "sort", detections=tank / "det" / "det.txt"))


@pytest.mark.parametrize("overrides", [{}, {"postprocess": "shift"}])
def test_a_long_empty_stretch_is_jumped_over_and_changes_no_row(tmp_path, overrides):
    def rows(start, images):
        numbers = [*range(1, 7), *range(start, start + 6)]
        (tmp_path / "det.txt").write_text("".join(f"{number},-1,5,5,40,80,0.9\n" for number in numbers))
        with installed(Shift):
            return rows_of(trackweave.track(tmp_path / "det.txt", "default", overrides, detect_every=2, images=images))

    assert np.array_equal(rows(2500, images=False), rows(2500, images=True))
    assert rows(90_000_000, images=False)[-1, [0, 5]].tolist() == [90_000_005, 2]


def test_a_bad_detection_is_named_by_file_and_frame(tmp_path):
    (tmp_path / "det.txt").write_text("1,-1,5,5,9,9,0.9\n2,-1,5,5,9,9,95.3\n")
    with pytest.raises(trackweave.InputError, match=r"det\.txt, frame 2.*score"):
        list(trackweave.track(tmp_path / "det.txt"))


class InOrder(trackweave.Camera):
    runs_ahead = True

    def estimate(self, frame):
        self.calls.append(frame.number)


def test_a_camera_keeps_its_order_behind_a_detector_that_cannot_run_ahead(tmp_path):
    with installed(Pixels), installed(InOrder) as numbers:
        run = trackweave.track(
            write_video(tmp_path / "a.mp4"), "default", {"camera": "inorder"}, detector="pixels", detect_every=3
        )
        assert [frame.number for frame, _ in run] == numbers
