"""The file that lets a search go on after an interruption: a line of JSON for each setting that has been scored."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from trackweave.core.errors import InputError

FORMAT_VERSION = 1
SUFFIX = ".trials.jsonl"


class Journal:
    """A `study` is a digest of the sequences, the recipe and the code. Other studies' lines are kept, and not used."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._scores: dict[tuple[str, str], float] = {}
        content = path.read_bytes() if path and path.is_file() else b""
        for line in content.splitlines():
            try:
                entry = json.loads(line)
                version = entry["format"]
                if version == FORMAT_VERSION:
                    self._scores[entry["study"], key_of(entry["values"])] = float(entry["HOTA"])
            except (KeyError, TypeError, ValueError):
                continue  # cut off by an interruption, so that trial runs again
            if version != FORMAT_VERSION:
                raise InputError(f"{path} has format version {version}; this trackweave reads version {FORMAT_VERSION}")
        self._earlier = frozenset(self._scores)
        self._on_new_line = content.endswith(b"\n") or not content

    def is_earlier(self, study: str, values: Mapping[str, Any]) -> bool:
        """Whether an earlier run scored these values."""
        return (study, key_of(values)) in self._earlier

    def get(self, study: str, values: Mapping[str, Any]) -> float | None:
        return self._scores.get((study, key_of(values)))

    def add(self, study: str, values: Mapping[str, Any], hota: float) -> None:
        self._scores[study, key_of(values)] = hota
        if self._path is None:
            return
        line = json.dumps({"format": FORMAT_VERSION, "study": study, "HOTA": hota, "values": values})
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("a", encoding="utf-8") as file:
            file.write(f"{line}\n" if self._on_new_line else f"\n{line}\n")
        self._on_new_line = True


def key_of(values: Mapping[str, Any]) -> str:
    return json.dumps(values, sort_keys=True)
