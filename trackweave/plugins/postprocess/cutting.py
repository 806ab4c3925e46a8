"""Finding where tracks changed object, by what appearance is worth in this recording."""

import numpy as np

from trackweave.plugins.memory.separation import DIFFERENT, SAME, Separation
from trackweave.plugins.postprocess.appearance_samples import TrackSamples
from trackweave.plugins.postprocess.paths import Paths, centred

_WINDOW = 8  # samples that describe a track on either side of a moment
_LONGEST_SKIP = 8  # samples between two windows of one object, so that it has had time to turn
_LESSONS = 2000  # comparisons of each kind, at most
_LESSON_WEIGHT = 0.3  # windows overlap, so each comparison is less than a new fact
_STRANGERS = (1, 2, 5)  # steps through the samples in time order, at which other tracks are looked for
_CONVINCING = 2.0  # nats
_JUMP_POWER = 0.25  # how much a gap or a jump makes a change in appearance stand out


def learn_separation(paths: Paths, samples: TrackSamples) -> Separation:
    """Two stretches of one track show one object, and tracks that exist together show two."""
    separation, random, count = Separation(), np.random.default_rng(0), len(samples.rows)

    def teach(kind: int, earlier: np.ndarray, later: np.ndarray) -> None:
        lengths = random.integers(1, _WINDOW + 1, (2, len(earlier)))  # short pieces have few samples
        compared = samples.compare(samples.up_to(earlier, lengths[0]), samples.starting_at(later, lengths[1]))
        separation.add(kind, *compared, _LESSON_WEIGHT)

    frames = paths.frames[samples.rows]
    in_time, chosen = frames.argsort(kind="stable"), np.arange(0, count, count // _LESSONS + 1)
    earlier = in_time[chosen]
    remaining = samples.stops[earlier] - earlier - 1
    earlier, remaining = earlier[remaining > 0], remaining[remaining > 0]
    teach(SAME, earlier, earlier + 1 + random.integers(np.minimum(remaining, _LONGEST_SKIP)))
    for step in _STRANGERS:
        earlier, later = (in_time[chosen[chosen + step < count] + offset] for offset in (0, step))
        tracks = samples.tracks[earlier]
        coexist = (tracks != samples.tracks[later]) & (paths.frames[paths.last[tracks]] >= frames[later])
        teach(DIFFERENT, earlier[coexist], later[coexist])
    separation.fit()
    return separation


def suspect_rows(paths: Paths, samples: TrackSamples, separation: Separation) -> np.ndarray:
    """The rows from which a track does not convincingly look as it did before."""
    after = np.flatnonzero(np.diff(samples.tracks) == 0) + 1
    cosines, shares = samples.compare(samples.up_to(after - 1, _WINDOW), samples.starting_at(after, _WINDOW))
    differs = separation.evidence(cosines, shares) < _CONVINCING
    after, contrasts = after[differs], ((1 - cosines) * shares)[differs]

    # Between two samples, the change came where the track was least continuous.
    steps = np.diff(paths.rows[:, :4] - paths.camera_drift(), axis=0) / np.tile(centred(paths.rows)[1:, 2:], 2)
    jumps = np.abs(steps).mean(axis=1) + np.log(np.diff(paths.frames).clip(1))
    between = zip(samples.rows[after - 1].tolist(), samples.rows[after].tolist(), strict=True)
    last_rows = np.array([start + jumps[start:stop].argmax() for start, stop in between], np.int64)

    # One change shows in every window that holds it, so only the sharpest counts.
    is_explained, rows = np.zeros(len(samples.rows), np.bool_), []
    for change in np.argsort(-contrasts * (1 + jumps[last_rows]) ** _JUMP_POWER, kind="stable").tolist():
        if not is_explained[sample := after[change]]:
            rows.append(last_rows[change] + 1)
            start, stop = (
                max(samples.starts[sample], sample - _WINDOW + 1),
                min(samples.stops[sample], sample + _WINDOW),
            )
            is_explained[start:stop] = True
    return np.array(rows, np.int64)
