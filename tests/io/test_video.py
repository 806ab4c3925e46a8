import sys
import warnings
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.io.footage import marked_image, write_video
from trackweave.core.errors import InputError, TrackweaveError, TrackweaveWarning
from trackweave.io.frames import SourceClock, opencv, sampled_grey
from trackweave.io.video import Video


def timestamps(frames):
    return [frame.timestamp for frame in frames]


def difference(image, expected):
    return np.abs(image.astype(int) - expected).mean()


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi", "10:30 Größe 视频.MOV"])
@pytest.mark.parametrize("rate", [30, Fraction(30000, 1001)])
@pytest.mark.filterwarnings("error::trackweave.TrackweaveWarning")
def test_constant_rate_video_steps_by_exactly_one_frame(tmp_path, name, rate):
    video = Video.open(write_video(tmp_path / name, np.arange(40) / float(rate) + 3, rate=rate))
    assert video.fps == pytest.approx(float(rate), abs=1e-3)
    expected = [index / video.fps for index in range(40)]
    assert timestamps(video.frames()) == timestamps(video.moments()) == expected


def test_jitter_in_the_container_is_removed(tmp_path):
    times = np.arange(60) / 30 + np.random.default_rng(0).uniform(-0.003, 0.003, 60) + 0.003
    video = Video.open(write_video(tmp_path / "jitter.mp4", times))
    assert video.fps == pytest.approx(30, abs=0.2)
    assert timestamps(video.frames()) == [index / video.fps for index in range(60)]


@pytest.mark.parametrize(("name", "b_frames"), [("phone.mp4", "0"), ("screen.mkv", "3")])
def test_variable_rate_keeps_real_times_with_and_without_decoding(tmp_path, name, b_frames):
    times = np.cumsum([0] + [1 / 30] * 20 + [0.5] + [1 / 20] * 10)
    video = Video.open(write_video(tmp_path / name, times, options={"bf": b_frames}))
    assert timestamps(video.frames()) == pytest.approx(times, abs=0.25 / video.fps)
    assert timestamps(video.moments()) == timestamps(video.frames())


@given(st.lists(st.none() | st.floats(-1e5, 1e5), min_size=1))
def test_the_clock_starts_at_zero_and_always_rises(times):
    clock = SourceClock(30)
    stamps = [clock.stamp(time) for time in times]
    assert stamps[0] == 0
    assert (np.diff(stamps) > 0).all()


def test_the_clock_carries_on_when_times_restart():
    clock = SourceClock(10)
    assert [clock.stamp(time) for time in (None, 7.0, 7.1, 0.0, 0.2)] == [0, 0.1, 0.2, 0.3, 0.5]
    clock.resume(2)
    assert clock.stamp(100) == 2.5


@pytest.mark.parametrize("rotation", [90, 180, -90])
def test_the_rotation_tag_is_applied(tmp_path, rotation):
    video = Video.open(write_video(tmp_path / "phone.mp4", rotation=rotation))
    expected = np.rot90(marked_image(), rotation // 90)
    assert video.size == expected.shape[1::-1]
    assert difference(next(video.frames()).image, expected) < 6


@pytest.mark.parametrize(("pixels", "size"), [("yuv444p", (63, 47)), ("yuv420p10le", (64, 48)), ("yuvj420p", (66, 50))])
def test_any_pixel_format_and_size_gives_plain_bgr(tmp_path, pixels, size):
    image = next(Video.open(write_video(tmp_path / "a.mp4", size=size, pixels=pixels)).frames()).image
    assert (image.dtype, image.flags.c_contiguous, image.flags.writeable) == (np.uint8, True, True)
    assert difference(image, marked_image(size=size)) < 6


def test_grey_video_has_three_equal_channels(tmp_path):
    image = next(Video.open(write_video(tmp_path / "a.mkv", codec="ffv1", pixels="gray")).frames()).image
    assert image[-1, -1].tolist() == [40, 40, 40]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_damaged_tail_gives_the_frames_before_it_and_one_warning(tmp_path, name):
    path = write_video(tmp_path / name, np.arange(60) / 30, options={"g": "1"}, movflags="faststart")
    whole = list(Video.open(path).frames())
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.warns(TrackweaveWarning, match="damaged or cut short") as caught:
        frames = list(Video.open(path).frames())
    assert len(caught) == 1
    with pytest.warns(TrackweaveWarning, match="damaged or cut short"):
        assert len(list(Video.open(path).moments())) == pytest.approx(len(frames), abs=1)
    assert 20 < len(frames) < 60
    assert np.array_equal(frames[19].image, whole[19].image)


@pytest.mark.parametrize("content", [b"", b"not a video" * 100])
def test_what_is_no_video_is_refused_by_name(tmp_path, content):
    (tmp_path / "junk.mp4").write_bytes(content)
    with pytest.raises(InputError, match=r"junk\.mp4"):
        Video.open(tmp_path / "junk.mp4")


def test_a_huge_video_is_refused_from_its_header(tmp_path):
    path = tmp_path / "huge.y4m"
    path.write_bytes(b"YUV4MPEG2 W12000 H12000 F30:1 C420\nFRAME\n" + bytes(100))
    with pytest.raises(InputError, match="limit"):
        Video.open(path)


def write_noise(path, codec, frames):
    """Frames of some kilobytes each, with sound between them."""
    random = np.random.default_rng(0)
    with av.open(str(path), "w") as container:
        video, audio = container.add_stream(codec, 30, {"g": "30"}), container.add_stream("mp3", 44100)
        video.codec_context.width, video.codec_context.height = 96, 64
        for frame in frames:
            picture = av.VideoFrame.from_ndarray(random.integers(0, 255, (64, 96, 3), np.uint8), "bgr24")
            sound = av.AudioFrame.from_ndarray(random.uniform(-1, 1, (2, 1470)).astype(np.float32), "fltp", "stereo")
            picture.pts, sound.pts, sound.sample_rate = frame, 1470 * frame, 44100
            container.mux([*video.encode(picture), *audio.encode(sound)])
        container.mux([*video.encode(None), *audio.encode(None)])
    return path


def frames_of_intact(path):
    with warnings.catch_warnings(action="error", category=TrackweaveWarning):
        return list(Video.open(path).frames())


@pytest.mark.parametrize(("name", "codec"), [("a.mkv", "libx264"), ("a.flv", "libx264"), ("a.avi", "mpeg4")])
@pytest.mark.parametrize("size", [5000, 28_000])
def test_a_hole_in_the_middle_is_noticed(tmp_path, name, codec, size):
    path = write_noise(tmp_path / name, codec, range(150))
    assert len(frames_of_intact(path)) == 150
    with path.open("r+b") as file:
        file.seek(path.stat().st_size * 2 // 5)
        file.write(bytes(size))
    for read in (Video.frames, Video.moments):
        with pytest.warns(TrackweaveWarning, match="damaged"):
            assert 100 < len(list(read(Video.open(path)))) < 150


@pytest.mark.parametrize("name", ["a.mkv", "a.flv"])
def test_a_pause_in_the_recording_is_no_hole(tmp_path, name):
    assert len(frames_of_intact(write_noise(tmp_path / name, "libx264", [*range(40), *range(70, 100)]))) == 70


def test_a_transport_stream_whose_time_wraps_is_intact(tmp_path):
    path = write_video(tmp_path / "a.ts", 2**33 / 90_000 - 2 + np.arange(120) / 30)
    assert timestamps(frames_of_intact(path)) == [index / 30 for index in range(120)]


@pytest.mark.parametrize(
    ("reason", "remedy"),
    [("libGL.so.1: cannot open shared object file", "libgl1"), ("numpy.core.multiarray failed to import", "pip")],
)
def test_a_broken_opencv_gets_the_remedy_that_fits(tmp_path, monkeypatch, reason, remedy):
    (tmp_path / "cv2.py").write_text(f"raise ImportError({reason!r})")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cv2", raising=False)
    with pytest.raises(TrackweaveError, match=f"(?i)run: .*{remedy}"):
        opencv()


def test_tags_need_not_be_utf8(tmp_path):
    path = write_video(tmp_path / "a.mkv")
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"Caf\xe9"))
    assert len(list(Video.open(path).frames())) == 12


@pytest.mark.parametrize(("shape", "size"), [((1080, 1920), (800, 450)), ((853, 481), (226, 400)), ((9, 999), (80, 2))])
def test_sampled_grey_equals_the_grey_of_the_sampled_image(shape, size):
    cv2, image = opencv(), np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    sampled = cv2.resize(image, size, interpolation=cv2.INTER_NEAREST_EXACT)
    assert np.array_equal(sampled_grey(image, *size), cv2.cvtColor(sampled, cv2.COLOR_BGR2GRAY))
