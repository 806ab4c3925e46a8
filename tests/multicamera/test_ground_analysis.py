"""Lines, zones and speeds in a scene."""

import numpy as np
import pytest

import trackweave
from trackweave.testing import make_plaza

PLAZA = make_plaza(3, seconds=20, people=4, fps=10)
PATHS = np.array([PLAZA.walks.at(step / 10) for step in range(200)])


def scene_of(stages, unit=1.0, cameras=PLAZA.views):
    scale = np.diag([unit, unit, 1])
    views = {name: trackweave.View(scale @ PLAZA.views[name].homography, size=(640, 360)) for name in cameras}
    return trackweave.MultiCameraTracker(views, overrides=stages, fps=10)


def walk(scene, steps=range(200)):
    return [scene.update({name: PLAZA.views[name].frames[step].detections for name in scene.views}) for step in steps]


@pytest.mark.parametrize("unit", [1e-3, 1, 1e3])
def test_each_object_counts_once_in_any_unit(unit):
    gate, half = ([[x * unit, y * unit] for x, y in points] for points in ([(0, 0), (0, 9)], [(-9, 1), (9, 9)]))
    stages = {
        "gate": {"use": "line", "points": gate},
        "half": {"use": "zone", "points": half},
        "speed": {"use": "speed"},
    }
    results = walk(scene := scene_of(stages, unit))
    results.append(scene.close())
    crossings = np.diff((PATHS[..., 0] > 0).astype(int), axis=0)[PATHS[1:, :, 1] > 0]
    visits = np.diff((PATHS[..., 1] > 1).astype(int), axis=0, prepend=0)
    assert (scene.summary["gate"]["in"], scene.summary["gate"]["out"]) == ((crossings > 0).sum(), (crossings < 0).sum())
    assert scene.summary["half"]["entered"] == scene.summary["half"]["left"] == (visits > 0).sum()
    assert sum(kind == "crossed" for one in results for kind, _ in one.objects.events) == np.abs(crossings).sum() > 3
    assert not any(kind == "crossed" for one in results for tracks in one.values() for kind, _ in tracks.events)
    speeds = np.concatenate([one["camera1"].fields["speed"] for one in results[:-1]])
    assert np.nanmean(speeds) / unit == pytest.approx(10 * np.hypot(*np.diff(PATHS, axis=0).T).mean(), rel=0.1)


def test_a_stage_that_names_a_camera_lies_in_that_picture_alone():
    walk(scene := scene_of({"door": {"use": "line", "points": [[450, 0], [450, 360]], "camera": "camera2"}}))
    assert [list(tracker.summary) for tracker in (scene, *scene.trackers.values())] == [[], [], ["door"], []]
    assert scene.trackers["camera2"].summary["door"]["in"] > 0


def test_counts_are_saved_and_resumed(tmp_path):
    stages = {"half": {"use": "zone", "points": [[-9, 1], [9, 9]]}}
    walk(whole := scene_of(stages))
    walk(first := scene_of(stages), range(90))
    first.save(tmp_path / "scene.state")
    walk(resumed := trackweave.MultiCameraTracker.load(tmp_path / "scene.state"), range(90, 200))
    assert resumed.summary == whole.summary and not resumed.trackers["camera1"].summary


def test_an_object_that_left_a_picture_has_left_its_zone_though_another_camera_keeps_its_id():
    zone = {"use": "zone", "points": [[0, 0], [200, 200]], "camera": "near"}
    views = {"near": trackweave.View(np.eye(3), size=(200, 200)), "wide": trackweave.View(np.eye(3), size=(900, 200))}
    scene = trackweave.MultiCameraTracker(views, overrides={"porch": zone}, fps=10)
    for step in range(80):
        box = [[100 + 4 * step, 50, 130 + 4 * step, 120, 0.9]]
        result = scene.update({"near": box if step < 16 else [], "wide": box})
    summary = scene.trackers["near"].summary["porch"]
    assert (result["wide"].ids.tolist(), summary["entered"], summary["inside"]) == ([1], 1, 0)


def test_a_line_needs_a_ground_or_a_camera():
    with pytest.raises(trackweave.RecipeError, match=r"gate\.camera=NAME"):
        trackweave.MultiCameraTracker(["a", "b"], overrides={"gate": {"use": "line", "points": [[0, 0], [0, 9]]}})
