"""Advice on a recipe: from its settings alone, and from a run on a sample of the data."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from trackweave.core.errors import InputError, TrackweaveWarning
from trackweave.core.recipe.graph import Given, StageSpec, stages_to_run
from trackweave.core.recipe.resolve import Recipe, load_recipe
from trackweave.core.runtime.stage import Context
from trackweave.io.sources import Clip
from trackweave.plugins.association.round import Round
from trackweave.running.run import Run
from trackweave.running.settings import Settings
from trackweave.tooling.sample import Sample

SAMPLE_FRAMES = 300
SAMPLE_FRAMES_TO_DETECT = 30
_FEW = 0.05  # of the detections
_MANY_TOO_FAST = 0.1  # of the objects' steps
_ENOUGH_STEPS = 10
_CORE_ADVICE = "round '|no track has started"  # the runner's own, briefer warnings about scores


class Advice(NamedTuple):
    text: str
    is_fatal: bool = False
    """Whether the recipe cannot run on this data as it stands."""


def advise_on_recipe(recipe: Recipe) -> list[Advice]:
    """What is wrong whatever the data."""
    running = stages_to_run(recipe.stages, Given(image=True))
    unread = [f"Stage '{name}' never runs, because no stage reads it." for name in recipe.stages if name not in running]
    unreached = [
        f"Nothing can reach round '{spec.name}': {reason}."
        for spec in recipe.of_kind("association")
        if (reason := _never_reached(spec, recipe.of_kind("lifecycle")[0]))
    ]
    return [Advice(text) for text in unread + unreached]


def _never_reached(spec: StageSpec, lifecycle: StageSpec) -> str | None:
    given, rules = spec.parameters, lifecycle.parameters
    if given["max_score"] is not None and given["max_score"] <= given["min_score"]:
        return f"its min_score, {given['min_score']:g}, is not below its max_score, {given['max_score']:g}"
    if not issubclass(spec.plugin, Round):
        return None
    frames = Context().frames
    if given["max_misses"] is not None and frames(given["max_misses"]) < frames(given["min_misses"]):
        return "its min_misses is above its max_misses"
    if given["tracks"] == ["tentative"] and rules.get("confirm_after") == 1:
        return f"it takes only tentative tracks, and with {lifecycle.name}.confirm_after at 1 there are none"
    if given["tracks"] == ["lost"] and rules.get("keep_lost") == 0 and not rules.get("max_identities"):
        return f"it takes only lost tracks, and {lifecycle.name}.keep_lost is 0"
    return None


def advise_on_sequence(sequence: Clip, settings: Settings) -> tuple[int, list[Advice]]:
    """Track the start of a sequence. Returns the number of frames looked at, and what does not fit."""
    run = Run(sequence, settings)
    frames = settings.max_frames or (SAMPLE_FRAMES_TO_DETECT if run.table is None else SAMPLE_FRAMES)
    settings, advice = replace(settings, max_frames=frames), []
    if run.table is not None and (better := _score_range(run.table.scores, settings.recipe)):
        advice.append(_rescale(run.table.scores, better, settings.recipe))
        settings = replace(settings, recipe=load_recipe(settings.recipe, {"score_range": better}))
    advice += _missing_inputs(run)

    run = Run(sequence, settings, run.detector)
    sample = Sample(run.tracker)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", TrackweaveWarning)
        warnings.filterwarnings("ignore", _CORE_ADVICE)
        try:
            for _ in run.tracked():
                pass
        except InputError as error:
            is_explained = run.position == 0 and any(found.is_fatal for found in advice)
            return run.position, advice + [Advice(str(error), True)] * (not is_explained)
    texts = [str(warning.message) for warning in caught if warning.category is TrackweaveWarning]
    for advise in (_on_scores, _on_rounds, _on_speed):
        texts += advise(sample, settings.recipe)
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
    working = run.tracker.working_stages(image=True, detections=True, embeddings=table.embeddings is not None)
    blind = [recipe.stages[name] for name in working] if sequence.footage is None else []
    for spec in blind:
        if spec.kind == "appearance":
            remedy = f"Save a row for each detection in {file}, or add" if spec.plugin.takes_embeddings else "Add"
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


def _on_scores(sample: Sample, recipe: Recipe) -> Iterator[str]:
    lifecycle, scores = recipe.of_kind("lifecycle")[0], sample.scores
    birth_score = lifecycle.parameters["birth_score"]
    if not len(scores):
        yield "There are no detections. Check the file's frame numbers, the detector and --classes."
    elif (share := np.mean(scores >= birth_score - 1e-6)) < _FEW:
        yield (
            f"{share:.0%} of the detections reach {lifecycle.name}.birth_score, {birth_score:g}, so few tracks or none "
            f"start. The highest score is {scores.max():.3g}. If that is a sure detection for this detector, give its "
            "scale as score_range; otherwise lower the recipe's thresholds."
        )


def _on_rounds(sample: Sample, recipe: Recipe) -> Iterator[str]:
    scores, lifecycle = sample.scores, recipe.of_kind("lifecycle")[0]
    for spec in recipe.of_kind("association"):
        tally, (low, high) = sample.rounds[spec.name], (spec.parameters[key] for key in ("min_score", "max_score"))
        if tally.matches or not len(scores) or _never_reached(spec, lifecycle):
            continue
        if not tally.in_range:
            yield (
                f"No detection reaches round '{spec.name}': it takes scores from {low:g} to {high or 1:g}, and these "
                f"run from {scores.min():.3g} to {scores.max():.3g}."
                + " If the detector is cut there, lower its threshold."
                * bool(high and scores.min() >= high - 1e-6)
            )
        elif not tally.open_tracks:
            yield f"No track reaches round '{spec.name}' in this sample: none of those that it takes was unmatched."
        elif not tally.free_detections:
            yield f"No detection reaches round '{spec.name}': earlier rounds take all that it could."
        else:
            yield f"Round '{spec.name}' had tracks and detections, but matched none. Its limits may be too tight."


def _on_speed(sample: Sample, recipe: Recipe) -> Iterator[str]:
    rounds = [name for name, spec in recipe.stages.items() if any(cost.use == "iou" for cost in spec.costs)]
    share = sample.steps_too_fast / max(sample.steps, 1)
    if not rounds or sample.steps < _ENOUGH_STEPS or share < _MANY_TOO_FAST:
        return
    yield (
        f"Objects move too fast for overlap: in {share:.0%} of their steps the two boxes barely touch, and the track "
        f"is not continued. Match by distance instead: {' '.join(f'--set {name}.costs=distance' for name in rounds)}"
    )
