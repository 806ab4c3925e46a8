"""Puts the stages' decisions about one track together, and picks the one that mattered."""

from collections.abc import Iterator

import numpy as np

from trackweave.core.data.table import State
from trackweave.core.runtime.stage import Phase
from trackweave.core.runtime.trace import Candidate, Decision, Notes
from trackweave.explaining.explanation import Explanation
from trackweave.explaining.trace import TracedRun

_NEAR = 2.0  # box sizes
_WEIGHING = (
    ".max_cost",
    ".costs",
    ".cascade",
    ".tighten",
    ".rule",
)  # settings that only decide on pairs that took part


def tell(run: TracedRun, number: int, track_id: int, reported: bool) -> Explanation:
    """Explain an id that the run gave out, whether or not its track was alive in the frame."""
    serials = [serial for serial, known in run.ids.items() if known == track_id]
    notes = run.notes  # None in a long empty stretch, which the run jumps over
    if notes and (rows := np.flatnonzero(np.isin(notes.tracks["serial"], serials)).tolist()):
        # Stitched pieces share an id, and the lost earlier one may still be alive.
        row = max(rows, key=lambda row: (notes.tracks[row]["observed"], notes.tracks[row]["serial"]))
        summary, setting, decisions = _of_living(run, notes, row)
    else:
        summary, setting, decisions = _absence(run, serials, number, track_id), None, []
    hindsight = list(_hindsight(run, serials, reported))
    summary = " ".join([summary, *(decision.text for decision in hindsight)])
    return Explanation(
        run.sequence.name, number, track_id, summary, setting, reported, decisions + hindsight, run.learned
    )


def _of_living(run: TracedRun, notes: Notes, row: int) -> tuple[str, str | None, list[Decision]]:
    run.rewind()
    track, turns = notes.tracks[row], [turn for turn in notes.turns if turn.call == "run"]
    told = [(turn, decision) for turn in turns if (decision := turn.stage.explain(notes, turn, row))]
    rounds = [decision for turn, decision in told if turn.stage.phase == Phase.ASSOCIATE]
    last, life = next((turn, decision) for turn, decision in told if turn.stage.kind == "lifecycle")
    silence = last.stage.explain_silence(notes, row)
    nearest, leftover, setting = _nearest_miss(rounds), None, None

    if row >= len(last.before.tracks):
        sentences = [life.text]
        if predecessor := _predecessor(run, notes, row):
            sentences.append(predecessor)
        elif nearest:
            other = f"Track {nearest.track}" if nearest.track else "A track with no id"
            sentences.append(f"{other}, the nearest, did not get the detection: {nearest.outcome}.")
            setting = nearest.setting
    elif last.before.tracks[row]["observed"]:
        found = rounds[-1].text.partition(". ")[0].removesuffix(".")
        sentences = [f"{found} in round '{rounds[-1].stage}'.", life.text]
        setting = rounds[-1].setting if not silence else None if track["state"] == State.TENTATIVE else silence.setting
        if track["last_state"] == State.TENTATIVE:
            sentences.append(f"Its birth is explained by frame {run.born[int(track['serial'])]}.")
    elif track["observed"] or not rounds:
        sentences = [life.text]
    elif nearest:
        sentences = [f"Not matched to detection {nearest.detection}, the nearest: {nearest.outcome}.", life.text]
        detection = int(notes.frame.detections.indices.searchsorted(nearest.detection))
        setting, leftover = nearest.setting, last.stage.explain_leftover(notes, last, detection)
    else:
        telling = next((decision for decision in rounds if not decision.setting), rounds[0])
        sentences, setting = [telling.text, life.text], telling.setting

    decisions = filter(None, [*(decision for _, decision in told), leftover, silence])
    if any(correction.row == row for correction in notes.frame.corrections) and told[-1][0] is not last:
        sentences.append(told[-1][1].text)
        setting = told[-1][1].setting
    setting = life.setting if track["state"] == State.ENDED else setting or life.setting
    return " ".join([*sentences, silence.text] if silence else sentences), setting, list(decisions)


def _nearest_miss(rounds: list[Decision]) -> Candidate | None:
    """The nearest pair, as judged by the first round that really weighed it, if any did."""
    firsts = [decision.candidates[0] for decision in rounds if decision.candidates]
    weighed = [pair for pair in firsts if any(word in (pair.setting or "") for word in _WEIGHING)]
    return next(iter(weighed or firsts), None)


def _predecessor(run: TracedRun, notes: Notes, row: int) -> str | None:
    """Name the ended track that a new one may be the successor of, if no living one was expected nearer."""
    box = notes.tracks[row]["box"]
    distances = {serial: np.abs(other - box).max() for serial, other in run.last_expected.items() if serial in run.ids}
    serial = min(distances, key=distances.__getitem__, default=None)
    predicted = next(turn.before.predicted for turn in notes.turns if turn.stage.kind == "lifecycle")
    reach = np.abs(predicted - box).max(axis=1).min(initial=_NEAR * max(box[2:] - box[:2]))
    if serial is None or distances[serial] >= reach:
        return None
    return f"Track {run.ids[serial]} was last expected near there, but it ended in frame {run.ended[serial]}."


def _absence(run: TracedRun, serials: list[int], number: int, track_id: int) -> str:
    ends = [run.ended[serial] for serial in serials if run.ended.get(serial, number) < number]
    births = [run.born[serial] for serial in serials if run.born[serial] > number]
    births += [frame for frame, event in run.corrections if event.id == track_id and frame > number]
    events = [f"ended in frame {max(ends)}"] if ends else []
    for frame, event in run.corrections:
        if event.details["was"] == track_id and max(ends, default=0) < frame <= number:
            ends, events = [frame], [f"became id {event.id} in frame {frame}"]
    events += [f"{'starts again in' if ends else 'is not born until'} frame {min(births)}"] if births else []
    return f"No such track is alive: it {' and '.join(events) or 'was made by post-processing'}."


def _hindsight(run: TracedRun, serials: list[int], reported: bool) -> Iterator[Decision]:
    is_changed = reported != bool(run.notes and run.notes.shown.intersection(serials))
    if not run.offline:
        for schedule in run.settings.recipe.of_kind("schedule") if is_changed else ():
            change = "added a" if reported else "removed its"
            yield Decision(schedule.name, f"Looking ahead to later detections {change} row in this frame.")
        return
    if len(serials) > 1:
        births = ", ".join(str(frame) for frame in sorted(run.born[serial] for serial in serials))
        yield Decision("postprocess", f"Post-processing joined this id from tracks born in frames {births}.")
    if is_changed:
        yield Decision("postprocess", f"Post-processing {'added a' if reported else 'removed its'} row in this frame.")
