"""The `onnx` detector, for exported models. It needs no torch."""

import ast
import json
from pathlib import Path

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.errors import InputError, RecipeError
from trackweave.core.runtime.kinds import Detector
from trackweave.core.runtime.parameters import param
from trackweave.models.coco_classes import COCO_CLASSES
from trackweave.models.placement import COARSEST_STRIDE, Placement
from trackweave.models.runtime import METADATA_KEY, open_session
from trackweave.plugins.detectors.duplicates import without_duplicates

YOLO_SIZE = 640
YOLO_GREY = 114


class OnnxDetector(Detector):
    """An ONNX file: YOLOv8 or YOLO11, a model that gives finished boxes, or `trackweave export`'s CenterNet."""

    extra = "onnx"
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
        if self.names:
            is_coco = [name.lower() for name in self.names] == ["coco"]
            self.class_names = dict(enumerate(COCO_CLASSES if is_coco else self.names))

    def _read_metadata(self, metadata: dict[str, str]) -> None:
        self._centernet, self._task = None, metadata.get("task", "detect")
        self._end_to_end = metadata.get("end2end") == "True"
        if self._task not in ("detect", "segment", "pose"):
            raise InputError(f"{self.model} was exported for the task '{self._task}', which gives no upright boxes.")
        try:
            if METADATA_KEY in metadata:
                ours = json.loads(metadata[METADATA_KEY])
                names, self._centernet = ours["classes"], (int(ours["backbone"]["size"]), ours["backbone"]["fit"])
            else:
                names = ast.literal_eval(metadata.get("names", "{}"))
                self._trained_size = int(np.max(ast.literal_eval(metadata.get("imgsz", str(YOLO_SIZE)))))
            numbered = names.items() if isinstance(names, dict) else enumerate(names)
            self.class_names = {int(number): str(name) for number, name in numbered}
        except (KeyError, ValueError, TypeError, SyntaxError, RecursionError, MemoryError) as error:
            raise InputError(f"{self.model}: its metadata does not describe a detector ({error}).") from None

    def detect(self, frame: Frame) -> np.ndarray:
        assert frame.image is not None
        placement, pixels = self._fitted(frame.image)
        copies = self._input.shape[0] if isinstance(self._input.shape[0], int) else 1
        dtype = np.float16 if self._input.type == "tensor(float16)" else np.float32
        batch = np.ascontiguousarray(np.broadcast_to(pixels.transpose(2, 0, 1), (copies, 3, *pixels.shape[:2])), dtype)
        rows = self._rows(self._session.run(None, {self._input.name: batch})[0].astype(np.float32, copy=False))
        return without_duplicates(placement.detections(rows[rows[:, 4] >= self.min_score]), self.max_iou)

    def _fitted(self, image: np.ndarray) -> tuple[Placement, np.ndarray]:
        """Our CenterNet takes BGR from 0 to 255. The others take RGB from 0 to 1, letterboxed in grey."""
        if self._centernet:
            placement = Placement.of(image, self.size or self._centernet[0], self._centernet[1])
            return placement, placement.apply(image)
        longest, sides = self.size or self._trained_size, np.array(image.shape[1::-1])
        snug = COARSEST_STRIDE * np.ceil(sides * longest / sides.max() / COARSEST_STRIDE).astype(int)
        stated = self._input.shape[3], self._input.shape[2]
        width, height = (side if isinstance(side, int) else int(free) for side, free in zip(stated, snug, strict=True))
        placement = Placement.letterbox(image, (width, height))
        return placement, placement.apply(image, YOLO_GREY)[..., ::-1] * np.float32(1 / 255)

    def _rows(self, output: np.ndarray) -> np.ndarray:
        """Turn the first output into (N, 6) rows of corners, score and class, in the input's pixels."""
        if output.ndim == 3 and (output.shape[2] == 6 or self._end_to_end):
            rows = output[0, :, :6]
            if not (rows[:, 5] % 1).any():
                return rows
        elif output.ndim == 3 and 4 < output.shape[1] < output.shape[2]:
            extras = self._task != "detect"  # mask coefficients or keypoints follow the scores
            scores = output[0, 4 : 4 + len(self.class_names) if extras else None]
            centres, sizes = output[0, :2], output[0, 2:4]
            return np.vstack([centres - sizes / 2, centres + sizes / 2, scores.max(axis=0), scores.argmax(axis=0)]).T
        raise InputError(
            f"{self.model} gives an output of shape {output.shape}. That is neither YOLOv8's (N, 4 + classes, anchors) "
            "nor finished boxes (N, boxes, 6: x1, y1, x2, y2, score, class)."
        )
