import signal
from typing import ClassVar

import pytest

from tests.running.detectors import Pixels, Shift, command, installed
from trackweave.io.boxes import read_boxes
from trackweave.io.results import open_writer
from trackweave.io.sidecar import read_sidecar
from trackweave.io.video import Video
from trackweave.testing.scenes import make_scene


class Mishap(Pixels):
    """Lets something happen on frame 10."""

    happen: ClassVar

    def detect(self, frame):
        if frame.number == 10:
            Mishap.happen()
        return super().detect(frame)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return make_scene("pans", frames=150, size=(160, 90)).write_video(tmp_path_factory.mktemp("data") / "clip.mp4")


@pytest.fixture
def track(clip, tmp_path, monkeypatch):
    def run(happen, *arguments):
        Mishap.happen = happen
        with installed(Mishap):
            return command("track", clip, "-r", "sort", "--detector", "mishap", *arguments)

    monkeypatch.chdir(tmp_path)
    return run


@pytest.fixture
def fill_disk():
    """Make every write past a size fail, as on a full disk."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    yield lambda size: resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.filterwarnings("error::trackweave.TrackweaveWarning")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_the_results_so_far(track, tmp_path, capfd, number):
    assert track(lambda: signal.raise_signal(number), "-o", "a.txt", "--video", "a.mp4") == 128 + number
    assert "incomplete" in capfd.readouterr().err
    assert read_boxes("a.txt").last_frame == len(list(Video.open(tmp_path / "a.mp4").frames())) == 9
    assert read_sidecar(tmp_path / "a.txt")["complete"] is False


def test_a_signal_leaves_the_post_processed_tracks_so_far(track):
    with installed(Shift):
        assert track(lambda: signal.raise_signal(signal.SIGINT), "--set", "postprocess=shift", "-o", "a.txt") == 130
    result = read_boxes("a.txt")
    assert (result.last_frame, result.boxes[0, 0]) == (9, 2 + 7)


def test_a_failed_run_never_replaces_a_good_result(track, tmp_path):
    assert track(lambda: None, "-o", "a.txt", "--video", "a.mp4") == 0
    good = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert track(lambda: 1 / 0, "-o", "a.txt", "--video", "a.mp4") == 1
    assert {path: path.read_bytes() for path in good} == good
    assert read_boxes("a.partial.txt").last_frame == 9
    assert read_sidecar(tmp_path / "a.partial.txt")["complete"] is False


def test_a_failure_in_one_sequence_replaces_no_result_of_another(tmp_path):
    for name in "ab":
        make_scene(frames=5).write(tmp_path / "set" / name)
    assert command("track", tmp_path / "set", "-o", tmp_path / "out") == 0
    good = (tmp_path / "out" / "a.txt").read_bytes()
    (tmp_path / "set" / "b" / "det" / "det.txt").write_text("1,-1,5,5,9,9,95.3\n")
    assert command("track", tmp_path / "set", "-r", "sort", "-o", tmp_path / "out") == 1
    assert (tmp_path / "out" / "a.txt").read_bytes() == good
    assert sorted(path.name for path in (tmp_path / "out").glob("*.txt")) == ["a.partial.txt", "a.txt", "b.txt"]


def test_a_full_disk_leaves_whole_lines(track, tmp_path, fill_disk):
    assert track(lambda: fill_disk(5000), "-o", "a.txt") == 1
    assert (tmp_path / "a.txt").read_text().endswith(",-1\n")
    assert 9 < read_boxes("a.txt").last_frame < 150
    assert read_sidecar(tmp_path / "a.txt")["complete"] is False


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.jsonl"])
def test_a_full_disk_in_a_large_write_leaves_whole_lines(tmp_path, fill_disk, name):
    boxes = [f"{frame},-1,{20 * n},10,15,30,0.9\n" for frame in range(1, 6) for n in range(2000)]
    (tmp_path / "boxes.txt").write_text("".join(boxes))
    assert command("track", tmp_path / "boxes.txt", "-r", "sort", "-o", tmp_path / f"whole-{name}") == 0
    fill_disk(30_001)
    assert command("track", tmp_path / "boxes.txt", "-r", "sort", "-o", tmp_path / name) == 1
    with pytest.raises(OSError), open_writer(tmp_path / f"api-{name}") as writer:
        writer.write(1, [[1, 2, 3, 4, n, 0.9, 0, n] for n in range(5000)])
    for path in tmp_path / name, tmp_path / f"api-{name}":
        assert path.read_text().endswith("\n") and path.stat().st_size > 29_000
    assert (tmp_path / f"whole-{name}").read_text().startswith((tmp_path / name).read_text())


@pytest.mark.filterwarnings("ignore:.*cut short")
@pytest.mark.parametrize("missing", [100, 20_000], ids=["in the index", "in the pictures"])
def test_a_full_disk_leaves_a_video_that_plays(track, tmp_path, fill_disk, missing):
    assert track(lambda: None, "--video", "whole.mp4") == 0
    assert track(lambda: fill_disk((tmp_path / "whole.mp4").stat().st_size - missing), "--video", "a.mp4") == 1
    assert len(list(Video.open(tmp_path / "a.mp4").frames())) >= 30
