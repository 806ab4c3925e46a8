"""How the time and memory of post-processing grow with the crowd and with the length of a recording.

Usage: python -m benchmarks.postprocessing [--minutes 1 10]

The scenes are generated: walkers who cross, are hidden now and then, leave and are replaced, each with an embedding.
"""

import argparse
import time
import tracemalloc
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import trackweave
from benchmarks.measuring import duration, figure, table
from trackweave.plugins.postprocess.stitching import Stitch

FPS = 10
PIECE, PAUSE, PIECES_EACH = 10, 5, 10  # frames, frames, and a count
AREA_EACH = 300**2  # pixels for each walker
STAY, HIDDEN_EVERY, HIDDEN_FOR = 30 * FPS, 7 * FPS, FPS  # frames


def pieces(count: int) -> trackweave.Trajectories:
    """A crowd in which everyone's track is broken into ten."""
    random, walkers = np.random.default_rng(0), count // PIECES_EACH
    walker, piece, step = np.indices((walkers, PIECES_EACH, PIECE)).reshape(3, -1)
    frames = 1 + random.integers(PIECE + PAUSE, size=walkers)[walker] + piece * (PIECE + PAUSE) + step
    starts, speeds = random.uniform(0, np.sqrt(walkers * AREA_EACH), (walkers, 2)), random.normal(0, 2, (walkers, 2))
    corners = starts[walker] + speeds[walker] * frames[:, None]
    labels = np.column_stack([walker * PIECES_EACH + piece + 1, np.full(len(walker), 0.9), 0 * walker, walker])
    return trackweave.Trajectories(frames, np.hstack([corners, corners + np.array([40, 100]), labels]), frames.max())


def stitching() -> str:
    stage, seconds = Stitch(), {}
    for count in (100, 5_000, 50_000):  # the first compiles
        given, times = pieces(count), []
        for _ in range(3):
            start = time.process_time()
            stage.process(given)
            times.append(time.process_time() - start)
        seconds[count] = min(times)
    few, many = seconds[5_000], seconds[50_000]
    return (
        f"`stitch`: {duration(few)} for 5,000 pieces and {duration(many)} for 50,000, {many / few:.1f} times as long."
    )


def scene(walkers: int, length: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each frame's detections and embeddings."""
    random, side = np.random.default_rng(0), np.sqrt(walkers * AREA_EACH)
    (corners, speeds), looks = np.zeros((2, walkers, 2)), np.zeros((walkers, 64))
    ages = random.integers(STAY, size=walkers)
    for frame in range(length):
        new = np.flatnonzero(((ages + frame) % STAY == 0) | (frame == 0))
        corners[new], speeds[new] = random.uniform(0, side, (len(new), 2)), random.normal(0, 3, (len(new), 2))
        looks[new] = random.normal(size=(len(new), looks.shape[1]))
        corners += speeds
        seen = (ages + frame) % HIDDEN_EVERY >= HIDDEN_FOR
        boxes = np.hstack([corners, corners + np.array([40, 100])]) + random.normal(0, 1.5, (walkers, 4))
        detections = np.column_stack([boxes, random.uniform(0.6, 0.95, walkers)])
        yield detections[seen], (looks + random.normal(0, 0.5, looks.shape))[seen]


def stage_seconds(walkers: int, length: int) -> dict[str, float]:
    tracker = trackweave.Tracker("offline", fps=FPS, offline=True)
    seconds: dict[str, float] = defaultdict(float)

    def timed(stage: Any, _: str, call: Callable[..., Any]) -> Callable[..., Any]:
        def measured(*arguments: Any) -> Any:
            start, result = time.process_time(), call(*arguments)
            seconds[stage.name] += time.process_time() - start
            return result

        return measured if stage.kind == "postprocess" else call

    tracker.watch(timed, ("observe", "work"))
    for detections, embeddings in scene(walkers, length):
        tracker.update(detections, embeddings=embeddings)
    tracker.finish()
    return seconds


def peak_megabytes(walkers: int, length: int) -> float:
    tracemalloc.start()
    stage_seconds(walkers, length)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def growth(minutes: list[float], with_memory: bool) -> str:
    stages = [spec.name for spec in trackweave.load_recipe("offline").of_kind("postprocess")]
    stage_seconds(20, 100)  # compiles
    rows = []
    for walkers, span in [*((20, span) for span in minutes), (200, minutes[0])]:
        length = round(60 * FPS * span)
        seconds = stage_seconds(walkers, length)
        memory = [figure(peak_megabytes(walkers, length))] if with_memory else []
        rows.append([f"{walkers} objects, {span:g} min", *(duration(seconds[name]) for name in stages), *memory])
    return table([f"CPU time at {FPS} fps", *(f"`{name}`" for name in stages), *["Peak MB"] * with_memory], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, nargs="+", default=[1, 10])
    parser.add_argument("--memory", action="store_true", help="also trace allocations, in a slower second run")
    arguments = parser.parse_args()
    print(stitching(), growth(arguments.minutes, arguments.memory), sep="\n\n")


if __name__ == "__main__":
    main()
