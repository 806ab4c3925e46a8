"""Identity timelines: a line for each object, which changes colour where its id does."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from trackweave.report.identities import Identities, run_starts

MOST_OBJECTS = 24
STEPS = 400  # across the page; a gap shorter than one of them is not drawn
COLOURS = 4  # after an object's first id, the others take turns


class Bar(NamedTuple):
    line: int
    first: int
    last: int
    id: int = 0
    colour: int = 0
    is_switch: bool = False


@dataclass(frozen=True)
class Timeline:
    name: str
    is_labelled: bool
    length: int
    objects: list[int]
    left_out: int
    presence: list[Bar]
    bars: dict[str, list[Bar]]
    switches: dict[str, int]
    """`bars` and `switches` are by variant. The count includes the objects that are left out."""


def timeline(identities: Identities, length: int) -> Timeline:
    """In a crowd, show the objects on which the variants differ most, then those with the most switches."""
    table = identities.objects
    objects, first_rows = np.unique(table.ids, return_index=True)
    counts = np.array([_switch_counts(matches, objects) for matches in identities.matches.values()])
    telling = np.lexsort((-counts.sum(axis=0), -np.ptp(counts, axis=0)))[:MOST_OBJECTS]
    shown = objects[telling[np.argsort(first_rows[telling])]].tolist()
    length = max(length, table.last_frame, 1)
    present = np.column_stack([table.frames, table.ids, np.zeros_like(table.ids)])
    return Timeline(
        identities.sequence.name,
        identities.is_labelled,
        length,
        shown,
        len(objects) - len(shown),
        _bars(present, shown, length),
        {name: _bars(matches, shown, length) for name, matches in identities.matches.items()},
        dict(zip(identities.matches, counts.sum(axis=1).tolist(), strict=True)),
    )


def _switch_counts(matches: np.ndarray, objects: np.ndarray) -> np.ndarray:
    _, owners, tracks = matches[matches[:, 1].argsort(kind="stable")].T
    runs = np.bincount(objects.searchsorted(owners[run_starts(owners, tracks)]), minlength=len(objects))
    return np.maximum(runs - 1, 0)


def _bars(matches: np.ndarray, shown: list[int], length: int) -> list[Bar]:
    bars = []
    for line, wanted in enumerate(shown):
        frames, _, tracks = matches[matches[:, 1] == wanted].T
        stretches = np.cumsum(np.diff(frames, prepend=frames[:1]) - 1 > length / STEPS)
        places: dict[int, int] = {}
        for start, stop in pairwise([*run_starts(tracks, stretches).tolist(), len(frames)][: STEPS + 1]):
            track = int(tracks[start])
            place = places.setdefault(track, len(places))
            is_switch = start > 0 and track != tracks[start - 1]
            colour = place and (place - 1) % COLOURS + 1
            bars.append(Bar(line, int(frames[start]), int(frames[stop - 1]), track, colour, bool(is_switch)))
    return bars
