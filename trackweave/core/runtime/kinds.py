"""The contract of each kind of stage. Any two plugins of a kind can be swapped."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from trackweave.core.data.bookkeeping import record_observations
from trackweave.core.data.descriptions import Descriptions
from trackweave.core.data.detections import SCORE_TOLERANCE, Fate
from trackweave.core.data.frame import TOUCHING, Frame, Reach
from trackweave.core.data.pairs import Pairs
from trackweave.core.data.table import State
from trackweave.core.data.trajectories import Trajectories
from trackweave.core.errors import ContractError
from trackweave.core.runtime.compiled import pack
from trackweave.core.runtime.parameters import Duration, param
from trackweave.core.runtime.stage import Stage


def checked(values: Any, shape: tuple[int, ...], what: str) -> np.ndarray:
    """A stage's output as a finite float64 array of the right shape."""
    array = np.ascontiguousarray(values, np.float64)
    if array.shape != shape:
        raise ContractError(f"{what} must have shape {shape}, not {array.shape}")
    if not np.isfinite(array).all():
        raise ContractError(f"{what} must be finite")
    return array


class Backbone(Stage):
    """Computes image features that other stages share."""

    kind = "backbone"
    method = "extract"
    needs: ClassVar[tuple[str, ...]] = ("image",)

    def extract(self, frame: Frame) -> Any:
        raise NotImplementedError

    def features(self, frame: Frame) -> Any:
        """This frame's features, extracted when they are first asked for."""
        if self not in frame.memo:
            frame.memo[self] = self.extract(frame)
        return frame.memo[self]


class Detector(Stage):
    """Finds objects. It is skipped, and never loaded, when the caller passes detections."""

    kind = "detector"
    method = "detect"
    needs: ClassVar[tuple[str, ...]] = ("image",)
    unknown_class_hint: ClassVar[str] = ""

    classes: list[int | str] = param([], "Classes to keep, by name or number; empty keeps all.")

    class_names: Mapping[int, str] | Sequence[str]
    """Set by `load`, if the classes have names."""

    def detect(self, frame: Frame) -> np.ndarray:
        """Return (N, 5) or (N, 6): x1, y1, x2, y2, score[, class]. The tracker applies `classes`."""
        raise NotImplementedError

    def detect_batch(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Detect in several images, for a detector that needs nothing else. Override it where batches are faster."""
        return [self.detect(Frame(image=image)) for image in images]


class Camera(Stage):
    """Estimates how the camera moved."""

    kind = "camera"
    method = "estimate"
    needs: ClassVar[tuple[str, ...]] = ("image",)

    def estimate(self, frame: Frame) -> np.ndarray | None:
        """Return the (2, 3) affine warp from the last frame's pixels to this one's, or None if none was found."""
        raise NotImplementedError

    def run(self, frame: Frame) -> None:
        warp = self.estimate(frame)
        if warp is not None:
            frame.move_camera(checked(warp, (2, 3), "the warp"))
        elif frame.number > 1:
            self.count("frames without a warp")


class Appearance(Stage):
    """Describes what is inside boxes."""

    kind = "appearance"
    method = "describe"
    needs: ClassVar[tuple[str, ...]] = ("image",)
    takes_embeddings: ClassVar[bool] = True
    """Whether the caller's embeddings stand in for it. It then needs no image, and is not loaded."""

    def describe(self, frame: Frame, boxes: np.ndarray) -> Descriptions | np.ndarray:
        """Describe (N, 4) boxes of this frame. An (N, D) array counts as one vector for each."""
        raise NotImplementedError

    def of_boxes(self, frame: Frame, boxes: np.ndarray) -> Descriptions:
        described = self.describe(frame, boxes)
        if not isinstance(described, Descriptions):
            if np.ndim(described) != 2:
                raise ContractError(f"embeddings must have shape (N, D), not {np.shape(described)}")
            described = Descriptions.of_embeddings(described)
        if len(described) != len(boxes):
            raise ContractError(f"{len(boxes)} boxes got {len(described)} descriptions")
        return described

    def of_detections(self, frame: Frame, rows: np.ndarray) -> Descriptions:
        """Descriptions for all of the frame's detections, of which at least `rows` are filled in.

        Each detection is described at most once a frame. The others are invalid, so this costs what is asked for.
        """
        if self not in frame.memo:
            given = frame.embeddings if self.takes_embeddings else None
            done = np.full(len(frame.detections), given is not None)
            frame.memo[self] = (None if given is None else Descriptions.of_embeddings(given)), done
        known, done = frame.memo[self]
        wanted = np.zeros(len(done), np.bool_)
        wanted[rows] = True
        missing = (wanted > done).nonzero()[0]
        if len(missing) or known is None:
            fresh = self.of_boxes(frame, frame.detections.boxes[missing])
            known = fresh.blank(len(done)) if known is None else known
            known[missing], done[missing] = fresh, True
            frame.memo[self] = known, done
        return known

    def described(self, frame: Frame) -> np.ndarray:
        """Mask of the detections whose descriptions can be had in this frame at no further cost."""
        if self in frame.memo:
            return frame.memo[self][1]
        return np.full(len(frame.detections), self.takes_embeddings and frame.embeddings is not None)


class Motion(Stage):
    """Predicts where tracks are. In `observe` it may refine `frame.tracks.boxes`, the estimate that is reported."""

    kind = "motion"
    method = "predict"
    wants: ClassVar[tuple[str, ...]] = ("camera",)

    def predict(self, frame: Frame) -> np.ndarray:
        """Return a box for each track, `frame.steps` frames on and moved by `frame.warp`."""
        raise NotImplementedError

    def measure(self, boxes: np.ndarray) -> np.ndarray:
        """(N, 4) boxes in the coordinates of `variance`: by default centre x, centre y, width, height."""
        return np.hstack([(boxes[:, :2] + boxes[:, 2:4]) / 2, boxes[:, 2:4] - boxes[:, :2]])

    def variance(self, frame: Frame) -> np.ndarray:
        """(N, 4): the expected squared error of each prediction. By default it grows with size and time unseen."""
        sizes = np.tile(self.measure(frame.tracks.predicted)[:, 2:], 2)
        return (0.15 * sizes) ** 2 * np.maximum(frame.clock - frame.tracks.seen_at, 1)[:, None]

    def run(self, frame: Frame) -> None:
        boxes, predicted = self.predict(frame), frame.tracks.predicted
        if boxes is not predicted:
            predicted[:] = checked(boxes, predicted.shape, "the predicted boxes")


class Memory(Stage):
    """Remembers what tracks look like. It stores descriptions in `observe`."""

    kind = "memory"
    method = "recall"
    needs: ClassVar[tuple[str, ...]] = ("appearance",)

    def recall(self, frame: Frame) -> Descriptions | None:
        """Return a description for each track, or None while nothing has been stored."""
        raise NotImplementedError

    def remembered(self, frame: Frame) -> Descriptions | None:
        """What `recall` gives, asked for once a frame."""
        if self not in frame.memo:
            recalled = frame.memo[self] = self.recall(frame)
            if recalled is not None and not (isinstance(recalled, Descriptions) and len(recalled) == len(frame.tracks)):
                raise ContractError("recall must return Descriptions with a row for each track, or None")
        return frame.memo[self]


class Cost(Stage):
    """Says how unlike the two sides of each candidate pair are. It is listed under a round's `costs`."""

    kind = "cost"
    method = "cost"
    apart: ClassVar[float | None] = None
    """The cost of every pair that is out of `reach`, if that is one number and no pair costs more."""
    lowest: ClassVar[float] = -np.inf
    """No pair costs less. With `apart`, this lets a round skip distant pairs where that cannot change its answer."""
    expensive: ClassVar[bool] = False
    """Whether to evaluate it only on the pairs that a round may still take, instead of once for all rounds."""
    may_abstain: ClassVar[bool] = False
    """Whether it returns NaN for pairs that it cannot judge. The round's other costs then decide."""

    weight: float = param(1.0, "Its weight among the round's costs; 0 makes it a gate only.", ge=0)
    gate: float | None = param(None, "Refuse pairs for which this cost, before weighting, is higher.")
    gate_after: bool = param(False, "Apply the gate to the solver's answer instead of its input.")
    min_iou: float = param(0.0, "Leave this cost out for pairs that overlap less.", ge=0, le=1)
    optional: bool = param(False, "Leave this cost out when its inputs are missing, instead of failing.")

    def reach(self) -> Reach:
        return TOUCHING

    def cost(self, frame: Frame, pairs: Pairs) -> np.ndarray:
        """Return one number for each pair: lower is better, and infinity refuses it."""
        raise NotImplementedError

    def fill(self, frame: Frame, pairs: Pairs, costs: np.ndarray) -> None:
        values = np.asarray(self.cost(frame, pairs), np.float64)
        if values.shape != costs.shape:
            raise ContractError(f"{len(pairs)} pairs need {len(pairs)} costs, not an array of {values.shape}")
        costs[:] = values


@dataclass(slots=True)
class Observations:
    """Where a round found some tracks. Leave `boxes` and `scores` out to use the detections' own."""

    tracks: np.ndarray
    detections: np.ndarray
    """A free detection's row for each, or -1 where the round found the track by itself."""
    boxes: np.ndarray | None = None
    scores: np.ndarray | None = None
    matched: np.ndarray | None = None
    """(K, S) mask of the remembered vectors that were found again, for a memory that can use it."""


class Association(Stage):
    """One round of matching. Rounds run in file order, each on the tracks and detections that are left."""

    kind = "association"
    method = "associate"
    needs: ClassVar[tuple[str, ...]] = ("motion",)

    min_score: float = param(0.0, "Use only detections with at least this score.", search=(0.05, 0.8))
    max_score: float | None = param(None, "Use only detections with a lower score.")

    def associate(self, frame: Frame) -> Observations | None:
        """Return observations for some of `frame.tracks.open`."""
        raise NotImplementedError

    def score_limits(self) -> tuple[float, float]:
        """A detection takes part if `low <= score < high`."""
        low = self.min_score - SCORE_TOLERANCE if self.min_score else -np.inf
        return low, np.inf if self.max_score is None else self.max_score - SCORE_TOLERANCE

    def run(self, frame: Frame) -> None:
        found = self.associate(frame)
        if found is not None and len(found.tracks):
            self._record(frame, found)

    def _record(self, frame: Frame, found: Observations) -> None:
        pairs = np.column_stack([found.tracks, found.detections]).astype(np.int64)
        detections, claimed = frame.detections, pairs[pairs[:, 1] != -1, 1]
        _check_rows(pairs[:, 0], frame.tracks.open, "tracks")
        _check_rows(claimed, detections.free, "detections")
        if len(claimed) < len(pairs) and (found.boxes is None or found.scores is None):
            raise ContractError("an observation without a detection needs a box and a score")
        boxes = detections.boxes[claimed] if found.boxes is None else found.boxes
        scores = detections.scores[claimed] if found.scores is None else found.scores
        seen = checked(np.column_stack([boxes, scores]), (len(pairs), 5), "the observed boxes and scores")
        record_observations(frame.tracks.rows, detections.rows, detections.fates, pairs, seen, frame.clock)
        frame.observations = (*frame.observations, found)


def _check_rows(rows: np.ndarray, available: np.ndarray, what: str) -> None:
    if not np.isin(rows, np.flatnonzero(available)).all() or len(np.unique(rows)) < len(rows):
        raise ContractError(f"only {what} that exist and are still unmatched can be used, each once")


class Lifecycle(Stage):
    """Starts, confirms and ends tracks. Its shared parameters say which are reported, and how."""

    kind = "lifecycle"
    method = "decide"

    birth_score: float = param(0.5, "The score that a detection needs to start a track.", search=(0.2, 0.9))
    report_box: Literal["filtered", "detected", "blend"] = param(
        "filtered", "The motion stage's estimate, the detector's box, or a blend that trusts confident detections."
    )
    blend_from: float = param(
        0.5, "In a blend, the detection's share rises from none at this score to all at 1.", lt=1, search=(-1.0, 0.9)
    )
    report_lost: Duration = param(0, "Report a lost track's predicted box for this long.")
    report_tentative: bool = param(False, "Report tracks before they are confirmed.")
    min_area: float = param(0.0, "Leave out reported boxes of at most this area.", ge=0)
    max_aspect: float | None = param(None, "Leave out reported boxes whose width over height is greater.", gt=0)

    def decide(self, frame: Frame) -> int:
        """Update `frame.tracks.states`, and return the number of births, as `start` does."""
        raise NotImplementedError

    def skip(self, frame: Frame) -> None:
        """End tracks that cannot outlast a gap in time. Called before the rounds when `frame.steps` exceeds 1."""

    def start(self, frame: Frame, detections: np.ndarray, state: State = State.ACTIVE) -> int:
        """Mark free detections, by mask or by row, to start active or tentative tracks. Returns their number."""
        rows = np.arange(len(frame.detections))[detections]
        _check_rows(rows, frame.detections.free, "detections")
        frame.detections.fates[rows] = Fate.BORN if state == State.ACTIVE else Fate.TENTATIVE
        return len(rows)

    def reporting_rules(self) -> np.ndarray:
        """The shared parameters, as the core's `report` kernel takes them."""
        blend = 1 - 1 / (1 - self.blend_from), 1 / (1 - self.blend_from)
        pull, pull_per_score = {"filtered": (0.0, 0.0), "detected": (1.0, 0.0), "blend": blend}[self.report_box]
        return pack(
            pull=pull,
            pull_per_score=pull_per_score,
            report_lost=self.context.frames(self.report_lost),
            report_tentative=self.report_tentative,
            min_area=float(self.min_area),
            max_aspect=float(self.max_aspect or np.inf),
        )

    def run(self, frame: Frame) -> None:
        births = self.decide(frame)
        if births != 0:
            frame.start_tracks(births)


class Postprocess(Stage):
    """Improves whole tracks after the last frame. In `observe` it may collect what it will need."""

    kind = "postprocess"
    method = "process"

    def process(self, trajectories: Trajectories) -> Trajectories:
        raise NotImplementedError


# In the order in which they run, where their needs leave a choice.
KINDS: dict[str, type[Stage]] = {
    base.kind: base
    for base in (Backbone, Detector, Camera, Appearance, Motion, Memory, Cost, Association, Lifecycle, Postprocess)
}
