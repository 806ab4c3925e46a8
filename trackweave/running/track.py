"""`trackweave.track`: from a source to tracks in one call."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from trackweave.core.data.conversion import as_image
from trackweave.core.errors import InputError
from trackweave.core.recipe.resolve import RecipeSource
from trackweave.io.arrays import Arrays
from trackweave.io.frames import DEFAULT_FPS
from trackweave.io.sources import Clip, Source, open_source
from trackweave.running.run import Run, Tracked
from trackweave.running.settings import Settings
from trackweave.running.tracking import Tracking

_NAMED = re.compile(r"(\w[\w.-]*)=(.+)")


def track(
    source: Source | Iterable[Source] | Mapping[str, Source] | Iterable[np.ndarray],
    recipe: RecipeSource = "default",
    overrides: Mapping[str, Any] | None = None,
    *,
    fps: float | None = None,
    patience: float | None = None,
    images: bool = True,
    **options: Any,
) -> Tracking:
    """Yield `(frame, tracks)` for each frame of a source. A frame has `number`, `timestamp`, `image` and `sequence`.

    `source` is a video, a folder of images, a sequence folder, a folder of those, a detections file, a camera number
    or a stream URL; a list of those; or any iterable of BGR arrays. Each sequence has a tracker of its own. Files are
    tracked one after another, and live sources at the same time. With `images=False`, pixels are decoded only if a
    stage needs them. With a recipe such as `multi-camera`, the sequences are the cameras of one scene: they are
    tracked together and share their ids. A dict gives them names.

    The other options are those of the `track` command: `detections`, `detector`, `classes`, `device`, `detect_every`,
    `predicted`, `max_frames`, `detections_format`, `first_frame`, `lines`, `zones`, `speed`, `homographies` and
    `offsets`.
    """
    settings = Settings.of(recipe, overrides, **options)
    sequences = _open(source, fps, patience)
    if settings.links_cameras:
        from trackweave.running.scene_tracking import SceneTracking

        return SceneTracking(sequences, settings, images)
    return Tracking(start_runs(sequences, settings, images), len(sequences) > 1)


def _open(source: Any, fps: float | None, patience: float | None) -> list[Clip]:
    for name, value in (("fps", fps), ("patience", patience)):
        if not isinstance(value, Real | None):
            raise InputError(f"{name} must be a number, not {value!r}")
    if isinstance(source, Mapping):
        source = [_with_name(name, one) for name, one in source.items()]
    if isinstance(source, Source) or (isinstance(source, np.ndarray) and source.ndim == 3 and source.shape[2] <= 4):
        source = [source]
    if not isinstance(source, Iterable):
        raise InputError(f"a source is a path, an address, a camera's number or some images, not {source!r:.60}")
    rest = iter(source)
    first = list(islice(rest, 1))
    items = source if isinstance(source, Sequence | np.ndarray) else chain(first, rest)
    if not first or isinstance(first[0], Source):
        return open_sources(items, fps, patience)
    height, width, _ = as_image(first[0]).shape
    footage = Arrays(items, DEFAULT_FPS, (width, height))
    clip = Clip("images", "the images", footage.fps, footage.length, footage.size, footage)
    return [clip if fps is None else clip.at_rate(fps)]


def _with_name(name: Any, source: Any) -> str:
    if not (isinstance(name, str) and _NAMED.fullmatch(f"{name}=.") and isinstance(source, Source)):
        raise InputError(
            f"a source's name is letters, digits, dots and dashes, and it names one path or address: {name!r}"
        )
    return f"{name}={source}"


def _open_named(source: Source, fps: float | None, patience: float | None) -> list[Clip]:
    """`NAME=SOURCE` gives a sequence its name."""
    if not (isinstance(source, str) and (named := _NAMED.fullmatch(source))) or Path(source).exists():
        return open_source(source, fps=fps, patience=patience)
    sequence, *others = open_source(named[2], fps=fps, patience=patience)
    if others:
        raise InputError(f"'{named[1]}' can name only one sequence, but {named[2]} holds {len(others) + 1}")
    return [replace(sequence, name=named[1])]


def open_sources(sources: Iterable[Source], fps: float | None, patience: float | None) -> list[Clip]:
    """Open every source, and number the sequences that would share a name."""
    sequences, uses = [], Counter[str]()
    for source in sources:
        if not isinstance(source, Source):
            raise InputError(f"a source is a path, an address or a camera's number, not {source!r:.60}")
        for sequence in _open_named(source, fps, patience):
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
    if settings.homographies or settings.offsets:
        raise InputError(
            f"homographies and offsets are for 'multi-camera', but '{settings.recipe.name}' links no cameras"
        )
    if sequences[0].live:
        from trackweave.running.live import live_runs

        yield live_runs(sequences, settings)
        return
    run, is_shareable = None, all(spec.plugin.shareable for spec in settings.recipe.of_kind("detector"))
    for sequence in sequences:
        run = Run(sequence, settings, run if is_shareable else None)
        yield [run], run.tracked(images)
