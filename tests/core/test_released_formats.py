"""Files that a release wrote. They must open in every later version, so they are never written again."""

from pathlib import Path

import numpy as np
import pytest

import trackweave
from tests.pipelines.feeding import A, B, moved

RELEASED = Path(__file__).parent / "released"


def test_a_format_1_tracker_resumes_with_its_recipe_motion_and_memory():
    """It holds `accurate` after ten frames: A moves 5 pixels a frame, and B was lost two frames ago."""
    tracker = trackweave.Tracker.load(RELEASED / "format-1.state")
    tracks = tracker.update([moved(A, 50), moved(B, 300)], embeddings=np.eye(4)[:2])
    assert tracks.ids.tolist() == [1, 2]
    assert tracks.events == [("found", 2)]
    assert tracks.filtered_boxes[0] == pytest.approx(moved(A, 50)[:4], abs=0.5)


@pytest.mark.parametrize("path", sorted(RELEASED.glob("0.1.0-*.state")), ids=lambda path: path.stem)
def test_a_saved_tracker_goes_on_as_it_did_in_its_release(path):
    """Each was saved after 25 frames of a generated scene. The archive has the next 25, and the release's rows."""
    tracker, rows = trackweave.Tracker.load(path), []
    with np.load(RELEASED / "0.1.0-continued.npz") as archive:
        detections, warps, expected = archive["detections"], archive["warps"], archive[path.stem.partition("-")[2]]
    for number, warp in enumerate(warps, 26):
        given = detections[detections[:, 0] == number]
        tracks = tracker.update(given[:, 1:7], embeddings=given[:, 7:], warp=warp, timestamp=number / 30)
        rows += [[tracks.number, *row] for row in tracks[np.argsort(tracks.ids)]]
    np.testing.assert_allclose(rows, expected, atol=1e-3)


def test_the_record_of_a_run_gives_that_run_again(tmp_path):
    (tmp_path / "boxes.txt").write_text("1,-1,100,100,50,100,0.9\n2,-1,104,100,50,100,0.9\n3,-1,108,100,50,100,0.6\n")
    results = trackweave.track(tmp_path / "boxes.txt", RELEASED / "0.1.0-tracks.txt.run.yaml")
    assert [tracks.boxes[0, 0] for _, tracks in results] == pytest.approx([100, 103.893948, 106.650572])
