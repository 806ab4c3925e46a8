"""HOTA on every video, with each of its detectors, at its own frame rate and at a quarter of it.

Usage: python -m benchmarks.video_sets DATA [-r RECIPE ...] [--part tuning|held-out|all] [--cache FOLDER]

The cache holds decoded frames (11.5 GB in all) and the warps that `default` finds, so a run costs only its tracking.
"""

import argparse
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

import trackweave
from benchmarks.measuring import table
from trackweave.core.data.trajectories import Trajectories
from trackweave.evaluation.counts import Score, combine
from trackweave.evaluation.truth import load_truth
from trackweave.io.boxes import BoxTable, read_boxes
from trackweave.io.sources import Clip, open_source

SETS = {  # name: folder, detections, the start of its sequences' names
    "people-val": ("people-val", "det", ""),
    "people-val, frcnn": ("people-val", "frcnn", ""),
    "people-val, detr": ("people-val", "detr", ""),
    "people-shaken": ("people-shaken", "det", ""),
    "deformable-shaken": ("deformable-shaken", "det", ""),
    "TUD": ("people-train", "det", "TUD"),
    "people-train": ("people-train", "det", "MOT17"),
}
HELD_OUT = {
    "MOT17-09", "MOT17-09-shaken", "TUD-Stadtmitte", "bmx-trees-shaken", "dogs-jump-shaken", "scooter-black-shaken",
}  # fmt: skip
PARTS = ("tuning", "held-out", "all")


@dataclass(frozen=True)
class Case:
    """One sequence with one detector at one frame rate."""

    data_set: str
    folder: Path
    detector: str
    every: int
    cache: Path | None = None

    @property
    def group(self) -> str:
        """The row of the table that it counts in."""
        return self.data_set + ("" if self.every == 1 else f", 1/{self.every} rate")

    @property
    def name(self) -> str:
        return f"{self.folder.name}.{self.detector}.{self.every}"

    @property
    def held_out(self) -> bool:
        return self.folder.name in HELD_OUT

    @cached_property
    def clip(self) -> Clip:
        return open_source(self.folder)[0]

    @property
    def fps(self) -> float:
        return self.clip.fps / self.every

    @cached_property
    def detections(self) -> list[np.ndarray]:
        """(N, 6) rows for each frame that is tracked."""
        boxes = read_boxes(self.folder / "det" / f"{self.detector}.txt")
        return [boxes.detections_at(number) for number in range(1, self.clip.length + 1, self.every)]

    @cached_property
    def truth(self) -> Any:
        """The labels of the frames that are tracked, under the source's frame numbers."""
        (sequence,) = load_truth(self.folder).sequences.values()
        return replace(sequence, labels=sequence.labels.select((sequence.labels.frames - 1) % self.every == 0))

    def images(self) -> Iterable[np.ndarray]:
        """The frames that are tracked. With a cache, they are one memory-mapped array."""
        decoded = (frame.image for frame in self.clip.frames())
        if self.cache is None:
            return (image for index, image in enumerate(decoded) if index % self.every == 0)
        path = self.cache / f"{self.folder.name}.npy"
        if not path.exists():
            width, height = self.clip.size
            partial = path.with_suffix(".partial")
            stack = np.lib.format.open_memmap(partial, "w+", np.uint8, (self.clip.length, height, width, 3))
            for index, image in enumerate(decoded):
                stack[index] = image
            partial.rename(path)
        return np.asarray(np.load(path, mmap_mode="r"))[:: self.every]

    def warps(self) -> list[np.ndarray | None]:
        """What the camera stage of `default` finds in each frame that is tracked."""
        path = self.cache and self.cache / f"{self.name}.warps.npy"
        if path and path.exists():
            found = np.load(path)
        else:
            tracker, found = trackweave.Tracker("default", fps=self.fps), np.full((len(self.detections), 2, 3), np.nan)
            for index, (rows, image) in enumerate(zip(self.detections, self.images(), strict=True)):
                tracker.step(frame := tracker.accept(index + 1, None, image, rows))
                found[index] = np.nan if frame.warp is None else frame.warp
            if path:
                np.save(path, found)
        return [None if np.isnan(warp).any() else warp for warp in found]

    def inputs(self) -> Iterator[dict[str, Any]]:
        """The arguments of each `update`. With a cache, its warps stand in for the camera stage."""
        warps = self.warps() if self.cache else [None] * len(self.detections)
        for rows, image, warp in zip(self.detections, self.images(), warps, strict=True):
            if self.cache and warp is None:  # or the camera stage would run, on frames that do not follow each other
                warp = np.eye(2, 3)
            yield {"detections": rows, "image": image, "warp": warp}

    def track(self, recipe: Any = "default", overrides: Mapping[str, Any] | None = None) -> Trajectories:
        tracker = trackweave.Tracker(recipe, overrides, fps=self.fps, offline=True)
        for arguments in self.inputs():
            tracker.update(**arguments)
        return tracker.finish()

    def score(self, tracks: Trajectories, hota_only: bool = True) -> Score:
        rows = np.column_stack([tracks.rows[:, :4], tracks.rows[:, 5:7]])
        result = BoxTable.from_columns((tracks.frames - 1) * self.every + 1, tracks.ids, rows, first_frame=1)
        return self.truth.score(result, hota_only=hota_only)


def cases(data: Path, part: str = "tuning", cache: Path | None = None, rates: Sequence[int] = (1, 4)) -> list[Case]:
    """`data` holds video/. Settings are chosen on the `tuning` part alone."""
    every_case = [
        Case(name, sequence, detector, every, cache)
        for every in rates
        for name, (folder, detector, start) in SETS.items()
        for sequence in sorted((data / "video" / folder).glob(f"{start}*"))
    ]
    return [case for case in every_case if part == "all" or case.held_out == (part == "held-out")]


def hota_by_group(chosen: Iterable[Case], track: Callable[[Case], Trajectories]) -> dict[str, float]:
    """HOTA combined over each group's sequences, and the mean of the groups."""
    scores = defaultdict(list)
    for case in chosen:
        scores[case.group].append(case.score(track(case)))
    figures = {group: combine(each).hota for group, each in scores.items()}
    return figures | {"Mean": float(np.mean(list(figures.values())))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds video/")
    parser.add_argument("-r", "--recipe", action="append")
    parser.add_argument("--part", choices=PARTS, default="tuning")
    parser.add_argument("--cache", type=Path)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", trackweave.TrackweaveWarning)
    if arguments.cache:
        arguments.cache.mkdir(parents=True, exist_ok=True)
    chosen, recipes = cases(arguments.data, arguments.part, arguments.cache), arguments.recipe or ["default"]
    columns = [hota_by_group(chosen, lambda case, recipe=recipe: case.track(recipe)) for recipe in recipes]
    rows = [[group, *(f"{column[group]:.1f}" for column in columns)] for group in columns[0]]
    print(table([f"HOTA, {arguments.part}", *(f"`{recipe}`" for recipe in recipes)], rows))


if __name__ == "__main__":
    main()
