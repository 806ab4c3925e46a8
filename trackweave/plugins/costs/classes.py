"""The cost that takes a class as evidence."""

from numpy import ndarray

from trackweave.core.data.detections import CLASS
from trackweave.core.data.geometry import box_at, iou
from trackweave.core.runtime.compiled import FrameKernel
from trackweave.core.runtime.parameters import Duration, param
from trackweave.plugins.costs.compiled import CompiledCost


class ClassChange(CompiledCost):
    """0 for a detection of the track's class. Another class is believed only of a box where the track was just seen.

    It needs `class_groups` that let the classes meet, such as `all`.
    """

    known: float = param(0.2, "The cost of a class that the detector has given this track before.", ge=0, le=1)
    new: float = param(0.7, "The cost of any other class, where it is believed; elsewhere that is 1.", ge=0, le=1)
    same_iou: float = param(0.6, "The overlap with the prediction that a new class needs.", ge=0, le=1)
    within: Duration = param("0.2s", "The longest that a track may have been missed for a new class.")

    def settings(self) -> tuple[float, ...]:
        return self.known, self.new, self.same_iou, self.context.frames(self.within)

    @FrameKernel
    @staticmethod
    def loop(index: ndarray, boxes: ndarray, detections: ndarray, tracks: ndarray, settings: ndarray, clock: float,
             costs: ndarray) -> None:  # fmt: skip
        known, new, same_iou, within = settings[0], settings[1], settings[2], settings[3]
        for pair in range(len(index)):
            track, label = tracks[index[pair, 0]], detections[index[pair, 1], CLASS]
            costs[pair] = 0.0
            if label != track.label:
                overlap = iou(box_at(boxes, index[pair, 0]), box_at(detections, index[pair, 1]))
                costs[pair] = new if overlap > same_iou and track.misses <= within else 1.0
                for vote in track.votes:
                    if vote[0] == label and vote[1] > 0:
                        costs[pair] = known
