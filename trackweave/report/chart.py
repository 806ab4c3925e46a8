"""Accuracy against speed."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from trackweave.evaluation.comparison import Row

_LEAST_MS = 1e-4
_ROUND_NUMBERS = (1, 2, 5)
_MOST_TICKS = 7


class Point(NamedTuple):
    """Positions run from 0 to 1, rightwards and upwards."""

    name: str
    x: float
    y: float
    ms: float
    accuracy: float
    is_unbeaten: bool
    """No other variant is both faster and more accurate."""


@dataclass(frozen=True)
class Chart:
    measure: str
    points: list[Point]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]

    @classmethod
    def of(cls, rows: list[Row]) -> "Chart | None":
        """Time is on a logarithmic axis. Without labels, agreement with the baseline stands in for accuracy."""
        if not (rows := [row for row in rows if row.ms is not None]):
            return None
        is_scored = bool(rows[0].figures)
        values = [
            row.figures["HOTA"] if is_scored else 100.0 if row.agreement is None else row.agreement for row in rows
        ]
        logs = [math.log10(max(row.ms or 0.0, _LEAST_MS)) for row in rows]
        (left, right), (low, high) = _padded(logs, 0.3), _padded(values, 0.5)
        points = []
        for row, log, value in zip(rows, logs, values, strict=True):
            is_beaten = any(other_log < log and other > value for other_log, other in zip(logs, values, strict=True))
            x, y = (log - left) / (right - left), (value - low) / (high - low)
            points.append(Point(row.name, x, y, 10**log, value, is_scored and not is_beaten))

        times = [digit * 10.0**power for power in range(-5, 8) for digit in _ROUND_NUMBERS]
        step = next(step for step in times if (high - low) / step < _MOST_TICKS)
        levels = [step * count for count in range(math.ceil(max(low, 0) / step), math.floor(min(high, 100) / step) + 1)]
        times = times[:: 1 if right - left < 3 else len(_ROUND_NUMBERS)]
        x_ticks = [((math.log10(time) - left) / (right - left), f"{time:g}") for time in times]
        y_ticks = [((level - low) / (high - low), f"{level:g}") for level in levels]
        measure = "HOTA" if is_scored else "Agreement with the baseline"
        return cls(measure, points, [tick for tick in x_ticks if 0 <= tick[0] <= 1], y_ticks)


def _padded(values: list[float], least: float) -> tuple[float, float]:
    margin = max(0.12 * (max(values) - min(values)), least)
    return min(values) - margin, max(values) + margin
