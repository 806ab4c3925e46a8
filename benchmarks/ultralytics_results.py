"""Checks the way from Ultralytics' results to tracks and back, with the real library and no model.

python -m benchmarks.ultralytics_results [PICTURE]

It needs Ultralytics (AGPL), so run it in the peers' environment. PICTURE gets what `plot()` draws.
"""

import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import torch
from ultralytics.engine.results import Results
from ultralytics.utils import ops

import trackweave
from trackweave.io.boxes import read_boxes

HEIGHT, WIDTH, GAIN, PAD = 540, 960, 2 / 3, 12  # the network saw 384 × 640
NAMES = {0: "fish", 1: "ship"}


def result_of(task: str, frame: int) -> Results:
    """Two objects, whose rows change places in every frame."""
    centres, classes = np.array([[200 + 6 * frame, 150], [700 - 4 * frame, 360]]), np.arange(2)
    labels, order = np.column_stack([[0.9, 0.85], classes]), np.roll(classes, frame)
    arrays = {"boxes": np.hstack([centres - [90, 50], centres + np.array([90, 50]), labels])}
    if task == "obb":
        arrays = {"obb": np.hstack([centres, [[200, 40, 0.5], [50, 180, 2.0]], labels])}
    elif task == "pose":
        points = np.random.default_rng(0).uniform([-80, -45, 0.6], [80, 45, 0.99], (17, 3))
        arrays["keypoints"] = np.pad(centres, [(0, 0), (0, 1)])[:, None] + points
    elif task == "segment":
        arrays["masks"] = np.zeros((2, 384, 640), np.uint8)
        for mask, (x, y) in zip(arrays["masks"], centres * GAIN, strict=True):
            cv2.ellipse(mask, ((x, y + PAD), (180 * GAIN, 100 * GAIN), 0), 1, -1)
    tensors = {name: torch.tensor(array[order], dtype=torch.float32) for name, array in arrays.items()}
    return Results(np.full((HEIGHT, WIDTH, 3), 90, np.uint8), "clip.mp4", NAMES, **tensors)


def overlap(first: np.ndarray, second: np.ndarray) -> float:
    return float((first & second).sum() / (first | second).sum())


def check(task: str, folder: Path) -> np.ndarray:
    tracker = trackweave.Tracker()
    for frame in range(1, 11):
        result = result_of(task, frame)
        tracks = tracker.update(result, result.orig_img)
        tracked, expected = tracks.to_ultralytics(result), result[tracks.detection_indices]
        found = tracked.obb if task == "obb" else tracked.boxes
        assert dict(zip(found.id.tolist(), found.cls.tolist(), strict=True)) == {1: 1, 2: 0} and tracked.names == NAMES
        expected.save_txt(folder / f"clip_{frame}.txt", save_conf=True)
    saved = read_boxes(folder, image_size=(WIDTH, HEIGHT)).fields_at(frame)
    assert saved.keys() == tracks.fields.keys()
    if task == "segment":
        theirs = ops.scale_masks(expected.masks.data[None], (HEIGHT, WIDTH))[0].numpy() > 0.5
        assert overlap(tracked.masks.data.numpy() > 0, theirs) > 0.999 and overlap(saved["masks"], theirs) > 0.95
    elif task == "pose":
        for points in (tracked.keypoints.data, saved["keypoints"]):
            np.testing.assert_allclose(points, expected.keypoints.data, atol=0.01)
    elif task == "obb":
        for boxes in (tracked.obb.xywhr, saved["oriented"]):
            np.testing.assert_allclose(boxes, expected.obb.xywhr, atol=0.01)
    predicted = tracker.update(detect=False)
    assert [row["track_id"] for row in predicted.to_ultralytics().summary()] == predicted.ids.tolist() != []
    picture = tracked.plot(color_mode="instance")
    assert (picture != result.orig_img).any() and predicted.to_ultralytics().plot().any()
    nothing = tracker.update(result[:0]).to_ultralytics(result)
    assert not len(nothing) and (nothing.plot() == result.orig_img).all()
    return picture


def main(picture: str | None = None) -> None:
    pictures = []
    for task in ("detect", "segment", "pose", "obb"):
        with tempfile.TemporaryDirectory() as folder:
            pictures.append(check(task, Path(folder)))
        print(f"{task}: agrees")
    if picture:
        cv2.imwrite(picture, np.vstack([np.hstack(pictures[:2]), np.hstack(pictures[2:])]))


if __name__ == "__main__":
    main(*sys.argv[1:])
