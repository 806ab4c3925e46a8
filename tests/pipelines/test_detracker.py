import itertools

import numpy as np
import pytest

import trackweave
from tests.pipelines.tabletop import film
from trackweave.core.data.overlap import iou_matrix
from trackweave.core.errors import RecipeError
from trackweave.testing.scenes import make_scene

torch = pytest.importorskip("torch")

SMALL = {"backbone.size": 256}  # the tabletop's own size
NOTHING = np.empty((0, 5))


def follow(shots, overrides=None, recipe="detracker"):
    tracker = trackweave.Tracker(recipe, SMALL | (overrides or {}))
    return [tracker.update(detections, image) for image, detections in shots]


def ids(results):
    return [tracks.ids.tolist() for tracks in results]


@pytest.fixture(scope="module")
def easy_shots():
    scene = make_scene("easy", frames=5, objects=3, size=(384, 216))
    return [(scene.image(frame), frame.detections, frame.detection_ids) for frame in scene]


def assert_keeps_ids(easy_shots, recipe, overrides):
    results = follow([shot[:2] for shot in easy_shots], {"backbone.size": 160} | overrides, recipe)
    pairs = [
        set(zip(true_ids[tracks.detection_indices], tracks.ids, strict=True))
        for (*_, true_ids), tracks in zip(easy_shots, results, strict=True)
    ]
    assert len(pairs[0]) == 3
    assert pairs == [pairs[0]] * len(pairs)


@pytest.mark.parametrize(
    ("motion", "association", "memory"),
    list(itertools.product(["mdn", "kalman", "adaptive_velocity"], ["pan", "hungarian"], ["pmn", "gallery"])),
)
def test_every_combination_with_ghosts_parts_keeps_ids(easy_shots, motion, association, memory):
    overrides = {"motion.use": motion, "association.use": association, "memory.use": memory}
    assert_keeps_ids(easy_shots, "detracker", overrides)


@pytest.mark.parametrize("swap", [{"motion.use": "mdn"}, {"association.use": "pan"}, {"memory.use": "pmn"}], ids=str)
def test_each_part_drops_into_ghost(easy_shots, swap):
    assert_keeps_ids(easy_shots, "ghost", swap)


def test_mdn_keeps_an_id_through_a_jump_that_leaves_no_overlap():
    shots = [film((230, 110), pan=pan) for pan in (0, 0, 130, 130)]
    assert iou_matrix(shots[1][1][:, :4], shots[2][1][:, :4]) == 0

    assert ids(follow(shots)) == [[1]] * 4
    assert ids(follow(shots, {"motion.use": "kalman"}))[-1] == [2]


def test_mdn_serves_as_the_camera_of_another_recipe():
    shots = [film((230, 110), pan=pan) for pan in (0, 0, 130, 130)]
    assert ids(follow(shots, {"camera.use": "mdn"}, "bytetrack")) == [[1]] * 4


def test_pan_follows_a_turning_object_through_five_withheld_detections():
    turns = np.radians(25 * np.arange(9))
    truth = [film((150 + 30 * np.cos(turn), 100 + 30 * np.sin(turn)), angle=-5 * k) for k, turn in enumerate(turns)]
    shots = [(image, NOTHING if 3 <= k < 8 else box) for k, (image, box) in enumerate(truth)]

    results = follow(shots)

    assert ids(results) == [[1]] * 9
    for tracks, (_, box) in zip(results[3:8], truth[3:8], strict=True):
        assert tracks.detection_indices.tolist() == [-1]
        assert iou_matrix(tracks.boxes, box[:, :4]) > 0.7
    assert (np.diff([tracks.scores[0] for tracks in results[2:8]]) < 0).all()
    assert results[8].scores.tolist() == [0.95]
    assert ids(follow(shots, {"association.use": "hungarian"}))[3:8] == [[]] * 5


def test_pmn_recovers_an_object_that_returns_in_an_earlier_look():
    looks = ["spotted", "spotted", "striped", "striped"]
    shots = [*(film((130, 110), look) for look in looks), film(), film(), film((178, 110), "spotted")]

    assert ids(follow(shots)) == [[1]] * 4 + [[], [], [1]]
    assert ids(follow(shots, {"memory.window": 0}))[-1] == [2]


def test_pmn_forgets_a_look_that_is_seen_again_or_is_too_old():
    def remembered_after(looks):
        tracker = trackweave.Tracker("detracker", SMALL | {"memory.window": 2})
        for look in looks:
            image, detections = film((130, 110), look)
            tracker.update(detections, image)
        stored = tracker._table[tracker.stage("memory")]
        return stored.ages[0, 36:][stored.valid[0, 36:]]

    assert set(remembered_after(["spotted", "striped", "striped"])) == {2}
    assert set(remembered_after(["spotted", "striped", "striped", "striped"])) == set()
    assert np.count_nonzero(remembered_after(["spotted", "striped", "spotted"]) == 2) < 6


def test_a_detection_on_a_track_starts_no_other_unless_its_class_differs():
    image, box = film((130, 110))
    twins = np.column_stack([np.repeat(box, 3, axis=0) + [[0], [4], [-4]] * np.array([1, 1, 1, 1, 0]), [0, 0, 1]])

    tracks = follow([(image, twins[:1]), (image, twins)])[-1]

    assert sorted(zip(tracks.ids, tracks.detection_indices, strict=True)) == [(1, 0), (2, 2)]


def test_a_track_that_the_camera_leaves_is_there_when_it_returns():
    pans = [0, 0, 110, 220, 220, 110, 0]
    shots = [film((120, 110), pan=pan) for pan in pans]
    shots = [(image, box if pan < 200 else NOTHING) for (image, box), pan in zip(shots, pans, strict=True)]
    assert ids(follow(shots)) == [[1], [1], [1], [], [], [1], [1]]


def test_a_black_frame_a_cut_and_a_new_size_give_no_flow():
    image, box = film((130, 110))
    noise = np.random.default_rng(0).integers(0, 255, image.shape, np.uint8)
    tracker = trackweave.Tracker("detracker", SMALL)
    for picture in (image, np.zeros_like(image), image, noise, image[:100, :150]):
        assert np.isfinite(np.asarray(tracker.update(box, picture))).all()
    assert tracker.counts["frames without a flow"] == 4


def test_a_saved_tracker_goes_on_as_if_unbroken(tmp_path):
    shots = [film((130 + 5 * k, 110), look, pan=30 * k) for k, look in enumerate(["spotted", "striped", "striped"])]
    tracker = trackweave.Tracker("detracker", SMALL)
    for image, detections in shots[:2]:
        tracker.update(detections, image)
    tracker.save(tmp_path / "state")

    expected, resumed = (t.update(NOTHING, shots[2][0]) for t in (tracker, trackweave.Tracker.load(tmp_path / "state")))

    assert expected.ids.tolist() == [1]
    np.testing.assert_allclose(np.asarray(resumed), np.asarray(expected), atol=1e-3)


def test_the_joint_form_runs_its_backbone_once_a_frame(monkeypatch):
    from trackweave.models.backbone import PyramidNetwork

    passes, forward = [], PyramidNetwork.forward
    monkeypatch.setattr(PyramidNetwork, "forward", lambda *arguments: passes.append(1) or forward(*arguments))
    tracker = trackweave.Tracker("detracker-centernet")
    for _ in range(2):
        tracker.update(image=film((130, 110))[0])
    assert len(passes) == 2


def test_heads_refuse_a_backbone_that_they_were_not_trained_on(tmp_path):
    from trackweave.models.backbone import PyramidNetwork
    from trackweave.models.centernet.network import CenterNet
    from trackweave.models.centernet.weights import save_centernet

    save_centernet(tmp_path / "other.safetensors", CenterNet(PyramidNetwork(), ["dog"]), {})
    with pytest.raises(RecipeError, match=r"trained on another backbone.*backbone\.weights"):
        follow([film((130, 110))], {"backbone.weights": str(tmp_path / "other.safetensors")})
