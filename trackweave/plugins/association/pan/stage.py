"""The `pan` round: follows tracks by their patches, and lets detections correct them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

from trackweave.core.data.descriptions import Descriptions
from trackweave.core.data.detections import SCORE_TOLERANCE, Fate
from trackweave.core.data.frame import Frame
from trackweave.core.data.image_bounds import ImageBounds
from trackweave.core.data.overlap import iou_matrix
from trackweave.core.data.pairs import Pairs
from trackweave.core.data.table import State
from trackweave.core.runtime.kinds import Association, Observations
from trackweave.core.runtime.parameters import Duration, param
from trackweave.plugins.association.pan.pairing import Pairing, are_near
from trackweave.plugins.costs.proxy_distance import distances

if TYPE_CHECKING:
    from trackweave.plugins.association.pan.search import Findings

CREDIBLE = 0.3  # below this confidence, a find is a worse guess than the motion stage's
CERTAIN = 0.7  # above it, the track is where it was found, and is not looked for elsewhere
SENIORITY, SENIOR_AFTER = 0.2, 10  # the head start of a track in sight, which it has in full after this many sightings


class PatchAssociation(Association):
    """Finds each track again by its patches, round where the motion stage expects it, detected or not.

    A detection that overlaps the find gives the track its box and renews its confidence. Without one, the confidence is
    multiplied by that of each new find, and the track is reported for as long as it stays above ξ.
    """

    needs: ClassVar[tuple[str, ...]] = ("motion", "appearance", "memory")
    requires: ClassVar[Mapping[str, str]] = {"appearance": "patches"}
    extra = "models"

    matcher: Literal["transformer", "cosine", "none"] = param(
        "transformer", "What scores patches against each other. With `none`, the expected box is only refined."
    )
    search_size: float = param(2.0, "α: how many times larger than the box the search region is.", ge=1, le=4)
    patch_threshold: float = param(0.6, "θ: the association score of a matched patch.", ge=0, le=1, search=(0.3, 0.9))
    track_threshold: float = param(0.4, "ξ: the confidence that a track needs.", ge=0, le=1, search=(0.2, 0.8))
    birth_overlap: float = param(
        0.3, "γ: a detection with this IoU with a track starts no other.", gt=0, le=1, search=(0.2, 0.8)
    )
    strong_score: float = param(0.5, "Detections with this score are paired first.", search=(0.3, 0.8))
    strong_overlap: float = param(0.1, "The IoU that they need with a track.", gt=0, le=1, search=(0.05, 0.4))
    weak_overlap: float = param(0.6, "The IoU that the others need.", gt=0, le=1, search=(0.3, 0.8))
    likeness_weight: float = param(1.5, "The weight of a pair's similarity, beside its IoU.", ge=0, search=(0.0, 2.0))
    score_weight: float = param(0.4, "The weight of the detection's score in a pair.", ge=0, search=(0.0, 1.0))
    duplicate_overlap: float = param(
        0.4, "A track with no strong detection gives way to one that it overlaps by more.", gt=0, le=1
    )
    resume_within: Duration = param(5, "For how long a lost track is searched for. Later it needs a detection.")
    join_threshold: float = param(0.5, "The confidence that joins a lost track to a new detection.", ge=0, le=1)

    def load(self) -> None:
        from trackweave.plugins.association.pan.search import Search

        self.search = Search(self.inputs["appearance"], self.matcher, self.search_size, self.patch_threshold)

    def associate(self, frame: Frame) -> Observations | None:
        tracks, detections = frame.tracks, frame.detections
        known = self.inputs["memory"].remembered(frame)
        if known is None or not tracks.open.any():
            return None
        found = self._find(frame, known)
        partners = self._pair(frame, known, found)

        paired = partners >= 0
        scores = np.append(detections.scores, 0.0)[partners]
        renewed = paired & self._is_strong(scores)
        confidences = np.where(renewed, scores, np.maximum(scores, found.confidences * tracks.scores))
        boxes = np.where(tracks.observed[:, None], tracks.last_boxes, found.boxes)
        boxes[paired] = detections.boxes[partners[paired]]

        confident = confidences > self.track_threshold
        unsure = ~renewed & (paired | (confident & (tracks.states != State.TENTATIVE)))
        standing = self._without_duplicates(frame, boxes, renewed | tracks.observed, unsure)
        rows = np.flatnonzero(standing & tracks.open)
        tracks.hidden[rows] |= ~confident[rows]
        self._suppress_births(frame, boxes, standing, partners[rows])
        return Observations(rows, partners[rows], boxes[rows], confidences[rows], found.matched[rows])

    def _find(self, frame: Frame, known: Descriptions) -> "Findings":
        """Search for the tracks that may be in view. The others stay where they are expected, with no confidence."""
        from trackweave.plugins.association.pan.search import Findings

        tracks, view = frame.tracks, ImageBounds.of(frame)
        boxes, confidences, matched = tracks.predicted.copy(), np.zeros(len(tracks)), np.zeros_like(known.valid)
        is_recent = tracks.misses <= self.context.frames(self.resume_within)
        rows = np.flatnonzero(tracks.open & is_recent & view.holds(boxes) & known.valid.any(axis=1))
        if len(rows):
            boxes[rows], confidences[rows], matched[rows] = self.search(frame, known[rows], boxes[rows])
        confidences *= view.holds(boxes)
        boxes = np.where(confidences[:, None] > CREDIBLE, boxes, tracks.predicted)
        return Findings(view.clip(boxes), confidences, matched)

    def _pair(self, frame: Frame, known: Descriptions, found: "Findings") -> np.ndarray:
        """Each track's detection, or -1: strong ones by overlap, then weak ones, then strong ones by a new search."""
        tracks, detections = frame.tracks, frame.detections
        scores, boxes = detections.scores + SCORE_TOLERANCE, ImageBounds.of(frame).clip(detections.boxes)
        shape = len(tracks), len(detections)
        every = Pairs(np.argwhere(np.ones(shape)), tracks.predicted, detections.rows)
        pairing = Pairing(self.takes_part(frame, every).reshape(shape))

        iou, strong, in_sight = iou_matrix(found.boxes, boxes), self._is_strong(detections.scores), tracks.misses == 0
        fits_strong = strong & (iou >= self.strong_overlap)
        fits_weak = ~strong & (iou >= self.weak_overlap)
        fits_weak &= (in_sight | (found.confidences > self.track_threshold))[:, None]
        gains = iou + self.likeness_weight * self._similarity(frame, known, pairing.open & (fits_strong | fits_weak))
        gains += self.score_weight * scores
        gains += (SENIORITY * in_sight * np.minimum(tracks.hits / SENIOR_AFTER, 1))[:, None]
        pairing.add(gains, fits_strong)
        pairing.add(gains, fits_weak)

        is_missing = (found.confidences < CERTAIN) & known.valid.any(axis=1)
        rows, columns = np.nonzero(pairing.open & strong & is_missing[:, None] & are_near(tracks.predicted, boxes))
        if len(rows) and self.matcher != "none":
            again = self.search(frame, known[rows], boxes[columns])
            joins = np.zeros_like(iou)
            joins[rows, columns] = again.confidences * (iou_matrix(again.boxes, boxes[columns]).diagonal() > 0.5)
            pairing.add(joins, joins > self.join_threshold)
        return pairing.partners

    def _similarity(self, frame: Frame, known: Descriptions, wanted: np.ndarray) -> np.ndarray:
        """(tracks, detections): how alike the wanted pairs' patches are, half in any place and half in the same one."""
        similarity, index = np.zeros(wanted.shape), np.ascontiguousarray(np.argwhere(wanted))
        if len(index) and self.likeness_weight:
            rows, columns = index.T
            seen = self.inputs["appearance"].of_detections(frame, columns)
            count = min(known.valid.shape[1], seen.valid.shape[1])  # a memory lists the latest patches first
            in_place = np.einsum("psc,psc->p", known.vectors[rows, :count], seen.vectors[columns, :count]) / count
            similarity[wanted] = (np.fmax(1 - distances(known, seen, index), 0) + in_place) / 2
        return similarity

    def _without_duplicates(self, frame: Frame, boxes: np.ndarray, sure: np.ndarray, unsure: np.ndarray) -> np.ndarray:
        """Mask of the sure tracks, and of the unsure ones that lie on no sure or older track of their group."""
        tracks, standing = frame.tracks, sure.copy()
        clashes = (iou_matrix(boxes, boxes) > self.duplicate_overlap) & (tracks.groups[:, None] == tracks.groups)
        for row in sorted(np.flatnonzero(unsure), key=tracks.serials.__getitem__):
            standing[row] = not clashes[row, standing].any()
        return standing

    def _suppress_births(self, frame: Frame, boxes: np.ndarray, standing: np.ndarray, taken: np.ndarray) -> None:
        detections, groups = frame.detections, frame.tracks.groups[standing]
        covers = iou_matrix(boxes[standing], detections.boxes) >= self.birth_overlap
        covered = (covers & (groups[:, None] == detections.groups)).any(axis=0) & detections.free
        covered[taken[taken >= 0]] = False
        detections.fates[covered] = Fate.SUPPRESSED

    def _is_strong(self, scores: np.ndarray) -> np.ndarray:
        return scores >= self.strong_score - SCORE_TOLERANCE
