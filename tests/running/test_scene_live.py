"""`track` on the streams of a scene."""

from contextlib import closing

import numpy as np
import pytest

import trackweave
from tests.io.servers import PASSWORD, HttpCamera, RtspCamera, rtsp_server
from tests.running.detectors import Pixels, command, installed
from trackweave.io.cameras import write_homography
from trackweave.io.frames import SourceFrame
from trackweave.io.sidecar import read_sidecar
from trackweave.running.moments import ArrivalClock, CameraFrame, _sorted_within

STILL = {"detector": "pixels", "follower": "none"}


@pytest.fixture
def homographies(tmp_path):
    for name in ("door", "yard"):
        write_homography(tmp_path / "homographies" / f"{name}.homography.txt", np.eye(3))
    return tmp_path / "homographies"


def test_a_stream_drops_out_and_returns_to_the_ids_that_the_other_kept(tmp_path, homographies):
    def next_ids(camera):
        return next(sorted(tracks.ids) for frame, tracks in tracked if frame.sequence == camera and len(tracks) == 2)

    with rtsp_server(tmp_path) as url, installed(Pixels) as calls, pytest.warns(trackweave.TrackweaveWarning):
        door = RtspCamera(f"{url}/door")
        with RtspCamera(f"{url}/yard") as yard:
            with door:
                sources = {"door": door.url, "yard": yard.url}
                tracked = trackweave.track(sources, "multi-camera", STILL, homographies=homographies)
                before = next_ids("door")
            while {next(tracked)[0].sequence for _ in range(45)} != {"yard"}:
                pass
            with door, closing(tracked):
                assert next_ids("yard") == next_ids("door") == before
    assert calls == ["load"]


def test_streams_into_files(tmp_path, homographies, capfd):
    with HttpCamera() as camera, installed(Pixels):
        sources = [f"{name}={camera.url}/{name}" for name in ("door", "yard")]
        options = "-rmulti-camera", "--detector=pixels", "--set=follower=none", "--max-frames=20", "--offset=yard=-0.2"
        out = tmp_path / "out"
        assert command("track", *sources, *options, "--homographies", homographies, "-o", out, "--video", out) == 0
    door, yard = (np.loadtxt(out / f"{name}.txt", delimiter=",") for name in ("door", "yard"))
    assert len(set(door[:, 0])) >= 18 and len(set(yard[:, 0])) >= 18 and set(door[:, 1]) == set(yard[:, 1])
    assert np.allclose(sorted(door[-2:, 10:].tolist()), [[11, 40], [40, 40]], atol=1)
    assert "door=http://***@127.0.0.1" in read_sidecar(out / "scene.mp4")["command"]
    assert PASSWORD not in "".join(capfd.readouterr())
    assert not [path for path in out.iterdir() if PASSWORD.encode() in path.read_bytes()]


def test_streams_without_homographies_say_what_they_lack():
    with HttpCamera() as camera, installed(Pixels), pytest.warns(trackweave.TrackweaveWarning, match="align"):
        trackweave.track([f"{camera.url}/door", f"{camera.url}/yard"], "multi-camera", STILL).close()


@pytest.mark.parametrize("drift", [-1e-3, 0, 1e-3])
def test_a_streams_time_follows_a_drifting_clock_and_not_the_networks_jitter(drift):
    clock, true = ArrivalClock(start=1000), np.arange(0, 3600, 0.2)
    arrivals = 1000 + true + np.random.default_rng(0).exponential(0.05, len(true))
    frames = (SourceFrame(0, time * (1 + drift), wall_time=at) for time, at in zip(true, arrivals, strict=True))
    assert np.abs([clock.time_of(frame) for frame in frames] - true)[50:].max() < 0.03


def test_a_late_cameras_frames_are_put_in_order_and_none_is_lost_on_ctrl_c():
    def arriving():
        for time in range(10):
            yield from (CameraFrame(time, None, None), CameraFrame(time - 2.5, None, None))
        raise KeyboardInterrupt

    times = []
    with pytest.raises(KeyboardInterrupt):
        for one in _sorted_within(arriving(), 3):
            times += [one.time]
    assert len(times) == 20 and times == sorted(times)
