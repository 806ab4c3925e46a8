"""`trackweave.track`: from a source to tracks in one call."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from trackweave.core.errors import InputError
from trackweave.core.recipe.resolve import RecipeSource
from trackweave.io.sources import Clip, Source, open_source
from trackweave.running.run import Run, Tracked
from trackweave.running.settings import Settings


def track(
    source: Source | Iterable[Source],
    recipe: RecipeSource = "default",
    overrides: Mapping[str, Any] | None = None,
    *,
    fps: float | None = None,
    patience: float | None = None,
    images: bool = True,
    **options: Any,
) -> Iterator[Tracked]:
    """Yield `(frame, tracks)` for each frame of a source. A frame has `number`, `timestamp`, `image` and `sequence`.

    `source` is a video, a folder of images, a sequence folder, a folder of those, a detections file, a camera number
    or a stream URL; or a list of them. Each sequence has a tracker of its own. Files are tracked one after another,
    and live sources at the same time. With `images=False`, pixels are decoded only if a stage needs them.

    The other options are those of the `track` command: `detections`, `detector`, `classes`, `device`, `detect_every`,
    `predicted`, `max_frames`, `detections_format` and `first_frame`.
    """
    settings = Settings.of(recipe, overrides, **options)
    sequences = open_sources([source] if isinstance(source, Source) else source, fps, patience)
    return (tracked for _, frames in start_runs(sequences, settings, images) for tracked in frames)


def open_sources(sources: Iterable[Source], fps: float | None, patience: float | None) -> list[Clip]:
    """Open every source, and number the sequences that would share a name."""
    sequences, uses = [], Counter[str]()
    for source in sources:
        for sequence in open_source(source, fps=fps, patience=patience):
            uses[sequence.name] += 1
            count = uses[sequence.name]
            sequences.append(sequence if count == 1 else replace(sequence, name=f"{sequence.name}-{count}"))
    if not sequences:
        raise InputError("no source was given")
    if len({sequence.live for sequence in sequences}) > 1:
        raise InputError("live sources and files cannot be tracked in one run")
    return [replace(sequence, among=len(sequences)) for sequence in sequences]


def start_runs(
    sequences: list[Clip], settings: Settings, images: bool
) -> Iterator[tuple[list[Run], Iterator[Tracked]]]:
    """Yield the runs that go on at the same time, with their frames: each file alone, or all live sources together."""
    if sequences[0].live:
        from trackweave.running.live import live_runs, track_live

        runs = live_runs(sequences, settings)
        yield runs, track_live(runs)
        return
    detector = None
    for sequence in sequences:
        run = Run(sequence, settings, detector)
        detector = run.detector or detector
        yield [run], run.tracked(images)
