"""Small labelled data sets, and running a command in this process."""

from typer.testing import CliRunner

import trackweave as tw
from trackweave.cli.main import app
from trackweave.core.runtime.registry import registry
from trackweave.testing.scenes import make_scene


def write_set(folder, count, pixels=None, frames=30, embeddings=True):
    for seed in range(count):
        scene = make_scene("mixed", seed, frames=frames, size=(320, 180))
        sequence = scene.write(folder / f"tank-{seed}", pixels)
        if not embeddings:
            (sequence / "det" / "det.emb.npy").unlink()
    return folder


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def rows_of(comparison):
    """Every reported number of every variant."""
    assert [row.error for row in comparison.rows if row.error] == []
    tables = [outcome.tracks for row in comparison.rows for outcome in row.outcomes.values()]
    assert all(map(len, tables))
    return [(table.frames.tolist(), table.ids.tolist(), table.detections.tolist()) for table in tables]


class Scripted:
    """Registers plugins as a script would, until it is left."""

    def __init__(self):
        self._added = []

    def __call__(self, name, target, kind=None):
        self._added.append((kind or target.kind, name))
        tw.register(name, kind)(target)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for kind, name in self._added:
            registry().remove(kind, name)
