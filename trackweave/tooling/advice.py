"""Advice on a recipe: from its settings alone, and from a run on a sample of the data."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from trackweave.core.errors import InputError, TrackweaveWarning
from trackweave.core.recipe.graph import Given, stages_to_run
from trackweave.core.recipe.resolve import Recipe, load_recipe
from trackweave.core.runtime.evidence import Evidence
from trackweave.core.runtime.tracker import Tracker
from trackweave.io.sources import Clip
from trackweave.running.run import Run
from trackweave.running.settings import Settings
from trackweave.tooling.sample import Sample

SAMPLE_FRAMES = 300
SAMPLE_FRAMES_TO_DETECT = 30
_FEW = 0.05  # of the detections


class Advice(NamedTuple):
    text: str
    is_fatal: bool = False
    """Whether the recipe cannot run on this data as it stands."""


def advise_on_recipe(recipe: Recipe) -> list[Advice]:
    """What is wrong whatever the data."""
    running = stages_to_run(recipe.stages, Given(image=True))
    unread = [f"Stage '{name}' never runs, because no stage reads it." for name in recipe.stages if name not in running]
    tracker = Tracker(recipe)
    return [Advice(text) for text in unread + _from_stages(tracker, tracker.evidence(final=False))]


def _from_stages(tracker: Tracker, evidence: Evidence) -> list[str]:
    return [text for stage in tracker.assembly.distinct() for text in stage.advise(evidence)]


def advise_on_sequence(sequence: Clip, settings: Settings) -> tuple[int, list[Advice]]:
    """Track the start of a sequence. Returns the number of frames looked at, and what does not fit."""
    run = Run(sequence, settings)
    frames = settings.max_frames or (SAMPLE_FRAMES_TO_DETECT if run.table is None else SAMPLE_FRAMES)
    settings, advice = replace(settings, max_frames=frames), []
    if run.table is not None and (better := _score_range(run.table.scores, settings.recipe)):
        advice.append(_rescale(run.table.scores, better, settings.recipe))
        settings = replace(settings, recipe=load_recipe(settings.recipe, {"score_range": better}))
    advice += _missing_inputs(run)

    run = Run(sequence, settings, run)
    sample = Sample(run.tracker)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", TrackweaveWarning)
        try:
            for _ in run.tracked():
                pass
        except InputError as error:
            is_explained = run.position == 0 and any(found.is_fatal for found in advice)
            return run.position, advice + [Advice(str(error), True)] * (not is_explained)
    texts = [str(warning.message) for warning in caught if warning.category is TrackweaveWarning]
    evidence, known = sample.evidence(), [found.text for found in advise_on_recipe(settings.recipe)]
    if not evidence.count:
        texts.append("There are no detections. Check the file's frame numbers, the detector and --classes.")
    texts += [text for text in _from_stages(run.tracker, evidence) if text not in known]
    return run.count, advice + [Advice(text) for text in dict.fromkeys(texts)]


def _score_range(scores: np.ndarray, recipe: Recipe) -> list[float] | None:
    """The range to declare, if the scores do not fit the recipe's."""
    scores, (low, high) = scores[np.isfinite(scores)], recipe.options.score_range
    if not len(scores):
        return None
    lowest, highest = float(scores.min()), float(scores.max())
    if lowest >= 0 and high < 10 < highest <= 100:
        return [0, 100]
    if lowest >= 0 and highest <= 1 < high / 10:
        return [0, 1]
    if highest > high + (high - low) / 1000 or np.mean(scores < low) > _FEW:
        return [min(int(np.floor(lowest)), 0), max(int(np.ceil(highest)), 1)]
    return None


def _rescale(scores: np.ndarray, better: list[float], recipe: Recipe) -> Advice:
    low, high = recipe.options.score_range
    return Advice(
        f"Scores run from {np.nanmin(scores):.3g} to {np.nanmax(scores):.3g}, but the recipe expects {low:g} to "
        f"{high:g}. Give the detector's scale: --set 'score_range={better}'. The rest of this advice assumes it.",
        is_fatal=bool(np.nanmax(scores) > high),
    )


def _missing_inputs(run: Run) -> Iterator[Advice]:
    recipe, sequence, table = run.settings.recipe, run.sequence, run.table
    if table is None or sequence.detections is None:
        return
    file = sequence.detections.with_suffix(".emb.npy")
    working = run.tracker.working_stages(image=True, **run.given)
    blind = [recipe.stages[name] for name in working] if sequence.footage is None else []
    for spec in blind:
        if spec.kind == "appearance":
            remedy = f"Save a row for each detection in {file}, or add" if spec.plugin.stand_in else "Add"
            yield Advice(
                f"Stage '{spec.name}' ({spec.use}) has no embeddings and no images to compute them from, so appearance "
                f"cannot be used. {remedy} the video or the images.",
                is_fatal=_needs_images(run),
            )
        elif spec.kind == "camera" and "image" in spec.plugin.needs and sequence.warps:
            yield Advice(f"Stage '{spec.name}' has no images, but there is a gmc.txt: --set {spec.name}.use=file")
    if table.embeddings is not None and not recipe.of_kind("appearance"):
        yield Advice(f"The recipe has no appearance stage, so it does not use {file}. The recipe 'ghost' would.")


def _needs_images(run: Run) -> bool:
    try:
        run.tracker.working_stages(detections=True)
    except InputError:
        return True
    return False
