"""The stage that gives an object its id back."""

from typing import Any, ClassVar

import numpy as np

from trackweave.core.data.assignment import best_assignment
from trackweave.core.data.frame import Frame
from trackweave.core.data.table import State
from trackweave.core.runtime.parameters import Duration, param
from trackweave.core.runtime.trace import Decision, Notes, Turn
from trackweave.plugins.memory.profile import CHANGED, DOUBTED, TRUSTED, WORST_CROP
from trackweave.plugins.memory.visibility import compare_parts
from trackweave.plugins.recognition.identities import Identities
from trackweave.plugins.recognition.kind import Recognition

# In crops, each counted by its share in view.
KNOWN = 1.0  # an object that is worth remembering
ENOUGH = 1.5  # the evidence counts in full
SETTLED = 15.0  # a track that has not been recognised by then is a new object

IN_DOUBT = 2 * WORST_CROP  # from which a track may be another object. One crop may just show what is in front
PRIOR_ODDS, HALVED_AFTER = 1.0, 2.0  # that a new track is one that has just gone; and after how many seconds
KEPT_ON_PURPOSE = "3s"  # longer than our recipes keep a lost track


class Returning(Recognition):
    """Compares new tracks, and those that no longer look like themselves, with the objects that are out of sight.

    With L for the learned likelihood ratio of the crops so far, and p for prior odds that fall with the time away,

        the chance that it is object i = p[i] L[i] / (1 + the sum of p L over all absent objects)

    A track that was lost and came back with other looks gets a new id. Without images or embeddings it does nothing,
    nor with `lifecycle.max_identities`.
    """

    wants: ClassVar[tuple[str, ...]] = ("memory", "lifecycle")
    requires: ClassVar[dict[str, str]] = {"memory": "profile"}

    max_cost: float = param(0.2, "The chance of being wrong must be less.", ge=0, le=0.5, search=(0.02, 0.5))
    keep: Duration = param("30s", "How long an object can be away and still get its id back.")
    capacity: int = param(100, "The most ended tracks to remember, and the most lost ones to compare.", ge=1, le=10_000)

    def setup(self) -> None:
        is_counted = getattr(self.inputs.get("lifecycle"), "max_identities", None)
        self._memory: Any = None if is_counted else self.inputs.get("memory")

    def recognise(self, frame: Frame) -> list[tuple[int, int, int]]:
        memory, tracks = self._memory, frame.tracks
        if memory is None:
            return []
        if is_running := memory.name in frame.running:
            memory.store(frame)
        if memory.is_empty:
            return []
        self._remember(frame, np.flatnonzero(tracks.states == State.ENDED.value))
        if not is_running:
            return []
        own, is_active = tracks[memory], tracks.states == State.ACTIVE.value
        in_doubt = is_active & (own.doubt >= IN_DOUBT)
        is_open = in_doubt | (is_active & (own.crops < SETTLED) & (own.doubt == 0))
        has_news = (own.stored_at == frame.clock) | ((tracks.ids == 0) & (own.crops > 0))  # or is about to get an id
        (rows,) = (is_open & has_news).nonzero()
        if not len(rows):
            return []
        rows = np.union1d(rows, np.flatnonzero(in_doubt & tracks.observed))  # an exchange takes both
        holders = np.flatnonzero((in_doubt | (tracks.states == State.LOST.value)) & self._is_known(frame))
        holders = holders[np.argsort(-own.trusted_at[holders], kind="stable")[: self.capacity]]
        return self._decide(frame, rows, holders)

    @property
    def _departed(self) -> Identities:
        return Identities(*(self.state[name] for name in Identities._fields))

    def _is_known(self, frame: Frame) -> np.ndarray:
        return (frame.tracks.ids > 0) & (frame.tracks[self._memory].crops >= KNOWN)

    def _remember(self, frame: Frame, rows: np.ndarray) -> None:
        if len(rows) or not self.state:
            leaving = Identities.of_tracks(frame, self._memory, rows[self._is_known(frame)[rows]])
            self.state = self.state or leaving.room_for(self.capacity)._asdict()
            self._departed.add(leaving)

    def _decide(self, frame: Frame, rows: np.ndarray, holders: np.ndarray) -> list[tuple[int, int, int]]:
        """`holders` are the living tracks whose ids may be taken."""
        memory, tracks, departed = self._memory, frame.tracks, self._departed
        own, absent = tracks[memory], (Identities.of_tracks(frame, memory, holders), departed)
        ids, chances = np.concatenate([some.ids for some in absent]), self._chances(frame, rows, absent)
        index = np.argwhere(chances > 1 - self.max_cost)
        chosen = best_assignment(np.ascontiguousarray(index), chances[*index.T], *chances.shape)
        claims = index[chosen[chosen >= 0]]

        new_ids = dict.fromkeys(rows[(own.doubt[rows] >= CHANGED) & own.was_missed[rows]].tolist(), 0)
        robbed = holders[claims[claims[:, 1] < len(holders), 1]]
        new_ids |= dict.fromkeys(robbed[tracks.states[robbed] == State.ACTIVE].tolist(), 0)
        new_ids |= dict(zip(rows[claims[:, 0]].tolist(), ids[claims[:, 1]].tolist(), strict=True))
        frame.memo[self] = rows, ids, chances, new_ids
        if not new_ids:
            return []

        changed = np.array([row for row in new_ids if own.doubt[row] > 0], np.int64)
        given_up = Identities.of_tracks(frame, memory, np.setdiff1d(changed[self._is_known(frame)[changed]], robbed))
        memory.start_over(frame, changed)
        found = Identities(*(np.concatenate(columns)[claims[:, 1]] for columns in zip(*absent, strict=True)))
        memory.blend(frame, rows[claims[:, 0]], TRUSTED, found.vectors, ENOUGH * found.weights)
        own.crops[rows[claims[:, 0]]] = SETTLED
        departed.ids[np.isin(departed.ids, found.ids)] = 0
        departed.add(given_up)
        return [(row, id, own.begun_in[row]) for row, id in new_ids.items()]

    def _chances(self, frame: Frame, rows: np.ndarray, absent: tuple[Identities, ...]) -> np.ndarray:
        """(rows, identities): how sure it is that each track is each absent object."""
        memory, tracks, own = self._memory, frame.tracks, frame.tracks[self._memory]
        slots = np.where(own.doubt[rows] > 0, DOUBTED, TRUSTED)
        # Not unit vectors: their product with one is the mean of the crops' cosines, on the scale that was learned.
        means, weights = own.means[rows, slots], own.weights[rows, slots]
        columns = []
        for some in absent:
            away = frame.clock - some.seen_at
            is_possible = (
                (some.ids > 0) & (away <= self.context.frames(self.keep)) & (some.ids != tracks.ids[rows, None])
            )
            is_possible &= (some.seen_at < own.begun_at[rows, None]) & (some.classes == tracks.classes[rows, None])
            cosines, shares, index = *np.zeros((2, *is_possible.shape)), np.argwhere(is_possible)
            compared = compare_parts(means, np.minimum(weights, 1), some.vectors, some.weights, index)
            cosines[is_possible], shares[is_possible] = compared
            columns.append((cosines, shares, is_possible * PRIOR_ODDS / (1 + away / (HALVED_AFTER * self.context.fps))))
        cosines, shares, priors = (np.hstack(part) for part in zip(*columns, strict=True))
        if not memory.separation.has_strangers:
            return self._unproven_chances(frame, absent[0], cosines, shares)
        evidence = memory.separation.evidence(cosines, shares) * np.minimum(weights.mean(axis=1) / ENOUGH, 1)[:, None]
        odds = np.exp(evidence) * priors / np.maximum(priors.sum(axis=1, keepdims=True), 1)
        return odds / (1 + odds.sum(axis=1, keepdims=True))

    def _unproven_chances(self, frame: Frame, lost: Identities, cosines: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Objects that come one at a time teach nothing. The embedder is then believed, for those kept on purpose."""
        chances = np.zeros_like(cosines)
        is_long_gone = frame.clock - frame.tracks.seen_at > self.context.frames(KEPT_ON_PURPOSE)
        (kept,) = np.isin(lost.ids, frame.tracks.ids[is_long_gone]).nonzero()
        if len(kept):
            distances = self._memory.inputs["appearance"].standardise(frame, 1 - cosines[:, kept])
            chances[:, kept] = (1 - distances).clip(0, 1) * (shares[:, kept] > 0)
        return chances

    def explain(self, notes: Notes, turn: Turn, row: int) -> Decision | None:
        if self not in notes.frame.memo:
            return None
        rows, ids, chances, new_ids = notes.frame.memo[self]
        if new_ids.get(row) == 0:
            return Decision(
                self.name, "Given a new id, as it does not look like the object that it had been following."
            )
        if turn.before.tracks[row]["id"] in set(new_ids.values()) - {0} and row not in new_ids:
            return Decision(self.name, "Its object was recognised in another track, which takes over its id.")
        if row not in rows or not (own := chances[rows == row][0]).any():
            return None
        if row in new_ids:
            text = f"Recognised as id {new_ids[row]}, with a chance of {own[ids == new_ids[row]].max():.0%}."
        else:
            text = f"Not recognised: of the absent objects it is most like id {ids[own.argmax()]}, at {own.max():.0%}."
        return Decision(self.name, text, self.setting("max_cost"))
