"""A generated scene for several cameras: people who walk about a plaza, around a kiosk that hides them.

    plaza = make_plaza(cameras=3, seed=1)
    plaza.write("plaza", pixels="video")   # a sequence folder for each camera, with its homography.txt
    for frame in plaza.views["camera1"]: ...

The ground is in metres, with the kiosk at the origin.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from trackweave.io.cameras import write_homography, write_offset
from trackweave.io.sources import HOMOGRAPHY, OFFSET
from trackweave.testing.pavement import Pavement
from trackweave.testing.scenes import EMBEDDING_SIZE, Hazards, Scene, SceneFrame, simulate_detections

RADIUS = 5.0  # of the area that eight people walk in
CAMERA_HEIGHT = 5.0
PERSON_WIDTH, KIOSK_WIDTH, KIOSK_HEIGHT = 0.6, 1.3, 2.5
DETECTOR = Hazards(misses=0.02, false_boxes=0.05)


@dataclass(frozen=True)
class View(Scene):
    """What one camera sees. Its frames' timestamps are by its own clock."""

    homography: np.ndarray
    """(3, 3), from pixels to the ground."""
    offset: float
    """Seconds to add to its timestamps: it started this late."""
    kiosk: np.ndarray
    """(4,) the corners of its box."""
    people: int

    def image(self, frame: SceneFrame) -> np.ndarray:
        return self._pavement.paint(frame.truth, frame.ids, self.kiosk, frame.timestamp + self.offset)

    def write(self, folder: str | Path, pixels: Literal["video", "images"] | None = None) -> Path:
        folder = super().write(folder, pixels)
        write_homography(folder / HOMOGRAPHY, self.homography)
        if self.offset:
            write_offset(folder / OFFSET, self.offset)
        return folder

    @cached_property
    def _pavement(self) -> Pavement:
        return Pavement(self.size, self.homography, self.people, self.seed)


@dataclass(frozen=True)
class Walks:
    """Each person circles the kiosk, at a distance and a pace that both swing."""

    radii: np.ndarray
    swings: np.ndarray
    paces: np.ndarray
    phases: np.ndarray

    @classmethod
    def random(cls, people: int, radius: float, random: np.random.Generator) -> "Walks":
        radii = random.permutation(np.linspace(2.2, radius - 0.6, people))
        paces = random.choice([-1, 1], people) * random.uniform(0.9, 1.5, people) / radii
        return cls(radii, random.uniform(0.4, 0.9, people), paces, random.uniform(0, 2 * np.pi, (3, people)))

    def at(self, time: float) -> np.ndarray:
        """(K, 2): where everybody is at a time of the scene. Row k has the id k + 1."""
        radii = self.radii + self.swings * np.sin(0.6 * time + self.phases[0])
        angles = self.phases[1] + self.paces * (time + 0.8 * np.sin(0.45 * time + self.phases[2]))
        return radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])


@dataclass(frozen=True)
class Plaza:
    views: dict[str, View]
    walks: Walks

    def write(self, folder: str | Path, pixels: Literal["video", "images"] | None = None) -> Path:
        """Write a sequence folder for each camera into `folder`, and return that."""
        for name, view in self.views.items():
            view.write(Path(folder, name), pixels)
        return Path(folder)


def make_plaza(
    cameras: int = 3,
    seed: int = 0,
    *,
    seconds: float = 10,
    people: int = 6,
    size: tuple[int, int] = (640, 360),
    fps: float | Sequence[float] = 15,
    offsets: float | Sequence[float] = 0,
) -> Plaza:
    """Cameras called `camera1`, `camera2`... stand around the plaza. `fps` and `offsets` may differ between them."""
    random, radius = np.random.default_rng(seed), RADIUS * max(people / 8, 1) ** 0.5
    walks, heights = Walks.random(people, radius, random), random.uniform(1.6, 1.9, people)
    identities = random.normal(size=(people + 1, EMBEDDING_SIZE))
    rates, delays = (np.broadcast_to(values, cameras).tolist() for values in (fps, offsets))
    views = {}
    for index, (rate, offset) in enumerate(zip(rates, delays, strict=True)):
        name, bearing = f"camera{index + 1}", 2 * np.pi * (index + random.uniform(-0.15, 0.15)) / max(cameras, 3)
        projection = _looking_inwards(bearing, radius, size)
        kiosk = _boxes(projection, np.zeros((1, 2)), np.array([KIOSK_HEIGHT]), KIOSK_WIDTH)
        frames = []
        for count in range(round((seconds - offset) * rate)):
            boxes = _boxes(projection, walks.at(count / rate + offset), heights, PERSON_WIDTH)
            frames.append(_frame(count + 1, count / rate, boxes, kiosk, size, identities, random))
        homography = np.linalg.inv(projection[:, [0, 1, 3]])
        views[name] = View(
            name, seed, rate, size, frames, None, homography / homography[2, 2], offset, kiosk[0], people
        )
    return Plaza(views, walks)


def _looking_inwards(bearing: float, radius: float, size: tuple[int, int]) -> np.ndarray:
    """The (3, 4) projection of a camera outside the walks."""
    place = np.array([2.2 * radius * np.cos(bearing), 2.2 * radius * np.sin(bearing), CAMERA_HEIGHT * radius / RADIUS])
    forward = (0.14 * place[0], 0.14 * place[1], 0.6) - place
    forward /= np.linalg.norm(forward)
    right = np.array([-np.sin(bearing), np.cos(bearing), 0])
    rotation = np.array([right, np.cross(forward, right), forward])
    lens = np.array([[size[0], 0, size[0] / 2], [0, size[0], size[1] / 2], [0, 0, 1]])
    return lens @ np.column_stack([rotation, -rotation @ place])


def _boxes(projection: np.ndarray, places: np.ndarray, heights: np.ndarray, width: float) -> np.ndarray:
    """Upright boxes that stand on these places."""
    ones = np.ones(len(places))
    feet, heads = (np.column_stack([places, level, ones]) @ projection.T for level in (0 * ones, heights))
    x, bottom, top = feet[:, 0] / feet[:, 2], feet[:, 1] / feet[:, 2], heads[:, 1] / heads[:, 2]
    half = (bottom - top) * width / heights / 2
    return np.column_stack([x - half, top, x + half, bottom]).round(2)


def _frame(
    number: int,
    timestamp: float,
    boxes: np.ndarray,
    kiosk: np.ndarray,
    size: tuple[int, int],
    identities: np.ndarray,
    random: np.random.Generator,
) -> SceneFrame:
    feet = np.column_stack([boxes[:, [0, 2]].mean(axis=1), boxes[:, 3]])
    in_view = np.flatnonzero(((feet > 0) & (feet < size)).all(axis=1))
    truth, others = boxes[in_view], np.vstack([boxes[in_view], kiosk])
    overlaps = np.minimum(truth[:, None, 2:], others[:, 2:]) - np.maximum(truth[:, None, :2], others[:, :2])
    hidden = (overlaps.clip(0).prod(axis=-1) * (others[:, 3] > truth[:, 3:])).max(axis=1)  # the lower is the nearer
    visibility = (1 - hidden / (truth[:, 2:] - truth[:, :2]).prod(axis=1)).round(2)
    detections, rows = simulate_detections(truth, visibility, DETECTOR, size, random)
    ids = np.append(0, in_view + 1)[rows]
    embeddings = identities[ids] + random.normal(0, np.where(ids, 0.2, 3)[:, None], (len(ids), EMBEDDING_SIZE))
    embeddings = (embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)).astype(np.float32)
    still = np.eye(2, 3), np.zeros(2), np.zeros(len(truth))
    return SceneFrame(number, timestamp, truth, visibility, detections, ids, embeddings, *still, in_view + 1)
