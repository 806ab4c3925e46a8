"""The `reid` stage."""

import warnings
from pathlib import Path
from typing import Literal

import numpy as np

from trackweave.core.data.descriptions import Descriptions
from trackweave.core.data.detections import SCORE_TOLERANCE
from trackweave.core.data.frame import Frame
from trackweave.core.data.pairs import overlapping
from trackweave.core.errors import RecipeError, TrackweaveWarning
from trackweave.core.runtime.kinds import Appearance
from trackweave.core.runtime.parameters import param
from trackweave.models.identity import model_key
from trackweave.models.reid.calibration import Calibration, Distances, read_calibration
from trackweave.models.reid.embedders import open_embedder
from trackweave.models.reid.grid import describe_cells, pool
from trackweave.models.sharing import shared

LARGEST_BATCH = 256  # bounds the memory that a crowd takes
STRANGERS_SAMPLED = 32  # detections a frame, at most, from which an unknown embedder's scale is learnt
FRAMES_SAMPLED = 30
STRANGERS_APART = (0.25, 1.2)  # bounds the estimate: objects that all look alike must not turn noise into distance
SAME_TO_DIFFERENT = 0.4  # the ratio of the two medians, as the shipped network has it


class Reid(Appearance):
    """An embedding for each box or for each of its parts, from a re-identification network or from the caller."""

    extra = "models"
    cached_attributes = ("adapts", "stored")

    model: str = param(
        "reid-person",
        "Shipped weights, a .safetensors file from `train reid`, a hub model such as facebook/dinov2-small, timm:NAME, "
        "an .onnx file or GHOST's authors' .pth.",
        path=True,
    )
    runtime: Literal["auto", "torch", "onnx", "onnx-int8"] = param(
        "auto",
        "What runs trackweave's own weights. `auto` is torch, but onnx-int8 for reid-any if the onnx extra is there, "
        "nothing adapts and no GPU is named.",
    )
    part_rows: int = param(1, "Describe a box in this many rows of parts, if the model tells places apart.", ge=1, le=8)
    part_columns: int = param(1, "And in this many columns.", ge=1, le=8)
    adaptation: float = param(
        0.0,
        "The share that a frame's own crops have in batch normalisation: 1 is GHOST's adaptation. At 0, only the "
        "detections that are asked for are embedded.",
        ge=0,
        le=1,
        search=[0.0, 0.5, 1.0],
    )
    adapt_score: float = param(0.1, "While adapting, all detections with this score are embedded, and no others.")
    adapt_crops: int = param(8, "With fewer crops than this, adaptation fades out; one crop gets none.", ge=1)
    calibration: str = param(
        "auto",
        "What puts distances on the standard scale: `stored` (the model's own statistics, if any), `auto` (those, "
        "or else an estimate from the first frames), `none`, or a file from `trackweave calibrate`.",
        path=True,
    )
    standardise_pixels: bool = param(
        True, "Give another project's ONNX model pixels standardised as for ImageNet, instead of 0 to 255."
    )

    adapts: bool
    stored: Calibration
    """The distances that came with the model."""

    def setup(self) -> None:
        self._method = self.calibration.lower()
        is_file = self._method not in ("auto", "stored", "none")
        self._from_file, self._measured_with = read_calibration(Path(self.calibration)) if is_file else ({}, "")

    def load(self) -> None:
        if self._measured_with and Path(self._measured_with).stem.lower() != Path(self.model).stem.lower():
            raise RecipeError(
                f"{self.name}.calibration: {self.calibration} was measured with {self._measured_with}, "
                f"but the model is {self.model}. Run `trackweave calibrate` for this one."
            )
        adapt = self.adaptation > 0
        arguments = self.model, self.context.device, adapt, self.standardise_pixels, self.runtime
        self.embedder, self.stored = shared((Reid, *arguments), lambda: open_embedder(*arguments))
        self.adapts = adapt and self.embedder.adaptable
        if adapt and not self.adapts:
            message = f"{self.model} has no batch normalisation to adapt, so {self.name}.adaptation has no effect."
            warnings.warn(message, TrackweaveWarning, stacklevel=2)

    def cache_key(self) -> object:
        return model_key(self.model)

    def is_separable(self) -> bool:
        return not self.adapts

    def of_detections(self, frame: Frame, rows: np.ndarray) -> Descriptions:
        if not self.is_given(frame) and self.adapts:
            rows = self._adapting_rows(frame)  # whatever was asked for, since each crop changes the others' vectors
        return super().of_detections(frame, rows)

    def describe(self, frame: Frame, boxes: np.ndarray) -> Descriptions:
        assert frame.image is not None
        visible = _in_view(frame.image, boxes)
        # With nothing to show, one stand-in crop still tells how long the vectors are.
        shown = boxes[visible] if visible.any() else np.array([[0.0, 0.0, 1.0, 1.0]])
        share = self._share(len(shown))
        batches = np.array_split(shown, -(-len(shown) // LARGEST_BATCH))
        maps = np.concatenate([self.embedder.embed_maps(frame.image, batch, share) for batch in batches])
        grid = (1, 1) if maps.shape[1:3] == (1, 1) else (self.part_rows, self.part_columns)
        vectors = np.zeros((len(boxes), grid[0] * grid[1], maps.shape[3]), np.float32)
        vectors[visible] = pool(maps[: visible.sum()], *grid)
        return describe_cells(vectors, *grid, boxes, frame.image)

    def standardise(self, frame: Frame, distances: np.ndarray) -> np.ndarray:
        if self._method == "none":
            return distances
        calibration: Calibration = self._from_file or ({} if self.is_given(frame) else self.stored)
        if calibration:
            share = 0.0 if self.is_given(frame) else self._share(len(self._adapting_rows(frame)))
            return Distances.between(calibration, share).standardised(distances)
        estimate = self._estimate(frame) if self._method == "auto" else None
        return estimate.standardised(distances) if estimate else distances

    def _adapting_rows(self, frame: Frame) -> np.ndarray:
        return np.flatnonzero(frame.detections.scores >= self.adapt_score - SCORE_TOLERANCE)

    def _share(self, crops: int) -> float:
        """A few crops say more about themselves than about the scene, so they get less of a say."""
        if not self.adapts:
            return 0.0
        return self.adaptation * (
            1.0 if crops >= self.adapt_crops else max(crops - 1, 0) / max(self.adapt_crops - 1, 1)
        )

    def _estimate(self, frame: Frame) -> Distances | None:
        """An unknown embedder's distances, from those between separate objects in the first frames."""
        state = self.state
        if state.get("frames", 0) < FRAMES_SAMPLED and (self, "sampled") not in frame.memo:
            frame.memo[self, "sampled"] = True
            if len(strangers := self._distances_between_strangers(frame)):
                state["frames"] = state.get("frames", 0) + 1
                state["sum"] = state.get("sum", 0.0) + float(strangers.mean())
        if "frames" not in state:
            return None
        different = min(max(state["sum"] / state["frames"], STRANGERS_APART[0]), STRANGERS_APART[1])
        return Distances(SAME_TO_DIFFERENT * different, different)

    def _distances_between_strangers(self, frame: Frame) -> np.ndarray:
        seen = self.of_detections(frame, np.empty(0, np.int64))
        rows = np.flatnonzero(seen.valid.all(axis=1))
        rows = rows[np.argsort(-frame.detections.scores[rows], kind="stable")[:STRANGERS_SAMPLED]]
        boxes, vectors = (
            frame.detections.rows[rows],
            seen.vectors[rows].reshape(len(rows), np.prod(seen.vectors.shape[1:])),
        )
        separate = np.ones((len(rows), len(rows)), bool)
        separate[*overlapping(boxes, boxes).T] = False
        return 1 - (vectors @ vectors.T)[separate] / seen.valid.shape[1]


def _in_view(image: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Which boxes have any area inside the image."""
    return (np.minimum(boxes[:, 2:], image.shape[1::-1]) > np.maximum(boxes[:, :2], 0)).all(axis=1)
