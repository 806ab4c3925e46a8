"""Why a track was born, confirmed, lost, ended or left out of the result."""

from typing import Any

import numpy as np

from trackweave.core.data.detections import SCORE, SCORE_TOLERANCE, Fate
from trackweave.core.data.table import SEEN_AT, SEEN_SCORE, State
from trackweave.explaining.explanation import Decision, setting_of
from trackweave.explaining.trace import Notes, Turn
from trackweave.plugins.lifecycle.standard import Standard


def explain_life(notes: Notes, turn: Turn, row: int) -> Decision:
    """What became of the track's state. Only the standard lifecycle's own settings can be named."""
    text, parameter = _change(notes, turn, row)
    is_known = parameter == "birth_score" or isinstance(turn.stage, Standard)
    return Decision(turn.stage.name, text, setting_of(turn.stage, parameter) if parameter and is_known else None)


def _change(notes: Notes, turn: Turn, row: int) -> tuple[str, str | None]:
    track = turn.after.tracks[row]
    if row >= len(turn.before.tracks):
        born = f"Born from detection {notes.index_of(track['detection'])}, whose score is {_score(track):.2f}"
        return born + (", as a tentative track." if track["state"] == State.TENTATIVE else "."), "birth_score"
    was, misses = turn.before.tracks[row], track["misses"] + notes.frame.detected
    if track["state"] == State.ENDED:
        return _end(notes, turn, row, misses)
    if track["observed"] and not was["observed"]:
        return f"Given detection {notes.index_of(track['detection'])}, instead of a new track.", "max_identities"
    if track["state"] == State.TENTATIVE:
        if track["observed"]:
            return f"Still tentative, after {_count(track['streak'] + 1, 'detection')} in a row.", "confirm_after"
        return "Still tentative.", "keep_tentative"
    if track["state"] == State.LOST:
        return f"Lost for {_count(misses, 'frame')}, and kept.", "keep_lost"
    if was["state"] == State.TENTATIVE:
        return "Confirmed.", _confirming_parameter(notes, turn.stage, track)
    return (
        f"Found again after {_count(track['misses'], 'frame')}." if was["state"] == State.LOST else "It stays active."
    ), None


def _confirming_parameter(notes: Notes, stage: Any, track: Any) -> str | None:
    if not isinstance(stage, Standard) or track["streak"] + 1 >= stage.confirm_after:
        return "confirm_after"
    return "warm_up" if notes.frame.number <= stage.warm_up else "confirm_score"


def _end(notes: Notes, turn: Turn, row: int, misses: int) -> tuple[str, str | None]:
    stage, track, frame = turn.stage, turn.before.tracks[row], notes.frame
    unseen = frame.clock - track["recent"][0, SEEN_AT]
    if notes.turns[0].before.tracks[row]["state"] == State.ENDED:
        return f"Ended before the rounds: time jumped by {frame.steps:.3g} frames.", "keep_lost"
    if track["state"] == State.ENDED:
        return "Ended by an earlier stage.", None
    if not isinstance(stage, Standard):
        return "Ended.", None
    if track["state"] == State.TENTATIVE and not track["observed"]:
        return "Ended: it was missed before it had been confirmed.", "keep_tentative"
    if not track["observed"] and max(misses, unseen) > stage.context.frames(stage.keep_lost):
        return f"Ended: it has not been seen for {_count(round(unseen), 'frame')}.", "keep_lost"
    if stage.duplicate_iou is None or np.count_nonzero(turn.after.tracks["state"] == State.LOST) >= stage.max_lost:
        return "Ended: too many tracks are lost.", "max_lost"
    return "Ended as the duplicate of a track that has been followed for longer.", "duplicate_iou"


def explain_silence(notes: Notes, lifecycle: Any, row: int) -> Decision | None:
    """Why the tracker gave no row for a living track; None if it gave one."""
    track = notes.tracks[row]
    if track["serial"] in notes.shown or track["state"] == State.ENDED:
        return None
    if track["hidden"]:
        stage = next(turn.stage for turn in notes.turns if turn.after.tracks["hidden"][row : row + 1].any())
        setting = setting_of(stage, "reconfirm") if isinstance(stage, Standard) else None
        return Decision("result", f"No row: stage '{stage.name}' hid it.", setting)
    unseen = notes.frame.clock - track["recent"][0, SEEN_AT]
    if track["state"] == State.LOST and (not track["id"] or unseen > lifecycle.context.frames(lifecycle.report_lost)):
        return Decision("result", "No row, as it is lost.", setting_of(lifecycle, "report_lost"))
    if track["state"] == State.TENTATIVE and not lifecycle.report_tentative:
        return Decision("result", "No row, as it is tentative.", setting_of(lifecycle, "report_tentative"))
    if track["state"] != State.LOST and notes.frame.detected and not track["observed"]:
        return Decision("result", "No row, as it was not found.")
    width, height = track["box"][2:] - track["box"][:2]
    is_wide = lifecycle.max_aspect is not None and (width > lifecycle.max_aspect * height or not lifecycle.min_area)
    setting = setting_of(lifecycle, "max_aspect" if is_wide else "min_area")
    return Decision("result", f"No row: its box is too {'wide' if is_wide else 'small'}.", setting)


def explain_leftover(notes: Notes, turn: Turn, index: int) -> Decision | None:
    """What the lifecycle made of a detection that the track did not get; None if a round took it."""
    detections, stage = notes.frame.detections, turn.stage
    detection = int(detections.indices.searchsorted(index))
    fate, subject = turn.after.fates[detection], f"Detection {index}, the nearest,"
    if turn.before.fates[detection] or fate == Fate.MATCHED:
        return None
    if fate in (Fate.BORN, Fate.TENTATIVE):
        owner = int(np.flatnonzero(turn.after.tracks["detection"] == detection)[0])
        return Decision(stage.name, f"{subject} started {notes.name_of(owner)}.", setting_of(stage, "birth_score"))
    if fate == Fate.SUPPRESSED:
        rules = [name for name in ("birth_iou", "max_identities") if getattr(stage, name, None) is not None]
        setting = setting_of(stage, rules[0]) if len(rules) == 1 else None
        return Decision(stage.name, f"{subject} was kept from starting a track.", setting)
    is_weak = detections.rows[detection, SCORE] < stage.birth_score - SCORE_TOLERANCE
    return Decision(stage.name, f"{subject} started no track.", setting_of(stage, "birth_score") if is_weak else None)


def _score(track: Any) -> float:
    return float(track["recent"][0, SEEN_SCORE])


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
