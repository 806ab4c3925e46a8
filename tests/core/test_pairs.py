import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import trackweave
from trackweave.core.data import pairs


def scattered(random, count, spread):
    corners = random.uniform(-spread, spread, (count, 2)).round()
    return np.hstack([corners, corners + np.exp(random.uniform(0, 5, (count, 2))).round()])


@given(st.integers(0, 10**6), st.integers(0, 400), st.sampled_from([5, 300, 5000]), st.sampled_from([0, 0.5]))
def test_the_grid_finds_exactly_the_overlapping_pairs(seed, count, spread, growth):
    random = np.random.default_rng(seed)
    tables = scattered(random, count // 2, 1.2 * spread), scattered(random, count, spread)
    a, b = (boxes + (growth * np.tile(boxes[:, 2:] - boxes[:, :2], 2) + growth) * [-1, -1, 1, 1] for boxes in tables)
    expected = np.argwhere(((a[:, None, :2] < b[:, 2:]) & (a[:, None, 2:] > b[:, :2])).all(axis=2))
    found = pairs.overlapping(*tables, growth, growth)
    assert sorted(found.tolist()) == expected.tolist()
    assert (np.diff(found[:, 0]) >= 0).all()


@pytest.mark.parametrize("recipe", ["bytetrack", "ocsort"])
def test_too_many_pairs_are_refused(recipe, monkeypatch):
    monkeypatch.setattr(pairs, "MAX_PAIRS", 5000)
    tracker, pile = trackweave.Tracker(recipe), np.tile([0.0, 0, 10, 10, 0.9], (100, 1))
    tracker.update(pile)
    with pytest.raises(trackweave.InputError, match="more than 5,000 pairs"):
        tracker.update(pile)
