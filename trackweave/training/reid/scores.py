"""How well a network finds held-out identities again."""

import numpy as np
import torch

from trackweave.plugins.appearance.reid.network import Network
from trackweave.training.reid.crops import Crops

BATCH = 128


def embed_all(network: Network, crops: Crops, device: torch.device) -> np.ndarray:
    batches = torch.from_numpy(crops.pixels).permute(0, 3, 1, 2).split(BATCH)
    return torch.cat([network(batch.to(device).float()) for batch in batches]).cpu().numpy()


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
