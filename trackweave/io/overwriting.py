"""Keeps outputs from replacing what a command reads."""

from collections.abc import Iterable
from pathlib import Path

from trackweave.core.errors import InputError


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse outputs that are one another or an input, under whatever name or link."""
    read = {_identity(path): path for path in inputs}
    written = set()
    for path in outputs:
        identity = _identity(path)
        if identity in read:
            raise InputError(f"writing {path} would overwrite the input {read[identity]}; choose another name")
        if identity in written:
            raise InputError(f"two outputs would both be written to {path}")
        written.add(identity)


def _identity(path: Path) -> object:
    path = path.resolve()
    if not path.exists():
        return path
    status = path.stat()
    return status.st_dev, status.st_ino
