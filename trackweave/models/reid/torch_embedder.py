"""Running a re-identification network with torch."""

import numpy as np
import torch
from torchvision.ops import roi_align

from trackweave.models.devices import inference_dtype
from trackweave.models.reid.adaptation import make_adaptable
from trackweave.models.reid.crops import SAMPLES, cut_crops
from trackweave.models.reid.embedders import Embedder
from trackweave.models.reid.network import Network
from trackweave.models.sharing import in_batch


class TorchEmbedder(Embedder):
    """Embeds boxes on a device. It takes `network` over, and changes it."""

    def __init__(self, network: Network, device: torch.device) -> None:
        self.device, self.dtype = device, inference_dtype(device)
        self.network = network.eval().to(device, self.dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.norms = make_adaptable(self.network)
        self.adaptable = bool(self.norms)

    def embed_maps(self, image: np.ndarray, boxes: np.ndarray, adaptation: float = 0.0) -> np.ndarray:
        """`adaptation` is the share that these crops have in the normalisation."""
        crops = self._crops(image, boxes)
        if adaptation:  # the statistics are those of one scene, so its crops are a batch of their own
            return self.crop_maps(crops, adaptation)[0]
        return in_batch(self.crop_maps, crops)[0]

    @torch.inference_mode()
    def crop_maps(self, crops: torch.Tensor, adaptation: float = 0.0) -> list[np.ndarray]:
        for norm in self.norms:
            norm.share = adaptation
        maps = self.network.maps(crops.to(self.device, self.dtype, memory_format=torch.channels_last))
        return [maps.cpu().numpy()]

    def _crops(self, image: np.ndarray, boxes: np.ndarray) -> torch.Tensor:
        if self.device.type != "cuda":
            return torch.from_numpy(cut_crops(image, boxes, self.network.size)).permute(0, 3, 1, 2)
        # Single precision: half cannot address a pixel beyond 2048.
        pixels = torch.tensor(np.ascontiguousarray(image), device=self.device).permute(2, 0, 1).flip(0)[None].float()
        corners = torch.tensor(np.ascontiguousarray(boxes), dtype=torch.float32, device=self.device)
        return roi_align(pixels, [corners], self.network.size, sampling_ratio=SAMPLES, aligned=True)
