"""Writing files so that a run which fails costs neither its own results nor earlier ones."""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trackweave.core.errors import InputError, is_address


class PartialFile:
    """A file that grows as `NAME.partial.SUFFIX` beside its destination. A pipe or a device is written directly."""

    def __init__(self, destination: Path) -> None:
        check_writable(destination)
        self.direct = destination.exists() and not destination.is_file()
        self.destination = destination.resolve() if destination.is_symlink() and not self.direct else destination
        self.path = destination if self.direct else _reserve_beside(self.destination)

    def publish(self, complete: bool = True) -> Path:
        """Move the file into place, unless it is incomplete and would replace something. Return where it is."""
        if not self.direct and (complete or not self.destination.exists()):
            self.path = self.path.replace(self.destination)
        return self.path

    def discard(self) -> None:
        if not self.direct:
            self.path.unlink(missing_ok=True)


@contextmanager
def whole_file(destination: Path) -> Iterator[Path]:
    """Give a path to write to. It replaces `destination` if the block succeeds, and is deleted otherwise."""
    partial = PartialFile(destination)
    try:
        yield partial.path
        partial.publish()
    except BaseException:
        partial.discard()
        raise


def write_text(destination: Path, text: str) -> None:
    with whole_file(destination) as path:
        path.write_text(text, encoding="utf-8")


def refuse_address(path: Path) -> None:
    if is_address(path):
        raise InputError(f"{path} is an address, but results are written only to files")


def check_writable(path: Path) -> None:
    """Refuse a place where a file could not be written."""
    refuse_address(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder, but a file is to be written there")
    if path.exists() and not path.is_file():
        return
    folder = next(filter(Path.exists, path.resolve().parents))
    if not folder.is_dir():
        raise InputError(f"cannot write {path}: {folder} is a file, not a folder")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"cannot write {path}: the folder {folder} is read-only")


def _reserve_beside(destination: Path) -> Path:
    """Create an empty file under a name that no other run has used."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    marks = itertools.chain(["partial"], (f"partial-{count}" for count in itertools.count(2)))
    while True:
        path = destination.with_name(f"{destination.stem}.{next(marks)}{destination.suffix}")
        try:
            path.touch(exist_ok=False)
        except FileExistsError:
            continue
        return path
