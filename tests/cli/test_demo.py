from tests.io.footage import write_video
from tests.running.detectors import Pixels, command, installed
from trackweave.io.boxes import read_boxes
from trackweave.io.video import Video


def test_without_a_video_it_tracks_a_scene_and_says_that_it_is_generated(tmp_path, capfd):
    assert command("demo", "-o", tmp_path) == 0
    assert "generated scene" in capfd.readouterr().err
    assert Video.open(tmp_path / "generated-scene-tracks.mp4").length == 240
    assert 8 <= len(set(read_boxes(tmp_path / "generated-scene-tracks.txt").ids)) <= 16


def test_with_a_video_it_tracks_that(tmp_path):
    with installed(Pixels):
        assert command("demo", write_video(tmp_path / "park.mp4"), "--detector", "pixels", "-o", tmp_path) == 0
    assert Video.open(tmp_path / "park-tracks.mp4").length == read_boxes(tmp_path / "park-tracks.txt").last_frame == 12


def test_a_video_on_a_cpu_gets_the_fast_recipe(tmp_path):
    with installed(Pixels):
        video = write_video(tmp_path / "park.mp4")
        assert command("demo", video, "--detector", "pixels", "--device", "cpu", "-o", tmp_path) == 0
    assert "name: fast" in (tmp_path / "park-tracks.txt.run.yaml").read_text()
