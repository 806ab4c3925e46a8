import pickle
import shutil

import pytest
from PIL import Image

from tests.io.footage import write_video
from trackweave.core.errors import InputError, TrackweaveWarning
from trackweave.io.secrets import redact
from trackweave.io.sources import open_source
from trackweave.testing.scenes import make_scene

SCENE = make_scene(frames=5, size=(96, 54), fps=10)


@pytest.mark.parametrize("pixels", [None, "video", "images"])
def test_a_sequence_folder_gives_its_facts_and_files(tmp_path, pixels):
    folder = SCENE.write(tmp_path / "tank", pixels)
    (sequence,) = pickle.loads(pickle.dumps(open_source(folder)))
    assert (sequence.name, sequence.fps, sequence.length, sequence.size) == ("tank", 10, 5, (96, 54))
    assert (sequence.detections, sequence.truth) == (folder / "det/det.txt", folder / "gt/gt.txt")
    assert [frame.timestamp for frame in sequence.frames()] == [0, 0.1, 0.2, 0.3, 0.4]
    assert [frame.image is None for frame in sequence.frames()] == [pixels is None] * 5
    assert all(frame.image is None for frame in sequence.frames(pixels=False))


def test_folders_of_sequences_and_of_videos_are_in_natural_order(tmp_path):
    for name in ("cam10", "cam2"):
        SCENE.write(tmp_path / "set" / name)
        write_video(tmp_path / "set" / name / f"{name}.mp4").rename(tmp_path / f"{name}.MP4")
    (tmp_path / "set" / "notes").mkdir()
    assert [sequence.name for sequence in open_source(tmp_path / "set")] == ["cam2", "cam10"]
    (tmp_path / "thumbnail.jpg").touch()
    assert [sequence.name for sequence in open_source(tmp_path)] == ["cam2", "cam10"]


def test_no_video_of_a_folder_is_passed_over(tmp_path):
    for name in "a.flv", "b.M2TS", "c.3gp":
        write_video(tmp_path / "new.mp4").rename(tmp_path / name)
    SCENE.write(tmp_path / "tank")
    assert [sequence.name for sequence in open_source(tmp_path)] == ["tank", "a", "b", "c"]
    write_video(tmp_path / "tank.mp4")
    with pytest.warns(TrackweaveWarning, match=r"left out tank\.mp4"):
        assert len(open_source(tmp_path)) == 4


@pytest.mark.parametrize(("count", "left_out", "source"), [(2, "2 images", "clip.mp4"), (5, "clip.mp4", "")])
def test_images_beside_a_video_are_snapshots_unless_they_are_all_its_frames(tmp_path, count, left_out, source):
    write_video(tmp_path / "clip.mp4", range(5))
    for number in range(count):
        Image.new("RGB", (64, 48)).save(tmp_path / f"{number}.png")
    with pytest.warns(TrackweaveWarning, match=f"left out {left_out}"):
        assert [sequence.origin for sequence in open_source(tmp_path)] == [str(tmp_path / source)]


def test_a_folder_of_text_is_a_sequence_for_each_file_unless_it_is_yolo(tmp_path):
    for name in ("a_1.txt", "a_2.txt"):
        (tmp_path / name).write_text("1,-1,5,5,9,9,0.9\n")
    assert [sequence.detections.name for sequence in open_source(tmp_path)] == ["a_1.txt", "a_2.txt"]
    (tmp_path / "a_1.txt").write_text("0 0.5 0.5 0.1 0.2 0.9\n")
    assert [sequence.detections for sequence in open_source(tmp_path)] == [tmp_path]


def test_a_given_rate_overrules_the_source(tmp_path):
    (sequence,) = open_source(write_video(tmp_path / "lapse.mp4", [0, 1, 5]), fps=2)
    assert [frame.timestamp for frame in sequence.frames()] == [0, 0.5, 1]
    with pytest.raises(InputError, match="frame rate"):
        open_source(tmp_path / "lapse.mp4", fps=0)


def test_seqinfo_may_be_saved_as_windows_does(tmp_path):
    (tmp_path / "seqinfo.ini").write_bytes(b"\xef\xbb\xbf[sequence]\r\n\r\nFRAMERATE = 12.5 ; fps\r\nseqlength=3\r\n")
    (sequence,) = open_source(tmp_path)
    assert (sequence.fps, sequence.length, sequence.size) == (12.5, 3, None)


@pytest.mark.parametrize("line", ["frameRate=fast", "frameRate=-1", "seqLength=999999999999", "no equals sign"])
def test_a_wrong_seqinfo_is_named(tmp_path, line):
    (tmp_path / "seqinfo.ini").write_text(f"[Sequence]\n{line}\n")
    with pytest.raises(InputError, match=r"seqinfo\.ini"):
        open_source(tmp_path)


def test_the_fingerprint_follows_the_content_and_not_the_place(tmp_path):
    first = SCENE.write(tmp_path / "a", "video")
    second = shutil.copytree(first, tmp_path / "b")
    (a,), (b,) = open_source(first), open_source(second)
    assert a.fingerprint() == b.fingerprint() != a.at_rate(5).fingerprint()
    with b.detections.open("a") as file:
        file.write("5,-1,1,1,9,9,0.5,-1,-1,-1\n")
    assert a.fingerprint() != b.fingerprint()


def test_absent_and_empty_sources_are_refused(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        open_source(tmp_path / "absent.mp4")
    with pytest.raises(InputError, match="holds no images"):
        open_source(tmp_path)


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("rtsp://camera:554/live", "rtsp://camera:554/live"),
        ("rtsp://admin:secret@camera/live", "rtsp://***@camera/live"),
        ("rtsp://admin:se@c/r#et@camera/live", "rtsp://***@camera/live"),
        ("rtsp://admin:sec=r?et@camera/live", "rtsp://***"),
        ("http://camera/video?user=a&pwd=secret", "http://camera/video?***"),
        ("http://camera/video?pwd=sec@ret", "http://***"),
        ("rtsp://camera/user=admin_password=secret_channel=1", "rtsp://camera/user=***"),
    ],
)
def test_passwords_are_hidden_however_they_are_typed(address, shown):
    assert redact(address) == shown


@pytest.mark.parametrize("start", ["rtps://", "rtsp:/", "rtsp//", ""])
def test_a_mistyped_address_does_not_show_its_password(start):
    with pytest.raises(InputError) as caught:
        open_source(f"{start}admin:secret@127.0.0.1/live")
    assert "secret" not in str(caught.value)
