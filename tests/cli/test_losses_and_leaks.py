"""No command costs its user labels, or shows a password."""

import traceback
from pathlib import Path

import pytest

import trackweave
from tests.running.detectors import command
from trackweave.evaluation.truth import load_truth
from trackweave.io.boxes import read_boxes
from trackweave.io.warps import read_warps
from trackweave.testing.scenes import make_scene

# No command opens it: it is given where a file belongs.
ADDRESS = "rtsp://user:top/hunter2@127.0.0.1/live.txt"


@pytest.fixture(autouse=True)
def two_sequences(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "ab":
        make_scene(frames=4).write(Path("set", name), None)


@pytest.mark.parametrize(
    "start", ["track set/a/det/det.txt --format mot -o", "compare set/a -o", "tune set/a --hold-out none -o"]
)
@pytest.mark.parametrize("name", ["set/b/gt/gt.txt", "set/b/seqinfo.ini", "link.txt", "copy.txt", "labels.json"])
def test_no_output_replaces_labels(capfd, start, name):
    Path("link.txt").symlink_to("set/b/gt/gt.txt")
    Path("copy.txt").write_text(Path("link.txt").read_text())
    Path("labels.json").write_text('{"images": [{"id": 1}], "annotations": [{"image_id": 1, "bbox": [1, 1, 5, 5]}]}')
    before = Path(name).read_text()
    assert command(*start.split(), name) == 1
    assert "would overwrite labels" in capfd.readouterr().err
    assert Path(name).read_text() == before


def test_an_earlier_result_is_replaced_whatever_its_scores():
    for _ in range(2):
        assert command("track", "set/a/gt/gt.txt", "-r", "sort", "-o", "out.txt") == 0
        assert command("compare", "set/a", "-r", "sort", "-o", "out.csv") == 0


def test_a_name_like_a_files_never_becomes_a_folder(capfd):
    assert command("track", "set", "-o", "all.txt") == 1
    assert "2 sequences need a file each" in capfd.readouterr().err
    Path("set/b").rename("b")
    assert command("track", "set", "-o", "all.txt") == 0
    assert read_boxes("all.txt").last_frame == 4


@pytest.mark.parametrize(
    "arguments",
    [
        "eval {} set",
        "eval set {}",
        "eval set set {}",
        "eval set set --protocol {}",
        "track set/a --detections={}",
        "track set/a -r {}",
        "track set/a -o {}",
        "track set/a --video {}/",
        "track set/a --fps {}",
        "compare set --truth {}",
        "compare set --detections {}",
        "compare set --report {}",
        "tune set --detections {}",
        "tune set -o {}",
        "check default set/a --detections {}",
        "explain set/a --frame 1 --id 1 --detections {}",
        "demo set/a -o {}",
        "recipes {}",
        "{}",
    ],
)
def test_no_command_shows_a_password(tmp_path, capfd, arguments):
    assert command(*arguments.format(ADDRESS).split()) != 0
    assert "hunter2" not in "".join(capfd.readouterr())
    assert [path.name for path in tmp_path.iterdir()] == ["set"]


@pytest.mark.parametrize(
    "call",
    [
        read_boxes,
        read_warps,
        load_truth,
        trackweave.Tracker,
        trackweave.Tracker.load,
        lambda address: trackweave.Tracker().save(address),
        lambda address: trackweave.Tracker({"extends": address}),
        lambda address: trackweave.Tracker("sort", {"motion": address}),
        lambda address: list(trackweave.track("set/a", address)),
        lambda address: list(trackweave.track("set/a", detections=address)),
        lambda address: trackweave.compare("set", truth=address),
        lambda address: trackweave.tune("set", output=address),
    ],
)
def test_no_call_shows_a_password(call):
    with pytest.raises(trackweave.TrackweaveError) as caught:
        call(ADDRESS)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_a_variant_is_named_without_its_password():
    (row,) = trackweave.compare("set", "sort", {"detector.model": [ADDRESS]}).rows
    assert row.name.startswith("sort detector.model=rtsp://") and "hunter2" not in row.name
