"""The `onnx` detector, for exported models. It needs no torch."""

import ast
import json
import math
from pathlib import Path

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.data.shapes import box_around, corners_of
from trackweave.core.errors import InputError, RecipeError
from trackweave.core.runtime.kinds import Detector
from trackweave.core.runtime.parameters import param
from trackweave.models.coco_classes import COCO_CLASSES
from trackweave.models.identity import model_key
from trackweave.models.placement import Placement
from trackweave.models.runtime import METADATA_KEY, open_session
from trackweave.models.yolo import fields
from trackweave.models.yolo.layout import TASKS, Layout
from trackweave.plugins.detectors.duplicates import distinct, distinct_oriented, without_duplicates

YOLO_GREY = 114


class OnnxDetector(Detector):
    """An ONNX file: Ultralytics' YOLO or RT-DETR, a model that gives finished boxes, or our exported CenterNet."""

    extra = "onnx"
    shareable = True
    unknown_class_hint = "If the file names no classes, list them in detector.names."

    model: str = param("", "The .onnx file.", path=True)
    names: list[str] = param([], "Its class names in order, or `coco`; by default those in the file.")
    size: int | None = param(None, "The input's size, where the file leaves it open.", ge=32, le=4096)
    min_score: float = param(0.1, "Drop boxes with a lower score.", ge=0, le=1)
    max_iou: float = param(0.7, "Drop a box that overlaps a better one of its class by more.", gt=0, le=1)

    def load(self) -> None:
        if not self.model:
            raise RecipeError(f"{self.name}.model: name the ONNX file, as in --detector yolo11n.onnx")
        self._session = open_session(Path(self.model).expanduser(), self.context.device)
        self._input, *others = self._session.get_inputs()
        shape = self._input.shape
        if others or len(shape) != 4 or shape[1] != 3 or self._input.type not in ("tensor(float)", "tensor(float16)"):
            raise InputError(f"{self.model} must take one input of floats shaped (N, 3, height, width), not {shape}.")
        self._read_metadata(self._session.get_modelmeta().custom_metadata_map)
        if self._layout.task not in TASKS:
            raise InputError(f"{self.model} was exported for the task '{self._layout.task}', which gives no boxes.")

    def _read_metadata(self, metadata: dict[str, str]) -> None:
        self._centernet = None
        try:
            if METADATA_KEY in metadata:
                ours = json.loads(metadata[METADATA_KEY])
                names, self._centernet = ours["classes"], (int(ours["backbone"]["size"]), ours["backbone"]["fit"])
            else:
                names = ast.literal_eval(metadata.get("names", "{}"))
            given = COCO_CLASSES if [name.lower() for name in self.names] == ["coco"] else self.names
            self._layout = Layout.of(metadata, len(names or given))
            names = given or names
            numbered = names.items() if isinstance(names, dict) else enumerate(names)
            self.class_names = {int(number): str(name) for number, name in numbered}
        except (KeyError, ValueError, TypeError, SyntaxError, RecursionError, MemoryError) as error:
            raise InputError(f"{self.model}: its metadata does not describe a detector ({error}).") from None

    def cache_key(self) -> object:
        return model_key(self.model)

    def detect(self, frame: Frame) -> np.ndarray | tuple[np.ndarray, dict[str, np.ndarray]]:
        assert frame.image is not None
        if self._centernet:  # it takes BGR from 0 to 255
            placement = Placement.of(frame.image, self.size or self._centernet[0], self._centernet[1])
            rows = placement.detections(self._run(placement.apply(frame.image))[0][0])
            return without_duplicates(rows[rows[:, 4] >= self.min_score], self.max_iou)
        placement = self._placement(frame.image)
        pixels = placement.apply(frame.image, YOLO_GREY, antialias=False)  # as in YOLO's training
        output, *others = self._run(pixels[..., ::-1] / np.float32(255))
        try:
            candidates = self._layout.candidates(output, placement.canvas, self.min_score)
        except InputError as error:
            raise InputError(f"{self.model} {error}") from None
        if self._layout.task == "obb":
            return self._rotated(candidates, placement)
        return self._upright(candidates, others, placement)

    def _placement(self, image: np.ndarray) -> Placement:
        """RT-DETR stretches the image. YOLO letterboxes it, to the next stride where the file leaves a side open."""
        stride, stated = self._layout.stride, (self._input.shape[3], self._input.shape[2])
        longest = stride * math.ceil((self.size or self._layout.size) / stride)
        width, height = (side if isinstance(side, int) else longest for side in stated)
        if self._layout.is_rtdetr:
            return Placement((image.shape[1], image.shape[0]), (width, height), (width, height))
        fitted = Placement.letterbox(image, (width, height))
        width, height = (
            side if isinstance(side, int) else stride * math.ceil(scaled / stride)
            for side, scaled in zip(stated, fitted.scaled, strict=True)
        )
        return Placement(fitted.source, fitted.scaled, (width, height))

    def _run(self, pixels: np.ndarray) -> list[np.ndarray]:
        copies = self._input.shape[0] if isinstance(self._input.shape[0], int) else 1
        dtype = np.float16 if self._input.type == "tensor(float16)" else np.float32
        batch = np.ascontiguousarray(np.broadcast_to(pixels.transpose(2, 0, 1), (copies, 3, *pixels.shape[:2])), dtype)
        return [output.astype(np.float32, copy=False) for output in self._session.run(None, {self._input.name: batch})]

    def _upright(
        self, candidates: np.ndarray, other_outputs: list[np.ndarray], placement: Placement
    ) -> np.ndarray | tuple[np.ndarray, dict[str, np.ndarray]]:
        kept = candidates[distinct(candidates, self.max_iou)]  # before clipping, which makes neighbours alike
        boxes, visible = placement.clipped(kept[:, :4])
        rows, numbers = np.hstack([boxes, kept[:, 4:6]])[visible], kept[visible, 6:]
        if self._layout.task == "segment" and other_outputs:
            return rows, {"masks": fields.masks(numbers, other_outputs[0][0], rows[:, :4], placement)}
        if self._layout.task == "pose" and self._layout.keypoints:
            return rows, {"keypoints": fields.keypoints(numbers, self._layout.keypoints, placement)}
        return rows

    def _rotated(self, candidates: np.ndarray, placement: Placement) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        rotated = candidates[:, [0, 1, 2, 3, -1]]
        kept = distinct_oriented(candidates, rotated, self.max_iou)
        oriented = fields.oriented(rotated[kept], placement)
        boxes = box_around(corners_of(oriented))
        _, visible = placement.clipped(placement.to_input(boxes))
        return np.hstack([boxes, candidates[kept, 4:6]])[visible], {"oriented": oriented[visible]}
