"""The kind `follower`: how what the pixels say is joined to what the motion stage expects."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import ClassVar

import numpy as np

from trackweave.core.data.frame import Frame, Reach, checked
from trackweave.core.data.geometry import warp_boxes
from trackweave.core.data.image_bounds import ImageBounds
from trackweave.core.data.table import Column, State
from trackweave.core.runtime.parameters import param
from trackweave.core.runtime.stage import Phase, Stage
from trackweave.core.runtime.trace import Decision, Notes, Turn
from trackweave.plugins.follower.pictures import Picture, is_cut

LEAST_IN_VIEW = 0.4  # of a box, compared with its last detection
BEYOND_THE_EDGE = 0.3  # of its size
FAILED = 0.2  # the mean confidence below which the scene may have cut
OUTWARDS = np.array([-1, -1, 1, 1])


class Follower(Stage):
    """Follows boxes through the pixels, so that tracks stay on their objects in frames without a detection.

    Pixels tell a step, not a place, and their errors add up. So it moves the predictions, and is no observation: the
    motion stage and the lifecycle learn from detections alone. With c for the confidence, in each frame

        box += c × (the step in the pixels) + (1 - c) × (the step of the motion stage's prediction)

    and a detection sets the box anew. It does nothing without images, or from one detected frame to the next.
    """

    kind = "follower"
    gives = "where boxes went in the pixels, each with a confidence"
    method = "follow"
    phase = Phase.PREDICT
    single = True
    needs: ClassVar[tuple[str, ...]] = ("motion",)
    wants: ClassVar[tuple[str, ...]] = ("image",)

    size: int = param(640, "The longer side of the grey copy in which boxes are followed, in pixels.", ge=64, le=4096)
    weight: float = param(1.0, "Multiply each confidence by this; 0 leaves the motion stage alone.", ge=0, le=1)

    def follow(
        self, before: np.ndarray, after: np.ndarray, boxes: np.ndarray, expected: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return where (N, 4) boxes of one grey image are in another, and a confidence from 0 to 1 for each.

        `expected` is where to start looking. The images may come in either order, so keep nothing of them.
        """
        raise NotImplementedError

    def columns(self) -> dict[str, Column]:
        return {"box": Column((4,)), "expected": Column((4,)), "confidence": Column(), "in_view": Column()}

    def picture(self, frame: Frame) -> Picture:
        assert frame.image is not None
        if self not in frame.memo:
            frame.memo[self] = Picture.of(frame.image, self.size, frame.warp, frame.steps)
        return frame.memo[self]

    def is_cut(self, frame: Frame) -> bool:
        """Whether the frame, which has been tracked, shows another scene than the one before."""
        return (self, "cut") in frame.memo

    def in_view(self, frame: Frame) -> np.ndarray:
        """Mask of the tracks that have not left the image, or been left behind by a cut, since they were detected."""
        own = frame.tracks[self]
        return _share_in_view(own.box, self.picture(frame).size) >= LEAST_IN_VIEW * own.in_view

    def before(self, frame: Frame) -> tuple[Picture, np.ndarray] | None:
        """The last frame's picture and each track's box in it; None unless both frames have images of one size."""
        return frame.memo.get((self, "before"))

    def run(self, frame: Frame) -> None:
        tracks, state = frame.tracks, self.state
        if frame.image is None and not state:
            return
        own, grey = tracks[self], state.pop("grey", None)
        is_needed = frame.image is not None and not (frame.detected and state.get("detected", True))
        coasted = _upright(own.box + tracks.predicted - own.expected, tracks.predicted)
        last, own.box = own.box.copy(), coasted if is_needed else tracks.predicted
        own.expected, own.confidence, state["detected"] = tracks.predicted, 0.0, frame.detected
        if frame.image is not None:
            state["grey"] = self.picture(frame).grey
            if grey is not None and grey.shape == state["grey"].shape:
                frame.memo[self, "before"] = self.picture(frame)._replace(grey=grey), last
        if is_needed:
            if grey is not None:
                self._follow_tracks(frame, grey, last)
            self._predict(frame)

    def _follow_tracks(self, frame: Frame, grey: np.ndarray, last: np.ndarray) -> None:
        """Lost tracks are left to the motion stage, as their pixels are probably those of whatever hides them."""
        own, now, rows = frame.tracks[self], self.picture(frame), np.flatnonzero(frame.tracks.states < State.LOST)
        if grey.shape == now.grey.shape:
            own.box[rows], own.confidence[rows] = self.moved(now._replace(grey=grey), now, last[rows], own.box[rows])
        if frame.warp is None and own.confidence.sum() <= FAILED * len(rows) and is_cut(grey, now.grey):
            frame.memo[self, "cut"], own.in_view = True, np.inf

    def as_detected(self, frame: Frame, boxes: np.ndarray) -> np.ndarray:
        """If the detector's boxes end at the image's edge, these do too."""
        return boxes if self.state.get("overhangs") else _upright(ImageBounds.of(frame).clip(boxes), boxes)

    def _predict(self, frame: Frame) -> None:
        tracks = frame.tracks
        boxes = self.as_detected(frame, tracks[self].box)
        if frame.search_areas is not None:
            frame.search_areas = frame.search_areas + boxes - tracks.predicted
        tracks.predicted = boxes
        for key in [key for key in frame.memo if isinstance(key, Reach)]:
            del frame.memo[key]  # pairs that were found from the motion stage's boxes
        if not frame.detected:
            tracks.hidden |= ~self.in_view(frame)

    def observe(self, frame: Frame) -> None:
        if not self.state:  # there has been no image
            return
        tracks = frame.tracks
        own, seen = tracks[self], np.flatnonzero(tracks.observed)
        if not len(seen):
            return
        own.expected[seen], detected = tracks.boxes[seen], tracks.last_boxes[seen]
        boxes = (tracks.boxes[seen] + detected) / 2  # the filter lags, as it knows nothing of the pixels
        if frame.image is not None:
            bounds = ImageBounds.of(frame)
            self.state["overhangs"] = self.state.get("overhangs") or bool(bounds.overhangs(detected).any())
            if not self.state["overhangs"]:
                followed = np.where(tracks.born[seen, None], boxes, own.box[seen])
                boxes = np.where(bounds.cuts(detected), _beyond_the_edge(boxes, followed), boxes)
            own.in_view[seen] = _share_in_view(boxes, self.picture(frame).size)
        own.box[seen] = boxes

    def carry(
        self, boxes: np.ndarray, pictures: Sequence[Picture], backwards: bool = False
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Take boxes that belong to no track from the first picture through the others, or from the last one back.

        Yields them for each picture, with a mask of those still in view. Where the pixels fail, a box keeps its speed.
        """
        speeds, in_view = np.zeros_like(boxes), _share_in_view(boxes, pictures[-backwards].size)
        for before, after in pairwise(pictures[::-1] if backwards else pictures):
            later, still = before if backwards else after, boxes.copy()
            warp_boxes(np.ascontiguousarray((np.linalg.pinv(later.warp) if backwards else later.warp)[:2]), still)
            expected = still + speeds * later.steps
            boxes = self.moved(before, after, boxes, expected)[0] if before.size == after.size else expected
            speeds = np.tile((boxes - still).reshape(-1, 2, 2).mean(axis=1), 2) / max(later.steps, 1e-3)
            yield boxes, _share_in_view(boxes, after.size) >= LEAST_IN_VIEW * in_view

    def moved(
        self, before: Picture, after: Picture, boxes: np.ndarray, expected: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """`follow` for boxes in the frame's own pixels. Where it is unsure, they go where they are expected."""
        if not (len(boxes) and self.weight):
            return expected, np.zeros(len(boxes))
        scale, unseen = after.scale, boxes - _upright(boxes.clip(0, before.size * 2), boxes)
        found, confidence = self.work(before.grey, after.grey, (boxes - unseen) * scale, (expected - unseen) * scale)
        found = checked(found, boxes.shape, "the followed boxes") / scale + unseen
        confidence = self.weight * checked(confidence, (len(boxes),), "the confidences").clip(0, 1)
        return _upright(expected + confidence[:, None] * (found - expected), expected), confidence

    def explain(self, notes: Notes, turn: Turn, row: int) -> Decision | None:
        if row >= len(turn.after.predicted) or notes.frame.image is None:
            return None
        if self.is_cut(notes.frame):
            return Decision(self.name, "Not followed, as the scene has cut.")
        box = ", ".join(f"{side:.0f}" for side in turn.after.predicted[row])
        if confidence := notes.frame.tracks[self].confidence[row]:
            return Decision(self.name, f"Followed through the pixels to ({box}), with confidence {confidence:.2f}.")
        return Decision(self.name, f"Not followed in this frame, and so expected at ({box}).")


def _beyond_the_edge(boxes: np.ndarray, followed: np.ndarray) -> np.ndarray:
    """Where each side may really be, if the image's edge cuts it: as far out as it was followed, or a little."""
    guessed = OUTWARDS * boxes + BEYOND_THE_EDGE * np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    return OUTWARDS * np.maximum(OUTWARDS * followed, guessed)


def _upright(boxes: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    return np.where((boxes[:, 2:] > boxes[:, :2]).all(axis=1, keepdims=True), boxes, otherwise)


def _share_in_view(boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    inside = boxes.clip(0, size * 2)
    return ((inside[:, 2:] - inside[:, :2]) / np.maximum(boxes[:, 2:] - boxes[:, :2], 1e-9)).prod(axis=1)
