import numpy as np
import pytest

from trackweave import Tracker
from trackweave.core.data.descriptions import Descriptions
from trackweave.core.data.table import TrackTable
from trackweave.plugins.memory import proxies

A, B = [100, 100, 150, 200, 0.9], [400, 100, 450, 200, 0.9]


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def looks(count, places=1):
    return unit(np.random.default_rng(0).normal(1, 1, (count, places, 8))).astype(np.float32)


def recalled(proxy, history):
    """What a proxy makes of one track's history, beside a track that it never saw."""
    tracks = TrackTable()
    tracks.grow(2)
    for vectors in history[:, None]:
        seen = Descriptions(vectors, np.ones(vectors.shape[:2], bool), np.zeros((*vectors.shape[:2], 2), np.float32))
        proxy.store(tracks, np.array([1]), seen, np.array([0]))
    described = proxy.recall(tracks)
    assert not described.valid[0].any() and np.isfinite(described.vectors).all()
    return described.vectors[1][described.valid[1]]


def test_the_mean_gives_the_mean_distance_to_every_look():
    history, query = looks(200), unit(np.ones(8))
    assert recalled(proxies.Mean("m"), history) @ query == pytest.approx((history @ query).mean(), abs=1e-5)


def test_the_mean_of_patches_is_taken_place_by_place_and_has_unit_length():
    history = looks(9, places=4)
    assert recalled(proxies.Mean("m"), history) == pytest.approx(unit(history.mean(axis=0)), abs=1e-5)


@pytest.mark.parametrize("places", [1, 4])
@pytest.mark.parametrize("count", [1, 4, 13])
class TestBoundedProxies:
    def test_recent_holds_the_last_few(self, count, places):
        history = looks(count, places)
        kept = recalled(proxies.Recent("r", 5), history)
        assert sorted(kept.tolist()) == sorted(history[-5:].reshape(-1, 8).tolist())

    def test_median(self, count, places):
        history = looks(count, places)
        expected = unit(np.median(history[-5:], axis=0))
        assert recalled(proxies.Median("m", 5), history) == pytest.approx(expected, abs=1e-5)

    def test_moving_average(self, count, places):
        history = looks(count, places)
        expected = history[0]
        for look in history[1:]:
            expected = unit(0.8 * expected + 0.2 * look)
        assert recalled(proxies.MovingAverageProxy("a", 0.8), history) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("lost", "expected"), [("latest", 2), ("mean", 1), ("min", 1), ("median", 1), ("moving_average", 1)]
)
def test_a_proxy_outlasts_a_last_look_that_an_occluder_spoilt(lost, expected):
    tracker = Tracker("ghost", {"memory.lost": lost})
    for look in [[1, 0]] * 20 + [[0.3, 1]]:
        assert tracker.update([A], embeddings=[look]).ids.tolist() == [1]
    tracker.update([])
    assert tracker.update([B], embeddings=[[1, 0]]).ids.tolist() == [expected]


def test_a_missing_embedding_leaves_the_memory_as_it_was():
    tracker = Tracker("ghost", {"memory.lost": "latest"})
    for look in ([1, 0], [np.nan, 0], [0, 0]):
        assert tracker.update([A], embeddings=[look]).ids.tolist() == [1]
    tracker.update([])
    assert tracker.update([B, A], embeddings=[[1, 0], [-1, 0]]).detection_indices.tolist() == [0, 1]
