"""Times recipes on a real video, alone and beside a busy process for each core. Fair sharing gives 1.5 to 2 times.

python -m benchmarks.busy_machine SEQUENCE [RECIPE ...] [--detector NAME] [--seconds S]
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

import trackweave
from benchmarks.measuring import duration, figure, table

RECIPES = ["bytetrack", "default", "accurate", "botsort-reid", "deepsort", "ghost", "detracker", "detracker-centernet"]
WARM_UP = 5  # frames


@contextmanager
def busy_processes() -> Iterator[None]:
    processes = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in os.sched_getaffinity(0)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def frame_seconds(options: argparse.Namespace, recipe: str, most: int | None = None) -> tuple[float, int]:
    """The mean time of a frame with its decoding, over `most` frames or as many as fit the time, and their number."""
    frames = trackweave.track(options.sequence, recipe, detector=options.detector)
    list(islice(frames, WARM_UP))
    start, count = time.perf_counter(), 0
    for _ in islice(frames, most):
        count += 1
        if most is None and time.perf_counter() - start > options.seconds:
            break
    return (time.perf_counter() - start) / count, count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sequence")
    parser.add_argument("recipes", nargs="*", default=RECIPES)
    parser.add_argument("--detector", help="Without one, the sequence's own detections are used.")
    parser.add_argument("--seconds", type=float, default=1.5, help="How long each recipe runs alone.")
    options, rows = parser.parse_args(), []
    for recipe in options.recipes:
        frame_seconds(options, recipe)  # some kernels are first needed, and compiled, after many frames
        alone, count = frame_seconds(options, recipe)
        with busy_processes():
            crowded, _ = frame_seconds(options, recipe, count)
        rows.append([f"`{recipe}`", duration(alone), duration(crowded), figure(crowded / alone)])
    print(table(["Recipe", "Alone", "Beside busy processes", "Times slower"], rows))


if __name__ == "__main__":
    main()
