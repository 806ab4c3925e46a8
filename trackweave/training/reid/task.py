"""The re-identification task, over batches of a few crops an identity."""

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
from trackweave.training.reid.augmentation import Augmented, Augmenter
from trackweave.training.reid.crops import Crops
from trackweave.training.reid.scores import embed_all, measure_distances, retrieval_scores

CROPS_PER_IDENTITY = 4
ONE_CAMERA_SHARE = 0.5  # of batches: a tracker tells people apart within one scene, and adapts to its statistics
OTHERS_SHARE = 0.25  # of a batch, for the data after the first folder
COSINE_SCALE, COSINE_MARGIN = 20.0, 0.15
TEMPERATURE = 0.04
OWNED = 0.6  # a place that one object fills this much must say who it is
TEACHER_WEIGHT = 4.0


class ReidTask(Task):
    kind = KIND

    def __init__(
        self,
        network: SmallNetwork,
        training: Crops,
        held_out: Crops,
        batch_size: int,
        device: torch.device,
        taught: np.ndarray | None = None,
        identity_weight: float = 1.0,
    ) -> None:
        """`taught` holds a teacher's vector for each training crop."""
        self.network, self.held_out, self.device, self.identity_weight = network, held_out, device, identity_weight
        self.identities_per_batch = max(2, batch_size // CROPS_PER_IDENTITY)
        identities = np.unique(training.identities, return_inverse=True)[1]
        self.augmenter = Augmenter(training.pixels, identities, network.size, device)
        self.identities = torch.from_numpy(identities).to(device)
        first = training.sources == 0
        self.first, self.others = (_Pool(np.flatnonzero(chosen), identities) for chosen in (first, ~first))
        self.cameras = [
            _Pool(np.flatnonzero(training.cameras == camera), identities)
            for camera in np.unique(training.cameras[first])
        ]
        self.centres = nn.Linear(network.project.out_features, identities.max() + 1, bias=False)
        self.model = nn.ModuleDict({"network": network, "centres": self.centres})
        self.taught = None
        if taught is not None:  # what all of a teacher's vectors share tells no object from another
            self.taught = functional.normalize(torch.from_numpy(taught - taught.mean(axis=0))).to(device)
            self.model["pupil"] = self.pupil = nn.Linear(network.project.out_features, taught.shape[1], bias=False)
        self._fit_heads(training, identities)
        self.model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        for layer in network.modules():
            if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
                layer.momentum = 0.02  # the stored statistics must average over the cameras
        self.in_bfloat16 = device.type == "cuda" or (device.type == "cpu" and torch.cpu._is_avx512_bf16_supported())

    def rate_factor(self, parameter_name: str) -> float:
        """A checkpoint lists the parameters by rate, so a run with neither colour nor a teacher keeps to one."""
        is_head = parameter_name.startswith(("network.segment", "centres", "pupil"))
        return 4.0 if is_head and (self.network.colour or self.taught is not None) else 1.0

    def batches(self, seed: int) -> Iterator[torch.Tensor]:
        random = np.random.default_rng(seed)
        sizes = np.array([len(camera) for camera in self.cameras])
        others = min(round(OTHERS_SHARE * self.identities_per_batch), len(self.others))
        while True:
            pool = self.first
            if random.random() < ONE_CAMERA_SHARE:
                pool = self.cameras[random.choice(len(sizes), p=sizes / sizes.sum())]
            drawn = [pool.draw(self.identities_per_batch - others, random), self.others.draw(others, random)]
            yield torch.from_numpy(np.concatenate(drawn)).to(self.device, non_blocking=True)

    def losses(self, batch: torch.Tensor) -> dict[str, torch.Tensor]:
        identities = self.identities[batch]
        with torch.autocast(self.device.type, enabled=False):
            seen = self.augmenter(batch)
            with torch.autocast(self.device.type, torch.bfloat16, enabled=self.in_bfloat16):
                branches = self.network.branches(seen.crops.contiguous(memory_format=torch.channels_last))
            whole = self.network.join(seen.crops, branches).mean((1, 2))
            learned = functional.normalize(whole[:, : self.centres.in_features])
            terms = {}
            if self.identity_weight:
                terms["identity"] = self._identity_losses(learned, identities).mean()
                terms["parts"] = self._parts_loss(branches.learned, seen, identities)
                terms["contrast"] = _contrastive_loss(functional.normalize(whole), identities)
                terms = {name: self.identity_weight * term for name, term in terms.items()}
            if branches.foreground is not None:
                terms["foreground"] = _foreground_loss(branches.foreground, seen)
            if self.taught is not None:
                cosines = functional.cosine_similarity(self.pupil(learned), self.taught[batch])
                terms["teacher"] = TEACHER_WEIGHT * (1 - cosines).mean()
            return terms

    def evaluate(self) -> Scores:
        return retrieval_scores(embed_all(self.network, self.held_out, self.device), self.held_out)

    def save(self, path: Path, record: dict[str, Any]) -> None:
        distances = as_metadata(measure_distances(self.network, self.held_out, self.device))
        metadata = {"architecture": self.network.architecture, "training": record, **distances}
        save_weights(path, KIND, self.network.state_dict(), metadata)

    @torch.no_grad()
    def _fit_heads(self, training: Crops, identities: np.ndarray) -> None:
        """Fit them to a few crops of each identity, so that the first steps do not undo what the network knows."""
        pool = _Pool(np.arange(len(identities)), identities)
        rows = pool.draw(len(pool), np.random.default_rng(0))
        vectors = embed_all(self.network.to(self.device).eval(), training[rows], self.device)
        learned = functional.normalize(torch.from_numpy(vectors[:, : self.centres.in_features]))
        sums = torch.zeros_like(self.centres.weight).index_add(0, torch.from_numpy(identities[rows]), learned)
        self.centres.weight.copy_(functional.normalize(sums))
        if self.taught is not None:
            ridge = learned.T @ learned + torch.eye(learned.shape[1])
            self.pupil.weight.copy_(torch.linalg.solve(ridge, learned.T @ self.taught[rows].cpu()).T)

    def _identity_losses(self, vectors: torch.Tensor, identities: torch.Tensor) -> torch.Tensor:
        """Cross-entropy over cosines to one learnt centre for each identity, with a margin (CosFace)."""
        cosines = vectors @ functional.normalize(self.centres.weight).T
        margins = torch.zeros_like(cosines).scatter_(1, identities[:, None], COSINE_MARGIN)
        logits = COSINE_SCALE * (cosines - margins)
        return functional.cross_entropy(logits, identities, label_smoothing=0.1, reduction="none")

    def _parts_loss(self, maps: torch.Tensor, seen: Augmented, identities: torch.Tensor) -> torch.Tensor:
        """Each place names whoever is visible in it: the object, or the one in front."""
        cells = maps.shape[1], maps.shape[2]
        covered = functional.adaptive_avg_pool2d(seen.in_front, cells).flatten()
        hidden = functional.adaptive_avg_pool2d(seen.hidden, cells).flatten()
        own, other = (
            ids.repeat_interleave(len(hidden) // len(maps)) for ids in (identities, self.identities[seen.occluders])
        )
        counts = (covered > OWNED) | (hidden < 1 - OWNED)
        losses = self._identity_losses(
            functional.normalize(maps.flatten(0, 2)), torch.where(covered > OWNED, other, own)
        )
        return (losses * counts).mean()


def _contrastive_loss(vectors: torch.Tensor, identities: torch.Tensor) -> torch.Tensor:
    """Each of a crop's matches should be nearer than all the strangers of the batch."""
    logits, same = vectors @ vectors.T / TEMPERATURE, identities[:, None] == identities
    strangers = logits.masked_fill(same, -1e4).logsumexp(1, keepdim=True)
    matches = same & ~torch.eye(len(same), dtype=torch.bool, device=same.device)
    return (functional.softplus(strangers - logits) * matches).sum() / matches.sum()


def _foreground_loss(logits: torch.Tensor, seen: Augmented) -> torch.Tensor:
    """Only where the answer is known. Elsewhere, the network takes what helps it to tell objects apart."""
    inside, outside = (functional.avg_pool2d(mask, 2)[:, 0] for mask in (seen.inside, seen.outside))
    return 2 * (inside * functional.softplus(-logits) + outside * functional.softplus(logits)).mean()


class _Pool:
    """Some of the crops, grouped by identity."""

    def __init__(self, indices: np.ndarray, identities: np.ndarray) -> None:
        self.indices = indices[np.argsort(identities[indices], kind="stable")]
        _, self.starts, self.counts = np.unique(identities[self.indices], return_index=True, return_counts=True)

    def __len__(self) -> int:
        return len(self.starts)

    def draw(self, identities: int, random: np.random.Generator) -> np.ndarray:
        """An identity that was filmed has more to teach than one photo, so it comes up more often."""
        chosen = np.resize(np.argsort(random.exponential(np.minimum(self.counts, 8) ** -1.0)), identities)[:, None]
        offsets = random.integers(self.counts[chosen], size=(identities, CROPS_PER_IDENTITY))
        return self.indices[self.starts[chosen] + offsets].ravel()
