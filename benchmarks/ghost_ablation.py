"""GHOST's ablation on every video set. Each row adds one of the paper's ideas to the row before.

Usage: python -m benchmarks.ghost_ablation DATA
"""

import argparse
from collections.abc import Callable, Sequence

import numpy as np

import trackweave
from benchmarks import ablations
from trackweave.models.reid.embedders import Embedder

# The limits of the first four rows are the best on people-train, in steps of 0.1.
STEPS = {
    "Appearance alone, one limit": {
        "appearance": {"adaptation": 0},
        "memory": {"lost": "latest"},
        "association": {"costs": ["proxy_distance"], "min_score": 0.5, "max_cost": 0.4, "max_cost_lost": 0.4},
    },
    "+ two thresholds": {"association": {"max_cost": 0.5}},
    "+ inactive proxy": {"memory": {"lost": "mean"}, "association": {"max_cost_lost": 0.6}},
    "+ adaptation": {"appearance": {"adaptation": 1}},
}
WHOLE = "+ motion (`ghost`)"
OTHERS = {"`ghost` with `reid-any`, not adapting": {"appearance": {"model": "reid-any", "adaptation": 0}}}


class Remembering(Embedder):
    """Embeds each crop of an image once, whichever tracker asks."""

    def __init__(self, embedder: Embedder) -> None:
        self.embedder, self.known = embedder, {}

    def embed_maps(self, image: np.ndarray, boxes: np.ndarray, adaptation: float = 0.0) -> np.ndarray:
        company = (adaptation, boxes.tobytes()) if adaptation else None
        keys = [(company, box.tobytes()) for box in boxes]
        if new := [row for row, key in enumerate(keys) if key not in self.known]:
            maps = self.embedder.embed_maps(image, boxes[new], adaptation)
            self.known.update(zip((keys[row] for row in new), maps, strict=True))
        return np.stack([self.known[key] for key in keys])


def share_networks(trackers: Sequence[trackweave.Tracker]) -> Callable[[np.ndarray], None]:
    embedders = {}
    for stage in (tracker.stage("appearance") for tracker in trackers):
        stage.embedder = embedders.setdefault((stage.model, stage.adapts), Remembering(stage.embedder))

    def show(_: np.ndarray) -> None:
        for embedder in embedders.values():
            embedder.known.clear()

    return show


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    ablations.add_options(parser)
    changes, stages = {}, {}
    for name, step in STEPS.items():
        stages = changes[name] = {key: {**stages.get(key, {}), **step.get(key, {})} for key in {*stages, *step}}
    changes[WHOLE] = {}
    baselines = dict(zip(changes, [None, *changes], strict=False)) | dict.fromkeys(OTHERS, WHOLE)
    variants = {name: {"extends": "ghost", "stages": stages} for name, stages in (changes | OTHERS).items()}
    ablations.print_tables(*ablations.run(parser.parse_args(), variants, share_networks), baselines)


if __name__ == "__main__":
    main()
