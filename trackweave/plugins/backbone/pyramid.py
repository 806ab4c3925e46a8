"""The `backbone` stage: one feature pyramid a frame, for every stage that reads one."""

from typing import TYPE_CHECKING

from trackweave.core.data.frame import Frame
from trackweave.core.runtime.kinds import Backbone
from trackweave.core.runtime.parameters import param
from trackweave.models import require_models
from trackweave.models.sharing import shared

if TYPE_CHECKING:
    from trackweave.models.backbone import Pyramid, PyramidNetwork


class PyramidBackbone(Backbone):
    """Feature maps at strides 4, 8, 16 and 32, from a CenterNet's trunk or an ImageNet one."""

    extra = "models"

    weights: str = param("person", "CenterNet weights whose trunk is used, or `imagenet` (downloaded).", path=True)
    architecture: str = param("resnet18-short", "With `imagenet`: resnet18-short, dla34 or one of timm's ResNets.")
    size: int | None = param(None, "Scale images to about size² pixels; by default as in training.", ge=32, le=4096)

    def load(self) -> None:
        require_models("The backbone stage")
        key = PyramidBackbone, self.weights, self.architecture, self.size
        self.network, self.signature = shared(key, self._open)
        self.fingerprint, self.channels = self.signature[0], self.network.channels

    def _open(self) -> tuple["PyramidNetwork", tuple[str, int, str, str]]:
        from trackweave.models.backbone import PyramidNetwork
        from trackweave.models.centernet.weights import load_centernet
        from trackweave.models.inference import for_inference

        imagenet = self.weights == "imagenet"
        network = (
            PyramidNetwork(self.architecture, pretrained=True) if imagenet else load_centernet(self.weights).backbone
        )
        network.size = self.size or network.size
        signature = network.signature()
        return for_inference(network, self.context.device), signature

    def extract(self, frame: Frame) -> "Pyramid":
        assert frame.image is not None
        return self.network.pyramid(frame.image)
