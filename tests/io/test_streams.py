import itertools
import threading
import time
import traceback
from contextlib import closing

import av
import cv2
import numpy as np
import pytest

from tests.io.footage import write_video
from tests.io.servers import (
    PASSWORD,
    HttpCamera,
    RtspCamera,
    image_number,
    numbered_image,
    one_client_server,
    rtsp_server,
    wait_until,
)
from trackweave.core.errors import InputError, TrackweaveWarning
from trackweave.io import streams
from trackweave.io.sources import open_source


@pytest.fixture(scope="module")
def rtsp(tmp_path_factory):
    with rtsp_server(tmp_path_factory.mktemp("mediamtx")) as url:
        yield url


@pytest.fixture
def http():
    with HttpCamera() as camera:
        yield camera


@pytest.fixture(params=["rtsp", "http"])
def camera(request):
    server = request.getfixturevalue(request.param)
    if request.param == "http":
        yield server
    else:
        with RtspCamera(f"{server}/live") as publisher:
            yield publisher


def test_a_slow_reader_gets_the_newest_frame_and_not_the_next(camera):
    (sequence,) = open_source(camera.url)
    assert (sequence.live, sequence.size) == (True, (192, 64))
    assert PASSWORD not in repr(sequence)
    with closing(sequence.frames()) as frames:
        first = next(frames)
        wait_until(lambda: camera.sent >= image_number(first.image) + 30)
        second = next(frames)
    assert image_number(second.image) > image_number(first.image) + 15
    assert second.number > first.number + 15
    assert second.timestamp > first.timestamp + 0.5


def test_a_decoder_slower_than_the_stream_skips_to_key_frames(rtsp, monkeypatch):
    def slowly(decoder, packet, decoded=streams.decoded):
        time.sleep(0.15)
        return decoded(decoder, packet)

    monkeypatch.setattr(streams, "decoded", slowly)
    with RtspCamera(f"{rtsp}/heavy") as camera:
        stream = streams.Stream("heavy", 30, (192, 64), None, camera.url)
        with closing(stream.connect()) as connection:
            numbers = [image_number(pixels()) for _, pixels in itertools.islice(connection, 8)]
    assert numbers[-1] - numbers[0] >= 12


def test_a_break_counts_as_time_gone_by(rtsp):
    camera = RtspCamera(f"{rtsp}/breaks")
    with pytest.warns(TrackweaveWarning, match="reconnecting") as caught:
        with camera:
            frames = open_source(camera.url)[0].frames()
            before = next(frames)
        last_sent = camera.sent
        time.sleep(0.5)
        with camera, closing(frames):
            after = next(frame for frame in frames if image_number(frame.image) > last_sent)
    assert after.timestamp - before.timestamp >= 0.45
    assert PASSWORD not in str(caught[0].message)


def test_patience_runs_out_without_showing_the_password(http):
    frames = open_source(http.url, patience=0.2)[0].frames()
    next(frames)
    http.broken = True
    with pytest.raises(InputError, match="gave up") as caught, pytest.warns(TrackweaveWarning):
        list(frames)
    assert PASSWORD not in "".join(traceback.format_exception(caught.value))


def test_a_wrong_password_is_refused_and_not_shown(camera, capfd):
    url = camera.url.replace(PASSWORD, "swordfish")
    with pytest.raises(InputError, match="401") as caught:
        open_source(url)
    assert caught.value.__context__ is None
    assert "swordfish" not in str(caught.value) + "".join(capfd.readouterr())


def test_a_video_file_behind_a_url_loses_no_frame(http, tmp_path):
    http.clip = write_video(tmp_path / "clip.mp4", movflags="faststart").read_bytes()
    (sequence,) = open_source(f"{http.url}/clip.mp4")
    assert not sequence.live
    assert [frame.number for frame in sequence.frames()] == list(range(1, 13))


def send_transport_stream(client):
    with av.open(client.makefile("wb", 0), "w", "mpegts") as container:
        stream = container.add_stream("libx264", 30, {"tune": "zerolatency", "g": "5"})
        stream.codec_context.height, stream.codec_context.width, _ = numbered_image(0).shape
        for number in itertools.count(1):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(numbered_image(number), "bgr24")))
            time.sleep(0.005)


def test_a_source_that_accepts_one_client_is_read():
    with one_client_server(send_transport_stream) as url:
        (sequence,) = open_source(url, patience=0)
        with closing(sequence.frames()) as frames:
            numbers = [image_number(frame.image) for frame in itertools.islice(frames, 10)]
    assert len(numbers) == 10 and (np.diff(numbers) > 0).all()


def test_a_stream_that_is_never_read_is_hung_up():
    with one_client_server(send_transport_stream) as url:
        assert open_source(url)[0].live


def test_a_recording_that_is_sent_once_loses_no_frame(tmp_path):
    clip = write_video(tmp_path / "clip.mkv").read_bytes()
    with one_client_server(lambda client: client.sendall(clip)) as url:
        (sequence,) = open_source(url)
        assert [frame.timestamp for frame in sequence.frames()] == [index / 30 for index in range(12)]


def test_a_reader_that_starts_late_gets_no_stale_frame(camera):
    (sequence,) = open_source(camera.url)
    opened = camera.sent
    wait_until(lambda: camera.sent >= opened + 30)
    with closing(sequence.footage.connect()) as connection:
        assert image_number(next(connection)[1]()) > opened + 15


class Webcam:
    """Stands in for `cv2.VideoCapture`, with a camera at number 0 alone."""

    def __init__(self, index):
        self.present = index == 0

    def read(self):
        time.sleep(0.005)
        return (True, numbered_image(5)) if self.present else (False, None)

    def get(self, _):
        return 15.0

    def release(self):
        self.present = False


def test_a_camera_is_opened_by_number_and_let_go(monkeypatch):
    monkeypatch.setattr(cv2, "VideoCapture", Webcam)
    (sequence,) = open_source("0")
    assert (sequence.name, sequence.fps, sequence.size, sequence.live) == ("camera-0", 15, (192, 64), True)
    with closing(sequence.frames()) as frames:
        assert np.array_equal(next(frames).image, numbered_image(5))
    wait_until(lambda: all("camera 0" not in thread.name for thread in threading.enumerate()))
    with pytest.raises(InputError, match="camera 1"):
        open_source(1)
