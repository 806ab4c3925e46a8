"""The built-in file formats, one module each. `trackweave.io.boxes` reads them and `trackweave.io.results` writes."""

from pathlib import Path
from typing import Any

from trackweave.core.errors import InputError, RecipeError
from trackweave.core.runtime.registry import registry

_FORMAT_OF_SUFFIX = {"txt": "mot", "json": "coco", "ndjson": "jsonl", "zip": "cvat"}
_READER_OF_SUFFIX = {"xml": "cvat"}


def find_format(kind: str, name: str) -> Any:
    """The "reader" or "writer" that is registered under a name."""
    try:
        return registry().find(kind, name).target
    except RecipeError as error:
        raise InputError(str(error)) from None


def format_of_suffix(kind: str, path: Path) -> str | None:
    """The reader or writer that a suffix stands for. Every format's own name is a suffix too."""
    suffix = path.suffix[1:].lower()
    names = registry().names(kind)
    usual = (_FORMAT_OF_SUFFIX | _READER_OF_SUFFIX if kind == "reader" else _FORMAT_OF_SUFFIX).get(suffix)
    return next((name for name in (suffix, usual) if name in names), None)
