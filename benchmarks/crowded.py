"""Times `update` on generated crowds of 100, 1,000 and 10,000 boxes, with embeddings passed in.

python -m benchmarks.crowded [RECIPE ...] [--boxes N ...] [--frames N]
"""

import argparse
import time
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from benchmarks.measuring import duration, figure, table
from trackweave import Tracker

RECIPES = ["default", "accurate", "fast", "bytetrack", "botsort", "botsort-reid", "sort", "ocsort", "deepsort", "ghost"]
SPACING = 150  # pixels between neighbours, whose boxes are about 40 by 90
MISSED, REPLACED = 0.05, 0.005  # of the objects, in each frame
WIDTH, NOISE = 128, 0.3  # of an embedding; the noise is against its object's own vector


def crowd(
    count: int, frames: int, spacing: float = SPACING, classes: int = 1, seed: int = 0
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Detections and embeddings of objects that start on a grid and walk. Some are missed, leave, or turn up."""
    random, side = np.random.default_rng(seed), int(np.ceil(count**0.5))
    places = spacing * (np.column_stack(np.divmod(np.arange(count), side)) + random.uniform(-0.2, 0.2, (count, 2)))
    sizes, speeds = random.uniform(0.8, 1.2, (count, 1)) * [40, 90], random.normal(0, 1.5, (count, 2))
    vectors, labels = random.standard_normal((count, WIDTH), np.float32), random.integers(classes, size=count)
    for _ in range(frames):
        new = np.flatnonzero(random.random(count) < REPLACED)
        places[new] = random.uniform(0, spacing * side, (len(new), 2))
        vectors[new] = random.normal(size=(len(new), WIDTH))
        places += speeds
        boxes = np.hstack([places, places + sizes]) + random.normal(0, 1, (count, 4))
        rows = np.column_stack([boxes, random.uniform(0.65, 0.95, count), labels])
        seen = random.permutation(np.flatnonzero(random.random(count) >= MISSED))
        yield rows[seen], vectors[seen] + NOISE * random.standard_normal((len(seen), WIDTH), np.float32)


def frame_seconds(recipe: str, frames: list[tuple[np.ndarray, np.ndarray]]) -> float:
    """The median CPU time of a frame in the second half, by when lost tracks have gathered."""
    tracker, times = Tracker(recipe), []
    for detections, embeddings in frames:
        start = time.process_time()
        tracker.update(detections, None, embeddings)
        times.append(time.process_time() - start)
    return float(np.median(times[len(times) // 2 :]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", nargs="*", default=RECIPES)
    parser.add_argument("--boxes", type=int, nargs="+", default=[100, 1_000, 10_000])
    parser.add_argument("--frames", type=int, default=40)
    options, rows = parser.parse_args(), []
    crowds = [list(crowd(count, options.frames)) for count in options.boxes]
    for recipe in options.recipes:
        times = [frame_seconds(recipe, frames) for frames in crowds]
        growth = [f"{figure(after / before)}×" for before, after in pairwise(times)]
        rows.append([f"`{recipe}`", *map(duration, times), *growth])
    steps = [f"{before:,} to {after:,}" for before, after in pairwise(options.boxes)]
    print(table(["Recipe", *(f"{count:,} boxes" for count in options.boxes), *steps], rows))


if __name__ == "__main__":
    main()
