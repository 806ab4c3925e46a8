"""How many of the people that `hub` finds in separate pictures it finds again in a 4K mosaic of them.

python -m benchmarks.mosaic DATA [MOSAIC]... [--set tiles.size=800]...
"""

import argparse
import zipfile
from collections.abc import Iterator
from itertools import islice, product
from pathlib import Path

import cv2
import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torchvision.ops import box_iou

import trackweave
from trackweave.core.data.frame import Frame
from trackweave.core.recipe.merge import parse_overrides
from trackweave.io.sources import open_source

WIDTH, HEIGHT = 3840, 2160
SURE, LIKELY = 0.9, 0.5  # DETR's own scores
PERSON = 1


def frames(folder: Path, step: int) -> Iterator[np.ndarray]:
    for clip in open_source(folder):
        yield from (frame.image for frame in islice(clip.frames(), 0, None, step))


def photos(archive: Path) -> Iterator[np.ndarray]:
    with zipfile.ZipFile(archive) as files:
        for name in sorted(name for name in files.namelist() if name.endswith(".jpg")):
            yield cv2.imdecode(np.frombuffer(files.read(name), np.uint8), cv2.IMREAD_COLOR)


MOSAICS = {
    "streets": (4, 4, lambda data: frames(data / "video" / "people-val", 45)),
    "crossing": (6, 4, lambda data: frames(data / "video" / "people-train" / "TUD-Stadtmitte", 7)),
    "photos": (7, 5, lambda data: photos(data / "stills" / "voc100.zip")),
}
"""Columns, rows and pictures. No border between pictures is a seam between tiles."""


def people(rows: np.ndarray, min_score: float) -> np.ndarray:
    return rows[(rows[:, 5] == PERSON) & (rows[:, 4] >= min_score), :4]


def matched(first: np.ndarray, second: np.ndarray) -> int:
    overlapping = box_iou(torch.tensor(first), torch.tensor(second)).numpy() >= 0.5
    return int(overlapping[linear_sum_assignment(overlapping, maximize=True)].sum())


def assemble(name: str, data: Path, detector: trackweave.Detector) -> tuple[np.ndarray, np.ndarray]:
    """The mosaic, and what the detector finds in each of its pictures alone."""
    columns, rows, pictures = MOSAICS[name]
    mosaic, found, cell = np.zeros((HEIGHT, WIDTH, 3), np.uint8), [], np.array([WIDTH // columns, HEIGHT // rows])
    for (row, column), picture in zip(product(range(rows), range(columns)), pictures(data), strict=False):
        shrink, (left, top) = min(1, *cell / picture.shape[1::-1]), cell * (column, row)
        picture = cv2.resize(picture, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
        mosaic[top : top + picture.shape[0], left : left + picture.shape[1]] = picture
        found.append(detector.detect_batch([picture])[0] + [left, top, left, top, 0, 0])
    return mosaic, np.vstack(found)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("mosaics", nargs="*", default=list(MOSAICS))
    parser.add_argument("--set", action="append", default=[])
    arguments = parser.parse_args()
    tracker = trackweave.Tracker("default", {"tiles": "tiles"} | parse_overrides(arguments.set), device="cpu")
    detector, tiles = tracker.stage("detector"), tracker.stage("tiles")
    for name in arguments.mosaics:
        mosaic, apart = assemble(name, arguments.data, detector)
        sure = people(apart, SURE)
        print(f"{name}: {len(sure)} people at {SURE} in the separate pictures")
        for how, rows in (
            ("whole", detector.detect(Frame(image=mosaic))),
            ("tiled", tiles.detect(Frame(image=mosaic))[0]),
        ):
            again = ", ".join(f"{matched(sure, people(rows, low)) / len(sure):.0%} at {low}" for low in (SURE, LIKELY))
            extra = len(people(rows, SURE)) - matched(people(apart, LIKELY), people(rows, SURE))
            print(f"  {how}: {again}; {extra} at {SURE} that the separate pictures lack", flush=True)
