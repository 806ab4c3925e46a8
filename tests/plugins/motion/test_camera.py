import cv2
import numpy as np
import pytest

import trackweave
from tests.pipelines.feeding import A, moved
from trackweave.core.data.frame import Frame
from trackweave.plugins.camera.sparse_flow import SparseFlow


def landscape(seed):
    random = np.random.default_rng(seed)
    layers = [cv2.resize(random.random((n, 2 * n)), (2000, 1000), interpolation=cv2.INTER_CUBIC) for n in (8, 30, 90)]
    return (np.clip(sum(layers) / 3, 0, 1) * 255).astype(np.uint8)[..., None].repeat(3, axis=2)


WORLD = landscape(0)


def view(left, width=1200, height=800):
    return WORLD[:height, left : left + width].copy()


def warp_between(first, second):
    camera = SparseFlow()
    assert camera.estimate(Frame(1, first)) is None
    return camera.estimate(Frame(2, second))


def test_a_turn_a_zoom_and_a_shift_are_measured():
    truth = cv2.getRotationMatrix2D((500, 300), 1.5, 1.02) + np.array([[0, 0, 12], [0, 0, -7]])
    warp = warp_between(view(0), cv2.warpAffine(WORLD, truth, (1200, 800)))
    corners = np.array([[0, 0, 1], [1200, 800, 1]]).T
    assert warp @ corners == pytest.approx(truth @ corners, abs=1)


def test_a_long_blurred_jump_is_measured():
    warp = warp_between(view(0), cv2.blur(view(280), (41, 1)))
    assert warp @ [600, 400, 1] == pytest.approx([320, 400], abs=3)


@pytest.mark.parametrize(
    "odd",
    [np.zeros((800, 1200, 3), np.uint8), landscape(1)[:800, :1200], view(0, 600, 400), view(0, 3, 2)],
    ids=["black", "cut", "resized", "tiny"],
)
def test_no_warp_is_made_up_and_that_is_counted(odd):
    tracker = trackweave.Tracker("default")
    for image in (view(0), view(0), odd, odd[::-1, ::-1] * 0):
        tracks = tracker.update([A], image)
    assert tracks.boxes[0] == pytest.approx(A[:4], abs=0.1)
    assert tracker.counts["frames without a warp"] == 2


@pytest.mark.parametrize("recipe", ["default", "botsort"])
def test_a_pan_wider_than_the_object_keeps_its_id(recipe):
    tracker = trackweave.Tracker(recipe)
    for left in (0, 0, 0, 60, 120):
        tracks = tracker.update([moved(A, 200 - left)], view(left, 640, 480))
    assert tracks.ids.tolist() == [1]


def test_warps_can_come_from_the_sequences_file(tmp_path):
    (tmp_path / "gmc.txt").write_text("1,1,0,0,0,1,0\n2,1,0,90,0,1,0\n")
    tracker = trackweave.Tracker("bytetrack", {"camera.use": "file"}, folder=tmp_path)
    assert [tracker.update([box]).ids.tolist() for box in (A, moved(A, 90))] == [[1], [1]]
