import numpy as np
import pytest

from trackweave.core.errors import InputError
from trackweave.io.boxes import read_boxes
from trackweave.io.sources import open_source
from trackweave.testing.scenes import KINDS, make_scene


@pytest.mark.parametrize("kind", KINDS)
def test_a_seed_fixes_the_scene_and_detections_lie_on_their_fish(kind):
    first, again, other = (make_scene(kind, seed, frames=40, size=(160, 90)) for seed in (1, 1, 2))
    assert np.array_equal(first.image(first.frames[-1]), again.image(again.frames[-1]))
    assert np.array_equal(first.frames[-1].detections, again.frames[-1].detections)
    assert not np.array_equal(first.frames[-1].truth, other.frames[-1].truth)
    for frame in first:
        real = frame.detection_ids > 0
        assert frame.detections[real, :4] == pytest.approx(frame.truth[frame.detection_ids[real] - 1], abs=2)


def test_each_kind_has_its_hazard():
    assert all(len(frame.detections) == 4 for frame in make_scene("easy"))
    assert 10 <= sum(1 not in frame.detection_ids for frame in make_scene("occlusion")) <= 25
    assert min(frame.visibility[0] for frame in make_scene("crossing")) < 0.6
    assert np.diff([frame.timestamp for frame in make_scene("dropped")]).max() == pytest.approx(7 / 30)


def test_the_warp_is_the_true_motion_of_the_background():
    scene = make_scene("pans", objects=0)
    before, after = scene.frames[19:21]
    x, y = -after.warp[:, 2].astype(int)
    assert x > 50
    assert np.array_equal(scene.image(after)[20:300, :500], scene.image(before)[20 + y : 300 + y, x : 500 + x])


def test_a_written_scene_reads_back_the_same(tmp_path):
    scene = make_scene("dropped", frames=20, size=(96, 54))
    (sequence,) = open_source(scene.write(tmp_path, "video"))
    assert [frame.timestamp for frame in sequence.frames()] == [frame.timestamp for frame in scene]
    detections, last = read_boxes(sequence.detections), scene.frames[-1]
    assert detections.detections_at(20)[:, :5] == pytest.approx(last.detections[:, :5])
    assert np.array_equal(detections.embeddings_at(20), last.embeddings)
    assert read_boxes(sequence.truth).detections_at(20)[:, :4] == pytest.approx(last.truth)


def test_a_misspelt_kind_names_the_nearest():
    with pytest.raises(InputError, match="occlusion"):
        make_scene("oclusion")
