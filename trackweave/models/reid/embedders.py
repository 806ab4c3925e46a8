"""Opening whatever a user names as a re-identification model."""

from abc import ABC, abstractmethod
from pathlib import Path

import numpy as np

from trackweave.models import require_models
from trackweave.models.reid.calibration import STANDARD, Calibration, from_metadata
from trackweave.models.reid.grid import whole_vectors

TIMM_PREFIX = "timm:"


class Embedder(ABC):
    adaptable = False

    @abstractmethod
    def embed_maps(self, image: np.ndarray, boxes: np.ndarray, adaptation: float = 0.0) -> np.ndarray:
        """(N, height, width, D) for one box or more: a vector for each place in it. Some models have only one place.

        `adaptation` is the share that these crops have in the normalisation.
        """

    def embed(self, image: np.ndarray, boxes: np.ndarray, adaptation: float = 0.0) -> np.ndarray:
        """(N, D): a unit vector for each whole box."""
        return whole_vectors(self.embed_maps(image, boxes, adaptation))


def open_embedder(
    model: str, device: str | None, adapt: bool, standardise_pixels: bool = True
) -> tuple[Embedder, Calibration]:
    """Load a model, and give the distances that it is known to have."""
    suffix = Path(model).suffix.lower()
    if suffix == ".onnx":
        from trackweave.models.reid.onnx_embedder import OnnxEmbedder

        exported = OnnxEmbedder(Path(model).expanduser(), device, standardise_pixels)
        return exported, from_metadata(exported.metadata, model)

    require_models("Re-identification from images")
    from trackweave.models.devices import choose_device
    from trackweave.models.inference import fold_normalisations
    from trackweave.models.reid.network import GhostNetwork, Network, TimmNetwork, load_network
    from trackweave.models.reid.torch_embedder import TorchEmbedder

    chosen = choose_device(device or "auto")
    if model.lower().startswith(TIMM_PREFIX):
        return TorchEmbedder(TimmNetwork(model[len(TIMM_PREFIX) :].strip()), chosen), {}
    network: Network
    if suffix in (".pth", ".pt"):  # the published limits were chosen for it, so its distances stay as they are
        network, calibration = GhostNetwork(model), {"plain": STANDARD, "adapted": STANDARD}
    else:
        network, weights = load_network(model)
        calibration = from_metadata(weights.metadata, weights.path)
    if not adapt:
        fold_normalisations(network.eval())
    return TorchEmbedder(network, chosen), calibration
