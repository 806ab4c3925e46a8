"""GHOST stated plainly: one object a track, every observation kept, one number at a time."""

from dataclasses import dataclass, field
from itertools import count, pairwise

import numpy as np
from scipy.optimize import linear_sum_assignment

FORBIDDEN = 1e6
PATIENCE = 50


@dataclass
class Track:
    number: int
    label: float
    frames: list = field(default_factory=list)
    boxes: list = field(default_factory=list)
    embeddings: list = field(default_factory=list)

    def predicted(self, frame, window):
        history = list(zip(self.frames, self.boxes, strict=True))[-window:]
        steps = [(new - old) / (now - then) for (then, old), (now, new) in pairwise(history)]
        last = self.boxes[-1]
        box = last + (frame - self.frames[-1]) * np.mean(steps or [np.zeros(4)], axis=0)
        centre, size = (box[:2] + box[2:]) / 2, np.maximum(box[2:] - box[:2], (last[2:] - last[:2]) / 10)
        return np.concatenate([centre - size / 2, centre + size / 2])


def inclusive_iou(a, b):
    shared = max(0, min(a[2], b[2]) - max(a[0], b[0]) + 1) * max(0, min(a[3], b[3]) - max(a[1], b[1]) + 1)
    return shared / ((a[2] - a[0] + 1) * (a[3] - a[1] + 1) + (b[2] - b[0] + 1) * (b[3] - b[1] + 1) - shared)


@dataclass
class PlainGhost:
    least_score: float
    birth_score: float
    active_limit: float
    inactive_limit: float
    motion_weight: float
    window: int
    proxy: bool = True
    tracks: list = field(default_factory=list)
    numbers: count = field(default_factory=count)

    def update(self, frame, detections, embeddings):
        """Return {detection's row: its track's number}."""
        rows = [row for row, detection in enumerate(detections) if detection[4] >= self.least_score]
        looks = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
        self.tracks = [track for track in self.tracks if frame - track.frames[-1] <= PATIENCE + 1]

        costs = np.full((len(self.tracks), len(rows)), FORBIDDEN)
        for i, track in enumerate(self.tracks):
            box, is_active = track.predicted(frame, self.window), track.frames[-1] == frame - 1
            gallery = np.array(track.embeddings[-1:] if is_active or not self.proxy else track.embeddings)
            for j, row in enumerate(rows):
                if detections[row, 5] == track.label:
                    appearance = np.mean(1 - gallery @ looks[row])
                    motion = 1 - inclusive_iou(box, detections[row])
                    costs[i, j] = (1 - self.motion_weight) * appearance + self.motion_weight * motion

        owners = {}
        for i, j in zip(*linear_sum_assignment(costs), strict=True):
            track = self.tracks[i]
            if costs[i, j] < (self.active_limit if track.frames[-1] == frame - 1 else self.inactive_limit):
                owners[rows[j]] = track
        for row in rows:
            if row not in owners and detections[row, 4] > self.birth_score:
                owners[row] = Track(next(self.numbers), detections[row, 5])
                self.tracks.append(owners[row])
        for row, track in owners.items():
            track.frames.append(frame)
            track.boxes.append(detections[row, :4])
            track.embeddings.append(looks[row])
        return {row: track.number for row, track in owners.items()}
