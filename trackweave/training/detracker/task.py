"""DETracker as a task for the training loop."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from trackweave.models.centernet.network import CenterNet
from trackweave.models.centernet.targets import Targets, box_loss, draw_targets, focal_loss
from trackweave.models.centernet.weights import save_centernet
from trackweave.models.detracker.boxes import clipped
from trackweave.models.detracker.heads import KIND, Heads, save_heads
from trackweave.models.detracker.layers import STRIDES
from trackweave.models.weights import load_strictly, load_weights
from trackweave.training.detracker.composer import CURRENT, Clips, Composer
from trackweave.training.detracker.examples import Examples
from trackweave.training.detracker.footage import MovingCutouts, TrainingFootage
from trackweave.training.detracker.losses import LossOutcome, tracking_losses
from trackweave.training.detracker.reading import Material
from trackweave.training.loop import Scores, Task

DETECTOR_RATE = 0.02  # it is trained already, and the heads are not
TEST_BATCHES = 4


def detector_path(output: Path) -> Path:
    """Where a joint run writes the CenterNet that it trained beside the heads."""
    return output.with_name(f"{output.stem}-centernet{output.suffix}")


def first_heads(start: str, detector: CenterNet) -> Heads:
    """The heads that a run begins with: `untrained`, or any weights whose backbone had maps of the same widths."""
    heads = Heads(detector.backbone.channels)
    if start != "untrained":
        load_strictly(heads, load_weights(start, KIND).tensors, start)
    return heads


class DETrackerTask(Task):
    """Trains the heads on a CenterNet's backbone. If `joint`, that backbone and CenterNet's own heads learn too."""

    kind = KIND

    def __init__(
        self, heads: Heads, detector: CenterNet, material: Material, device: torch.device, batch_size: int, joint: bool
    ) -> None:
        self.heads, self.detector, self.device = heads, detector.to(device), device
        self.batch_size, self.joint = batch_size, joint
        self.model = nn.ModuleDict({"heads": heads} | ({"detector": detector} if joint else {}))
        cutouts = MovingCutouts.of(material.cutouts, device)
        self.composer, self.test_composer = (
            Composer(TrainingFootage.of(runs, device), cutouts) for runs in (material.runs, material.held_out)
        )

    def batches(self, seed: int) -> Iterator[Clips]:
        while True:
            yield self.composer(self.batch_size)

    def losses(self, batch: Clips) -> dict[str, Tensor]:
        return self._outcome(batch).losses

    def evaluate(self) -> Scores:
        totals: Scores = defaultdict(float)
        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            torch.manual_seed(0)  # the same clips every time
            for _ in range(TEST_BATCHES):
                for name, score in self._outcome(self.test_composer(self.batch_size)).scores.items():
                    totals[name] += score.item() / TEST_BATCHES
        return dict(totals)

    def save(self, path: Path, record: dict[str, Any]) -> None:
        if self.joint:
            save_centernet(detector_path(path), self.detector, record)
        save_heads(path, self.heads, self.detector.backbone, record)

    def rate_factor(self, parameter_name: str) -> float:
        return DETECTOR_RATE if parameter_name.startswith("detector.") else 1.0

    def _outcome(self, clips: Clips) -> LossOutcome:
        self.detector.eval()  # a batch of a few blurred scenes would spoil its normalisation statistics
        with torch.set_grad_enabled(self.joint and torch.is_grad_enabled()):
            maps = self.detector.backbone(clips.images.flatten(0, 1))
        with torch.autocast(self.device.type, enabled=False):  # positions need more digits than half precision has
            outcome = tracking_losses(self.heads, maps[: len(STRIDES)], Examples(clips))
        if self.joint:
            outcome.losses["detection"] = self._detection_loss([level[CURRENT::3] for level in maps], clips)
        return outcome

    def _detection_loss(self, maps: list[Tensor], clips: Clips) -> Tensor:
        height, width = clips.images.shape[-2:]
        labels = clipped(clips.boxes[:, CURRENT], width, height), clips.classes, clips.present[:, CURRENT]
        drawn = [
            draw_targets(boxes[present], classes[present], len(self.detector.class_names), (height, width))
            for boxes, classes, present in zip(*(part.cpu().numpy() for part in labels), strict=True)
        ]
        targets = Targets(*(torch.stack(parts).to(self.device) for parts in zip(*drawn, strict=True)))
        found = self.detector.read(maps)
        return focal_loss(found.logits, targets.heat) + box_loss(found, targets)
