"""What users of trackers run into, in every recipe that it applies to."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import trackweave
from tests.pipelines.feeding import EVERY, LIGHT, OURS, A, B, Fed, moved
from trackweave.testing.scenes import make_scene

every_recipe = pytest.mark.parametrize("recipe", EVERY)
light_recipes = pytest.mark.parametrize("recipe", LIGHT)
our_recipes = pytest.mark.parametrize("recipe", OURS)


def play(fed, seed, frames=30):
    scene = make_scene("mixed", seed, frames=frames)
    return [np.asarray(fed.step(frame.detections, frame.detection_ids)).tolist() for frame in scene]


@light_recipes
def test_trackers_in_threads_share_nothing_and_reset_equals_new(recipe):
    solo = [play(Fed(recipe), seed) for seed in (1, 2)]
    used = Fed(recipe)
    play(used, 3)
    used.tracker.reset()
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(play, [used, Fed(recipe)], (1, 2))) == solo


@light_recipes
@pytest.mark.parametrize("nothing", [[], np.empty(0), np.empty((0, 6))], ids=["list", "flat", "table"])
def test_empty_frames_give_empty_results_and_age_tracks(recipe, nothing):
    fed = Fed(recipe)
    assert fed.ids([A], 5) == [1]
    shapes = [np.asarray(fed.step(nothing)).shape for _ in range(100)]
    assert set(shapes[1:] if recipe == "deepsort" else shapes) == {(0, 8)}  # DeepSORT reports one prediction
    assert fed.ids([A], 5) == [2]


@light_recipes
def test_a_short_gap_in_time_keeps_the_id_and_a_long_one_ends_it(recipe):
    fed = Fed(recipe)
    for number in [*range(1, 11), 18]:
        tracks = fed.step([moved(A, 10 * number)], timestamp=number / 30)
    assert tracks.ids.tolist() == [1]
    for number in range(168, 173):
        tracks = fed.step([moved(A, 10 * number)], timestamp=number / 30)
    assert tracks.ids.tolist() == [2]
    with pytest.raises(trackweave.InputError, match="backwards"):
        fed.step([A], timestamp=1.0)


@light_recipes
def test_frames_without_the_detector_are_not_misses(recipe):
    fed = Fed(recipe)
    for number in range(61):
        tracks = fed.step([moved(A, 3 * number)]) if number % 4 == 0 else fed.step([], detect=False)
        if number > 30:
            assert tracks.ids.tolist() == [1]
            assert tracks.detection_indices.tolist() == [0 if number % 4 == 0 else -1]
            assert tracks.boxes[0] == pytest.approx(moved(A, 3 * number)[:4], abs=4)


@our_recipes
@pytest.mark.parametrize("cut", ["front", "back", "both"])
def test_an_object_that_narrows_behind_an_occluder_keeps_its_id(recipe, cut):
    fed = Fed(recipe)
    for number in range(24):
        box, hidden = moved(A, 5 * number), 25 * max(number - 19, 0) / 4
        box[0] += hidden * {"front": 0, "back": 1, "both": 0.5}[cut]
        box[2] -= hidden * {"front": 1, "back": 0, "both": 0.5}[cut]
        fed.step([box])
    fed.repeat([], 15)
    assert fed.ids([moved(A, 5 * 39)]) == [1]


@light_recipes
def test_a_small_fast_box_keeps_one_id_with_a_distance_cost(recipe):
    overrides = {}
    for stage in trackweave.load_recipe(recipe).of_kind("association"):
        if stage.costs:
            overrides |= {f"{stage.name}.costs": [{"use": "distance"}], f"{stage.name}.max_cost": 0.8}
    fed = Fed(recipe, overrides)
    seen = [fed.ids([[25 * number, 50, 25 * number + 10, 60, 0.9, 0]]) for number in range(20)]
    assert seen[4:] == [[1]] * 16


@our_recipes
def test_class_groups_say_which_classes_may_share_a_track(recipe):
    person, car, truck = 0, 2, 7
    apart = Fed(recipe, {"class_groups": []})
    apart.repeat([moved(A, label=car)])
    assert apart.ids([moved(A, label=person)], 3) == [2]
    assert apart.ids([moved(A, label=car)]) == [1]

    names = {person: "person", car: "car", truck: "truck"}
    grouped = Fed(recipe, {"class_groups": [["car", "Truck"]]}, class_names=names)
    results = [grouped.step([moved(A, label=label)]) for label in (car, car, truck, car, truck, truck, truck)]
    assert [tracks.ids.tolist() for tracks in results] == [[1]] * 7
    assert [tracks.classes[0] for tracks in results] == [car] * 6 + [truck]
    assert grouped.ids([moved(A, label=person)], 3) == [2]


@every_recipe
def test_detection_indices_point_into_the_callers_rows(recipe):
    fed, random = Fed(recipe), np.random.default_rng(0)
    boxes = np.array([A, B, [250, 20, 280, 60, 0.01, 0], [300, 20, 330, 60, 0.02, 0]], float)
    for _ in range(5):
        order = random.permutation(4)
        tracks = fed.step(boxes[order], order)
    confident = tracks.scores > 0.5
    assert sorted(order[tracks.detection_indices[confident]]) == [0, 1]
    assert tracks.boxes == pytest.approx(boxes[order][tracks.detection_indices, :4], abs=3)


@every_recipe
def test_both_the_detected_and_the_filtered_box_can_be_had(recipe):
    fed = Fed(recipe)
    fed.repeat([A])
    tracks = fed.step([[104, 100, 160, 200, 0.9, 0]])
    assert tracks.detected_boxes.tolist() == [[104, 100, 160, 200]]
    assert 150 < tracks.filtered_boxes[0, 2] <= 160


def test_every_detection_has_a_fate():
    tracker = trackweave.Tracker("bytetrack", {"lifecycle.birth_iou": 0.7})
    assert tracker.update([A]).fates.tolist() == ["born"]
    boxes = [
        A,
        moved(A, 2),
        moved(B, score=0.5),
        moved(B, 100, score=0.6),
        moved(B, 200, score=0.8),
        [5, 5, 5, 9, 1, 0],
    ]
    with pytest.warns(trackweave.TrackweaveWarning):
        fates = tracker.update(boxes).fates.tolist()
    assert fates == ["matched", "suppressed", "too_weak", "too_weak", "tentative", "invalid"]


@light_recipes
def test_a_float32_score_that_equals_the_threshold_reaches_it(recipe):
    fed = Fed(recipe, {"lifecycle.birth_score": 0.7})
    assert fed.step(np.float32([moved(A, score=0.7)])).fates[0] in ("born", "tentative")


@pytest.mark.parametrize("recipe", ["default", "accurate", "bytetrack", "sort"])
def test_one_frame_false_boxes_use_no_ids(recipe):
    fed = Fed(recipe)
    fed.repeat([A])
    for number in range(10):
        assert fed.ids([A, [200 + 60 * number, 300, 240 + 60 * number, 380, 0.9, 0]], looks=[0, 5 + number]) == [1]
    assert fed.ids([A, B], 5) == [1, 2]


@pytest.mark.parametrize("recipe", [name for name in LIGHT if name != "offline"])
def test_state_stays_bounded_while_objects_come_and_go(recipe, tmp_path):
    fed, sizes = Fed(recipe), []
    for number in range(1, 1201):
        visitor = (number - 1) // 10
        fed.step([A, moved(B, 70 * (visitor % 30), 150 * (visitor % 7))], [0, 1 + visitor % 31])
        if number % 600 == 0:
            fed.tracker.save(tmp_path / "state")
            sizes.append((tmp_path / "state").stat().st_size)
    assert sizes[1] <= 1.05 * sizes[0]


BAD_ROWS = [[300, 50, 340, 50, 0.9, 0], [340, 90, 300, 50, 0.9, 0], [np.nan, 50, 340, 90, 0.9, 0]]


@every_recipe
def test_bad_rows_are_left_out_with_one_warning(recipe):
    fed = Fed(recipe)
    with pytest.warns(trackweave.TrackweaveWarning, match="detection 0") as caught:
        tracks = fed.repeat([*BAD_ROWS, moved(A, score=1.0)])
    assert len(caught) == 1
    assert (tracks.ids.tolist(), tracks.detection_indices.tolist()) == ([1], [3])
    assert np.isfinite(tracks).all()
    assert fed.tracker.counts["invalid detections"] == 15


@light_recipes
def test_a_strict_tracker_names_the_bad_row_and_is_left_unchanged(recipe):
    strict, unbroken = Fed(recipe, {"strict": True}), Fed(recipe)
    for fed in (strict, unbroken):
        fed.repeat([A])
    with pytest.raises(trackweave.InputError, match="detection 1"):
        strict.step([A, BAD_ROWS[2]])
    assert np.array_equal(strict.step([moved(A, 4)]), unbroken.step([moved(A, 4)]))
    assert strict.tracker.counts == unbroken.tracker.counts


def read_only(rows):
    array = np.array(rows, float)
    array.flags.writeable = False
    return array


@light_recipes
def test_every_kind_of_array_gives_the_same_rows_and_is_left_alone(recipe):
    frames = [[moved(A, 3 * number, score=1), moved(B, -2 * number, score=1)] for number in range(6)]
    forms = [list, np.float32, np.int32, read_only, np.asfortranarray, lambda rows: np.repeat(rows, 2, 1)[:, ::2] * 1.0]
    results = []
    for form in forms:
        fed, inputs = Fed(recipe), [form(rows) for rows in frames]
        kept = [(tracks := fed.step(rows), np.array(tracks)) for rows in inputs]
        assert all(np.array_equal(given, rows) for given, rows in zip(inputs, frames, strict=True))
        assert all(np.array_equal(tracks, copy) for tracks, copy in kept)
        results.append([copy.tolist() for _, copy in kept])
    assert all(result == results[0] for result in results)


@pytest.mark.parametrize("recipe", [name for name in LIGHT if name != "sort"])  # SORT keeps no track that long
def test_predicted_rows_bridge_misses_on_request(recipe):
    fed = Fed(recipe, {"lifecycle.report_lost": 3})
    for number in range(30):
        fed.step([moved(A, 5 * number)])
    for number in range(30, 33):
        tracks = fed.step([])
        assert tracks.detection_indices.tolist() == [-1]
        assert tracks.boxes[0] == pytest.approx(moved(A, 5 * number)[:4], abs=3)
    assert len(fed.step([])) == 0


@light_recipes
@pytest.mark.parametrize("absence", [4, 5, 6, 7])
def test_an_id_survives_exactly_as_long_as_it_is_kept_and_events_fire_once(recipe, absence):
    fed = Fed(recipe, {"lifecycle.keep_lost": 5})
    results = [fed.step(boxes) for boxes in [[A]] * 5 + [[]] * absence + [[A]] * 5]
    events = [tuple(event) for tracks in results for event in tracks.events] + list(map(tuple, fed.tracker.close()))
    if absence <= 5:
        assert events == [("started", 1), ("lost", 1), ("found", 1), ("ended", 1)]
    else:
        assert events == [("started", 1), ("lost", 1), ("ended", 1), ("started", 2), ("ended", 2)]


@our_recipes
@pytest.mark.parametrize("with_images", [False, True])
def test_boxes_as_fractions_track_like_pixels(recipe, with_images):
    scene, size = make_scene("pans", 0, frames=30), np.array([640, 360, 640, 360, 1, 1])
    pixels, fractions = Fed(recipe), Fed(recipe)
    for frame in scene:
        image = scene.image(frame) if with_images else None
        expected = pixels.step(frame.detections, frame.detection_ids, image=image)
        tracks = fractions.step(frame.detections / size, frame.detection_ids, image=image)
        assert tracks.ids.tolist() == expected.ids.tolist()
        assert tracks.boxes * size[:4] == pytest.approx(expected.boxes, abs=1e-6)
    assert len(expected) > 0


@light_recipes
def test_scores_in_per_cent_are_refused_until_their_range_is_given(recipe):
    with pytest.raises(trackweave.InputError, match="score_range"):
        Fed(recipe).step([moved(A, score=95.3)])
    assert Fed(recipe, {"score_range": [0, 100]}).ids([moved(A, score=95.3)], 5) == [1]


@light_recipes
def test_sizes_given_as_corners_are_named(recipe):
    with pytest.warns(trackweave.TrackweaveWarning, match="x, y, width, height"):
        Fed(recipe).step([[400, 300, 50, 100, 0.9, 0]])


def test_a_detector_cut_above_the_weak_round_is_named():
    tracker = trackweave.Tracker("bytetrack")
    with pytest.warns(trackweave.TrackweaveWarning, match="round 'weak'.*these run from 0.62"):
        for _ in range(30):
            tracker.update([A, moved(B, score=0.62)])


def test_scores_that_start_no_track_are_named():
    tracker = trackweave.Tracker("bytetrack")
    with warnings.catch_warnings(action="error"):
        tracker.update([moved(A, score=0.4)])
    with pytest.warns(trackweave.TrackweaveWarning, match="birth_score"):
        tracker.close()


@our_recipes
def test_a_detector_whose_scores_run_low_still_gives_tracks(recipe):
    assert Fed(recipe).ids([moved(A, score=0.5), moved(B, score=0.55)], 30) in ([1, 2], [2, 1])


@light_recipes
def test_a_known_number_of_identities_is_never_exceeded(recipe):
    fed = Fed(recipe, {"lifecycle.max_identities": 2})
    first, second = fed.ids([A, B], 5)
    fed.repeat([A], 200)
    elsewhere, third = moved(B, 300, 200), moved(A, 0, 300, score=0.8)
    assert fed.ids([A, elsewhere, third], 5) == [first, second]
    tracks = fed.step([A, elsewhere, third])
    assert tracks.fates.tolist() == ["matched", "matched", "suppressed"]
    assert tracks.filtered_boxes[tracks.ids == second][0] == pytest.approx(elsewhere[:4], abs=1)


@light_recipes
def test_frames_that_always_come_later_than_tracks_are_kept_still_give_tracks(recipe):
    fed = Fed(recipe)
    seen = [fed.step([A], timestamp=4.0 * number).ids.tolist() for number in range(6)]
    assert len(seen[1]) == 1
    assert seen[1:] == [seen[1]] * 5
