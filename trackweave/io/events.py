"""Events as JSON Lines."""

import json
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

import numpy as np

from trackweave.core.data.tracks import Event, Tracks
from trackweave.io.frames import SourceFrame


def wall_clock(seconds: float) -> str:
    """ISO 8601, in this computer's time zone."""
    return datetime.fromtimestamp(seconds, UTC).astimezone().isoformat(timespec="milliseconds")


class EventLog:
    """Spells one sequence's events. It remembers each track's class, as a lost or ended one has no row."""

    def __init__(self, class_names: Mapping[int, str], sequence: str | None = None) -> None:
        self._class_names, self._sequence = class_names, sequence
        self._classes: dict[int, int] = {}
        self._moment: tuple[int, float, float | None] = 0, 0.0, None

    def lines_of(self, frame: SourceFrame, tracks: Tracks) -> bytes:
        self._classes.update(zip(tracks.ids.tolist(), tracks.classes.tolist(), strict=True))
        self._moment = frame.number, tracks.time, frame.wall_time
        return self.more_lines(tracks.events)

    def more_lines(self, events: Iterable[Event]) -> bytes:
        """Of events that belong to the last frame."""
        events = list(events)
        text = "".join(json.dumps(self._record(event), default=_plain) + "\n" for event in events)
        for event in events:
            if event.kind == "ended":
                self._classes.pop(event.id, None)
        return text.encode()

    def _record(self, event: Event) -> dict[str, Any]:
        (number, time, wall_time), class_number = self._moment, self._classes.get(event.id, -1)
        record = {"frame": number, "time": round(time, 6), "kind": event.kind, "id": event.id, "class": class_number}
        record |= {"class_name": self._class_names.get(class_number), **event.details}
        if wall_time is not None:
            record["wall_time"] = wall_clock(wall_time)
        if self._sequence is not None:
            record["sequence"] = self._sequence
        return record


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)
