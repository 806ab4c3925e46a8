"""What 10 lines and 10 zones add to a frame.

Usage: python -m benchmarks.analysis_speed MOT17-val-half
"""

import argparse
import time
from pathlib import Path

import numpy as np

import trackweave
from trackweave.io.boxes import read_boxes
from trackweave.io.sources import Clip, open_source

REPEATS = 7


def stages(width: int, height: int) -> dict[str, dict]:
    """Five upright and five level lines across the picture, and ten hexagons that cover most of it."""
    shares = np.arange(1, 6) / 6
    lines = [[[x, 0], [x, height]] for x in shares * width] + [[[0, y], [width, y]] for y in shares * height]
    angles = np.arange(6) * np.pi / 3
    hexagon = np.column_stack([np.cos(angles), np.sin(angles)]) / 2
    zones = [np.add(hexagon, (x + 0.5, y + 0.5)) * (width / 5, height / 2) for x in range(5) for y in range(2)]
    shapes = {"line": np.array(lines).tolist(), "zone": np.array(zones).tolist()}
    return {f"{use}{at}": {"use": use, "points": one} for use in shapes for at, one in enumerate(shapes[use])}


def least_seconds(clip: Clip, frames: list[np.ndarray]) -> np.ndarray:
    """The time of a pass without the stages, and with them."""
    passes = []
    for _ in range(REPEATS):
        for overrides in ({}, stages(*clip.size)):
            update = trackweave.Tracker("default", overrides, clip.fps).update
            start = time.process_time()
            for detections in frames:
                update(detections)
            passes.append(time.process_time() - start)
    return np.reshape(passes, (-1, 2)).min(axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of sequences with detections")
    seconds, frames, boxes = np.zeros(2), 0, 0
    for clip in open_source(parser.parse_args().data):
        table = read_boxes(clip.detections)
        seconds += least_seconds(clip, [table.detections_at(number + 1) for number in range(clip.length)])
        frames, boxes = frames + clip.length, boxes + len(table)
    plain, analysed = 1e6 * seconds / frames
    print(f"{boxes / frames:.0f} boxes a frame: {plain:.1f} µs, and {analysed:.1f} with 10 lines and 10 zones")
    print(f"They add {analysed - plain:.1f} µs")


if __name__ == "__main__":
    main()
