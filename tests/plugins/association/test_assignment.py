"""The sparse solve against SciPy's dense one."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

import trackweave
from trackweave.core.data.assignment import best_assignment

seeds = st.integers(0, 10**6)


@settings(max_examples=300)
@given(seeds, st.integers(1, 25), st.integers(1, 25), st.floats(0.05, 1), st.sampled_from([1, 8]))
def test_the_solver_reaches_the_dense_optimum(seed, tracks, detections, density, decimals):
    random = np.random.default_rng(seed)
    gains = random.uniform(-0.2, 1, (tracks, detections)).round(decimals)
    index = np.argwhere(random.random(gains.shape) < density).copy(order="C")
    listed, dense = gains[tuple(index.T)], np.zeros_like(gains)
    dense[tuple(index.T)] = np.maximum(listed, 0)
    chosen = best_assignment(index, listed, tracks, detections)
    chosen = chosen[chosen >= 0]
    assert len(set(index[chosen, 0])) == len(set(index[chosen, 1])) == len(chosen)
    assert listed[chosen].sum() == pytest.approx(dense[linear_sum_assignment(dense, maximize=True)].sum())


def crowd(seed):
    """Boxes, and the same boxes a frame later: moved, shuffled and thinned."""
    random = np.random.default_rng(seed)
    corners, sizes = random.uniform(0, 150, (20, 2)), random.uniform(15, 50, (20, 2))
    before = np.column_stack([corners, corners + sizes, random.uniform(0.2, 1, 20)])
    after = before + np.column_stack([np.tile(random.normal(0, 10, (20, 2)), 2), random.uniform(-0.1, 0, 20)])
    return before, after[random.permutation(20)[: random.integers(10, 21)]]


def matches(settings, before, after):
    lifecycle = {"birth_score": 0, "warm_up": 0, "confirm_after": 1}
    tracker = trackweave.Tracker({"stages": {"association": settings, "lifecycle": lifecycle}})
    tracker.update(before)
    tracks = tracker.update(after)
    pairs = zip(tracks.ids - 1, tracks.detection_indices, strict=True)
    return tracker.stage("association"), {(track, detection) for track, detection in pairs if track < len(before)}


def iou_matrix(a, b):
    sides = np.minimum(a[:, None, 2:4], b[:, 2:4]) - np.maximum(a[:, None, :2], b[:, :2])
    shared = sides.clip(0).prod(axis=2)
    return shared / ((a[:, 2:4] - a[:, :2]).prod(axis=1)[:, None] + (b[:, 2:4] - b[:, :2]).prod(axis=1) - shared)


@pytest.mark.parametrize("rule", ["limit", "clamp", "reject"])
@given(seed=seeds)
def test_each_rule_equals_its_dense_statement(rule, seed):
    before, after = crowd(seed)
    costs, limit = 1 - iou_matrix(before, after), 0.75
    solved = {"limit": np.minimum(costs - limit, 0), "clamp": np.minimum(costs, limit + 1e-5), "reject": costs}[rule]
    expected = {pair for pair in zip(*linear_sum_assignment(solved), strict=True) if costs[pair] < limit}
    stage, found = matches({"use": "hungarian", "rule": rule, "max_cost": limit}, before, after)
    assert stage.is_sparse
    assert found == expected


@given(seed=seeds)
def test_mutual_best_takes_the_cheapest_pairs_first(seed):
    before, after = crowd(seed)
    costs, expected = 1 - iou_matrix(before, after), set()
    while costs.min() < 0.9:
        track, detection = np.unravel_index(costs.argmin(), costs.shape)
        expected.add((track, detection))
        costs[track], costs[:, detection] = 1, 1
    assert matches({"use": "mutual_best", "max_cost": 0.9}, before, after)[1] == expected


costs = st.fixed_dictionaries(
    {"weight": st.sampled_from([0.3, 1, 1.5])},
    optional={"gate": st.sampled_from([0.7, 0.95]), "gate_after": st.booleans(), "min_iou": st.just(0.2)},
)
overlaps = st.sampled_from(
    [{"use": "iou"}, {"use": "iou", "buffer": 0.3, "inclusive": True, "times_score": True}, {"use": "distance"}]
)
others = st.sampled_from([{"use": name} for name in ("iou", "distance", "giou", "height_iou", "score", "direction")])
solvers = st.sampled_from([{"use": "mutual_best"}, *({"rule": rule} for rule in ("limit", "clamp", "reject"))])


@settings(max_examples=300)
@given(seeds, solvers, overlaps, costs, st.none() | others, costs, st.sampled_from(["sum", "min", "product"]),
       st.sampled_from([0.25, 0.8, 1.0, 1.4]))  # fmt: skip
def test_wherever_a_round_skips_distant_pairs_it_gives_the_dense_answer(seed, solver, first, how, second, how_else,
                                                                         combine, limit):  # fmt: skip
    listed = [first | how, *([second | how_else] if second else [])]
    round_ = solver | {"costs": listed, "combine": combine, "max_cost": limit}
    stage, sparse = matches(round_, *crowd(seed))
    if stage.is_sparse:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(type(stage), "ignores_distant_pairs", lambda self: False)
            assert matches(round_, *crowd(seed))[1] == sparse
