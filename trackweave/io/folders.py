"""Where trackweave keeps what it can make again."""

import os
from pathlib import Path


def cache_folder() -> Path:
    """`TRACKWEAVE_CACHE`, or else `trackweave` in the user's cache folder."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "trackweave")
    return Path(os.environ.get("TRACKWEAVE_CACHE") or usual).expanduser().absolute()


def keep_newest(folder: Path, pattern: str, count: int) -> None:
    """Delete the other files that match."""
    for old in sorted(folder.glob(pattern), key=lambda file: file.stat().st_mtime)[:-count]:
        old.unlink(missing_ok=True)
