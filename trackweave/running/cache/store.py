"""Entries on disk, a file each. A file appears whole or not at all, and the least recently used go first."""

import math
import os
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np

from trackweave.core.atomic import whole_file
from trackweave.core.errors import InputError, TrackweaveWarning
from trackweave.io.folders import cache_folder
from trackweave.running.cache.entry import CacheEntry

FORMAT_VERSION = 2
DEFAULT_GB = 5.0
MEMORY_BYTES = 1 << 30
ABANDONED_AFTER = 3600  # seconds after which a half-written file is taken to be a killed run's


class Store:
    """`TRACKWEAVE_CACHE_GB` is the most that the folder may hold. Recent entries are also kept in memory."""

    def __init__(self) -> None:
        self.folder = cache_folder() / f"entries-{FORMAT_VERSION}"
        self.limit = _limit()
        self._recent: dict[str, CacheEntry] = {}

    def get(self, key: str) -> CacheEntry | None:
        entry = self._recent.get(key) or self._read(self.folder / f"{key}.npz")
        if entry:
            self._remember(key, entry)
        return entry

    def put(self, key: str, entry: CacheEntry) -> None:
        self._remember(key, entry)
        if entry.size > self.limit:
            return
        try:
            with whole_file(self.folder / f"{key}.npz") as partial, partial.open("wb") as file:
                np.savez(file, **entry.to_arrays())  # type: ignore[arg-type]
            self._trim()
        except (OSError, InputError) as error:
            warnings.warn(f"the cache cannot be written, so this work is not kept: {error}", TrackweaveWarning, 2)

    @contextmanager
    def alone(self, key: str) -> Iterator[None]:
        """Wait for other processes that are working on the same thing. The system frees a killed one's lock."""
        from filelock import FileLock

        with ExitStack() as stack:
            with suppress(OSError, NotImplementedError):  # without a lock, work may be done twice but is never wrong
                self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                stack.enter_context(FileLock(self.folder / f"{key[:3]}.lock"))
            yield

    def _read(self, path: Path) -> CacheEntry | None:
        try:
            with np.load(path, allow_pickle=False) as arrays:
                entry = CacheEntry.from_arrays(dict(arrays))
        except Exception:  # absent, or damaged in any of the ways that fail the archive's checksums
            return None
        with suppress(OSError):
            os.utime(path)
        return entry

    def _remember(self, key: str, entry: CacheEntry) -> None:
        self._recent.pop(key, None)
        self._recent[key] = entry
        while len(self._recent) > 1 and sum(kept.size for kept in self._recent.values()) > MEMORY_BYTES:
            del self._recent[next(iter(self._recent))]

    def _trim(self) -> None:
        files = {}
        for path in self.folder.iterdir():
            with suppress(FileNotFoundError):  # another process is trimming too
                files[path] = path.stat()
        total = 0
        for path, status in sorted(files.items(), key=lambda item: -item[1].st_mtime_ns):
            total += status.st_size
            abandoned = ".partial" in path.name and time.time() - status.st_mtime > ABANDONED_AFTER
            if abandoned or (path.suffix == ".npz" and total > self.limit):
                path.unlink(missing_ok=True)
                total -= status.st_size


def _limit() -> float:
    text = os.environ.get("TRACKWEAVE_CACHE_GB") or str(DEFAULT_GB)
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text) * 1e9
    raise InputError(f"TRACKWEAVE_CACHE_GB must be a number of gigabytes, not '{text}'")
