"""Joins DETracker's heads to a tracker's backbone stage."""

from typing import Any

from trackweave.core.errors import RecipeError
from trackweave.models.detracker.heads import Heads, load_heads
from trackweave.models.sharing import shared


def heads_on(backbone: Any, weights: str) -> Heads:
    """Load heads onto the device of a loaded backbone stage, which must be the one that they were trained on."""
    heads = shared((Heads, weights), lambda: load_heads(weights))
    if heads.backbone_fingerprint != backbone.fingerprint:
        raise RecipeError(
            f"The DETracker weights '{weights}' were trained on another backbone than '{backbone.weights}'. "
            f"Set {backbone.name}.weights to the CenterNet that they were trained with."
        )
    return heads.requires_grad_(False).to(backbone.network.mean.device)
