from functools import partial

import numpy as np
import pytest
from filterpy.common import Q_continuous_white_noise
from filterpy.kalman import KalmanFilter, rts_smoother

import trackweave
from benchmarks.postprocessing import pieces
from trackweave import Trajectories
from trackweave.plugins.postprocess.dropping import DropShort
from trackweave.plugins.postprocess.gaps import FillGaps
from trackweave.plugins.postprocess.paths import Paths
from trackweave.plugins.postprocess.smoothing import SPEED_VARIANCE, Smooth, smoothed
from trackweave.plugins.postprocess.stitching import Stitch

STAGES = [Stitch, DropShort, Smooth, FillGaps, partial(Smooth, adapt=True), partial(FillGaps, min_overlap=0.7)]


def piece(track, frames, x=lambda frame: 5 * frame, y=100, score=0.9, label=0):
    return [[frame, x(frame), y, x(frame) + 50, y + 100, track, score, label, 0] for frame in frames]


def whole(*pieces, length=200, **rest):
    table = np.array([row for rows in pieces for row in rows], float).reshape(-1, 9)
    return Trajectories(table[:, 0].astype(np.int64), table[:, 1:].copy(), length, **rest)


def pan(pixels):
    return np.array([[1.0, 0, pixels], [0, 1, 0]])


@pytest.mark.parametrize("stage", STAGES)
def test_no_rows_and_one_row_pass_through(stage):
    assert stage().process(whole()).rows.shape == (0, 8)
    single = whole(piece(1, [1]), length=1)
    np.testing.assert_allclose(stage().process(single).rows, single.rows)


@pytest.mark.parametrize("stage", STAGES)
def test_the_input_is_left_alone(stage):
    given = whole(piece(1, range(1, 20), x=lambda frame: 5 * frame + frame % 2), piece(2, [25, 26, 30]))
    before = given.rows.copy()
    stage().process(given)
    np.testing.assert_array_equal(given.rows, before)


def test_gaps_are_filled_on_the_line_up_to_the_limit():
    filled = FillGaps(max_gap=3).process(whole(piece(1, [1, 5, 10]), piece(2, [12]))).renumbered()
    assert filled.frames.tolist() == [1, 2, 3, 4, 5, 10, 12]
    np.testing.assert_allclose(filled.rows[:, 0], 5 * filled.frames)
    assert filled.rows[:, 7].tolist() == [0, -1, -1, -1, 0, 0, 0]


def test_a_gap_across_a_long_way_can_be_left_empty():
    assert len(FillGaps(max_shift=1).process(whole(piece(1, [1, 5, 20]))).rows) == 6


def test_a_filled_box_jumps_with_the_camera():
    still = piece(1, [1, 6], x=lambda frame: 100 + 80 * (frame >= 4))
    filled = FillGaps().process(whole(still, warps={4: pan(80)})).renumbered()
    np.testing.assert_allclose(filled.rows[:, 0], [100, 100, 100, 180, 180, 180])


def test_no_box_is_filled_in_while_the_camera_looks_away():
    glance = whole(piece(1, [1, 6], x=lambda frame: 100), warps={3: pan(-400), 5: pan(400)})
    assert sorted(FillGaps().process(glance).frames) == [1, 2, 5, 6]


def test_gaps_are_measured_and_filled_in_real_time():
    dropped = whole(piece(1, [1, 3], x=lambda frame: 0 if frame == 1 else 50), steps={3: 9.0})
    np.testing.assert_allclose(FillGaps().process(dropped).renumbered().rows[:, 0], [0, 5, 50])
    assert len(FillGaps(max_gap=5).process(dropped).rows) == 2


def test_the_smoother_equals_filterpy_on_uneven_times():
    random = np.random.default_rng(0)
    frames = np.cumsum(random.integers(1, 4, 40))
    values, variances, span = random.normal(size=80).cumsum(), random.uniform(0.5, 4, 80), 2.5
    found, speeds = smoothed(Paths(whole(piece(1, frames), piece(2, frames))), values[:, None], variances, span)

    moves = [np.array([[1.0, step], [0, 1]]) for step in np.diff(frames)]
    noises = [Q_continuous_white_noise(2, float(step), span**-4) for step in np.diff(frames)]
    oracle = KalmanFilter(2, 1)
    oracle.x, oracle.P, oracle.H = np.array([values[40], 0]), np.diag([variances[40], SPEED_VARIANCE]), np.eye(1, 2)
    means, covariances = [oracle.x.copy()], [oracle.P.copy()]
    for move, noise, value, variance in zip(moves, noises, values[41:], variances[41:], strict=True):
        oracle.predict(F=move, Q=noise)
        oracle.update(value, R=variance)
        means.append(oracle.x.copy())
        covariances.append(oracle.P.copy())
    expected = rts_smoother(np.array(means), np.array(covariances), [*moves, moves[0]], [*noises, noises[0]])[0]
    np.testing.assert_allclose(np.column_stack([found, speeds])[40:], expected, atol=1e-7)


def test_smoothing_removes_jitter_but_not_the_camera_shake():
    random = np.random.default_rng(1)
    shake, jitter = random.normal(0, 30, 101), random.normal(0, 3, 101)
    warps = {frame: pan(shake[frame] - shake[frame - 1]) for frame in range(2, 101)}
    noisy = whole(piece(1, range(1, 101), x=lambda frame: 2 * frame + shake[frame] + jitter[frame]), warps=warps)
    errors = Smooth().process(noisy).rows[:, 0] - 2 * noisy.frames - shake[1:]
    assert errors.std() < 0.7 * jitter.std()


def test_confident_boxes_can_be_trusted():
    def moved(score, **settings):
        jittery = whole(piece(1, range(1, 30), x=lambda frame: 10 * (frame % 2), score=score))
        return np.abs(Smooth(**settings).process(jittery).rows - jittery.rows).max()

    assert moved(1.0, trust_from=0.8) == 0
    assert moved(0.9, trust_from=0.8) == pytest.approx(moved(0.9) / 2)
    assert moved(0.7, trust_from=0.8) == moved(0.7) > 4


def test_a_box_that_collapses_keeps_an_area():
    rows = whole(piece(1, range(1, 30)))
    rows.rows[:15, 2] += 5000
    smooth = Smooth(seconds=0.2).process(rows).rows
    assert (smooth[:, 2] > smooth[:, 0]).all()


def test_short_and_weak_tracks_are_dropped():
    tracks = whole(piece(1, range(1, 6)), piece(2, range(1, 5)), piece(3, range(1, 9), score=0.5))
    assert set(DropShort(min_length=5).process(tracks).ids) == {1, 3}
    assert set(DropShort(min_length=5, min_score=0.9).process(tracks).ids) == {1}


def test_a_chain_of_pieces_on_one_line_gets_one_id():
    pieces = piece(3, range(1, 20)), piece(1, range(60, 80)), piece(2, range(120, 140))
    assert len(set(Stitch(max_gap="2s").process(whole(*pieces)).ids)) == 1


@pytest.mark.parametrize(
    "later",
    [
        piece(2, range(40, 60), y=400),
        piece(2, range(40, 60), label=1),
        piece(2, range(19, 40)),
        piece(2, range(100, 120)),
        piece(2, range(40, 60), x=lambda frame: 295 - 5 * frame),
    ],
    ids=["elsewhere", "another class", "at the same time", "too late", "the other way"],
)
def test_other_objects_are_not_stitched(later):
    assert set(Stitch(max_gap="2s").process(whole(piece(1, range(1, 20)), later)).ids) == {1, 2}


def test_stitching_follows_the_camera():
    pieces = piece(1, range(1, 20)), piece(2, range(40, 60), x=lambda frame: 5 * frame + 400)
    assert len(set(Stitch().process(whole(*pieces)).ids)) == 2
    assert len(set(Stitch().process(whole(*pieces, warps={30: pan(400)})).ids)) == 1


@pytest.mark.parametrize(("shift", "look", "tracks"), [(0, [1, 0], 1), (0, [0, 1], 2), (80, [1, 0], 1), (80, None, 2)])
def test_looks_forbid_a_stitch_or_widen_its_reach(shift, look, tracks):
    stages = {"appearance": "reid", "drop": "drop_short", "stitch": "stitch", "lifecycle": {"keep_lost": 2}}
    tracker = trackweave.Tracker({"extends": "bytetrack", "stages": stages}, offline=True)
    for frame in range(1, 60):
        x, vector = (100, [1, 0]) if frame < 20 else (100 + shift, look)
        hidden = 20 <= frame < 35
        detections = [] if hidden else [[x, 100, x + 50, 200, 0.9]]
        tracker.update(detections, embeddings=None if hidden or look is None else [vector])
    assert len(set(tracker.finish().ids)) == tracks


def test_the_offline_recipe_wins_back_first_frames_and_gaps_but_not_false_boxes():
    tracker = trackweave.Tracker("offline", offline=True)
    for frame in range(1, 61):
        detections = [[3 * frame, 100, 3 * frame + 50, 200, 0.9]] * (frame >= 10 and not 30 <= frame < 36)
        tracker.update(detections + [[600, 100, 650, 200, 0.9]] * (frame == 5))
    tracks = tracker.finish()
    assert tracks.frames.tolist() == list(range(10, 61))
    assert set(tracks.ids) == {1}
    np.testing.assert_allclose(tracks.rows[:, 0], 3 * tracks.frames, atol=0.1)


@pytest.mark.parametrize(("max_reversal", "ids"), [(None, {1}), (0.3, {1, 2})])
def test_a_piece_that_heads_back_the_way_another_left_is_another_object(max_reversal, ids):
    tracker = trackweave.Tracker(
        "offline", {"stitch.max_reversal": max_reversal, "lifecycle.keep_lost": 1}, offline=True
    )
    way = [[[left, 200, left + 200, 300, 0.9]] for left in range(600, 760, 5)]
    for boxes in [*way, *[[]] * 5, *reversed(way)]:
        tracker.update(boxes)
    assert set(tracker.finish().ids.tolist()) == ids


def test_stitch_finds_every_piece_in_a_crowd():
    crowd = pieces(3000)
    stitched = Stitch().process(crowd)
    assert len({(walker, track) for track, walker in stitched.rows[:, [4, 7]].tolist()}) <= 1.02 * 300


@pytest.mark.parametrize(
    ("x", "filled"), [(lambda frame: 2 * frame, 4 + 40), (lambda frame: 60 * np.sin(frame / 5), 4)]
)
def test_long_gaps_are_filled_only_where_objects_move_straight(x, filled):
    seen = whole(piece(1, [*range(1, 100), *range(104, 150), *range(190, 300)], x=x), length=300)
    assert len(FillGaps(max_gap="3s", min_overlap=0.7).process(seen).rows) == len(seen.rows) + filled


def test_unsteady_sizes_do_not_keep_a_straight_gap_empty():
    seen = whole(piece(1, [*range(1, 150), *range(190, 300)], x=lambda frame: 2 * frame), length=300)
    seen.rows[:, :4] += np.random.default_rng(0).uniform(-15, 15, (len(seen.rows), 1)) * (-1, -1, 1, 1)
    assert len(FillGaps(max_gap="3s", min_overlap=0.7).process(seen).rows) == len(seen.rows) + 40


@pytest.mark.parametrize(
    ("path", "jitter", "most_left"),
    [(lambda frame: 2 * frame, 3.0, 0.4), (lambda frame: 40 * np.sin(frame / 4), 0.3, 1.1)],
    ids=["a walker and a jittery detector", "a dancer and a steady one"],
)
def test_smoothing_adapts_to_the_recording(path, jitter, most_left):
    noise = np.random.default_rng(0).normal(0, jitter, 601)
    noisy = whole(piece(1, range(1, 601), x=lambda frame: path(frame) + noise[frame]), length=600)
    errors = Smooth(seconds=0.3, adapt=True).process(noisy).rows[:, 0] - path(noisy.frames)
    assert errors.std() < most_left * jitter
