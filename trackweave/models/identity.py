"""What a model's name stands for at present, found without loading it."""

import os
import re
from contextlib import suppress
from pathlib import Path

from trackweave.core.errors import InputError, nearest

SHIPPED = Path(__file__).parents[1] / "weights"


def find_weights(name: str | Path) -> Path:
    """Return the file of the shipped weights called `name`, or else `name` as a path."""
    shipped = {path.stem: path for path in SHIPPED.glob("*.safetensors")}
    path = shipped.get(str(name), Path(name).expanduser())
    if not path.is_file():
        raise InputError(
            f"'{name}' is neither a weights file nor the name of shipped weights. {nearest(name, shipped)}"
        )
    return path


def model_key(name: str) -> object:
    """A stage's `cache_key` for a model: its files, or its revision on the Hugging Face hub."""
    files = [Path(f"{os.path.expanduser(name)}{ending}") for ending in ("", ".data", "_data")]  # noqa: PTH111
    if found := [file for file in (SHIPPED / f"{name.lower()}.safetensors", *files) if os.path.exists(file)]:  # noqa: PTH110
        return found
    repository = re.sub(r"^timm:", "timm/", name)
    return name, _revision(repository) if re.fullmatch(r"[\w.-]+/[\w.-]+", repository) else None


def _revision(repository: str) -> str | None:
    """The commit that loading the model would now give: the hub's newest or, offline, the one that was downloaded."""
    with suppress(Exception):
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(repository, "config.json")).parent.name
    return None
