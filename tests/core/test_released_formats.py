"""Files that a release wrote. They must open in every later version, so they are never written again."""

from pathlib import Path

import numpy as np
import pytest

import trackweave
from tests.pipelines.feeding import A, B, moved


def test_a_format_1_tracker_resumes_with_its_recipe_motion_and_memory():
    """It holds `accurate` after ten frames: A moves 5 pixels a frame, and B was lost two frames ago."""
    tracker = trackweave.Tracker.load(Path(__file__).parent / "released" / "format-1.state")
    tracks = tracker.update([moved(A, 50), moved(B, 300)], embeddings=np.eye(4)[:2])
    assert tracks.ids.tolist() == [1, 2]
    assert tracks.events == [("found", 2)]
    assert tracks.filtered_boxes[0] == pytest.approx(moved(A, 50)[:4], abs=0.5)
