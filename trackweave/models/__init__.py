"""What every stage with a network shares: weights files, devices and a small backbone.

This module imports no torch. Call `require_models` before importing the ones beside it.
"""

from importlib import import_module

from trackweave.core.errors import MissingExtraError

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)


def require_models(feature: str) -> None:
    """Raise `MissingExtraError`, naming `feature`, unless the packages that run networks are installed."""
    try:
        for package in ("torch", "safetensors", "timm"):
            import_module(package)
    except ImportError as error:
        raise MissingExtraError(feature, "models") from error
