"""Counts identity switches on generated scenes of long, turning objects, with and without the field `oriented`.

python -m benchmarks.rotated [FIRST_SEED [SEEDS]]

Settings were chosen on seeds 0 to 9. By default it reports 100 to 109.
"""

import sys
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.signal import lfilter

import trackweave
from benchmarks.measuring import table
from trackweave.core.data.shapes import box_around, corners_of

FRAMES, RATE = 600, 30
TRACKERS = {  # the recipe, the cost that replaces its own, and whether it is given `oriented`
    "`default`, upright boxes": ("default", None, False),
    "`default` with `iou` as its only cost": ("default", "iou", False),
    "`default`, given `oriented`": ("default", None, True),
    "`bytetrack` with `iou`": ("bytetrack", "iou", False),
    "`bytetrack` with `rotated_iou`": ("bytetrack", "rotated_iou", True),
}
Random = np.random.Generator
Shot = tuple[np.ndarray, np.ndarray, np.ndarray]  # detections, their rotated boxes, and the objects (-1 for none)


def wander(random: Random, count: int, seconds: float) -> np.ndarray:
    """(FRAMES, count): noise of unit size that lasts about this long."""
    keep = np.exp(-1 / (seconds * RATE))
    first = keep * random.normal(size=(1, count))
    return lfilter([np.sqrt(1 - keep**2)], [1, -keep], random.normal(size=(FRAMES, count)), axis=0, zi=first)[0]


def convoys(random: Random) -> np.ndarray:
    """(FRAMES, objects, 5): six groups of ships that sail abreast without touching, and turn together."""
    ships = []
    for _ in range(6):
        length = random.uniform(80, 160)
        beam = length / random.uniform(5, 9)
        heading = random.uniform(0, 2 * np.pi) + np.cumsum(0.5 * wander(random, 1, 3)) / RATE
        ahead, abeam = np.c_[np.cos(heading), np.sin(heading)], np.c_[-np.sin(heading), np.cos(heading)]
        path = random.uniform(0, 900, 2) + np.cumsum(ahead * random.uniform(0.3, 0.9) * length / RATE, axis=0)
        for lane in np.cumsum(random.uniform(1.2, 1.8, random.integers(2, 5))) - 3:
            centres = path + abeam * lane * beam + ahead * 0.2 * length * np.sin(lane + heading)[:, None]
            ships.append(np.c_[centres, np.tile([length * random.uniform(0.9, 1.1), beam], (FRAMES, 1)), heading])
    return np.stack(ships, axis=1)


def rods(random: Random, count: int = 20) -> np.ndarray:
    """Rods that drift about a dish, spin, and pass over each other."""
    steps = np.dstack([wander(random, count, 1.5), wander(random, count, 1.5)]) * 50 / RATE
    centres = np.abs((random.uniform(0, 500, (count, 2)) + steps.cumsum(axis=0)) % 1000 - 500)
    lengths = random.uniform(90, 130, count)
    sizes = np.broadcast_to(np.c_[lengths, lengths / random.uniform(6, 10, count)], (FRAMES, count, 2))
    return np.dstack([centres, sizes, random.uniform(0, np.pi, count) + wander(random, count, 2).cumsum(axis=0) / RATE])


def detected(truth: np.ndarray, random: Random) -> Iterator[Shot]:
    """A detector with noise, spells of misses, repeats and false boxes. Its angles lie in [0, π/2), sides swapped."""
    count = truth.shape[1]
    quality = wander(random, count, 0.3)
    for boxes, fitness in zip(truth, quality, strict=True):
        seen, extra = np.flatnonzero(fitness > -1.4), np.flatnonzero(random.random(count) < 0.02)
        found = boxes[np.r_[seen, extra]]
        found[len(seen) :: 2, :2] += random.normal(0, 100, found[len(seen) :: 2, :2].shape)
        along, across, length, beam, angle = random.normal(0, [0.02, 0.1, 0.03, 0.07, 0.03], found.shape).T
        cos, sin, along, across = np.cos(found[:, 4]), np.sin(found[:, 4]), along * found[:, 2], across * found[:, 3]
        found[:, :2] += np.c_[along * cos - across * sin, along * sin + across * cos]
        found[:, 2:4] *= np.exp(np.c_[length, beam])
        quarters, found[:, 4] = np.divmod(found[:, 4] + angle, np.pi / 2)
        found[quarters % 2 == 1, 2:4] = found[quarters % 2 == 1, 3:1:-1]
        scores = np.r_[(0.82 + 0.1 * fitness[seen]).clip(0, 0.97), random.uniform(0.1, 0.5, len(extra))]
        order = random.permutation(len(found))
        yield np.c_[box_around(corners_of(found)), scores][order], found[order], np.r_[seen, -1 + 0 * extra][order]


def count_errors(shots: list[Shot], tracker: trackweave.Tracker, oriented: bool) -> Counter[str]:
    """A switch is an object whose detection gets another id than its last one did."""
    counts, last, together = Counter[str](), {}, Counter[tuple[int, int]]()
    for detections, boxes, objects in shots:
        tracks = tracker.update(detections, fields={"oriented": boxes} if oriented else None)
        rows = tracks.detection_indices
        counts.update(detections=int((objects >= 0).sum()), rows=int((rows >= 0).sum()))
        for thing, track in zip(objects[rows[rows >= 0]], tracks.ids[rows >= 0], strict=True):
            if thing >= 0:
                counts.update(switches=int(last.get(thing, track) != track))
                together[thing, track] += 1
                last[thing] = track
    shared = np.zeros(np.max([(0, 0), *together], axis=0) + 1)
    for pair, frames in together.items():
        shared[pair] = frames
    counts["right"] = int(shared[linear_sum_assignment(shared, maximize=True)].sum())
    return counts


def main(first: int = 100, count: int = 10) -> None:
    warnings.simplefilter("ignore", trackweave.TrackweaveWarning)
    totals = defaultdict[str, defaultdict[str, Counter[str]]](lambda: defaultdict(Counter))
    for scene, seed in product((convoys, rods), range(first, first + count)):
        random = np.random.default_rng(seed)
        shots = list(detected(scene(random), random))
        for fps, (name, (recipe, cost, oriented)) in product((30, 10, 5), TRACKERS.items()):
            overrides = {f"{stage}.costs": cost for stage in ("strong", "weak", "tentative") if cost}
            counts = count_errors(shots[:: RATE // fps], trackweave.Tracker(recipe, overrides, fps), oriented)
            totals[name][f"{scene.__name__}, {fps} fps"] += counts
    rows = []
    for name, cases in totals.items():
        whole = sum(cases.values(), Counter[str]())
        idf1 = 200 * whole["right"] / (whole["detections"] + whole["rows"])
        rows.append([name, *(str(counts["switches"]) for counts in (*cases.values(), whole)), f"{idf1:.1f}"])
    print(table(["Switches", *cases, "All", "IDF1"], rows))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
