"""The kinds that work from the picture: backbone, detector, camera and appearance."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from trackweave.core.data.descriptions import Descriptions
from trackweave.core.data.frame import Frame
from trackweave.core.errors import ContractError
from trackweave.core.runtime.parameters import Duration, param
from trackweave.core.runtime.stage import Stage


class Backbone(Stage):
    """Computes image features that other stages share."""

    kind = "backbone"
    gives = "image features"
    method = "extract"
    on_demand = True
    needs: ClassVar[tuple[str, ...]] = ("image",)

    def extract(self, frame: Frame) -> Any:
        raise NotImplementedError

    def features(self, frame: Frame) -> Any:
        """This frame's features, extracted when they are first asked for."""
        return _work_once(self, frame)


class Detector(Stage):
    """Finds objects. It is skipped, and never loaded, when the caller passes detections."""

    kind = "detector"
    gives = "detections"
    method = "detect"
    essential = True
    stand_in = "detections"
    cached_attributes: ClassVar[tuple[str, ...]] = ("class_names",)
    needs: ClassVar[tuple[str, ...]] = ("image",)
    unknown_class_hint: ClassVar[str] = ""

    classes: list[int | str] = param([], "Classes to keep, by name or number; empty keeps all.")

    class_names: Mapping[int, str] | Sequence[str]
    """Set by `load`, if the classes have names."""
    batch_size: int
    """Set it, as a parameter or in `load`, to get batches of another size than 4."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "detect_batch" in vars(cls) and cls.observe is Stage.observe:
            cls.runs_ahead = cls.shareable = True

    @classmethod
    def can_serve_many(cls) -> bool:
        return cls.shareable or (cls.needs == ("image",) and not cls.wants and cls.observe is Stage.observe)

    def detect(self, frame: Frame) -> Any:
        """Return (N, 5) or (N, 6): x1, y1, x2, y2, score[, class]; or a pair of that and a dict of fields.

        Whatever `Tracker.update` takes as detections will do too. The tracker applies `classes`.
        """
        raise NotImplementedError

    def detect_batch(self, images: Sequence[np.ndarray]) -> list[Any]:
        """Detect in several images. A detector that overrides it needs nothing else, and keeps nothing of them."""
        return [self.detect(Frame(image=image)) for image in images]

    def work_on_batch(self, frames: Sequence[Frame]) -> list[Any]:
        if not self.shareable:
            return super().work_on_batch(frames)
        return self.detect_batch([frame.image for frame in frames if frame.image is not None])

    def publish(self, frame: Frame, result: Any) -> None:
        frame.memo[self] = result

    def found(self, frame: Frame) -> Any:
        """What it detects in this frame, for a detector that builds on it."""
        return _work_once(self, frame)


class Schedule(Stage):
    """Chooses the frames in which the detector runs. Detections that the caller passes are always used."""

    kind = "schedule"
    gives = "whether to detect in a frame"
    method = "is_due"
    single = True

    look_ahead: Duration = param(
        0, "On a file, hold rows back this long, and correct those between two detections from both sides."
    )

    def is_due(self, frame: Frame) -> bool:
        """Whether to detect in this frame. It has its image and its clock, and the tracks as the last one left them."""
        raise NotImplementedError


class Camera(Stage):
    """Estimates how the camera moved."""

    kind = "camera"
    gives = "the warp from the last frame"
    method = "estimate"
    single = True
    on_demand = True
    stand_in = "warp"
    needs: ClassVar[tuple[str, ...]] = ("image",)

    def estimate(self, frame: Frame) -> np.ndarray | None:
        """Return the (2, 3) affine warp from the last frame's pixels to this one's, or None if none was found."""
        raise NotImplementedError

    def publish(self, frame: Frame, result: np.ndarray | None) -> None:
        if result is not None:
            frame.move_camera(result)
        elif frame.number > 1:
            self.count("frames without a warp")


class Appearance(Stage):
    """Describes what is inside boxes."""

    kind = "appearance"
    gives = "a description of any box"
    method = "describe"
    needs: ClassVar[tuple[str, ...]] = ("image",)
    on_demand = True
    stand_in: ClassVar[str | None] = "embeddings"

    def is_separable(self) -> bool:
        """Whether a box's description is the same whichever boxes are described with it. The cache asks."""
        return True

    def describe(self, frame: Frame, boxes: np.ndarray) -> Descriptions | np.ndarray:
        """Describe (N, 4) boxes of this frame. An (N, D) array counts as one vector for each."""
        raise NotImplementedError

    def of_boxes(self, frame: Frame, boxes: np.ndarray) -> Descriptions:
        described = self.work(frame, boxes)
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
        if self.is_given(frame):
            if self not in frame.memo:
                frame.memo[self] = Descriptions.of_embeddings(frame.fields[self.stand_in or ""])
            return frame.memo[self]
        known, done = frame.memo.get(self) or (None, np.zeros(len(frame.detections), np.bool_))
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
        if self in frame.memo and not self.is_given(frame):
            return frame.memo[self][1]
        return np.full(len(frame.detections), self.is_given(frame))

    def is_given(self, frame: Frame) -> bool:
        """Whether the caller's embeddings stand in for it, so that only detections can be described."""
        return self.stand_in in frame.given_fields

    def standardise(self, frame: Frame, distances: np.ndarray) -> np.ndarray:
        """Put cosine distances between its descriptions on the scale that recipes expect."""
        return distances


def _work_once(stage: Stage, frame: Frame) -> Any:
    if stage not in frame.memo:
        frame.memo[stage] = stage.work(frame)
    return frame.memo[stage]
