import shutil

import numpy as np
import pytest

from tests.io.servers import PASSWORD, HttpCamera
from tests.running.detectors import Pixels, command, installed
from trackweave.io.cameras import read_homography, read_offset
from trackweave.testing import make_plaza
from trackweave.views.plan import project

PLAZA = make_plaza(3, seconds=15, fps=[15, 10, 25], offsets=[0, 0, 1.2])
SPOTS = np.array([[2.0, 0], [0, 2], [-2, -1]])


@pytest.fixture
def scene(tmp_path):
    folder = PLAZA.write(tmp_path / "plaza")
    for path in folder.glob("*/*.txt"):
        path.unlink()
    return folder


def places(homographies):
    """Where each camera's learned homography puts the same spots."""
    true = [view.homography for view in PLAZA.views.values()]
    return np.array(
        [project(read_homography(p) @ np.linalg.inv(h), SPOTS)[0] for p, h in zip(homographies, true, strict=True)]
    )


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_files_are_written_where_track_finds_them(scene, capsys):
    assert command("align", scene) == 0
    assert np.ptp(places(sorted(scene.glob("*/homography.txt"))), axis=0).max() < 0.05
    assert list(scene.glob("*/offset.txt")) == [scene / "camera3" / "offset.txt"]
    assert read_offset(scene / "camera3" / "offset.txt") == pytest.approx(1.2, abs=0.03)
    assert capsys.readouterr().out.splitlines()[3].split()[:2] == ["camera3", "learned"]

    before = contents(scene)
    assert command("align", scene) == 0
    assert contents(scene) == before
    assert "Kept the homographies of camera1, camera2, camera3" in capsys.readouterr().err


def test_a_folder_of_its_own_leaves_the_scene_alone(scene, tmp_path):
    before, folder = contents(scene), tmp_path / "new" / "views"
    assert command("align", scene, "-o", folder, "--offset", "camera3=1") == 0
    assert contents(scene) == before
    assert read_offset(folder / "camera3.offset.txt") == pytest.approx(1.2, abs=0.03)
    assert command("track", scene, "-r", "multi-camera", "--homographies", folder, "-o", tmp_path / "out") == 0
    ids = [set(np.loadtxt(tmp_path / "out" / f"{name}.txt", delimiter=",")[:, 1]) for name in PLAZA.views]
    assert len(set.intersection(*ids)) == 6


def test_a_users_files_are_replaced_only_when_asked(scene, capsys):
    own, clock = scene / "camera2" / "homography.txt", scene / "camera3" / "offset.txt"
    np.savetxt(own, PLAZA.views["camera2"].homography)
    clock.write_text("0.5")
    before = contents(scene)
    assert command("align", scene) == 0
    assert before.items() <= contents(scene).items()
    assert np.abs(places(sorted(scene.glob("*/homography.txt"))) - SPOTS).max() < 0.1
    assert "offset.txt is kept, but the tracks say that it should hold 1.2" in capsys.readouterr().err

    own.write_text("not a matrix")
    assert command("align", scene, "--overwrite") == 0
    assert np.ptp(places(sorted(scene.glob("*/homography.txt"))), axis=0).max() < 0.05
    assert read_offset(clock) == pytest.approx(1.2, abs=0.03)


def test_an_old_homography_is_not_left_among_new_ones(scene, capsys):
    make_plaza(1, seed=1, seconds=1).views["camera1"].write(scene / "yard")
    before = contents(scene)
    assert command("align", scene, "--overwrite") == 1
    assert contents(scene) == before
    assert "could not be learned anew" in capsys.readouterr().err


def test_views_that_do_not_overlap(scene, tmp_path, capsys):
    other = make_plaza(1, seed=5, seconds=15).views["camera1"].write(tmp_path / "yard")
    (other / "homography.txt").unlink()
    before = contents(tmp_path)
    assert command("align", scene / "camera1", other) == 1
    assert contents(tmp_path) == before
    said = capsys.readouterr()
    assert "No overlap was found for camera1, yard" in said.out
    assert "do not overlap" in said.err


def test_bare_files_of_detections(scene, tmp_path):
    own = shutil.copy(scene / "camera1" / "det" / "det.txt", tmp_path / "camera1.txt")
    assert command("align", own, shutil.copy(own, tmp_path / "twin.txt"), "--fps", 15) == 0
    first, twin = (read_homography(tmp_path / f"{name}.homography.txt") for name in ("camera1", "twin"))
    assert first / first[2, 2] == pytest.approx(twin / twin[2, 2], rel=1e-3, abs=1e-4)


def test_refusals(scene, capsys):
    assert command("align", scene / "camera1") == 1
    assert "two or more cameras" in capsys.readouterr().err
    assert command("align", scene / "camera1", scene / "camera1") == 1
    assert "share one homography" in capsys.readouterr().err
    assert command("align", scene, "--offset", "camera9=1") == 1
    assert "no camera" in capsys.readouterr().err


def test_streams_are_watched_for_as_long_as_asked(tmp_path, capfd):
    with HttpCamera() as camera, installed(Pixels):
        sources = [f"{name}={camera.url}/{name}" for name in ("door", "yard")]
        assert command("align", *sources, "--detector=pixels") == 1
        assert "--max-frames" in capfd.readouterr().err
        assert command("align", *sources, "--detector=pixels", "--max-frames=10", "-o", tmp_path / "views") == 1
    said = "".join(capfd.readouterr())
    assert "No overlap was found for door, yard" in said and PASSWORD not in said
    assert not (tmp_path / "views").exists()
