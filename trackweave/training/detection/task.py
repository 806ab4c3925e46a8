"""CenterNet as a task for the training loop."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader

from trackweave.core.errors import InputError
from trackweave.models.backbone import SHORT_RESNET, PyramidNetwork
from trackweave.models.centernet.network import CenterNet
from trackweave.models.centernet.targets import Targets, box_loss, focal_loss
from trackweave.models.centernet.weights import KIND, load_centernet, save_centernet
from trackweave.training.detection.augmentation import Scenes
from trackweave.training.detection.cutouts import Cutouts
from trackweave.training.detection.lessons import Lessons
from trackweave.training.detection.precision import average_precision, best_threshold
from trackweave.training.loop import Scores, Task

CONFIDENT = 0.6  # the score from which most recipes trust a detection

# Where each stage of a trunk ends, by timm's names for ResNets and for DLA.
STAGE_ENDS = [("layer1", "level2"), ("layer2", "level3"), ("layer3", "level4"), ("layer4", "level5")]


@dataclass
class CenterNetTask(Task):
    model: CenterNet
    lessons: Lessons
    device: torch.device
    cutouts: Sequence[Cutouts] = ()
    batch_size: int = 8
    workers: int = 0
    frozen_stages: int = 2
    backbone_rate: float = 0.3
    pretrained: bool = True

    kind = KIND

    def __post_init__(self) -> None:
        self._threshold: float | None = None
        self.model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        if self.pretrained and self.frozen_stages:
            for name, part in self.model.backbone.trunk.named_children():
                part.requires_grad_(False)
                if name in STAGE_ENDS[self.frozen_stages - 1]:
                    break

    def batches(self, seed: int) -> Iterator[tuple[torch.Tensor, Targets]]:
        lessons = self.lessons
        scenes = Scenes(lessons.sets, self.cutouts, len(lessons.class_names), self.model.backbone.size, seed)
        return iter(
            DataLoader(scenes, self.batch_size, num_workers=self.workers, pin_memory=self.device.type == "cuda")
        )

    def losses(self, batch: tuple[torch.Tensor, Targets]) -> dict[str, torch.Tensor]:
        images, *wanted = (part.to(self.device, non_blocking=True) for part in (batch[0], *batch[1]))
        # Small batches of a few scenes would spoil a pretrained trunk's normalisation statistics.
        self.model.backbone.train(not self.pretrained)
        maps, targets = self.model(images), Targets(*wanted)
        return {"heatmap": focal_loss(maps.logits, targets.heat), "box": box_loss(maps, targets)}

    def evaluate(self) -> Scores:
        found, truths = [], []
        for example in self.lessons.held_out:
            image, truth = example.read(self.model.backbone.size)
            found += self.model.detect([image])
            truths.append(truth)
        self._threshold = best_threshold(found, truths)
        return average_precision(found, truths)

    def save(self, path: Path, record: dict[str, Any]) -> None:
        """Heatmap scores run low, the more so the shorter the run. Shift them to where trackers expect them."""
        if self._threshold is not None:
            shift = torch.tensor([CONFIDENT, self._threshold]).logit(eps=0.02)
            self.model.state_dict()["hm.2.bias"].add_(shift[0] - shift[1])
        counts = {"images": sum(map(len, self.lessons.sets)), "held_out_images": len(self.lessons.held_out)}
        save_centernet(path, self.model, record | counts)

    def rate_factor(self, parameter_name: str) -> float:
        return self.backbone_rate if self.pretrained and parameter_name.startswith("backbone.") else 1.0


def first_network(start: str, architecture: str | None, size: int | None) -> CenterNet:
    """Build the network that a run begins with: from `imagenet`, `random`, or any CenterNet weights."""
    if start in ("imagenet", "random"):
        network = CenterNet(PyramidNetwork(architecture or SHORT_RESNET, pretrained=start == "imagenet"), [""])
    else:
        network = load_centernet(start)
        if architecture not in (None, network.backbone.architecture):
            raise InputError(
                f"'{start}' has a {network.backbone.architecture} backbone. For {architecture}, add --start imagenet."
            )
    network.backbone.size, network.backbone.fit = size or network.backbone.size, "area"  # as augmentation assumes
    return network
