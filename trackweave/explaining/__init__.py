"""`trackweave.explain`: why a track fared as it did in one frame."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from trackweave.core.errors import InputError, PluginError
from trackweave.core.recipe.resolve import RecipeSource
from trackweave.explaining.explanation import Explanation
from trackweave.explaining.summary import tell
from trackweave.explaining.trace import TracedRun
from trackweave.io.box_table import MAX_FRAME
from trackweave.io.sources import Clip, Source
from trackweave.running.cache import Cache, Replay
from trackweave.running.settings import Settings
from trackweave.running.track import open_sources

_FRAMES_TO_NAME = 10  # go on this long, so that tracks which were still tentative can be called by their ids


def explain(
    source: Source | Iterable[Source],
    recipe: RecipeSource = "default",
    overrides: Mapping[str, Any] | None = None,
    *,
    frame: int,
    id: int,
    camera: str | None = None,
    fps: float | None = None,
    **options: Any,
) -> Explanation:
    """Track one sequence as `track` would, and say what each stage did about track `id` in `frame`, and why.

    Frames and ids count from 1. The other options are those of `track`. With a recipe that links cameras, the source
    is a scene, what is explained is the linking, and `frame` is one of `camera`: by default the first.
    """
    if frame < 1 or id < 1:
        raise InputError(f"frames and ids count from 1; got frame {frame} and id {id}")
    settings = Settings.of(recipe, overrides, **options)
    sequence, *others = clips = open_sources([source] if isinstance(source, Source) else source, fps, None)
    if sequence.live:
        raise InputError(f"{sequence.origin} is live, so its frames cannot be tracked again; explain a recording of it")
    if settings.links_cameras:
        from trackweave.explaining.links import explain_links

        return explain_links(clips, settings, camera, frame, id)
    if camera or settings.homographies or settings.offsets:
        raise InputError(
            f"'{settings.recipe.name}' links no cameras; to explain a scene, use the recipe 'multi-camera'"
        )
    if others:
        raise InputError(f"the source holds {len(clips)} sequences; name one of them, such as {sequence.origin}")

    short = replace(settings, max_frames=min(settings.max_frames or MAX_FRAME, frame + _FRAMES_TO_NAME))
    with suppress(_NoSuchId):
        if not settings.recipe.of_kind("postprocess"):
            return _explain_cached(sequence, short, frame, id)
    return _explain_cached(sequence, settings, frame, id)


class _NoSuchId(InputError):
    pass


def _explain_cached(sequence: Clip, settings: Settings, frame: int, id: int) -> Explanation:
    replay = Replay(Cache())
    try:
        return _explain(TracedRun(sequence, settings, frame, replay.prepare), frame, id)
    except PluginError:
        if not replay.entries:
            raise
    return _explain(TracedRun(sequence, settings, frame, None), frame, id)


def _explain(run: TracedRun, frame: int, id: int) -> Explanation:
    origin, reported, seen = run.sequence.origin, False, False
    if run.sequence.length and frame > run.sequence.length:
        raise InputError(f"{origin} has no frame {frame}: it ends at frame {run.sequence.length}")
    for current, tracks in run.tracked():
        seen |= id in tracks.ids
        reported |= current.number == frame and id in tracks.ids
        if run.offline:
            run.learn_final_ids(current.number, tracks)
        elif seen and current.number >= frame + _FRAMES_TO_NAME:
            break
    if frame > run.position:
        raise InputError(f"{origin} has no frame {frame}: the run ended at frame {run.position}")
    if not seen:
        last = max(run.ids.values(), default=0)
        raise _NoSuchId(f"{origin}: recipe '{run.settings.recipe.name}' gives no id {id}; its last id is {last}")
    return tell(run, frame, id, reported)
