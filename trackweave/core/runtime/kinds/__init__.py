"""The contract of each built-in kind of stage. Any two plugins of a kind can be swapped."""

from trackweave.core.runtime.kinds.analysing import Analysis, Postprocess, Shape
from trackweave.core.runtime.kinds.associating import Association, Cost, Observations
from trackweave.core.runtime.kinds.deciding import Lifecycle
from trackweave.core.runtime.kinds.perceiving import Appearance, Backbone, Camera, Detector, Schedule
from trackweave.core.runtime.kinds.predicting import Calibration, Memory, Motion

__all__ = [
    "Analysis", "Appearance", "Association", "Backbone", "Calibration", "Camera", "Cost", "Detector", "Lifecycle",
    "Memory", "Motion", "Observations", "Postprocess", "Schedule", "Shape",
]  # fmt: skip
