"""HOTA and the time of `update`, for every recipe and peer on every set."""

import functools
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np

import trackweave
from benchmarks.adapters import PEERS
from benchmarks.clip import TimedClip
from benchmarks.lab import BOX_SETS, VIDEO_SETS, DataSet, Lab, Team
from benchmarks.measuring import duration, table
from benchmarks.worker import Job
from trackweave.core.runtime.registry import registry
from trackweave.evaluation.counts import combine
from trackweave.evaluation.truth import Truth, load_truth
from trackweave.io.boxes import BoxTable

Results = dict[str, dict[str, dict[str, Any]]]  # by tracker, then by set

OURS = ("default", "accurate", "offline")
LEFT_OUT = ("ghost-", "detracker-", "multi-camera")  # for other embeddings, another detector, or a scene
SLOW = {"detracker": ("deformable-shaken",)}
AT_ONCE = 2
BRIEF = 1.0  # seconds: a pass shorter than this is run three times
TIMING_ONLY_FRAMES = 8
QUOTED = {  # HOTA from a separate run of boxmot 25.0.0 on the same files, with its OSNet x0.25 weights
    "boxmot BoT-SORT + re-id": {"people-val": 65.1, "people-shaken": 67.3, "deformable-shaken": 60.3},
    "boxmot OccluBoost + re-id": {"people-val": 69.8, "people-shaken": 68.6, "deformable-shaken": 55.7},
}


def recipes() -> list[str]:
    names = [name for name in registry().names("recipe") if not name.startswith(LEFT_OUT)]
    return [name for name in OURS if name in names] + sorted(set(names) - set(OURS))


@functools.cache
def works_on_boxes(recipe: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            trackweave.Tracker(recipe, offline=True).update([[0, 0, 10, 10, 1]])
    except trackweave.TrackweaveError:
        return False
    return True


def applies(tracker: str, data_set: DataSet) -> bool:
    if tracker in PEERS:
        return data_set.is_video if tracker in QUOTED else not data_set.warps
    if tracker in SLOW:
        return data_set.name in SLOW[tracker]
    if data_set.warps and not trackweave.load_recipe(tracker).of_kind("camera"):
        return False
    return data_set.is_video or works_on_boxes(tracker)


def hota(job: Job, truth: Truth) -> float:
    results = {}
    with np.load(job.output) as saved:
        for clip in map(TimedClip.load, map(Path, job.clips)):
            frames, boxes, ids, scores, classes = np.split(saved[clip.name], [1, 5, 6, 7], axis=1)
            detections = np.hstack([boxes, scores, classes if clip.class_names else np.full_like(classes, -1)])
            results[clip.name] = BoxTable.from_columns(
                frames[:, 0], ids[:, 0], detections, first_frame=1, class_names=clip.class_names
            )
    return combine(truth.score(results, hota_only=True).values()).hota


def measure_one(lab: Lab, team: Team, tracker: str, data_set: DataSet, truth: Truth) -> dict[str, Any]:
    job = Job(tracker, lab.clips(data_set), overrides={"camera.use": "file"} if data_set.warps else {})
    if tracker in QUOTED:
        return team.run(replace(job, frames=TIMING_ONLY_FRAMES))
    scored = replace(job, output=str(lab.scratch / f"{tracker} on {data_set.name}.npz"))
    result = team.run(scored)
    if "error" in result:
        return result
    if result["median"] * result["frames"] < BRIEF:
        result["seconds"] = min(result["seconds"], *(team.run(job).get("seconds", np.inf) for _ in range(2)))
    try:
        return result | {"hota": hota(scored, truth)}
    except trackweave.TrackweaveError as error:
        print(f"{tracker} on {data_set.name}: {error}")
        return {"error": "its rows cannot be scored"}


def measure(lab: Lab) -> Results:
    results: Results = {tracker: {} for tracker in [*recipes(), *PEERS]}
    waiting: SimpleQueue = SimpleQueue()
    for data_set in BOX_SETS + VIDEO_SETS:
        lab.clips(data_set)  # decode before anything is timed
        truth = load_truth(lab.data / data_set.folder)
        for tracker in results:
            if applies(tracker, data_set):
                waiting.put((tracker, data_set, truth))

    def work(_: int) -> None:
        with closing(Team(lab)) as team:
            while True:
                try:
                    tracker, data_set, truth = waiting.get_nowait()
                except Empty:
                    return
                result = measure_one(lab, team, tracker, data_set, truth)
                results[tracker][data_set.name] = {
                    key: result[key] for key in result.keys() & {"hota", "seconds", "error"}
                }
                print(
                    f"  {data_set.name:<18}{tracker:<27}{hota_of(results, tracker, data_set) or 0:6.2f}",
                    time_cell(result),
                )

    with ThreadPoolExecutor(AT_ONCE) as pool:
        list(pool.map(work, range(AT_ONCE)))
    return results


def hota_of(results: Results, tracker: str, data_set: DataSet) -> float | None:
    return results[tracker].get(data_set.name, {}).get("hota", QUOTED.get(tracker, {}).get(data_set.name))


def label(tracker: str) -> str:
    return f"{tracker} †" if tracker in QUOTED else tracker if tracker in PEERS else f"`{tracker}`"


def time_cell(result: dict[str, Any]) -> str:
    return f"failed: {result['error']}" if "error" in result else duration(result["seconds"]) if result else ""


def hota_table(results: Results, sets: list[DataSet]) -> str:
    """Each set's best is in bold."""

    def hota_cell(tracker: str, data_set: DataSet) -> str:
        value = hota_of(results, tracker, data_set)
        if value is None:
            return time_cell(results[tracker].get(data_set.name, {}))  # its error, if it ran
        best = max(hota_of(results, other, data_set) or 0 for other in results)
        text = f"({value:.1f})" if tracker in QUOTED else f"{value:.1f}"
        return f"**{text}**" if round(value, 1) == round(best, 1) else text

    names = [data_set.name for data_set in sets]
    trackers = [tracker for tracker, cells in results.items() if cells.keys() & names]
    scores = [[label(one), *(hota_cell(one, data_set) for data_set in sets)] for one in trackers]
    return table(["HOTA", *names], scores)


def losses(results: Results) -> list[str]:
    """Where the best peer scores higher than one of our own recipes."""
    lines = []
    for data_set in BOX_SETS + VIDEO_SETS:
        scores = {one: round(value, 1) for one in results if (value := hota_of(results, one, data_set)) is not None}
        if peer := max((one for one in scores if one in PEERS), key=scores.__getitem__, default=None):
            behind = [one for one in OURS if scores.get(one, np.inf) < scores[peer]]
            if gaps := ", ".join(f"`{one}` by {scores[peer] - scores[one]:.1f}" for one in behind):
                lines.append(f"On {data_set.name}, {label(peer)} leads {gaps}.")
    return lines
