"""A general vision transformer from the Hugging Face hub, such as DINOv2, as an embedder."""

import torch
import transformers

from trackweave.core.errors import InputError
from trackweave.models.hub.model import load_pretrained
from trackweave.models.reid.network import Network

PATCHES = 8  # along each side of a crop


class HubNetwork(Network):
    """The last layer's patch tokens. Their mean tells objects apart better than the class token does."""

    def __init__(self, name: str) -> None:
        model, processor, absent = load_pretrained(transformers.AutoModel, name, "model")
        if missing := [key for key in absent if not key.startswith("pooler.")]:
            raise InputError(f"'{name}' is not a trained model: it has no weights for {missing[0]}.")
        try:
            super().__init__([PATCHES * model.config.patch_size] * 2, processor.image_mean, processor.image_std)
            self.model = model.eval()
            with torch.no_grad():
                self.maps(torch.zeros(1, 3, *self.size))
        except (AttributeError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(
                f"'{name}' is not a vision transformer that takes crops of any size, as DINOv2 does. "
                "Convolutional networks run as timm:NAME."
            ) from error

    def maps(self, crops: torch.Tensor) -> torch.Tensor:
        tokens = self.model(pixel_values=self.standardise(crops), interpolate_pos_encoding=True).last_hidden_state
        return tokens[:, -(PATCHES**2) :].unflatten(1, (PATCHES, PATCHES)).float()
