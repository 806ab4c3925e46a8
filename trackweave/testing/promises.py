"""The promises behind a `cache_key` that can be checked without tracking."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.recipe.graph import StageSpec
from trackweave.core.runtime.kinds import Appearance
from trackweave.running.cache.keys import declared_key, file_digest

_ROUNDING = 1e-2  # of a network, between batches of different sizes


def faults_of_key(stage: Any, spec: StageSpec) -> Iterator[str]:
    """What is wrong with the key of a stage that has not been loaded."""
    try:
        key = json.dumps(declared_key(stage))
    except Exception as error:
        yield f"cache_key() must return plain data, before load() is called: {type(error).__name__}: {error}"
        return
    for name, value in spec.parameters.items() if key != "null" else ():
        if isinstance(value, str) and os.path.isfile(value) and file_digest(Path(value)) not in key:  # noqa: PTH113
            yield f"cache_key() must hold Path(self.{name}), or old results are served after that file changes"


def is_truly_separable(stage: Appearance, image: np.ndarray | None, boxes: np.ndarray) -> bool:
    together, alone = (stage.of_boxes(Frame(image=image), some) for some in (boxes, boxes[:1]))
    return np.allclose(together.vectors[:1], alone.vectors, atol=_ROUNDING)
