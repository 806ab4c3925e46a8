"""Our recipes raced against peers: one process at a time, taking turns, the best pass of each."""

import os
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from benchmarks.accuracy import label, time_cell
from benchmarks.lab import DANCETRACK, MOT17, PEOPLE, DataSet, Lab, Team
from benchmarks.measuring import figure, table
from benchmarks.worker import Job

CROWD = DataSet("MOT20-01 tiled", "boxes/MOT20", tiled_to=1000)
ON_BOXES, COMPILED = ("bytetrack", "default"), ("pyxtrackers ByteTrack", "trackforge TrackTrack")


@dataclass(frozen=True)
class Race:
    title: str
    data_set: DataSet
    ours: tuple[str, ...]
    peers: tuple[str, ...]
    passes: int
    frames: int | None = None  # of each sequence


RACES = [
    Race(MOT17.name, MOT17, ON_BOXES, (*COMPILED, "trackers ByteTrack"), 3),
    Race(DANCETRACK.name, DANCETRACK, ON_BOXES, COMPILED, 5),
    Race(CROWD.name, CROWD, ON_BOXES, COMPILED, 3),
    Race("people-val (1080p), camera motion", PEOPLE, ("default",), ("ultralytics TrackTrack",), 3, frames=100),
    Race(
        "people-val (1080p), re-id",
        PEOPLE,
        ("accurate", "ghost"),
        ("boxmot OccluBoost + re-id", "boxmot BoT-SORT + re-id"),
        2,
        frames=20,
    ),
]


def best_passes(team: Team, jobs: list[Job], passes: int) -> dict[str, dict[str, Any]]:
    rounds = [[team.run(job) for job in jobs] for _ in range(passes)]
    best = [
        min(results, key=lambda result: result.get("seconds", float("inf"))) for results in zip(*rounds, strict=True)
    ]
    return {job.tracker: result for job, result in zip(jobs, best, strict=True)}


def measure(lab: Lab) -> dict[str, Any]:
    results = {}
    with closing(Team(lab)) as team:
        for race in RACES:
            threads = len(os.sched_getaffinity(0)) if race.data_set.is_video else 1
            jobs = [Job(name, lab.clips(race.data_set), race.frames, threads) for name in race.ours + race.peers]
            results[race.title] = best_passes(team, jobs, 1 if lab.trial else race.passes)
            print(
                f"  {race.title}:", ", ".join(f"{name} {time_cell(one)}" for name, one in results[race.title].items())
            )
    return results


def ratio(slower: dict[str, Any], faster: dict[str, Any]) -> str:
    return "" if "error" in slower | faster else f"{figure(slower['seconds'] / faster['seconds'])}×"


def races_table(results: dict[str, Any]) -> str:
    rows = []
    for race in RACES:
        times = results[race.title]
        size = next((f"{one['frames']:,} × {one['boxes']:,.0f}" for one in times.values() if "frames" in one), "")
        for peer in race.peers:
            for ours in race.ours:
                figures = [size, time_cell(times[ours]), time_cell(times[peer]), ratio(times[peer], times[ours])]
                rows.append([race.title, label(ours), label(peer), *figures])
    return table(["Input", "Recipe", "Peer", "Frames × boxes", "Ours", "Theirs", "Theirs ÷ ours"], rows, labels=3)
