"""Tapes on disk, a file each. A file appears whole or not at all, and the least recently used go first."""

import math
import os
import time
import uuid
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np

from trackweave.core.errors import InputError, TrackweaveWarning
from trackweave.io.folders import cache_folder
from trackweave.running.cache.tape import Tape

FORMAT_VERSION = 1
DEFAULT_GB = 5.0
MEMORY_BYTES = 1 << 30
ABANDONED_AFTER = 3600  # seconds after which a half-written file is taken to be a killed run's


class Store:
    """`TRACKWEAVE_CACHE_GB` is the most that the folder may hold. Recent tapes are also kept in memory."""

    def __init__(self) -> None:
        self.folder = cache_folder() / f"tapes-{FORMAT_VERSION}"
        self.limit = _limit()
        self._recent: dict[str, Tape] = {}

    def get(self, key: str) -> Tape | None:
        tape = self._recent.get(key) or self._read(self.folder / f"{key}.npz")
        if tape:
            self._remember(key, tape)
        return tape

    def forget(self, key: str) -> None:
        """Look on the disk next time, where another process may have put a newer tape."""
        self._recent.pop(key, None)

    def put(self, key: str, tape: Tape) -> None:
        self._remember(key, tape)
        if tape.size > self.limit:
            return
        partial = self.folder / f"{uuid.uuid4().hex}.partial"
        try:
            with partial.open("wb") as file:
                np.savez(file, **tape.to_arrays())
            partial.replace(self.folder / f"{key}.npz")
            self._trim()
        except OSError as error:
            message = f"the cache {self.folder} cannot be written ({error.strerror}), so this work is not kept"
            warnings.warn(message, TrackweaveWarning, stacklevel=2)
            with suppress(OSError):
                partial.unlink()

    @contextmanager
    def alone(self, key: str) -> Iterator[None]:
        """Wait for other processes that are working on the same thing. The system frees a killed one's lock."""
        from filelock import FileLock

        with ExitStack() as stack:
            with suppress(OSError, NotImplementedError):  # without a lock, work may be done twice but is never wrong
                self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                stack.enter_context(FileLock(self.folder / f"{key[:3]}.lock"))
            yield

    def _read(self, path: Path) -> Tape | None:
        try:
            with np.load(path, allow_pickle=False) as arrays:
                tape = Tape.from_arrays(dict(arrays))
        except Exception:  # absent, or damaged in any of the ways that fail the archive's checksums
            return None
        with suppress(OSError):
            os.utime(path)
        return tape

    def _remember(self, key: str, tape: Tape) -> None:
        self.forget(key)
        self._recent[key] = tape
        while len(self._recent) > 1 and sum(kept.size for kept in self._recent.values()) > MEMORY_BYTES:
            self.forget(next(iter(self._recent)))

    def _trim(self) -> None:
        files = {}
        for path in self.folder.iterdir():
            with suppress(FileNotFoundError):  # another process is trimming too
                files[path] = path.stat()
        total = 0
        for path, status in sorted(files.items(), key=lambda item: -item[1].st_mtime_ns):
            total += status.st_size
            abandoned = path.suffix == ".partial" and time.time() - status.st_mtime > ABANDONED_AFTER
            if abandoned or (path.suffix == ".npz" and total > self.limit):
                path.unlink(missing_ok=True)
                total -= status.st_size


def _limit() -> float:
    text = os.environ.get("TRACKWEAVE_CACHE_GB") or str(DEFAULT_GB)
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text) * 1e9
    raise InputError(f"TRACKWEAVE_CACHE_GB must be a number of gigabytes, not '{text}'")
