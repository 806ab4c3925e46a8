"""`trackweave.explain`: why a track fared as it did in one frame."""

from collections.abc import Mapping
from typing import Any

from trackweave.core.errors import InputError
from trackweave.core.recipe.resolve import RecipeSource
from trackweave.explaining.explanation import Explanation
from trackweave.explaining.summary import tell
from trackweave.explaining.trace import Witness
from trackweave.io.sources import Source, open_source
from trackweave.running.settings import Settings

_FRAMES_TO_NAME = 10  # go on this long, so that tracks which were still tentative can be called by their ids


def explain(
    source: Source,
    recipe: RecipeSource = "default",
    overrides: Mapping[str, Any] | None = None,
    *,
    frame: int,
    id: int,
    fps: float | None = None,
    **options: Any,
) -> Explanation:
    """Track one sequence as `track` would, and say what each stage did about track `id` in `frame`, and why.

    Frames and ids count from 1. The other options are those of `track`.
    """
    if frame < 1 or id < 1:
        raise InputError(f"frames and ids count from 1; got frame {frame} and id {id}")
    settings = Settings.of(recipe, overrides, **options)
    sequence, *others = open_source(source, fps=fps)
    if others:
        raise InputError(f"{source} holds {len(others) + 1} sequences; name one of them, such as {sequence.origin}")
    if sequence.live:
        raise InputError(f"{sequence.origin} is live, so its frames cannot be tracked again; explain a recording of it")

    run, reported, seen = Witness(sequence, settings, frame), False, False
    if run.sequence.length and frame > run.sequence.length:
        raise InputError(f"{sequence.origin} has no frame {frame}: it ends at frame {run.sequence.length}")
    for current, tracks in run.tracked():
        seen |= id in tracks.ids
        reported |= current.number == frame and id in tracks.ids
        if run.offline:
            run.learn_final_ids(current.number, tracks)
        elif seen and current.number >= frame + _FRAMES_TO_NAME:
            break
    if frame > run.position:
        raise InputError(f"{sequence.origin} has no frame {frame}: the run ended at frame {run.position}")
    if not seen:
        last = max(run.ids.values(), default=0)
        raise InputError(f"{sequence.origin}: recipe '{settings.recipe.name}' gives no id {id}; its last id is {last}")
    return tell(run, frame, id, reported)
