"""Given boxes reach their own sequence and their own frame, or the run stops."""

import json
from pathlib import Path

import pytest
from PIL import Image

import trackweave
from tests.io.footage import write_video
from tests.running.detectors import command
from trackweave.core.errors import InputError, TrackweaveWarning
from trackweave.io.boxes import read_boxes
from trackweave.running import detecting

LEFT = {"a": 100, "b": 400}


def rows(left, frames=range(1, 6), tail="0.9"):
    return "".join(f"{frame},1,{left},100,50,100,{tail}\n" for frame in frames)


@pytest.fixture(autouse=True)
def two_sequences(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, left in LEFT.items():
        for file, tail in ("det/det.txt", "0.9"), ("gt/gt.txt", "1,1,1"):
            Path("set", name, file).parent.mkdir(parents=True)
            Path("set", name, file).write_text(rows(left, tail=tail))
    Path("one.txt").write_text(rows(100))
    Path("one.csv").write_text("frame,id,x,y,w,h,score\n" + rows(100))
    Path("only.csv").write_text("frame,id,x,y,w,h,video\n" + rows(100, tail="a.mp4"))
    images = [{"id": n, "video_id": 1, "frame_index": n} for n in range(5)]
    boxes = [{"image_id": n, "track_id": 1, "bbox": [100, 100, 50, 100]} for n in range(5)]
    Path("only.json").write_text(
        json.dumps({"videos": [{"id": 1, "name": "a"}], "images": images, "annotations": boxes})
    )


def frames_with_tracks(source, **options):
    return [frame.number for frame, tracks in trackweave.track(source, "sort", **options) if len(tracks)]


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_path_inside_each_sequence_is_its_own_from_anywhere(monkeypatch, jobs):
    monkeypatch.chdir("set/a")
    assert trackweave.compare("..", "sort", detections="det/det.txt", jobs=jobs).rows[0].figures["HOTA"] == 100
    for sources in [".."], [".", "../b"], ["../b"]:
        assert command("track", *sources, "-r", "sort", "--detections", "det/det.txt", "-o", "../../out/") == 0
        assert read_boxes("../../out/b.txt").boxes[0, 0] == 400


@pytest.mark.parametrize(
    "arguments",
    ["track -o out", "track -o out -j2", "compare", "compare -j2", "tune --trials 2", "tune --trials 2 -j2"],
)
def test_one_sequences_boxes_serve_no_other(capfd, arguments):
    assert command(*arguments.split(), "set", "-r", "sort", "--detections", "one.txt") == 1
    assert "cannot be the detections of 2 sequences" in " ".join("".join(capfd.readouterr()).split())
    assert not list(Path().glob("out/*"))


@pytest.mark.parametrize("file", ["one.csv", "set/a/det/det.txt"])
def test_however_the_shared_file_is_given(file):
    for options in {"detections": file}, {"overrides": {"detector.use": "file", "detector.path": file}}:
        with pytest.raises(InputError, match="2 sequences"):
            frames_with_tracks("set", **options)


@pytest.mark.parametrize("file", ["only.csv", "only.json"])
def test_a_files_only_video_serves_no_other(file, capfd):
    assert frames_with_tracks("set/a", detections=file) == frames_with_tracks(file) == [1, 2, 3, 4, 5]
    assert command("eval", "set/a", file) == command("compare", "set/a", "--truth", file) == 0
    for arguments in "track set/b --detections", "track set -o out --detections", "eval set/b", "eval set":
        assert command(*arguments.split(), file) == 1
        assert "not of 'b'" in capfd.readouterr().err
    assert command("compare", "set/b", "--truth", file) == 1
    assert "no sequence 'b'" in capfd.readouterr().err
    assert len(frames_with_tracks("set/b", detections=Path(file).rename(f"b{Path(file).suffix}"))) == 5


def test_all_videos_of_a_file_count_their_frames_alike():
    Path("all.csv").write_text("frame,id,x,y,w,h,video\n" + rows(400, [3, 2], "b") + rows(100, [0, 1], "a"))
    boxes = [{"frame": n, "video": video, "x1": 0, "y1": 0, "x2": 5, "y2": 5} for n, video in enumerate("aabb")]
    Path("all.jsonl").write_text("\n".join(map(json.dumps, boxes)))
    images = [{"id": n, "video_id": video, "frame_id": n} for n, video in enumerate("aabb")]
    boxes = [{"image_id": n, "bbox": [0, 0, 5, 5]} for n in range(4)]
    Path("all.json").write_text(json.dumps({"images": images, "annotations": boxes}))
    for file in "all.csv", "all.jsonl", "all.json":
        assert [read_boxes(file, sequence=name).frames.tolist() for name in "ab"] == [[1, 2], [3, 4]]


def photos(numbers, prefix="f"):
    images = [{"id": n, "file_name": f"{prefix}{n}.jpg"} for n in numbers]
    boxes = [{"image_id": n, "track_id": 1, "bbox": [5, 5, 20, 20]} for n in numbers]
    Path("photos.json").write_text(json.dumps({"images": images, "annotations": boxes}))
    return "photos.json"


def frames_with_boxes(source, detections):
    tracked = trackweave.track(source, "sort", {"lifecycle.confirm_after": 1}, detections=detections)
    return [frame.number for frame, tracks in tracked if len(tracks)]


def test_an_image_that_the_folder_lacks_moves_no_other():
    for folder in "images", "labels":
        Path(folder).mkdir()
    for number in range(2, 8):
        Image.new("RGB", (64, 48)).save(f"images/f{number}.jpg")
        Path(f"labels/f{number + 3}.txt").write_text("0 0.5 0.5 0.2 0.2")
    for detections in photos([5, 6, 7, 8]), "labels":
        with pytest.warns(TrackweaveWarning, match="lacks: f8"):
            assert frames_with_boxes("images", detections) == [4, 5, 6]
    labels = photos([5, 6, 7])
    assert trackweave.compare("images", "bytetrack", truth=labels, detections=labels).rows[0].figures["FP"] == 0
    with pytest.raises(InputError, match="names do not say which"):
        frames_with_boxes("images", photos([4, 5], "other"))


def test_some_frames_of_a_video_go_by_their_numbers(tmp_path):
    video = write_video(tmp_path / "clip.mp4", range(8))
    assert frames_with_boxes(video, photos([4, 5, 6])) == [4, 5, 6]
    with pytest.raises(InputError, match="names do not say which"):
        frames_with_boxes(video, photos([400, 401]))


@pytest.mark.parametrize("step", [1000 / 60, 1000 / 29.97, 40, 100])
def test_milliseconds_are_not_taken_for_frames(step):
    Path("times.txt").write_text(rows(100, [round(step * n) for n in range(20) if n != 7]))
    with pytest.raises(InputError, match=r"times\.txt: the frames 0, .* milliseconds"):
        frames_with_tracks("times.txt", fps=25)
    Path("set/a/seqinfo.ini").write_text("[Sequence]\nseqLength=20\nframeRate=30\n")
    with pytest.raises(InputError, match=r"milliseconds.*has 20 frames"):
        frames_with_tracks("set/a", detections="times.txt")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("step", "options"), [(10, {}), (30, {}), (60, {"fps": 60}), (60, {"first_frame": 1}), (60, {"detect_every": 60})]
)
def test_every_nth_frame_is_not_taken_for_milliseconds(step, options):
    Path("sparse.txt").write_text(rows(100, range(1, 10 * step, step)))
    assert list(trackweave.track("sparse.txt", "sort", **options))[-1][0].number == 9 * step + 1


@pytest.mark.parametrize("options", [{}, {"detections_format": "mot"}])
def test_text_with_any_suffix_is_detections(options):
    assert frames_with_tracks(Path("one.txt").rename("det.dat"), **options) == [1, 2, 3, 4, 5]


def test_a_file_of_several_videos_is_read_once_for_each_job(monkeypatch):
    reads, read = [], detecting.read_videos
    monkeypatch.setattr(detecting, "read_videos", lambda *given, **options: reads.append(1) or read(*given, **options))
    for shift in 0, 7:
        both = "".join(rows(left + shift, tail=f"0.9,{name}") for name, left in LEFT.items())
        Path("both.csv").write_text("frame,id,x,y,w,h,score,video\n" + both)
        (row,) = trackweave.compare("set", "sort", detections="both.csv").rows
        assert {name: one.tracks.boxes[0, 0] - shift for name, one in row.outcomes.items()} == pytest.approx(LEFT)
    assert len(reads) == 2
