import time
from contextlib import closing

import pytest

import trackweave
from tests.io.servers import PASSWORD, HttpCamera, RtspCamera, image_number, rtsp_server
from tests.running.detectors import Pixels, command, installed
from trackweave.io.boxes import read_boxes
from trackweave.io.sidecar import read_sidecar

KEEP_IDS = {"detector": "pixels", "lifecycle.keep_lost": "30s"}  # long enough for the slowest test machine


def test_a_slow_consumer_keeps_its_ids_across_a_break(tmp_path):
    with rtsp_server(tmp_path) as url, installed(Pixels), pytest.warns(trackweave.TrackweaveWarning) as caught:
        camera = RtspCamera(f"{url}/door")
        with camera:
            tracked = trackweave.track(camera.url, "bytetrack", KEEP_IDS)
            for _ in range(5):
                frame, before = next(tracked)
                time.sleep(0.1)
        last_sent = camera.sent
        time.sleep(0.5)
        with camera, closing(tracked):
            after = next(tracks for frame, tracks in tracked if image_number(frame.image) > last_sent)
    assert frame.number > 5
    assert before.ids.tolist() == after.ids.tolist() == [1, 2]
    assert PASSWORD not in str([warning.message for warning in caught])


def test_streams_share_one_detector_and_outlive_each_other():
    with HttpCamera() as door, HttpCamera() as yard, installed(Pixels) as calls:
        tracked = trackweave.track([f"{door.url}/door", f"{yard.url}/yard"], "bytetrack", KEEP_IDS, patience=0.1)
        ids = {}
        for frame, tracks in tracked:
            ids[frame.sequence[-4:]] = tracks.ids.tolist()
            if len(ids) == 2:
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
        options = "--detector=pixels", "--max-frames=4", "--set=lifecycle.keep_lost=30s"
        assert command("track", *urls, *options, "-o", tmp_path, "--video", tmp_path) == 0
    results = sorted(tmp_path.glob("*.txt"))
    assert [len(read_boxes(path)) for path in results] == [8, 8]
    assert read_sidecar(results[0])["complete"]
    assert PASSWORD not in "".join(capfd.readouterr())
    assert not [path for path in tmp_path.iterdir() if PASSWORD.encode() in path.name.encode() + path.read_bytes()]
