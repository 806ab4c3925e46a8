from functools import partial
from operator import attrgetter

import numpy as np
import pytest

import trackweave
from trackweave.models.sharing import SharedNetworks, in_batch, shared
from trackweave.testing import make_scene


def test_each_gets_its_own_share_of_one_batch_however_often_it_asks():
    batches = []

    def double(values):
        batches.append(values.shape)
        return [2 * values]

    def ask(times, shape):
        values = np.full(shape, times)
        for _ in range(times):
            (values,) = in_batch(double, values)
        return values.tolist()

    calls = [partial(ask, *arguments) for arguments in [(1, (1, 1)), (2, (2, 1)), (0, (1, 1)), (1, (1, 2))]]
    assert SharedNetworks(4).together(calls) == [[[2]], [[8], [8]], [[0]], [[2, 2]]]
    assert sorted(batches) == [(1, 2), (2, 1), (3, 1)]


def test_a_failing_network_fails_its_callers():
    def broken(values):
        raise MemoryError

    with pytest.raises(MemoryError):
        SharedNetworks(2).together([partial(in_batch, broken, np.zeros(1))] * 2)


def test_only_trackers_of_one_group_share():
    first, second = SharedNetworks(2).together([partial(shared, "key", object)] * 2)
    assert first is second
    assert shared("key", object) is not first


@pytest.mark.parametrize(
    ("recipe", "overrides", "kind", "network"),
    [
        ("botsort-reid", {}, "appearance", "embedder.network.trunk"),
        ("detracker", {"backbone.size": 64}, "backbone", "network"),
    ],
)
def test_trackers_share_their_networks_and_track_as_they_do_alone(recipe, overrides, kind, network):
    scenes = [make_scene("easy", seed, frames=3, objects=2, size=(128, 96)) for seed in (0, 1)]

    def track(scene, tracker):
        return np.vstack([tracker.update(frame.detections, scene.image(frame)) for frame in scene])

    def network_of(tracker):
        return attrgetter(network)(tracker.stage(kind))

    alone = [track(scene, trackweave.Tracker(recipe, overrides)) for scene in scenes]
    group, trackers, sizes = SharedNetworks(2), [trackweave.Tracker(recipe, overrides) for _ in scenes], []
    first, second = group.together([partial(network_of, tracker) for tracker in trackers])
    first.register_forward_hook(lambda _, inputs, __: sizes.append(len(inputs[0])))
    together = group.together([partial(track, *pair) for pair in zip(scenes, trackers, strict=True)])
    assert first is second
    assert sizes == [4 if kind == "appearance" else 2] * 3
    np.testing.assert_allclose(np.vstack(together), np.vstack(alone), atol=0.5)
