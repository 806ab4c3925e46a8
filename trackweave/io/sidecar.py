"""The record beside every result: what made it, from which input, and whether it is complete."""

import functools
import json
import platform
import sys
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from trackweave.core.atomic import write_text
from trackweave.core.errors import InputError
from trackweave.core.recipe.documents import to_yaml

FORMAT_VERSION = 1
SUFFIX = ".run.yaml"
LIBRARIES = ("av", "cv2", "filterpy", "numba", "numpy", "onnxruntime", "scipy", "timm", "torch", "transformers")


def sidecar_path(result: Path) -> Path:
    return result.with_name(result.name + SUFFIX)


def write_sidecar(result: Path, record: Mapping[str, Any], recipe: Mapping[str, Any]) -> None:
    """Write `record`, the versions of the software and the resolved recipe beside `result`."""
    text = to_yaml({"format_version": FORMAT_VERSION, **record, "versions": versions()})
    write_text(sidecar_path(result), text + _recipe_section(json.dumps(recipe)))


def read_sidecar(path: Path) -> dict[str, Any] | None:
    """Read the record of a result, given the path of either. None if there is none."""
    path = path if path.name.endswith(SUFFIX) else sidecar_path(path)
    if not path.is_file():
        return None
    try:
        record = YAML(typ="safe", pure=True).load(path)
    except (YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not the record of a run: {error}") from None
    if not isinstance(record, dict) or record.get("format_version") != FORMAT_VERSION:
        raise InputError(f"{path} is not the record of a run in format {FORMAT_VERSION}, which this trackweave reads")
    return record


def versions() -> dict[str, str]:
    """Of Python, of trackweave and its plugin packages, and of the libraries in use that can change a result."""
    found = {"python": platform.python_version(), **_plugin_packages()}
    for name in LIBRARIES:
        if version := getattr(sys.modules.get(name), "__version__", None):
            found[name] = str(version)
    return found


@functools.cache
def _plugin_packages() -> dict[str, str]:
    return {entry.dist.name: entry.dist.version for entry in metadata.entry_points(group="trackweave") if entry.dist}


@functools.lru_cache(8)
def _recipe_section(recipe_json: str) -> str:
    """Cached, because writing a recipe as YAML takes longer than tracking a short sequence."""
    return to_yaml({"recipe": json.loads(recipe_json)})
