"""Generated scenes with known truth: fish in a tank, seen by an imperfect detector.

    scene = make_scene("crossing", seed=1)
    for frame in scene:
        tracks = tracker.update(frame.detections, scene.image(frame), frame.embeddings, frame.timestamp)

A seed always gives the same scene. Boxes cost almost nothing, and an image is painted only when asked for.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from trackweave.core.errors import InputError, nearest
from trackweave.io.frames import opencv
from trackweave.testing.aquarium import Aquarium

EMBEDDING_SIZE = 32
LAP_FRAMES = 300  # of a swim across the tank and back
PILLAR_WIDTH = 0.14  # of the image
LEAST_VISIBLE = 0.35  # of a fish that the detector still finds


@dataclass(frozen=True)
class Hazards:
    """What makes a scene hard."""

    fish_per_lane: int = 1
    pillar: bool = False
    sway: float = 0
    """How far the camera drifts, as a share of the image's width."""
    jump: float = 0
    """How far it jumps every 20 frames, in the same unit."""
    dropped: int = 0
    """Frames lost in a row, out of every 25."""
    misses: float = 0
    """The share of visible fish that the detector misses."""
    false_boxes: float = 0
    """On average, in a frame."""
    jitter: float = 0.015
    """How far off each side of a detection is, as a share of the box's size."""


KINDS = {
    "easy": Hazards(),
    "occlusion": Hazards(pillar=True, misses=0.02, false_boxes=0.1),
    "crossing": Hazards(fish_per_lane=2, misses=0.02, false_boxes=0.1),
    "pans": Hazards(sway=0.04, jump=0.1),
    "dropped": Hazards(dropped=6),
    "mixed": Hazards(fish_per_lane=2, pillar=True, sway=0.04, misses=0.03, false_boxes=0.2),
}


@dataclass(frozen=True)
class SceneFrame:
    number: int
    """From 1, without gaps; dropped frames show in `timestamp`."""
    timestamp: float
    truth: np.ndarray
    """(K, 4) corners of every fish, hidden or not. Row k has the id k + 1."""
    visibility: np.ndarray
    """(K,) the share of each fish in view."""
    detections: np.ndarray
    """(N, 6): x1, y1, x2, y2, score, class 0, in random order."""
    detection_ids: np.ndarray
    """(N,) the true id of each detection; 0 for a false one."""
    embeddings: np.ndarray
    """(N, 32) unit vectors, close for the same fish."""
    warp: np.ndarray
    """(2, 3): takes a pixel of the frame before to this frame."""
    camera: np.ndarray
    """(2,) where in the tank the image's corner is."""
    headings: np.ndarray
    """(K,) from -1, swimming left, to 1, swimming right."""
    in_view: np.ndarray | None = None
    """(K,) the ids in `truth`, where that does not hold every object."""

    @property
    def ids(self) -> np.ndarray:
        """The id of each row of `truth`."""
        return np.arange(1, len(self.truth) + 1) if self.in_view is None else self.in_view


@dataclass(frozen=True)
class Scene:
    name: str
    seed: int
    fps: float
    size: tuple[int, int]
    """Width and height."""
    frames: list[SceneFrame]
    pillar: tuple[float, float] | None
    """The left and right edges of what hides the fish."""

    def __iter__(self) -> Iterator[SceneFrame]:
        return iter(self.frames)

    def __len__(self) -> int:
        return len(self.frames)

    def image(self, frame: SceneFrame) -> np.ndarray:
        """Paint a frame, as BGR uint8."""
        return self._aquarium.paint(frame.truth, frame.headings, frame.camera, frame.timestamp)

    def write(self, folder: str | Path, pixels: Literal["video", "images"] | None = None) -> Path:
        """Write a MOTChallenge sequence folder, and return it. Only a video keeps the gaps of dropped frames."""
        folder = Path(folder)
        for part in ("det", "gt"):
            (folder / part).mkdir(parents=True, exist_ok=True)
        truth = [_mot_rows(frame, frame.ids, frame.truth, 1, 1, frame.visibility) for frame in self]
        found = [_mot_rows(frame, -1, frame.detections, frame.detections[:, 4], -1, -1, -1) for frame in self]
        warps = [np.append(frame.number, frame.warp) for frame in self]
        for name, rows in {"gt/gt.txt": truth, "det/det.txt": found, "gmc.txt": warps}.items():
            np.savetxt(folder / name, np.vstack(rows), "%.10g", ",")
        np.save(folder / "det" / "det.emb.npy", np.vstack([frame.embeddings for frame in self]))

        info = {"name": folder.name, "seqLength": len(self), "imWidth": self.size[0], "imHeight": self.size[1]}
        has_gaps = round(self.frames[-1].timestamp * self.fps) >= len(self)
        if not (pixels == "video" and has_gaps):
            info["frameRate"] = f"{self.fps:g}"
        if pixels == "video":
            self.write_video(folder / "video.mp4")
        elif pixels == "images":
            info |= {"imDir": "img1", "imExt": ".png"}
            self._write_images(folder / "img1")
        lines = ["[Sequence]", *(f"{key}={value}" for key, value in info.items())]
        (folder / "seqinfo.ini").write_text("\n".join(lines) + "\n", encoding="utf-8")
        return folder

    def write_video(self, path: Path) -> Path:
        from trackweave.io.encoding import VideoWriter

        with VideoWriter(path, self.fps) as video:
            for frame in self:
                video.write(self.image(frame), frame.timestamp)
        return path

    def _write_images(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        for frame in self:
            (folder / f"{frame.number:06}.png").write_bytes(opencv().imencode(".png", self.image(frame))[1])

    @cached_property
    def _aquarium(self) -> Aquarium:
        return Aquarium(self.size, len(self.frames[0].truth), self.pillar, self.seed)


def make_scene(
    kind: str = "easy",
    seed: int = 0,
    *,
    frames: int = 90,
    objects: int = 4,
    size: tuple[int, int] = (640, 360),
    fps: float = 30,
    **changes: Any,
) -> Scene:
    """Generate one of `KINDS`, with any `changes` to its `Hazards`.

    The first fish passes the middle, and any pillar or oncoming fish, near frame 35.
    """
    if kind not in KINDS:
        raise InputError(f"There is no scene called '{kind}'. {nearest(kind, KINDS)}")
    hazards, random = replace(KINDS[kind], **changes), np.random.default_rng(seed)
    ticks = np.arange(frames)
    ticks += (ticks + 10) // 25 * hazards.dropped
    boxes, headings = _swim(ticks, objects, size, hazards.fish_per_lane, random)
    pillar = (size[0] * (1 - PILLAR_WIDTH) / 2, size[0] * (1 + PILLAR_WIDTH) / 2) if hazards.pillar else None
    cameras = _camera_path(ticks, hazards, size[0])
    identities = random.normal(size=(objects + 1, EMBEDDING_SIZE))

    made = []
    for index, camera in enumerate(cameras):
        truth = (boxes[index] - np.tile(camera, 2)).round(2)
        visibility = _visibility(boxes[index], pillar)
        detections, ids = simulate_detections(truth, visibility, hazards, size, random)
        embeddings = identities[ids] + random.normal(0, np.where(ids, 0.2, 3)[:, None], (len(ids), EMBEDDING_SIZE))
        made.append(
            SceneFrame(
                number=index + 1,
                timestamp=float(ticks[index] / fps),
                truth=truth,
                visibility=visibility.round(2),
                detections=detections,
                detection_ids=ids,
                embeddings=(embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)).astype(np.float32),
                warp=np.column_stack([np.eye(2), cameras[max(index - 1, 0)] - camera]),
                camera=camera,
                headings=headings[index],
            )
        )
    return Scene(kind, seed, fps, size, made, pillar)


def _swim(
    ticks: np.ndarray, count: int, size: tuple[int, int], per_lane: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return (T, K, 4) boxes and (T, K) headings of fish that swim to and fro, each in its lane."""
    width, height = size
    lanes, places = np.divmod(np.arange(count), per_lane)
    lane_height = 0.8 * height / max(-(-count // per_lane), 1)
    heights = min(0.65 * lane_height, 0.075 * width) * random.uniform(0.8, 1, count)
    widths = heights * random.uniform(1.5, 1.9, count)

    direction = np.where((lanes + places) % 2, -1, 1)
    lap = LAP_FRAMES * random.uniform(0.85, 1.15, count)
    phase = 2 * np.pi * (ticks[:, None] - 35 - 23 * lanes % 50) / lap
    x = width * (0.5 + 0.33 * direction * np.sin(phase))
    bobbing = 0.08 * np.sin(ticks[:, None] / 14 + random.uniform(0, 2 * np.pi, count))
    y = 0.06 * height + lane_height * (lanes + 0.5 + bobbing) + 0.4 * heights * (places - (per_lane - 1) / 2)
    boxes = np.stack([x - widths / 2, y - heights / 2, x + widths / 2, y + heights / 2], axis=-1)
    return boxes, np.clip(8 * direction * np.cos(phase), -1, 1)


def _camera_path(ticks: np.ndarray, hazards: Hazards, width: int) -> np.ndarray:
    """Whole pixels, so that the warps are exact."""
    x = hazards.sway * np.sin(ticks / 25) + hazards.jump * (ticks // 20 % 2 - 0.5)
    y = hazards.sway / 3 * np.sin(ticks / 17)
    return (np.column_stack([x, y]) * width).round()


def _visibility(boxes: np.ndarray, pillar: tuple[float, float] | None) -> np.ndarray:
    """Later fish swim in front of earlier ones, and the pillar stands in front of all."""
    sizes = boxes[:, 2:] - boxes[:, :2]
    overlaps = np.minimum(boxes[:, None, 2:], boxes[:, 2:]) - np.maximum(boxes[:, None, :2], boxes[:, :2])
    hidden = np.triu(overlaps.clip(0).prod(axis=-1), 1).max(axis=1, initial=0) / sizes.prod(axis=1)
    if pillar:
        hidden = np.maximum(hidden, (boxes[:, 2].clip(*pillar) - boxes[:, 0].clip(*pillar)) / sizes[:, 0])
    return (1 - hidden).clip(0, 1)


def simulate_detections(
    truth: np.ndarray, visibility: np.ndarray, hazards: Hazards, size: tuple[int, int], random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return noisy detections, whose scores fall as a fish is hidden, and the true id of each."""
    seen = np.flatnonzero((visibility >= LEAST_VISIBLE) & (random.random(len(truth)) >= hazards.misses))
    sizes = np.tile(truth[seen, 2:] - truth[seen, :2], 2)
    boxes = truth[seen] + random.normal(0, hazards.jitter, (len(seen), 4)) * sizes
    scores = visibility[seen] * random.uniform(0.85, 0.97, len(seen))

    false_count = random.poisson(hazards.false_boxes)
    corners = random.uniform(0, 0.9, (false_count, 2)) * size
    boxes = np.vstack([boxes, np.hstack([corners, corners + random.uniform(0.04, 0.1, (false_count, 2)) * size])])
    scores = np.append(scores, random.uniform(0.1, 0.4, false_count))

    order = random.permutation(len(boxes))
    detections = np.column_stack([boxes, scores, np.zeros(len(boxes))]).round(2)
    return detections[order], np.append(seen + 1, np.zeros(false_count, int))[order]


def _mot_rows(frame: SceneFrame, ids: np.ndarray | int, boxes: np.ndarray, *rest: np.ndarray | int) -> np.ndarray:
    left, top, right, bottom = boxes[:, :4].T
    return np.column_stack(np.broadcast_arrays(frame.number, ids, left, top, right - left, bottom - top, *rest))
