"""CLEAR MOT (Bernardin and Stiefelhagen, 2008) by TrackEval's rules, with each identity switch as an event."""

from typing import NamedTuple

import numpy as np

from trackweave.evaluation.pairs import LabelPairs

MOSTLY_TRACKED, MOSTLY_LOST = 0.8, 0.2


class Clear(NamedTuple):
    tallies: dict[str, float]
    switches: np.ndarray  # as `Score.switch_rows`
    matches: np.ndarray  # frame, truth id, track id


def score_clear(pairs: LabelPairs) -> Clear:
    labels, frames, truth_ids, track_ids = pairs.labels, pairs.frames, pairs.label_ids, pairs.prediction_ids
    # A frame that lacks labels or predictions is no step: it breaks neither a match nor a fragment.
    steps = np.intersect1d(labels.frames, pairs.predictions.frames).searchsorted(frames)
    matched = np.flatnonzero(pairs.match(previous=_one_step_earlier(steps, truth_ids, track_ids)))

    by_object = matched[truth_ids[matched].argsort(kind="stable")]
    same_object = truth_ids[by_object[1:]] == truth_ids[by_object[:-1]]
    before, after = by_object[:-1][same_object], by_object[1:][same_object]
    switched = track_ids[before] != track_ids[after]
    old, new = before[switched], after[switched]
    facts = frames[new], truth_ids[new], track_ids[old], track_ids[new], frames[old]
    switches = np.column_stack([*facts, labels.boxes[pairs.label_rows[new]]])

    objects, lifetimes = np.unique(labels.ids, return_counts=True)
    tracked = np.bincount(objects.searchsorted(truth_ids[matched]), minlength=len(objects)) / lifetimes
    mostly_tracked, mostly_lost = int((tracked > MOSTLY_TRACKED).sum()), int((tracked < MOSTLY_LOST).sum())
    tallies = {
        "IDSW": len(new),
        "FP": len(pairs.predictions) - len(matched),
        "FN": len(labels) - len(matched),
        "TP": len(matched),
        "Frag": int((steps[after] - steps[before] > 1).sum()),
        "MT": mostly_tracked,
        "PT": len(objects) - mostly_tracked - mostly_lost,
        "ML": mostly_lost,
        "overlap": float(pairs.overlaps[matched].sum()),
    }
    return Clear(tallies, switches, np.column_stack([frames[matched], truth_ids[matched], track_ids[matched]]))


def _one_step_earlier(steps: np.ndarray, truth_ids: np.ndarray, track_ids: np.ndarray) -> np.ndarray:
    """For each pair, the index of the pair with the same two ids in the step before, or -1."""
    order = np.lexsort((track_ids, truth_ids))  # stable, so each couple stays in order of time
    before, after = order[:-1], order[1:]
    same_ids = (truth_ids[before] == truth_ids[after]) & (track_ids[before] == track_ids[after])
    continued = same_ids & (steps[after] - steps[before] == 1)
    previous = np.full(len(steps), -1)
    previous[after[continued]] = before[continued]
    return previous
