"""Opening whatever a user names as a re-identification model."""

import hashlib
import re
import sys
import warnings
from abc import ABC, abstractmethod
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from trackweave.core.errors import InputError, TrackweaveWarning
from trackweave.io.folders import cache_folder, keep_newest
from trackweave.models import require_models
from trackweave.models.identity import find_weights
from trackweave.models.reid.calibration import STANDARD, Calibration, from_metadata
from trackweave.models.reid.grid import whole_vectors

RUNS_IN_8_BITS = "reid-any"
TIMM_PREFIX = "timm:"
FILE_SUFFIXES = (".safetensors", ".pth", ".pt", ".onnx")
EXPORT_VERSION = 1
KEPT_EXPORTS = 4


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
    model: str, device: str | None, adapt: bool, standardise_pixels: bool = True, runtime: str = "auto"
) -> tuple[Embedder, Calibration]:
    """Load a model, and give the distances that it is known to have."""
    if Path(model).suffix.lower() == ".onnx":
        return _open_onnx(Path(model).expanduser(), device, standardise_pixels)
    may_export = not adapt and device in (None, "auto", "cpu")
    if runtime.startswith("onnx"):
        if not may_export or model.lower().startswith(TIMM_PREFIX) or _is_hub_model(model):
            raise InputError(
                f"The runtime '{runtime}' takes trackweave's own weights, the CPU and no adaptation. Use 'torch'."
            )
        return _open_exported(model, int8=runtime == "onnx-int8")
    if (runtime, model) == ("auto", RUNS_IN_8_BITS) and may_export and all(map(find_spec, ("onnx", "onnxruntime"))):
        try:
            return _open_exported(model, int8=True)
        except (OSError, InputError) as error:  # not every cache folder can be written
            warnings.warn(f"{model} runs in torch: its export failed ({error})", TrackweaveWarning, stacklevel=2)
    return _open_in_torch(model, device, adapt)


def _open_onnx(path: Path, device: str | None, standardise_pixels: bool) -> tuple[Embedder, Calibration]:
    from trackweave.models.reid.onnx_embedder import OnnxEmbedder

    embedder = OnnxEmbedder(path, device, standardise_pixels)
    return embedder, from_metadata(embedder.metadata, path)


def _open_exported(model: str, int8: bool) -> tuple[Embedder, Calibration]:
    """The export is kept in the cache folder, so later runs do not even import torch."""
    digest = hashlib.sha256(find_weights(model).read_bytes()).hexdigest()[:32]
    path = cache_folder() / f"embedders-{EXPORT_VERSION}" / f"{digest}{'-int8' if int8 else ''}.onnx"
    with suppress(InputError):  # not there yet, or damaged
        return _open_onnx(path, "cpu", False)
    require_models("Re-identification from images")
    from trackweave.models.reid.export import export_network

    print("Exporting the re-identification network to ONNX. This is done once.", file=sys.stderr)
    export_network(model, path, int8)
    keep_newest(path.parent, "*.onnx", KEPT_EXPORTS)
    return _open_onnx(path, "cpu", False)


def _open_in_torch(model: str, device: str | None, adapt: bool) -> tuple[Embedder, Calibration]:
    require_models("Re-identification from images")
    from trackweave.models.devices import choose_device
    from trackweave.models.inference import fold_normalisations
    from trackweave.models.reid.network import GhostNetwork, Network, TimmNetwork, load_network
    from trackweave.models.reid.torch_embedder import TorchEmbedder

    chosen = choose_device(device or "auto")
    if model.lower().startswith(TIMM_PREFIX):
        return TorchEmbedder(TimmNetwork(model[len(TIMM_PREFIX) :].strip()), chosen), {}
    if _is_hub_model(model):
        from trackweave.models.reid.hub_network import HubNetwork

        return TorchEmbedder(HubNetwork(model), chosen), {}
    network: Network
    if Path(model).suffix.lower() in (".pth", ".pt"):  # the published limits were chosen for its distances as they are
        network, calibration = GhostNetwork(model), {"plain": STANDARD, "adapted": STANDARD}
    else:
        network, weights = load_network(model)
        calibration = from_metadata(weights.metadata, weights.path)
    if not adapt:
        fold_normalisations(network.eval())
    return TorchEmbedder(network, chosen), calibration


def _is_hub_model(model: str) -> bool:
    """Whether it is a name such as facebook/dinov2-small, or a folder that such a model was saved in."""
    path = Path(model).expanduser()
    is_name = re.fullmatch(r"\w[\w.-]*/[\w.-]+", model) and path.suffix.lower() not in FILE_SUFFIXES
    return (path / "config.json").is_file() or bool(is_name and not path.exists())
