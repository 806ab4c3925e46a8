"""What holds for every recipe on any input."""

import subprocess
import sys

import numpy as np
import pytest

import trackweave
from tests.pipelines.feeding import EVERY, NEED_PIXELS, A, B, Fed, moved

pytestmark = pytest.mark.filterwarnings("ignore::trackweave.TrackweaveWarning")


def unruly_frames(seed, count):
    """Crowded boxes that jitter, blink, repeat and break, at uneven times, with frames left undetected."""
    random = np.random.default_rng(seed)
    corners, sizes, time = random.uniform(-20, [440, 200], (7, 2)), random.uniform(2, 90, (7, 2)), 0.0
    for _ in range(count):
        corners += random.normal(0, 4, corners.shape)
        sizes *= random.uniform(0.85, 1.15, sizes.shape)
        looks = random.choice(7, random.integers(0, 10))
        boxes = np.column_stack([corners, corners + sizes, random.uniform(0.3, 1, 7), np.arange(7) % 2])[looks]
        boxes[random.random(len(looks)) < 0.05, random.integers(4)] = random.choice([np.nan, np.inf, -500.0])
        time += random.choice([0, 0.5, 1, 1, 1, 1, 4]) / 30
        detect = random.random() > 0.1
        yield {"boxes": boxes[: len(looks) * detect], "looks": looks[: len(looks) * detect], "timestamp": time,
               "detect": detect}  # fmt: skip


@pytest.mark.parametrize("recipe", EVERY)
def test_results_are_well_formed_and_a_resumed_run_equals_the_unbroken_one(recipe, tmp_path):
    seeds, count = (1, 10) if recipe in NEED_PIXELS else (4, 80)
    for seed in range(seeds):
        fed, resumed, ids = Fed(recipe), None, set()
        for number, frame in enumerate(unruly_frames(seed, count)):
            if number == count // 2 and recipe != "offline":
                fed.tracker.save(tmp_path / "state")
                resumed = Fed(recipe, tracker=trackweave.Tracker.load(tmp_path / "state"))
            tracks = fed.step(**frame)
            used = tracks.detection_indices[tracks.detection_indices != -1]
            assert len(set(tracks.ids)) == len(tracks)
            assert len(set(used)) == len(used)
            assert set(used) <= set(np.flatnonzero(tracks.fates != "invalid"))
            assert np.isfinite(tracks).all()
            assert (tracks.boxes[:, 2:] > tracks.boxes[:, :2]).all()
            assert len(tracks.fates) == len(frame["boxes"])
            if resumed:
                again = resumed.step(**frame)
                assert (np.asarray(again).tolist(), again.events) == (np.asarray(tracks).tolist(), tracks.events)
            ids |= set(tracks.ids)
        assert ids == set(range(1, len(ids) + 1))


def test_a_new_process_resumes_with_a_track_lost(tmp_path):
    frames = [[moved(A, 2 * number), *([] if 45 <= number < 55 else [B])] for number in range(100)]
    tracker = trackweave.Tracker("default")
    for boxes in frames[:50]:
        tracker.update(boxes)
    tracker.save(tmp_path / "state")
    expected = [np.asarray(tracker.update(boxes)).tolist() for boxes in frames[50:]]
    program = (
        "import sys, numpy, trackweave; tracker = trackweave.Tracker.load(sys.argv[1]);"
        f"print([numpy.asarray(tracker.update(boxes)).tolist() for boxes in {frames[50:]}], 'torch' in sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", program, tmp_path / "state"], capture_output=True, text=True)
    assert printed.stdout.strip() == f"{expected} False"
    assert sorted(row[4] for row in expected[-1]) == [1, 2]
