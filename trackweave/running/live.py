"""Tracking several cameras or streams at once, with one detector."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from typing import cast

from trackweave.core.errors import InputError, RecipeError, TrackweaveWarning
from trackweave.core.runtime.tracker import perceive_together
from trackweave.io.sources import Clip
from trackweave.io.streams import Live, Receiver
from trackweave.running.run import Run, Tracked
from trackweave.running.settings import Settings


def live_runs(sequences: list[Clip], settings: Settings) -> list[Run]:
    """A run for each live source. The first loads the detector, and the others use that one if it can be shared."""
    if settings.recipe.of_kind("postprocess"):
        raise RecipeError(f"recipe '{settings.recipe.name}' post-processes whole tracks, and live sources have no end")
    first = Run(sequences[0], settings)
    return [first, *(Run(sequence, settings, first) for sequence in sequences[1:])]


def track_live(runs: list[Run]) -> Iterator[Tracked]:
    """Track the newest frame of each source that has one, as one batch, so that a silent source holds up no other."""
    arrival, limit = threading.Condition(), runs[0].settings.max_frames
    failure: InputError | None = None
    with ExitStack() as stack:
        receivers = {run: stack.enter_context(Receiver(cast(Live, run.sequence.footage), arrival)) for run in runs}
        while receivers:
            with arrival:
                arrival.wait_for(lambda: any(receiver.ready for receiver in receivers.values()), timeout=1)
            taken = {}
            for run, receiver in list(receivers.items()):
                try:
                    if frame := receiver.take():
                        taken[run] = run.accept(frame)
                except InputError as error:
                    failure = error
                    del receivers[run]
                    run.close(None)
                    if receivers:
                        warnings.warn(f"{error}; the others go on", TrackweaveWarning, stacklevel=2)
            perceive_together((run.tracker, frame) for run, (_, frame) in taken.items())
            for run, accepted in taken.items():
                source, tracks = run.step(*accepted)
                if run.count == limit:
                    del receivers[run]
                    run.close(tracks)
                yield source, tracks
    if failure:
        raise failure
