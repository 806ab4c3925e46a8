"""The consensus in words: what it notes during a moment, and what it then says of one object."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from trackweave.core.runtime.trace import Candidate, Decision
from trackweave.multicamera.kinds import Linking, Links, Terms
from trackweave.multicamera.moment import Moment

_MOST_CANDIDATES = 5


class Turn(NamedTuple):
    sightings: range
    links: Links
    odds: np.ndarray
    terms: Terms
    choices: np.ndarray


class Reunion(NamedTuple):
    newcomers: np.ndarray
    links: Links
    ids: np.ndarray
    odds: np.ndarray
    terms: Terms
    chances: np.ndarray


class Merger(NamedTuple):
    kept: int
    newer: int
    newer_id: int
    setting: str


def reasons_for(stage: Linking, moment: Moment, row: int) -> Iterator[Decision]:
    *notes, reports = moment.notes or [None]
    mergers = [note for note in notes if isinstance(note, Merger) and note.kept == row]
    rows = [row, *(merger.newer for merger in mergers)]
    last_turns = {note.sightings: note for note in notes if isinstance(note, Turn)}
    by_camera = {int(moment.sightings[span.start]["camera"]): turn for span, turn in last_turns.items()}
    for camera in moment.present.tolist():
        is_inferred = ((reports["camera"] == camera) & (reports["object"] == row) & (reports["sighting"] < 0)).any()
        yield _in_camera(stage, moment, rows, camera, by_camera.get(camera), is_inferred)
    for reunion in (note for note in notes if isinstance(note, Reunion)):
        if len(asked := np.flatnonzero(np.isin(reunion.newcomers, rows))):
            yield _recognition(stage, moment, reunion, asked, row)
    for merger in (merger for merger in mergers if merger.setting == "merge_after"):
        other = f"id {merger.newer_id}" if merger.newer_id else "an object without an id"
        text = f"Merged with {other}: they stood in one place, and no camera saw both."
        yield Decision(stage.name, text, stage.setting(merger.setting))
    if not moment.objects.rows[row]["shown"]:
        yield Decision(stage.name, "Not reported, as other cameras seldom confirm boxes with such scores.")


def _in_camera(
    stage: Linking, moment: Moment, rows: list[int], camera: int, turn: Turn | None, is_inferred: bool
) -> Decision:
    sightings, name, candidates = moment.sightings, stage.camera_names[camera], []
    own = np.flatnonzero((sightings["camera"] == camera) & (sightings["object"] == rows[0]))
    if turn is not None:
        links = np.flatnonzero(np.isin(turn.links.objects, rows) | np.isin(turn.links.sightings, own))
        best_first = sorted(links, key=lambda link: -turn.odds[link])[:_MOST_CANDIDATES]
        candidates = [_candidate(moment, turn, int(link), rows) for link in best_first]
    if turn is None or not len(own):
        if is_inferred:
            text = f"{name}: not detected, so its box is placed where the other cameras see it."
            return Decision(stage.name, text, stage.setting("infer"), candidates)
        return Decision(stage.name, f"{name}: not seen.", None, candidates)
    seen, setting = sightings[own[0]], None
    box = f"detection {seen['index']}" if seen["index"] >= 0 else "a box without a detection"
    if turn.choices[own[0]]["is_held"]:
        text, setting = f"kept {box} against the cues, as the camera's own track is unbroken", stage.setting("patience")
    elif seen["former"] in rows:
        text = f"linked to {box}, which continues the camera's own track"
    elif not any(candidate.matched for candidate in candidates):
        text = f"started from {box}, which no object fitted"
    elif seen["former"] >= 0:
        text = f"linked to {box}, although the camera's own track had shown another object"
    else:
        text = f"linked to {box}, which " + ("starts a track there" if seen["track"] else "its own tracker left over")
    return Decision(stage.name, f"{name}: {text}.", setting, candidates)


def _candidate(moment: Moment, turn: Turn, link: int, rows: list[int]) -> Candidate:
    sighting, other = turn.links.index[link]
    seen, other, ids = moment.sightings[sighting], rows[0] if other in rows else other, moment.objects.rows["id"]
    if seen["object"] == other:
        outcome = "linked"
    elif turn.odds[link] <= 0:
        outcome = "the cues speak against it"
    elif seen["object"] >= 0:
        outcome = f"the box went to id {ids[seen['object']]}" if ids[seen["object"]] else "the box went to a new object"
    else:
        outcome = "the box is too weak, or the object took another"
    return Candidate(
        int(ids[other]) or None, int(seen["index"]), float(seen["score"]), _terms(turn.terms, link),
        _total(turn.odds[link]), bool(seen["object"] == other), outcome, None,
    )  # fmt: skip


def _recognition(stage: Linking, moment: Moment, reunion: Reunion, asked: np.ndarray, row: int) -> Decision:
    candidates, setting = [], stage.setting("recognise_at")
    for link in sorted(asked, key=lambda link: -reunion.odds[link])[:_MOST_CANDIDATES]:
        seen, is_same = moment.sightings[reunion.links.sightings[link]], bool(reunion.links.objects[link] == row)
        candidates.append(
            Candidate(
                int(reunion.ids[link]), int(seen["index"]), float(seen["score"]), _terms(reunion.terms, link),
                _total(reunion.odds[link]), is_same, f"probability {reunion.chances[link]:.2f}", setting,
            )
        )  # fmt: skip
    verdict = "Recognised as an earlier object." if candidates[0].matched else "Not recognised as any earlier object."
    return Decision(stage.name, verdict, setting, candidates)


def _terms(terms: Terms, link: int) -> dict[str, float | None]:
    return {name: None if odds is None else float(odds[link]) for name, odds in terms.items()}


def _total(odds: float) -> float | None:
    return float(odds) if odds > -np.inf else None
