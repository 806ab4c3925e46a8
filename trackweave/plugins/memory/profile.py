"""The `profile` memory."""

from typing import Any

import numpy as np

from trackweave.core.data.descriptions import Descriptions
from trackweave.core.data.detections import SCORE_TOLERANCE
from trackweave.core.data.frame import Frame
from trackweave.core.data.table import SEEN_AT, Column, State
from trackweave.core.errors import InputError
from trackweave.core.runtime.kinds import Memory
from trackweave.core.runtime.parameters import Duration, param
from trackweave.plugins.memory.separation import DIFFERENT, SAME, Separation
from trackweave.plugins.memory.visibility import compare_parts, part_weights, visible_points

TRUSTED, EARLIER, DOUBTED = range(3)
"""Each track's mean descriptions: its own; a copy of that from a while ago; and of the crops that disagree with it."""

# In seconds.
SPACING = 0.1  # crops that are closer in time tell nothing new
INDEPENDENT = 0.3  # those this far apart count as two samples
LAG = (0.2, 1.0)  # how old the copy is with which a track is compared, to learn how much one object changes
BREAK = 0.3  # a track that was missed for longer may have come back on another object

LEAST_IN_VIEW, CLEAR = 0.15, 0.8  # of a box that is worth describing, and of one that leaves no question
OCCLUDER = 0.5  # the confidence of a detection that hides what is behind it
AT_THE_SIDE, CUT = 0.02, 0.6  # a box that ends at the side of the image shows only some of its object, stretched
CAPACITY = 10.0  # crops, after which a mean becomes a moving average
YOUNG = 4.0  # crops
STRANGERS = 3  # other tracks with which each crop is compared
BENEFIT, WORST_CROP = 0.5, 3.0  # in nats: a crop gets the benefit of the doubt, and one alone cannot overturn a track
CHANGED = 12.0  # the doubt, in nats, at which a track no longer looks as it did


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt(np.einsum("...d,...d", vectors, vectors) + 1e-12)[..., None]


class Profile(Memory):
    """Keeps the mean of each part of an object, over the crops that showed it, and learns what a likeness proves.

    Boxes of one frame are different objects and an unbroken track is one, so the stream shows how well the embedder
    separates them. Crops that speak against a track's profile add to its doubt, and are kept apart until that clears.
    """

    min_score: float = param(0.0, "Remember only observations with at least this score.", search=(0.0, 0.8))
    min_confidence: float = param(0.5, "The same for the calibrated confidence. A min_score replaces it.", ge=0, le=1)
    refresh: Duration = param("0.3s", "Describe a track only this often, unless it is new or in doubt.")

    def columns(self) -> dict[str, Column]:
        clocks = dict.fromkeys(("stored_at", "trusted_at", "copied_at", "begun_at"), Column())
        return clocks | {
            "begun_in": Column((), np.int64),  # the frame's number at its birth, or where its doubt began
            "crops": Column(),  # each counted by its share in view
            "doubt": Column(),
            "unbroken": Column((), np.bool_),  # since the copy was made
            "was_missed": Column((), np.bool_),  # since its last clear crop that was trusted
        }

    @property
    def separation(self) -> Separation:
        return Separation(self.state)

    @property
    def is_empty(self) -> bool:
        return "positions" not in self.state

    def recall(self, frame: Frame) -> Descriptions | None:
        if self.is_empty:
            return None
        vectors, weights = self.known(frame, np.arange(len(frame.tracks)))
        return Descriptions(vectors, weights > 0, np.tile(self.state["positions"], (len(vectors), 1, 1)))

    def known(self, frame: Frame, rows: np.ndarray, slot: int = TRUSTED) -> tuple[np.ndarray, np.ndarray]:
        """These tracks' unit vectors and their weights, as `compare_parts` takes them."""
        own = frame.tracks[self]
        return unit(own.means[rows, slot]), np.minimum(own.weights[rows, slot], 1)

    def is_in_view(self, frame: Frame, detections: np.ndarray) -> np.ndarray:
        """Mask of those of these detections of which enough can be seen to describe them."""
        return self._visible_points(frame)[detections].mean(axis=(1, 2)) >= LEAST_IN_VIEW

    def evidence(self, frame: Frame, index: np.ndarray) -> np.ndarray:
        """For each (track, detection) row, how much appearance speaks for one object, in nats."""
        (tracks, first), (detections, second) = (np.unique(side, return_inverse=True) for side in index.T)
        seen, weights = self._crops(frame, detections)
        pairs = np.column_stack([first, second])
        return self.separation.evidence(*compare_parts(*self.known(frame, tracks), seen.vectors, weights, pairs))

    def observe(self, frame: Frame) -> None:
        self.store(frame)

    def store(self, frame: Frame) -> None:
        """Take in the frame's crops, unless that has been done."""
        if (self, "stored") in frame.memo:
            return
        frame.memo[self, "stored"] = True
        tracks, own = frame.tracks, frame.tracks[self]
        own.begun_at[tracks.born], own.begun_in[tracks.born] = frame.clock, frame.number
        gaps = tracks.seen_at - tracks.recent[:, 1, SEEN_AT]
        is_back = tracks.observed & (tracks.misses > 0) & (gaps > BREAK * self.context.fps)
        own.unbroken[is_back], own.was_missed[is_back] = False, True
        if len(changed := np.flatnonzero(own.doubt >= CHANGED)):
            self.start_over(frame, changed)
        if len(rows := self._due(frame)):
            seen, weights = self._crops(frame, tracks.detections[rows])
            self._learn(frame, rows, seen.vectors, weights)
            self._weigh_doubt(frame, rows, seen.vectors, weights)
            self._remember(frame, rows, seen.vectors, weights)

    def start_over(self, frame: Frame, rows: np.ndarray) -> None:
        """Trust the crops of these tracks that were in doubt, and forget the earlier ones."""
        own = frame.tracks[self]
        own.means[rows, TRUSTED], own.weights[rows, TRUSTED] = own.means[rows, DOUBTED], own.weights[rows, DOUBTED]
        own.crops[rows], own.trusted_at[rows] = own.weights[rows, TRUSTED].mean(axis=1), own.stored_at[rows]
        own.doubt[rows], own.unbroken[rows], own.was_missed[rows] = 0, False, False

    def blend(self, frame: Frame, rows: np.ndarray, slots: Any, vectors: np.ndarray, weights: np.ndarray) -> None:
        """Add (N, S, D) vectors with (N, S) weights to some of these tracks' means."""
        own = frame.tracks[self]
        means, totals = own.means[rows, slots], own.weights[rows, slots] + weights
        own.means[rows, slots] = means + (weights / np.maximum(totals, 1e-9))[..., None] * (vectors - means)
        own.weights[rows, slots] = np.minimum(totals, CAPACITY)

    def _visible_points(self, frame: Frame) -> np.ndarray:
        if (self, "visible") not in frame.memo:
            boxes, size = frame.detections.boxes, None if frame.image is None else frame.image.shape[1::-1]
            points = visible_points(boxes, boxes[frame.detections.scores >= OCCLUDER], size)
            if size:
                gaps = np.abs(boxes[:, ::2] - (0, size[0])).min(axis=1)
                points[gaps < AT_THE_SIDE * (boxes[:, 2] - boxes[:, 0])] *= CUT
            frame.memo[self, "visible"] = points
        return frame.memo[self, "visible"]

    def _crops(self, frame: Frame, detections: np.ndarray) -> tuple[Descriptions, np.ndarray]:
        seen = self.inputs["appearance"].of_detections(frame, detections)[detections]
        shape = seen.vectors.shape[1:]
        if self.is_empty:
            self.state["positions"] = seen.positions[0].copy()
            frame.tracks.declare(self, means=Column((3, *shape), np.float32), weights=Column((3, shape[0]), np.float32))
        elif shape != (kept := frame.tracks[self].means.shape[2:]):
            raise InputError(
                f"tracks were described by {np.prod(kept)} values each, and this frame's detections by "
                f"{np.prod(shape)}. Pass embeddings on every frame or on none."
            )
        return seen, part_weights(seen, self._visible_points(frame)[detections])

    def _due(self, frame: Frame) -> np.ndarray:
        tracks, own = frame.tracks, frame.tracks[self]
        if self.min_score > 0:
            worth = tracks.rows["own_score"] >= self.min_score - SCORE_TOLERANCE
        else:
            worth = tracks.scores >= self.min_confidence - SCORE_TOLERANCE
        at_hand = np.append(self.inputs["appearance"].described(frame), False)[tracks.detections]
        is_soon = (own.doubt > 0) | (own.crops < YOUNG) | at_hand
        wait = np.minimum(np.where(is_soon, SPACING * self.context.fps, np.inf), self.context.frames(self.refresh))
        is_due = (frame.clock - own.stored_at >= wait - 1e-6) | (own.stored_at == 0)
        (rows,) = (worth & is_due & (tracks.detections >= 0) & (tracks.states != State.ENDED.value)).nonzero()
        return rows[self.is_in_view(frame, tracks.detections[rows])] if len(rows) else rows

    def _learn(self, frame: Frame, rows: np.ndarray, vectors: np.ndarray, weights: np.ndarray) -> None:
        tracks, own, separation, fps = frame.tracks, frame.tracks[self], self.separation, self.context.fps
        novelty = np.minimum((frame.clock - own.stored_at[rows]) / (INDEPENDENT * fps), 1)
        (clean,) = (own.unbroken[rows] & (frame.clock - own.copied_at[rows] >= LAG[0] * fps)).nonzero()
        pairs = np.column_stack([np.arange(len(clean)), clean])
        compared = compare_parts(*self.known(frame, rows[clean], EARLIER), vectors, weights, pairs)
        separation.add(SAME, *compared, novelty[clean])

        (others,) = (tracks.observed & (own.crops > 0)).nonzero()
        crops = np.arange(len(rows)).repeat(min(STRANGERS, len(others)))
        turns = (frame.count + np.arange(len(crops))) % max(len(others), 1)
        pairs = np.column_stack([turns, crops])[others[turns] != rows[crops]]
        compared = compare_parts(*self.known(frame, others), vectors, weights, pairs)
        separation.add(DIFFERENT, *compared, novelty[pairs[:, 1]])

        if frame.clock >= self.state.get("fit_at", 0):  # often while each sample counts, and then once a second
            self.state["fit_at"] = frame.clock + min(max(frame.clock / 10, SPACING * fps), fps)
            separation.fit()

    def _weigh_doubt(self, frame: Frame, rows: np.ndarray, vectors: np.ndarray, weights: np.ndarray) -> None:
        """Page's cumulative sum: the evidence against a track, since the last time that there was none."""
        own, pairs = frame.tracks[self], np.arange(len(rows)).repeat(2).reshape(-1, 2)
        evidence = self.separation.evidence(*compare_parts(*self.known(frame, rows), vectors, weights, pairs))
        doubt = np.maximum(own.doubt[rows] + np.minimum(-evidence - BENEFIT, WORST_CROP), 0)
        begun = rows[(doubt > 0) & (own.doubt[rows] == 0)]
        own.begun_at[begun], own.begun_in[begun], own.weights[begun, DOUBTED] = frame.clock, frame.number, 0
        own.doubt[rows] = doubt

    def _remember(self, frame: Frame, rows: np.ndarray, vectors: np.ndarray, weights: np.ndarray) -> None:
        own = frame.tracks[self]
        is_trusted = own.doubt[rows] == 0
        self.blend(frame, rows, np.where(is_trusted, TRUSTED, DOUBTED), vectors, weights)
        own.crops[rows] += weights.mean(axis=1)
        own.stored_at[rows] = own.trusted_at[rows[is_trusted]] = frame.clock
        own.was_missed[rows[is_trusted & (weights.mean(axis=1) > CLEAR)]] = False
        stale = rows[~own.unbroken[rows] | (frame.clock - own.copied_at[rows] > LAG[1] * self.context.fps)]
        own.means[stale, EARLIER], own.weights[stale, EARLIER] = own.means[stale, TRUSTED], own.weights[stale, TRUSTED]
        own.copied_at[stale], own.unbroken[stale] = frame.clock, True

    def learned(self) -> dict[str, Any]:
        return {} if self.is_empty else self.separation.summary()
