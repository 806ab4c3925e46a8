"""How well a network finds held-out identities again."""

import copy

import numpy as np
import torch
from torch.nn import functional

from trackweave.models.reid.calibration import MODES, Calibration, DistanceSamples
from trackweave.models.reid.grid import whole_vectors
from trackweave.models.reid.network import Network
from trackweave.models.reid.torch_embedder import TorchEmbedder
from trackweave.training.reid.crops import Crops

BATCH = 128
FRAME_CROWD = 12  # identities in a made-up frame
FRAME_PAIRS = 40


def embed_all(network: Network, crops: Crops, device: torch.device) -> np.ndarray:
    batches = np.array_split(crops.pixels, -(-len(crops.pixels) // BATCH))
    return torch.cat([network(_as_input(batch, network).to(device)) for batch in batches]).cpu().numpy()


def _as_input(pixels: np.ndarray, network: Network) -> torch.Tensor:
    return functional.adaptive_avg_pool2d(torch.from_numpy(pixels[..., :3]).permute(0, 3, 1, 2).float(), network.size)


def retrieval_scores(vectors: np.ndarray, crops: Crops) -> dict[str, float]:
    """Rank-1 and mAP in per cent. Each crop queries all others, less those of its own identity in its own view."""
    first_is_right, precisions = [], []
    for vector, identity, view in zip(vectors, crops.identities, crops.views, strict=True):
        same = crops.identities == identity
        counted = ~(same & (crops.views == view))
        ranks = np.flatnonzero(same[counted][np.argsort(-(vectors @ vector)[counted])]) + 1
        first_is_right.append(ranks[0] == 1)
        precisions.append(np.mean(np.arange(1, len(ranks) + 1) / ranks))
    return {"rank-1": 100 * float(np.mean(first_is_right)), "mAP": 100 * float(np.mean(precisions))}


def measure_distances(network: Network, crops: Crops, device: torch.device) -> Calibration:
    """The distances that a tracker would meet, from made-up pairs of frames that show one crowd to one camera."""
    embedder, samples = TorchEmbedder(copy.deepcopy(network), device), DistanceSamples()
    random = np.random.default_rng(0)
    for camera in random.choice(crops.cameras, FRAME_PAIRS):
        shuffled = random.permutation(np.flatnonzero(crops.cameras == camera))
        groups = (
            shuffled[crops.identities[shuffled] == one] for one in random.permutation(np.unique(crops.identities))
        )
        crowd = np.array([rows[:2] for rows in groups if len(rows) > 1][:FRAME_CROWD])
        if len(crowd) > 1:
            frames = [_as_input(pixels, network) for pixels in crops.pixels[crowd.T]]
            for mode, share in MODES.items():
                before, after = (whole_vectors(*embedder.crop_maps(frame, share)) for frame in frames)
                samples.add(mode, before, after)
    return samples.calibration()
