"""What every stage with a network shares: weights files, devices and a small backbone.

This module imports no torch. Call `require_models` before importing the ones beside it.
"""

from importlib import import_module

from trackweave.core.errors import MissingExtraError


def require_models(feature: str) -> None:
    """Raise `MissingExtraError`, naming `feature`, unless the packages that run networks are installed."""
    try:
        for package in ("torch", "safetensors", "timm"):
            import_module(package)
    except ImportError as error:
        raise MissingExtraError(feature, "models") from error
