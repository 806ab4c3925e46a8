"""The re-identification task: identity classification and a triplet loss, over batches of a few crops an identity."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from trackweave.models.reid.calibration import as_metadata
from trackweave.models.reid.network import KIND, SmallNetwork
from trackweave.models.weights import save_weights
from trackweave.training.loop import Scores, Task
from trackweave.training.reid.augmentation import augment
from trackweave.training.reid.crops import Crops
from trackweave.training.reid.scores import embed_all, measure_distances, retrieval_scores

CROPS_PER_IDENTITY = 4
ONE_CAMERA_SHARE = 0.5  # of batches: a tracker tells people apart within one scene, and adapts to its statistics
COSINE_SCALE, COSINE_MARGIN = 20.0, 0.15


class ReidTask(Task):
    kind = KIND

    def __init__(
        self, network: SmallNetwork, training: Crops, held_out: Crops, batch_size: int, device: torch.device
    ) -> None:
        self.network, self.held_out, self.device = network, held_out, device
        self.identities_per_batch = max(2, batch_size // CROPS_PER_IDENTITY)
        identities = np.unique(training.identities, return_inverse=True)[1]
        self.pixels = torch.from_numpy(training.pixels).to(device)
        self.identities = torch.from_numpy(identities).to(device)
        self.everyone = _Pool(np.arange(len(identities)), identities)
        self.cameras = [
            _Pool(np.flatnonzero(training.cameras == camera), identities) for camera in np.unique(training.cameras)
        ]
        self.centres = nn.Linear(network.project.out_features, len(self.everyone), bias=False)
        self.model = nn.ModuleDict({"network": network, "centres": self.centres})
        self.model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        for layer in network.modules():
            if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
                layer.momentum = 0.02  # the stored statistics must average over the cameras

    def batches(self, seed: int) -> Iterator[torch.Tensor]:
        random = np.random.default_rng(seed)
        sizes = np.array([len(camera) for camera in self.cameras])
        while True:
            pool = self.everyone
            if random.random() < ONE_CAMERA_SHARE:
                pool = self.cameras[random.choice(len(sizes), p=sizes / sizes.sum())]
            yield torch.from_numpy(pool.draw(self.identities_per_batch, random)).to(self.device, non_blocking=True)

    def losses(self, batch: torch.Tensor) -> dict[str, torch.Tensor]:
        identities = self.identities[batch]
        with torch.autocast(self.device.type, enabled=False):
            crops = augment(self.pixels[batch].permute(0, 3, 1, 2).float())
        vectors = self.network(crops.contiguous(memory_format=torch.channels_last))
        with torch.autocast(self.device.type, enabled=False):
            return {"identity": self._identity_loss(vectors, identities), "triplet": _triplet_loss(vectors, identities)}

    def evaluate(self) -> Scores:
        return retrieval_scores(embed_all(self.network, self.held_out, self.device), self.held_out)

    def save(self, path: Path, record: dict[str, Any]) -> None:
        distances = as_metadata(measure_distances(self.network, self.held_out, self.device))
        metadata = {"architecture": self.network.architecture, "training": record, **distances}
        save_weights(path, KIND, self.network.state_dict(), metadata)

    def _identity_loss(self, vectors: torch.Tensor, identities: torch.Tensor) -> torch.Tensor:
        """Cross-entropy over cosines to one learnt centre for each identity, with a margin (CosFace)."""
        cosines = vectors @ functional.normalize(self.centres.weight).T
        margins = torch.zeros_like(cosines).scatter_(1, identities[:, None], COSINE_MARGIN)
        return functional.cross_entropy(COSINE_SCALE * (cosines - margins), identities, label_smoothing=0.1)


def _triplet_loss(vectors: torch.Tensor, identities: torch.Tensor) -> torch.Tensor:
    """Each crop's least alike match should be nearer than its most alike stranger (batch-hard, soft margin)."""
    cosines, same = vectors @ vectors.T, identities[:, None] == identities
    gap = cosines.masked_fill(same, -1).amax(1) - cosines.masked_fill(~same, 1).amin(1)
    return functional.softplus(5 * gap).mean()


class _Pool:
    """Some of the crops, grouped by identity."""

    def __init__(self, indices: np.ndarray, identities: np.ndarray) -> None:
        self.indices = indices[np.argsort(identities[indices], kind="stable")]
        _, self.starts, self.counts = np.unique(identities[self.indices], return_index=True, return_counts=True)

    def __len__(self) -> int:
        return len(self.starts)

    def draw(self, identities: int, random: np.random.Generator) -> np.ndarray:
        chosen = np.resize(random.permutation(len(self)), identities)[:, None]
        offsets = random.integers(self.counts[chosen], size=(identities, CROPS_PER_IDENTITY))
        return self.indices[self.starts[chosen] + offsets].ravel()
