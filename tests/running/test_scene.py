"""`track` on the files of a scene."""

import json
import shlex
import shutil

import av
import numpy as np
import pandas
import pytest

import trackweave
from tests.evaluation import oracle
from tests.running.detectors import Batched, command, installed
from tests.running.moving import Red, picture
from trackweave.evaluation.across_cameras import score_across_cameras
from trackweave.evaluation.results import load_results
from trackweave.evaluation.truth import load_truth
from trackweave.io.cameras import read_homography, write_homography
from trackweave.io.encoding import VideoWriter
from trackweave.io.sidecar import read_sidecar
from trackweave.running import outputs
from trackweave.testing import make_plaza

LINKED = "-r", "multi-camera", "-q"
CAMERAS = ["camera1", "camera2", "camera3"]


@pytest.fixture(scope="module")
def plaza():
    return make_plaza(3, seconds=20, people=4, fps=[15, 10, 6], offsets=[0, 2, 0])


@pytest.fixture
def scene(plaza, tmp_path, monkeypatch):
    """Without embeddings, so that only the ground can link."""
    monkeypatch.chdir(tmp_path)
    for file in plaza.write("plaza").glob("*/det/*.npy"):
        file.unlink()
    return tmp_path / "plaza"


def idf1(scene, results):
    truth = load_truth(scene)
    return score_across_cameras(truth, load_results(results, truth)).figures()["IDF1"]


def film(folder, name, shift, frames=12):
    """A camera that sees a red object `shift` pixels further right than it is on the ground."""
    folder.mkdir(exist_ok=True)
    with VideoWriter(folder / f"{name}.mp4", 10) as video:
        for index in range(frames):
            video.write(picture((40 + 4 * index + shift, 60)), index / 10)
    write_homography(folder / f"{name}.homography.txt", np.array([[1.0, 0, -shift], [0, 1, 0], [0, 0, 1]]))
    return folder


def test_cameras_of_different_rates_and_clocks_share_ids_and_places(scene, plaza):
    assert command("track", scene, *LINKED, "-o", "out") == 0
    assert sorted(path.name for path in scene.with_name("out").glob("*.txt")) == [f"{name}.txt" for name in CAMERAS]
    assert idf1(scene, "out") > 90
    assert command("track", scene, *LINKED, "-o", "all.csv") == 0
    table = pandas.read_csv("all.csv")
    late = table[table.sequence == "camera2"]
    assert np.allclose(late.time, 2 + (late.frame - 1) / 10)
    errors = [
        np.hypot(*(plaza.walks.at(row.time) - (row.ground_x, row.ground_y)).T).min() for row in table.itertuples()
    ]
    assert np.median(errors) < 0.15
    assert (table.groupby(["time", "id"]).ground_x.nunique() == 1).all()
    assert np.allclose(np.loadtxt("out/camera2.txt", delimiter=",")[:, 10:], late[["ground_x", "ground_y"]])


def test_trackeval_reads_results_that_have_the_ground(scene):
    assert command("track", scene, *LINKED, "-o", "out") == 0
    truth = load_truth(scene)
    ours = truth.score(load_results("out", truth))["camera1"].figures()
    assert oracle.motchallenge(scene, scene.with_name("out"))["pedestrian"]["camera1"]["IDTP"] == ours["IDTP"]


def test_an_offset_is_an_option_too_and_the_record_runs_the_whole_scene_again(scene):
    assert command("track", scene, *LINKED, "-o", "by-file") == 0
    (scene / "camera2" / "offset.txt").unlink()
    assert command("track", scene, *LINKED, "-o", "out", "--offset", "camera2=2s") == 0
    record = read_sidecar(scene.with_name("out") / "camera2.txt")
    assert (record["input"]["offset"], record["scene"]["cameras"]) == (2, CAMERAS)
    assert command(*shlex.split(record["command"])[1:], "-o", "again") == 0
    for name in CAMERAS:
        assert len({(scene.with_name(out) / f"{name}.txt").read_text() for out in ("by-file", "out", "again")}) == 1


def test_a_camera_that_is_blind_for_a_while_and_one_that_ends_keep_the_ids_of_the_others(scene):
    for file in ("det/det.txt", "gt/gt.txt"):
        for camera, is_kept in (
            ("camera1", lambda frame: abs(frame - 150) > 45),
            ("camera3", lambda frame: frame < 40),
        ):
            rows = np.loadtxt(scene / camera / file, delimiter=",")
            np.savetxt(scene / camera / file, rows[is_kept(rows[:, 0])], "%g", ",")
    (scene / "camera3" / "seqinfo.ini").write_text("[Sequence]\nframeRate=6\nseqLength=39\n")
    table = trackweave.track(scene, "multi-camera").to_pandas()
    seen = table[(table.sequence == "camera1") & (table.detection_index >= 0)]
    assert set(seen[seen.frame > 195].id) == set(seen[seen.frame.between(60, 105)].id) and seen.id.nunique() <= 5
    assert table.groupby("sequence").frame.max().to_dict() == {"camera1": 300, "camera2": 180, "camera3": 39}


def test_missing_homographies_are_learned_and_written_among_the_results_only(scene, capsys):
    for file in scene.glob("*/homography.txt"):
        file.unlink()
    before, learned = sorted(scene.rglob("*")), scene.with_name("out") / "homographies"
    write_homography(learned / "camera1.homography.txt", np.eye(3))
    assert command("track", scene, *LINKED, "-o", "out") == 0
    assert "learned" in capsys.readouterr().err and idf1(scene, "out") > 88
    assert (
        sorted(scene.rglob("*")) == before and (read_homography(learned / "camera1.homography.txt") == np.eye(3)).all()
    )

    (learned / "camera1.homography.txt").unlink()
    assert command("track", scene, *LINKED, "-o", "out") == 0
    capsys.readouterr()
    assert command("track", scene, *LINKED, "-o", "reused", "--homographies", learned) == 0
    assert "learn" not in capsys.readouterr().err
    assert (learned.parent / "camera2.txt").read_text() == (scene.with_name("reused") / "camera2.txt").read_text()


def test_views_that_do_not_overlap_are_said_not_to(scene):
    shutil.rmtree(scene / "camera3")
    (make_plaza(1, seed=5, seconds=20, people=4).views["camera1"].write(scene / "camera3") / "homography.txt").unlink()
    with pytest.warns(trackweave.TrackweaveWarning, match="No overlap was found for camera3"):
        table = trackweave.track(scene, "multi-camera").to_pandas()
    assert table.groupby("sequence").ground_x.count().astype(bool).tolist() == [True, True, False]


@pytest.mark.filterwarnings("ignore::trackweave.TrackweaveWarning")
@pytest.mark.parametrize("has_homographies", [True, False])
def test_one_detector_sees_each_frame_once_and_a_moment_as_a_batch(tmp_path, has_homographies):
    film(film(tmp_path, "door", 0, frames=5), "yard", 90, frames=3)
    for file in () if has_homographies else tmp_path.glob("*.txt"):
        file.unlink()
    with installed(Batched) as calls:
        frames = [
            (frame.sequence, frame.number)
            for frame, _ in trackweave.track(tmp_path, "multi-camera", detector="batched")
        ]
    assert frames[:4] == [("door", 1), ("yard", 1), ("door", 2), ("yard", 2)] and len(frames) == 8
    assert calls == ["load", 2, 2, 2, 1, 1]


@pytest.mark.parametrize("options", [{}, {"detect_every": 3}, {"overrides": {"schedule": "when_needed"}}])
def test_videos_by_name_in_moments(tmp_path, options):
    film(film(tmp_path, "a", 0), "b", 90)
    with installed(Red):
        sources = {"door": tmp_path / "a.mp4", "yard": tmp_path / "b.mp4"}
        *moments, (nothing, ending) = trackweave.track(sources, "multi-camera", detector="red", **options).moments()
    frames, tracks = moments[-1]
    assert list(frames) == ["door", "yard"] and frames["yard"].image.shape == (180, 320, 3)
    assert tracks["door"].ids.tolist() == tracks["yard"].ids.tolist() == tracks.objects.ids.tolist() == [1]
    assert np.allclose(tracks.objects.fields["ground"], [40 + 44 + 15, 104], atol=4)
    assert (nothing, ending.objects.events) == ({}, [("ended", 1)])


def test_the_video_shows_each_view_and_the_map_and_dims_a_camera_that_has_ended(tmp_path):
    scene = film(film(tmp_path / "scene", "door", 0, frames=20), "yard", 90, frames=5)
    with installed(Red):
        assert command("track", scene, *LINKED, "--detector=red", "--video", tmp_path / "both.mp4") == 0
    with av.open(tmp_path / "both.mp4") as video:
        pictures = [frame.to_ndarray(format="bgr24") for frame in video.decode(video=0)]
    height = len(pictures[0])
    assert len(pictures) == 20 and pictures[0].shape[1] > 3.5 * height
    (door, yard), (door_later, yard_later) = (np.split(pictures[at][:, :1120], 2, axis=1) for at in (4, 19))
    assert door_later.mean() > 0.9 * door.mean() and yard_later.mean() < 0.5 * yard.mean()
    colourful = np.ptp(pictures[19][:, -height + 8 :].astype(int), axis=2) > 100
    assert 30 < colourful.sum() < 2000


def test_ctrl_c_loses_no_row_and_ends_every_visit(scene, monkeypatch):
    options = *LINKED, "--zone", "all=-9,-9,9,9"
    assert command("track", scene, *options, "-o", "whole") == 0
    add = outputs.RowsOutput.add

    def interrupted(self, run, frame, tracks):
        if (frame.sequence, frame.number) == ("camera1", 61):
            raise KeyboardInterrupt
        add(self, run, frame, tracks)

    monkeypatch.setattr(outputs.RowsOutput, "add", interrupted)
    assert command("track", scene, *options, "-o", "out", "--events", "events.jsonl") == 130
    for name, last in zip(CAMERAS, (60, 20, 24), strict=True):
        part, whole = (np.loadtxt(f"{folder}/{name}.txt", delimiter=",") for folder in ("out", "whole"))
        assert np.array_equal(part, whole[whole[:, 0] <= last])
    record = read_sidecar(scene.with_name("out") / "camera1.txt")
    events = [json.loads(line) for line in scene.with_name("events.jsonl").read_text().splitlines()]
    left = [event["sequence"] for event in events if event["kind"] == "left"]
    assert not record["complete"] and left == ["scene"] * record["scene"]["summary"]["all"]["entered"] != []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--jobs=2"], "tracked together"),
        (["--offset=camera9=1"], "'camera9', which is no camera"),
        (["--offset=soon"], "as in door=-0.4"),
        (["--offset=camera1=nan"], "number of seconds"),
        (["--offset=camera1=1", "-rdefault"], "'default' links no cameras"),
        (["--homographies=nowhere"], "no such folder"),
        (["--set=gaps.use=fill_gaps"], "cannot have gaps"),
        (["--line=gate=0,0,1,1", "--set=gate.camera=camera"], "no camera 'camera'"),
        (["--ground=0,9,9,9,7,2,2,2=3,20"], "speed.camera=NAME"),
        (["--events=plaza/camera1/homography.txt"], "JSON Lines"),
        (["-oall.jsonl", "--events=all.jsonl"], "both be written"),
        (["--video=out.txt"], "must end in"),
    ],
)
def test_what_cannot_apply_is_refused_before_anything_is_written(scene, capsys, options, message):
    assert command("track", scene, *LINKED, "-o", "out", *options) == 1
    assert message in capsys.readouterr().err and not scene.with_name("out").exists()


def test_a_homography_from_the_ground_to_pixels_is_noticed(scene):
    path = scene / "camera3" / "homography.txt"
    write_homography(path, np.linalg.inv(read_homography(path)))
    with pytest.warns(trackweave.TrackweaveWarning, match="saw the objects of camera3 at"):
        trackweave.track(scene, "multi-camera").to_pandas()


def test_a_line_in_pixels_is_noticed(scene):
    with pytest.warns(trackweave.TrackweaveWarning, match="gate.camera=NAME"):
        trackweave.track(scene, "multi-camera", lines={"gate": [400, 0, 400, 360]})


def test_files_that_number_their_classes_differently_are_linked_by_name(tmp_path):
    for camera, animals in (("door", {"dog": 100}), ("yard", {"cat": 400, "dog": 100})):
        rows = [f"{frame},{x},0,{x + 40},90,0.9,{name}\n" for frame in range(1, 9) for name, x in animals.items()]
        (tmp_path / f"{camera}.csv").write_text("".join(["frame,x1,y1,x2,y2,score,class\n", *rows]))
        write_homography(tmp_path / f"{camera}.homography.txt", np.eye(3))
    table = trackweave.track(tmp_path, "multi-camera").to_pandas()
    assert table.groupby("class_name").id.nunique().to_dict() == {"cat": 1, "dog": 1} and table.id.nunique() == 2


def test_the_others_go_on_when_a_cameras_image_cannot_be_read(tmp_path, capsys):
    scene = make_plaza(2, seconds=1, size=(320, 180)).write(tmp_path / "plaza", "images")
    (scene / "camera2" / "img1" / "000006.png").write_bytes(b"torn")
    assert command("track", scene, *LINKED, "-o", tmp_path / "all.csv") == 1
    assert "000006.png" in capsys.readouterr().err
    assert pandas.read_csv(tmp_path / "all.csv").groupby("sequence").frame.max().tolist() == [15, 5]


@pytest.mark.parametrize("result", ["all.csv", "all.jsonl", "out"])
def test_a_ground_in_degrees_keeps_its_digits(scene, result):
    for path in scene.glob("*/homography.txt"):
        write_homography(path, np.array([[1e-5, 0, 8.5], [0, 1e-5, 47.4], [0, 0, 1]]) @ read_homography(path))
    run = trackweave.track(scene, "multi-camera", speed=True, max_frames=20)
    expected = run.to_pandas().query("sequence == 'camera1'")[["ground_x", "ground_y"]]
    assert 5e-6 < run.summary["scene"]["speed"]["mean_speed"] < 3e-5
    assert command("track", scene, *LINKED, "--max-frames=20", "-o", result) == 0
    readers = {
        "all.csv": lambda: pandas.read_csv(result).query("sequence == 'camera1'")[["ground_x", "ground_y"]],
        "all.jsonl": lambda: pandas.read_json(result, lines=True).query("sequence == 'camera1'").ground.tolist(),
        "out": lambda: np.loadtxt("out/camera1.txt", delimiter=",")[:, 10:],
    }
    assert np.allclose(readers[result](), expected, rtol=0, atol=1e-8)


def test_a_result_never_replaces_a_homography(scene, capsys):
    assert command("track", scene / "camera1", *LINKED, "-o", scene / "camera1" / "homography.txt") == 1
    assert "would overwrite the input" in capsys.readouterr().err
