"""A larger model's vectors for the training crops."""

import hashlib
from pathlib import Path

import numpy as np

from trackweave.core.atomic import whole_file
from trackweave.models.identity import model_key
from trackweave.models.reid.embedders import open_embedder

BATCH = 32


def teacher_vectors(teacher: str, pixels: np.ndarray, device: str, output: Path) -> np.ndarray:
    """Embed (N, H, W, 4) RGBA crops. The vectors are kept beside `output`, so that a resumed run need not ask again."""
    digest = hashlib.sha256(pixels.data)
    key = model_key(teacher)
    digest.update(repr([(file, file.stat().st_mtime_ns) for file in key] if isinstance(key, list) else key).encode())
    path = output.with_suffix(f".teacher-{digest.hexdigest()[:12]}.npy")
    if not path.exists():
        embedder, _ = open_embedder(teacher, device, adapt=False)
        _, height, width, _ = pixels.shape
        boxes = np.array([[0.0, row * height, width, (row + 1) * height] for row in range(BATCH)])
        batches = (pixels[start : start + BATCH, ..., 2::-1] for start in range(0, len(pixels), BATCH))
        vectors = [embedder.embed(np.vstack(list(batch)), boxes[: len(batch)]) for batch in batches]
        with whole_file(path) as partial, partial.open("wb") as file:
            np.save(file, np.concatenate(vectors))
    return np.load(path)
