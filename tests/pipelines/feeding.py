"""Drives any recipe with bare boxes, adding the embeddings or the picture that it needs."""

import functools
from pathlib import Path

import numpy as np

import trackweave

A = [100, 100, 150, 200, 0.9, 0]
B = [400, 100, 450, 200, 0.9, 0]

EVERY = sorted(path.stem for path in (Path(trackweave.__file__).parent / "pipelines").glob("*.yaml"))
NEED_PIXELS = [name for name in EVERY if name.startswith("detracker")]
LIGHT = [name for name in EVERY if name not in NEED_PIXELS]
OURS = ["default", "accurate", "offline"]


def moved(box, dx=0.0, dy=0.0, score=None, label=None):
    x1, y1, x2, y2, old_score, old_label = box
    return [x1 + dx, y1 + dy, x2 + dx, y2 + dy, old_score if score is None else score, label or old_label]


@functools.cache
def texture(seed, height, width):
    blocks = np.random.default_rng(seed).integers(0, 256, (height // 10 + 1, width // 10 + 1, 3), np.uint8)
    return blocks.repeat(10, axis=0).repeat(10, axis=1)[:height, :width]


def paint(boxes, looks):
    image = texture(1000, 240, 480) // 4 + 96
    for box, look in zip(boxes, looks, strict=True):
        if np.isfinite(box[:4]).all():
            x1, y1, x2, y2 = np.clip(box[:4], 0, [480, 240, 480, 240]).astype(int)
            image[y1:y2, x1:x2] = texture(int(look), 240, 480)[: max(y2 - y1, 0), : max(x2 - x1, 0)]
    return image


class Fed:
    """A tracker whose `step` takes boxes, and optionally which object each shows."""

    def __init__(self, recipe, overrides=None, tracker=None, **options):
        resolved = trackweave.load_recipe(recipe, overrides)
        self.tracker = tracker or trackweave.Tracker(resolved, offline=bool(resolved.of_kind("postprocess")), **options)
        self.needs_pixels, self.has_memory = recipe in NEED_PIXELS, bool(resolved.of_kind("memory"))

    def step(self, boxes, looks=None, **options):
        looks = list(range(len(boxes)) if looks is None else looks)
        if self.needs_pixels:
            options["image"] = paint(np.array(boxes, float).reshape(-1, 6), looks)
        elif self.has_memory and len(boxes):
            options["embeddings"] = np.eye(32)[np.array(looks) % 32]
        return self.tracker.update(boxes, **options)

    def repeat(self, boxes, frames=5, looks=None):
        return [self.step(boxes, looks) for _ in range(frames)][-1]

    def ids(self, boxes, frames=1, looks=None):
        """Ids in the order of their detections, after some frames of these boxes."""
        tracks = self.repeat(boxes, frames, looks)
        return tracks.ids[np.argsort(tracks.detection_indices)].tolist()
