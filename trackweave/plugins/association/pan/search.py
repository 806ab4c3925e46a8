"""Looks for tracks by their patches, all in one batch."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from trackweave.core.data.descriptions import Descriptions
from trackweave.core.data.frame import Frame
from trackweave.models.cuda_graphs import Replayed
from trackweave.models.detracker.boxes import PATCH_STRIDE, clipped, enlarged, moved, patches
from trackweave.models.detracker.matching import PatchQueries, cosine_logits, locate
from trackweave.plugins.appearance.patches import Patches


class Findings(NamedTuple):
    boxes: np.ndarray
    confidences: np.ndarray
    """The refinement's confidence times the mean association score of the matched patches."""
    matched: np.ndarray
    """(N, S): which of each track's patches were found."""


class Search:
    def __init__(self, appearance: Patches, matcher: str, span: float, threshold: float) -> None:
        self.appearance, self.matcher, self.span, self.threshold = appearance, matcher, span, threshold
        self._replayed = Replayed(self._run)

    def __call__(self, frame: Frame, known: Descriptions, expected: np.ndarray) -> Findings:
        """Search round each of the `expected` boxes for the object that `known` describes."""
        field, count = self.appearance.field(frame), len(known)
        # A CPU pays for every slot, so it skips the empty ones. A GPU pays for every new shape, so it gets few.
        rows = np.arange(max(8, 1 << (count - 1).bit_length()) if field.is_cuda else count) % count
        slots = known.valid.any(axis=0) | field.is_cuda
        queries = PatchQueries.of(known[rows][:, slots], field.device)
        answers = self._replayed(field, self.appearance.on_field(frame, expected[rows]), *queries)
        boxes, confidences, found = (part[:count].cpu().numpy() for part in answers)
        matched = np.zeros_like(known.valid)
        matched[:, slots] = found
        return Findings(self.appearance.off_field(frame, boxes), confidences, matched)

    def _run(self, field: Tensor, proposals: Tensor, *known: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        heads, queries = self.appearance.heads, PatchQueries(*known)
        scores, matched = torch.ones_like(proposals[0, :, 0]), queries.valid
        if self.matcher != "none":
            candidates = patches(field, enlarged(proposals, self.span), round(self.span * self.appearance.cells))
            if self.matcher == "cosine":
                logits = cosine_logits(queries, candidates)
            else:
                logits = heads.matcher(queries, candidates, self.span)
            shift, scale, matched, scores = locate(logits, queries, self.span, self.threshold)
            proposals = moved(proposals, shift, scale)
        size = field.shape[3] * PATCH_STRIDE, field.shape[2] * PATCH_STRIDE
        refined = heads.refiner(field, clipped(proposals, *size), queries)[-1]
        return refined.boxes[0], refined.logit[0].sigmoid() * scores, matched
