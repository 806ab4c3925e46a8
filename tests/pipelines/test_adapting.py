"""Our recipes at their defaults, on scenes that a fixed threshold or a fixed motion model gets wrong."""

from collections import defaultdict

import numpy as np
import pytest

import trackweave
from tests.pipelines.feeding import OURS, A, B, Fed, moved, texture
from trackweave.testing.scenes import make_scene

online_recipes = pytest.mark.parametrize("recipe", ["default", "accurate"])
our_recipes = pytest.mark.parametrize("recipe", OURS)
any_noise = pytest.mark.parametrize("noise", [0.0, 1.0])
either_axis = pytest.mark.parametrize("sideways", [False, True])

PERSON, CAR, TRUCK = 0, 2, 7


def box(x, y, width, height, score=0.9, label=0):
    return [x, y, x + width, y + height, score, label]


def follow(recipe, frames, fps=30, noise=0.0, sideways=False, overrides=None, images=None):
    """Track frames of {name: box}, and give for each name its id in each frame that shows it, or 0 for no row."""
    tracker = trackweave.Tracker(recipe, overrides, fps, offline=recipe == "offline")
    random, ids = np.random.default_rng(0), defaultdict(list)
    for number, objects in enumerate(frames):
        rows = np.array(list(objects.values()), float).reshape(-1, 6)
        rows[:, :4] += noise * random.uniform(-1, 1, (len(rows), 4))
        image = None if images is None else images(number)
        embeddings = np.ones((len(rows), 4)) if images and recipe == "accurate" else None
        tracks = tracker.update(rows[:, [1, 0, 3, 2, 4, 5]] if sideways else rows, image, embeddings)
        found = dict(zip(tracks.detection_indices.tolist(), tracks.ids.tolist(), strict=True))
        for row, name in enumerate(objects):
            ids[name].append(found.get(row, 0))
    return ids


def assert_one_id_each(ids, *names, unreported=1):
    own = [set(ids[name]) - {0} for name in names or ids]
    assert [len(one) for one in own] == [1] * len(own), dict(ids)
    assert len(set.union(*own)) == len(own)
    assert all(ids[name].count(0) <= unreported for name in names or ids), dict(ids)


@our_recipes
@any_noise
@pytest.mark.parametrize("labels", [(CAR, CAR, TRUCK, CAR), (CAR, TRUCK), (CAR, CAR, CAR, TRUCK, TRUCK, 5, CAR)])
@pytest.mark.parametrize("score", [0.9, 0.6])
def test_a_vehicle_whose_class_flickers_and_a_person_in_front_have_an_id_each(recipe, noise, labels, score):
    frames = [{"vehicle": [*A[:5], label], "person": [110, 120, 135, 200, score, PERSON]} for label in labels * 10]
    assert_one_id_each(follow(recipe, frames, noise=noise), unreported=0)


@online_recipes
def test_the_class_is_the_one_most_often_given_and_a_setting_keeps_classes_apart(recipe):
    frames = [[[*A[:5], label]] for label in (CAR, CAR, TRUCK, CAR, TRUCK, TRUCK, TRUCK)]
    fed, strict = Fed(recipe), Fed(recipe, {"class_groups": []})
    assert [fed.step(boxes).classes.tolist() for boxes in frames] == [[CAR]] * 6 + [[TRUCK]]
    assert [strict.step(boxes).ids.tolist() for boxes in frames] == [[1], [1], [], [1], [], [2], [2]]


@our_recipes
@any_noise
@pytest.mark.parametrize("speed", [2, 8])
def test_like_boxes_of_different_classes_that_meet_and_turn_back_do_not_swap(recipe, noise, speed):
    gaps = [speed * abs(20 - number) for number in range(41)]
    frames = [{"cat": box(300 - gap, 0, 60, 60, 0.9, 15), "dog": box(305 + gap, 0, 60, 60, 0.9, 16)} for gap in gaps]
    assert_one_id_each(follow(recipe, frames, noise=noise))


@online_recipes
def test_an_object_of_another_class_does_not_inherit_a_lost_track(recipe):
    frames = [{"car": [*A[:5], CAR]}] * 10 + [{}] * 15 + [{"person": A}] * 10
    assert_one_id_each(follow(recipe, frames))


@our_recipes
@any_noise
@pytest.mark.parametrize("score", [0.3, 0.6, 0.99])
@pytest.mark.parametrize("company", [{}, {"other": box(900, 0, 50, 150, 0.95)}])
def test_what_was_good_enough_for_an_id_gets_it_back(recipe, noise, score, company):
    frames = [company | ({"it": box(100 + 2 * t, 200, 50, 150, score)} if t != 40 else {}) for t in range(80)]
    assert_one_id_each(follow(recipe, frames, noise=noise))


@our_recipes
@any_noise
@pytest.mark.parametrize("score", [0.45, 0.35, 0.26])
def test_steady_objects_get_ids_whatever_their_score(recipe, noise, score):
    frames = [{place: box(200 * place, 100, 50, 100, score) for place in range(3)}] * 30
    assert_one_id_each(follow(recipe, frames, noise=noise), unreported=0)


@online_recipes
@pytest.mark.parametrize("presence", [0.5, 1.0])
def test_faint_clutter_gets_no_id_before_during_or_after_confident_objects(recipe, presence):
    random, frames = np.random.default_rng(1), []
    for number in range(3700):
        places = [place for place in range(4) if random.random() < presence]
        frames.append({place: box(150 * place, 400, 40, 60, random.uniform(0.1, 0.2)) for place in places})
        if 1800 <= number < 1900:
            frames[-1]["walker"] = box(5 * (number - 1800), 100, 50, 150)
    ids = follow(recipe, frames, noise=2.0)
    assert set(ids.pop("walker")[1:]) == {1}
    assert not any(any(found) for found in ids.values())


@online_recipes
def test_faint_boxes_that_travel_are_objects(recipe):
    frames = [{row: box(3 * t, 200 * row, 50, 100, 0.08) for row in range(3)} for t in range(40)]
    assert_one_id_each(follow(recipe, frames), unreported=7)


@our_recipes
@any_noise
@pytest.mark.parametrize(("label", "speed", "start"), [(CAR, 3, 0), (PERSON, 3, 0), (CAR, 25, 0), (CAR, 10, 400)])
def test_a_less_confident_object_gets_an_id_beside_confident_ones(recipe, noise, label, speed, start):
    frames = [{"a": A, "b": B} for _ in range(start + 150)]
    for t, objects in enumerate(frames[start:]):
        objects["small"] = box(speed * t, 300, 60, 40, 0.6, label)
    assert_one_id_each(follow(recipe, frames, noise=noise), unreported=3)


@our_recipes
@any_noise
@either_axis
@pytest.mark.parametrize(
    ("size", "step", "fps"),
    [((80, 60), (0, 30), 10), ((80, 60), (35, 35), 10), ((50, 150), (60, 0), 2), ((50, 150), (90, 9), 1)],
)
def test_long_steps_in_any_direction_keep_one_id(recipe, noise, sideways, size, step, fps):
    frames = [{"it": box(step[0] * t, step[1] * t, *size)} for t in range(20)]
    assert_one_id_each(follow(recipe, frames, fps, noise, sideways), unreported=0)


@our_recipes
@any_noise
@either_axis
@pytest.mark.parametrize(("gravity", "bounce", "drift"), [(0.5, 1.0, 0), (0.5, 0.8, 3), (1.0, 0.9, 2)])
def test_a_bouncing_ball_keeps_one_id(recipe, noise, sideways, gravity, bounce, drift):
    frames, height, speed = [], 0.0, 0.0
    for t in range(140):
        speed += gravity
        height += speed
        if height >= 210 * gravity:
            height, speed = 210 * gravity, -bounce * speed
        frames.append({"ball": box(100 + drift * t, height, 30, 30)})
    assert_one_id_each(follow(recipe, frames, noise=noise, sideways=sideways), unreported=0)


@our_recipes
@any_noise
@either_axis
@pytest.mark.parametrize(("length", "speed", "least"), [(400, 12, 4), (400, 12, 40), (400, 2, 10), (2000, 12, 10)])
def test_a_parked_car_keeps_its_id_behind_a_passing_truck(recipe, noise, sideways, length, speed, least):
    frames = []
    for front in range(500 - 30 * speed, 620 + length + 30 * speed, speed):
        frames.append({"truck": box(front - length, 250, length, 160, label=TRUCK)})
        left, right = (max(500, front), 620) if front - length < 500 else (500, min(620, front - length))
        if right - left >= least:
            frames[-1]["car"] = [left, 300, right, 370, 0.9, CAR]
    assert_one_id_each(follow(recipe, frames, noise=noise, sideways=sideways))


@our_recipes
@any_noise
def test_two_classes_on_one_object_are_one_track(recipe, noise):
    frames = [
        {"car": box(100 + t, 100, 160, 100, 0.85, CAR), "truck": box(102 + t, 102, 160, 100, 0.75, TRUCK)}
        for t in range(60)
    ]
    ids = follow(recipe, frames, noise=noise)
    assert (set(ids["car"]), set(ids["truck"])) == ({1}, {0})


@our_recipes
def test_a_rider_and_a_bicycle_are_two_tracks(recipe):
    frames = [{"rider": box(3 * t, 0, 80, 170), "bicycle": box(3 * t, 55, 80, 125, 0.8, 1)} for t in range(30)]
    assert_one_id_each(follow(recipe, frames))


@our_recipes
@pytest.mark.parametrize("acceleration", [0.3, 0.6])
@pytest.mark.parametrize("contrast", [0, 1])
def test_a_parked_car_keeps_its_id_while_others_pull_away_in_a_still_picture(recipe, acceleration, contrast):
    frames = []
    for t in range(70):
        gone = acceleration * max(t - 15, 0) ** 2 / 2
        frames.append({row: box(50 + gone, 80 * row, 100, 60) for row in range(3)})
        frames[-1] |= {} if 20 <= t < 55 else {"parked": box(300, 300, 100, 60)}
    assert_one_id_each(follow(recipe, frames, images=lambda _: contrast * texture(0, 400, 1000)))


@pytest.mark.parametrize("background_only", [True, False])
def test_one_object_on_a_plain_background_is_not_taken_for_the_camera(background_only):
    tracker = trackweave.Tracker("default", {"camera.background_only": background_only})
    for t in range(10):
        image = np.full((300, 400, 3), 128, np.uint8)
        image[80:220, 6 * t : 6 * t + 140] = texture(0, 140, 140)
        tracker.update([box(6 * t, 80, 140, 140)], image)
    assert tracker.counts.get("frames without a warp", 0) == 9 * background_only


@online_recipes
@pytest.mark.parametrize("from_behind", [0, 0.5, 1])
def test_a_box_that_narrows_as_it_is_lost_is_found_again_among_quiet_bystanders(recipe, from_behind):
    frames = []
    for t in range(70):
        frames.append({place: box(900 + 200 * place + t / 2, 500, 50, 100) for place in range(2)})
        if not 44 <= t < 59:
            cut = 25 * (t - 39) / 4 if 40 <= t < 44 else 0
            frames[-1]["it"] = box(100 + 5 * t + cut * from_behind, 100, 50 - cut, 100)
    assert_one_id_each(follow(recipe, frames, noise=0.5))


@our_recipes
@pytest.mark.parametrize("pan", [0, 20])
def test_a_detected_train_is_not_taken_for_the_camera(recipe, pan):
    def image(t):
        picture = texture(0, 540, 2000)[:, pan * t : pan * t + 960].copy()
        picture[:324] = texture(1, 324, 2000)[:, 1000 - 25 * t : 1960 - 25 * t]
        return picture

    frames = [{"train": box(0, 0, 960, 324, label=6), "person": box(800 - pan * t, 380, 20, 120)} for t in range(30)]
    assert_one_id_each(follow(recipe, frames, images=image), "person", unreported=0)


@our_recipes
@any_noise
@either_axis
@pytest.mark.parametrize(("least", "is_cut"), [(5, True), (60, True), (5, False)])
def test_a_car_that_drives_in_where_another_left_is_another(recipe, noise, sideways, least, is_cut):
    def car(left):
        return [left, 200, min(left + 200, 960) if is_cut else left + 200, 300, 0.9, CAR]

    way = range(600, 961 - least, 5)
    frames = [{"first": car(left)} for left in way] + [{}] * 5 + [{"second": car(left)} for left in reversed(way)]
    assert_one_id_each(follow(recipe, frames, noise=noise, sideways=sideways), unreported=2)


@our_recipes
@any_noise
@either_axis
@pytest.mark.parametrize(("pitch", "speed", "is_cut"), [(70, 40, False), (70, 40, True), (80, 50, False)])
def test_like_items_on_a_fast_belt_take_the_speed_of_the_first(recipe, noise, sideways, pitch, speed, is_cut):
    frames = []
    for t in range(70):
        lefts = {item: speed * t - pitch * item - 40 * is_cut for item in range(20)}
        frames.append(
            {
                item: [max(left, 0), 100, min(left + 60, 960), 160, 0.9, 0]
                for item, left in lefts.items()
                if (-50 < left < 950 if is_cut else 0 <= left <= 900)
            }
        )
    assert_one_id_each(follow(recipe, frames, noise=noise, sideways=sideways), unreported=2)


def play(scene, change=lambda rows: rows, overrides=None):
    tracker = trackweave.Tracker("default", overrides)
    return tracker, [tracker.update(change(frame.detections.copy())) for frame in scene]


def identities(results):
    return [sorted(zip(tracks.detection_indices.tolist(), tracks.ids.tolist(), strict=True)) for tracks in results]


def test_exchanging_the_axes_changes_no_id():
    scene = make_scene("mixed", 0, frames=100)
    assert identities(play(scene, lambda rows: rows[:, [1, 0, 3, 2, 4, 5]])[1]) == identities(play(scene)[1])


def test_halving_the_scores_changes_no_id_and_the_halves_are_reported():
    scene, overrides = make_scene("mixed", 0, frames=100), {"calibration.faint_score": 0}
    halved = play(scene, lambda rows: rows * [1, 1, 1, 1, 0.5, 1], overrides)[1]
    assert identities(halved) == identities(play(scene, overrides=overrides)[1])
    for frame, tracks in zip(scene, halved, strict=True):
        assert tracks.scores.tolist() == (frame.detections[tracks.detection_indices, 4] / 2).tolist()


def test_bold_scores_that_do_not_repeat_get_no_id():
    random, frames = np.random.default_rng(0), []
    for t in range(200):
        frames.append({row: box(2 * t, 150 * row, 50, 100, random.uniform(0.97, 1)) for row in range(4)})
        for place in np.flatnonzero(random.random(8) < 0.4) if t > 3 else ():
            frames[-1][f"clutter {place}"] = box(100 * place, 700, 40, 40, random.uniform(0.7, 0.9))
    ids = follow("default", frames, noise=1.0)
    assert_one_id_each(ids, *range(4))
    late_ids = {found for name, seen in ids.items() if isinstance(name, str) for found in seen[10:]}
    assert len(late_ids - {0}) <= 3  # those that started before anything was known


@online_recipes
def test_thresholds_that_the_user_sets_are_on_the_detectors_own_scores(recipe):
    frames = [{score: box(1000 * score, 100, 50, 100, score) for score in (0.1, 0.2, 0.5, 0.7, 0.9)}] * 20
    for birth_score, expected in ((0.2, [0.2, 0.5, 0.7, 0.9]), (0.7, [0.7, 0.9])):
        ids = follow(recipe, [{}, *frames], overrides={"lifecycle.birth_score": birth_score})
        assert [score for score, found in ids.items() if found[-1]] == expected
    for name in ("strong", "tentative"):
        ids = follow(recipe, frames, overrides={f"{name}.min_score": 0.7})
        assert [score for score, found in ids.items() if any(found)] == [0.7, 0.9]
    fading = [{"it": moved(A, score=score)} for score in (0.9, 0.9, 0.6, 0.59)]
    assert follow(recipe, fading, overrides={"strong.min_score": 0.6, "weak.min_score": 0.6})["it"] == [1, 1, 1, 0]


def test_without_a_calibration_births_go_by_the_usual_score():
    frames = [{score: box(1000 * score, 100, 50, 100, score) for score in (0.4, 0.6)}] * 5
    assert follow("default", frames, overrides={"calibration": None}) == {0.4: [0] * 5, 0.6: [1] * 5}


def test_what_is_learned_is_the_noise_that_was_put_in():
    tracker, random = trackweave.Tracker(), np.random.default_rng(0)
    for _ in range(300):
        rows = np.array([box(300 * place, 100, 100, 100) for place in range(8)], float)
        rows[:, :4] += random.normal(0, [4, 8, 4, 1], (8, 4))
        tracker.update(rows)
    noise = tracker.stage("motion").learned()["noise of each edge, in box sizes"]
    assert noise["top"] > 1.5 * noise["left"] > 3 * noise["bottom"]
    assert noise["left"] == pytest.approx(0.04, rel=0.4)


@pytest.mark.parametrize(("fps", "is_prompt"), [(5, True), (10, False)])
def test_slow_video_reports_a_new_object_at_once_where_new_tracks_have_lasted(fps, is_prompt):
    frames = [{place: box(200 * place, 0, 50, 100) for place in range(t // 3)} for t in range(30)]
    ids = follow("default", frames, fps)
    assert (ids[0][0] > 0, ids[8][0] > 0) == (False, is_prompt)
