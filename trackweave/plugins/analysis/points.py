"""Points in a recipe, however they are typed."""

import re
from typing import Annotated, Any

import numpy as np
import pydantic


def _as_points(value: Any) -> Any:
    if isinstance(value, str):
        value = re.findall(r"[^\s,;()\[\]]+", value)
    try:
        numbers = np.array(value, np.float64)
    except (TypeError, ValueError):
        numbers = np.full(1, np.nan)
    if numbers.size % 2 or not np.isfinite(numbers).all() or (numbers.ndim > 1 and numbers.shape[-1] != 2):
        raise ValueError("expected an x and a y for each point, as in [[500, 0], [500, 700]] or 500,0,500,700")
    return numbers.reshape(-1, 2).tolist()


Points = Annotated[list[list[float]], pydantic.BeforeValidator(_as_points)]
"""Pairs of x and y, a flat list of them, or the text `x1,y1,x2,y2`."""
