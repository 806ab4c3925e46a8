import threading
import time
from contextlib import closing

import numpy as np
import pytest

import trackweave
from tests.io.servers import PASSWORD, HttpCamera, RtspCamera, image_number, rtsp_server
from tests.running.detectors import Pixels, command, installed
from tests.running.moving import Red, picture, red_boxes, zigzag
from trackweave.io.boxes import read_boxes
from trackweave.io.sidecar import read_sidecar
from trackweave.running import late_detections, live

# Long enough for the slowest test machine. These boxes have nothing to do with the pixels.
KEEP_IDS = {"detector": "pixels", "lifecycle.keep_lost": "30s", "follower": "none"}


def test_a_slow_consumer_keeps_its_ids_across_a_break(tmp_path):
    with rtsp_server(tmp_path) as url, installed(Pixels), pytest.warns(trackweave.TrackweaveWarning) as caught:
        camera = RtspCamera(f"{url}/door")
        with camera:
            tracked = trackweave.track(camera.url, "bytetrack", KEEP_IDS)
            frame, before = next(pair for pair in tracked if len(pair[1]))
            time.sleep(2 * live.SLACK)
            later, _ = next(tracked)
        last_sent = camera.sent
        time.sleep(0.5)
        with camera, closing(tracked):
            after = next(tracks for frame, tracks in tracked if image_number(frame.image) > last_sent)
    assert later.number > frame.number + 1
    assert before.ids.tolist() == after.ids.tolist() == [1, 2]
    assert PASSWORD not in str([warning.message for warning in caught])


def test_streams_share_one_detector_and_outlive_each_other():
    with HttpCamera() as door, HttpCamera() as yard, installed(Pixels) as calls:
        tracked = trackweave.track([f"{door.url}/door", f"{yard.url}/yard"], "bytetrack", KEEP_IDS, patience=0.1)
        ids = {}
        for frame, tracks in tracked:
            ids[frame.sequence[-4:]] = tracks.ids.tolist()
            if list(ids.values()) == [[1, 2]] * 2:
                break
        door.broken = True
        with pytest.warns(trackweave.TrackweaveWarning) as caught:
            next(frame for frame, _ in tracked if any("others" in str(warning.message) for warning in caught))
            assert next(tracked)[0].sequence.endswith("yard")
            yard.broken = True
            with pytest.raises(trackweave.InputError, match="gave up"):
                list(tracked)
    assert ids == {"door": [1, 2], "yard": [1, 2]}
    assert calls == ["load"]


def test_no_result_of_a_stream_holds_its_password(tmp_path, capfd):
    with HttpCamera() as camera, installed(Pixels):
        urls = [f"{camera.url}/live?channel={channel}&token={PASSWORD}" for channel in (1, 2)]
        options = "--detector=pixels", "--max-frames=20", "--set=follower=none", "-rbytetrack"
        assert command("track", *urls, *options, "-o", tmp_path, "--video", tmp_path) == 0
    results = sorted(tmp_path.glob("*.txt"))
    assert [set(read_boxes(path).ids) for path in results] == [{1, 2}] * 2
    assert read_sidecar(results[0])["complete"]
    assert PASSWORD not in "".join(capfd.readouterr())
    assert not [path for path in tmp_path.iterdir() if PASSWORD.encode() in path.name.encode() + path.read_bytes()]


@pytest.mark.parametrize(("recipe", "most_pictures"), [("bytetrack", 48), ("fast", 6)])
def test_every_frame_gets_rows_where_the_objects_are_now_however_slow_the_detector(monkeypatch, recipe, most_pictures):
    monkeypatch.setattr(live, "SLACK", 60)  # for the slowest test machine
    monkeypatch.setattr(late_detections, "MOST_PICTURES", most_pictures)
    turn = threading.Semaphore(0)

    class Slow(Red):
        def detect(self, frame):
            turn.acquire(timeout=30)
            return super().detect(frame)

    numbers, errors, detected = [], [], 0
    with HttpCamera(lambda number: picture(zigzag(number))) as camera, installed(Slow):
        for frame, tracks in trackweave.track(camera.url, recipe, detector="slow"):
            numbers.append(frame.number)
            if len(numbers) % 11 == 0:
                turn.release()  # so each answer is 11 frames late
            if errors or len(tracks):
                assert tracks.ids.tolist() == [1]
                errors.append(np.abs(tracks.boxes - red_boxes(frame.image)[:, :4]).max())
                detected += tracks.detection_indices[0] >= 0
            if detected == 3:
                break
        turn.release(5)
    assert set(np.diff(numbers)) == {1}
    assert max(errors) < 6


@pytest.mark.parametrize(
    ("raised", "seen", "text"),
    [(ValueError, trackweave.PluginError, "broken.*no luck"), (KeyboardInterrupt, KeyboardInterrupt, "no luck")],
)
def test_a_detector_that_fails_beside_the_tracker_stops_the_run(raised, seen, text):
    class Broken(Red):
        def detect(self, frame):
            raise raised("no luck")

    with HttpCamera() as camera, installed(Broken), pytest.raises(seen, match=text):
        list(trackweave.track(camera.url, detector="broken"))


def test_the_frames_that_wait_for_the_detector_go_through_it_together():
    class Patient(Red):
        def detect_batch(self, images):
            self.calls.append(len(images))
            both_seen.wait(30)
            return [red_boxes(image) for image in images]

    both_seen, seen = threading.Event(), []
    with HttpCamera() as camera, installed(Patient) as calls:
        for frame, _ in trackweave.track([f"{camera.url}/door", f"{camera.url}/yard"], detector="patient"):
            seen.append(frame.sequence)
            if sum(seen.count(name) > 1 for name in set(seen)) == 2:
                both_seen.set()
            if len(calls) > 1:
                break
    assert calls[1] == 2
