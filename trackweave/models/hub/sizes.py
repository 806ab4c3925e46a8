"""The size at which a transformers detector sees a frame."""

import math
from typing import Any, NamedTuple

import numpy as np

LEAST_TRAINED_SIDE = 480  # DETR's training scales the shorter side to between this and 800


class InputSize(NamedTuple):
    """The height and width of the scaled image, and of the input whose top left corner it fills."""

    scaled: tuple[int, int]
    padded: tuple[int, int]

    @property
    def is_padded(self) -> bool:
        return self.scaled != self.padded

    def options(self) -> dict[str, Any]:
        """What tells a processor so."""
        scaled, padded = ({"height": height, "width": width} for height, width in self)
        return {"size": scaled, "do_pad": self.is_padded} | ({"pad_size": padded} if self.is_padded else {})


def input_size(processor: Any, config: Any, frame: tuple[int, ...], size: int | None) -> InputSize:
    """The processor's own sizes, scaled so that the shortest is `size`, and rounded to what the model can take."""
    stated, step = _sides(processor.size), _side_multiple(config)
    ratio = (size or _unenlarged(stated, frame)) / min(stated.values())
    wanted = {key: round(side * ratio) for key, side in stated.items()}
    blank = np.zeros((3, *frame), np.uint8)
    scaled = processor(blank, size=wanted, do_pad=False, input_data_format="channels_first").pixel_values[0].shape[1:]
    if not (getattr(processor, "do_pad", False) and (padding := _sides(getattr(processor, "pad_size", None)))):
        height, width = (step * max(1, round(side / step)) for side in scaled)
        return InputSize((height, width), (height, width))
    least = np.maximum(scaled, [round(padding["height"] * ratio), round(padding["width"] * ratio)])
    height, width = (step * math.ceil(side / step) for side in least)
    return InputSize((scaled[0], scaled[1]), (height, width))


def _sides(sizes: Any) -> dict[str, int]:
    return {key: side for key, side in dict(sizes or {}).items() if side}


def _unenlarged(stated: dict[str, int], frame: tuple[int, ...]) -> int:
    """The model's shorter side, or less for a small frame where it may. Blown up, an object is found in parts."""
    own = min(stated.values())
    return min(own, max(min(frame), LEAST_TRAINED_SIDE)) if "shortest_edge" in stated else own


def _side_multiple(config: Any) -> int:
    """RT-DETR and D-FINE double their coarsest map to add it to the next. RF-DETR cuts its patches into windows."""
    trunk = getattr(config, "backbone_config", None)
    if windows := getattr(trunk, "num_windows", None):
        return int(np.max(trunk.patch_size)) * windows  # type: ignore[union-attr]
    return max(getattr(config, "feat_strides", None) or [1])
