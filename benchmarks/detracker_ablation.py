"""DETracker's ablation on every video set. Each row changes one thing.

Usage: python -m benchmarks.detracker_ablation DATA
"""

import argparse
from collections.abc import Callable, Sequence
from types import SimpleNamespace

import numpy as np

import trackweave
from benchmarks import ablations
from trackweave.core.data.frame import Frame


@trackweave.register("still")
class Still(trackweave.Motion):
    """Leaves each box where it was."""

    wants = ()

    def predict(self, frame):
        return frame.tracks.last_boxes


WHOLE = "`detracker`"
NO_PATCHES = {"association": {"matcher": "none"}, "memory": {"window": 0}}
CHANGES = {
    WHOLE: {},
    "without PMN": {"memory": {"window": 0}},
    "without MDN": {"motion": {"use": "still"}},
    "without PAN and PMN": NO_PATCHES,
    "without all three": NO_PATCHES | {"motion": {"use": "still"}},
    "IoU in place of PAN": {"association": {"use": "hungarian", "costs": ["iou"], "min_score": 0.5}},
}
SWAPS = {
    "cosine in place of PAN": {"association": {"matcher": "cosine"}},
    "Kalman filter in place of MDN": {"motion": {"use": "kalman"}},
    "gallery in place of PMN": {"memory": {"use": "gallery"}},
}


def share_networks(trackers: Sequence[trackweave.Tracker]) -> Callable[[np.ndarray], None]:
    """The pyramid, the field of patches and the flow depend on no track, so one more tracker works them out for all."""
    source, now = trackweave.Tracker("detracker", device="cpu"), SimpleNamespace(frame=None)
    for name, method in (("backbone", "features"), ("appearance", "field"), ("motion", "flow")):
        work = getattr(source.stage(name), method)
        for tracker in trackers:
            setattr(tracker.stage(name), method, lambda _, work=work: work(now.frame))

    def show(image: np.ndarray) -> None:
        now.frame = Frame(image=image)
        source.stage("motion").flow(now.frame)  # it must see every frame

    return show


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    ablations.add_options(parser)
    parser.add_argument("--swaps", action="store_true", help="add the rows that swap in another part")
    arguments = parser.parse_args()
    changes = CHANGES | (SWAPS if arguments.swaps else {})
    variants = {name: {"extends": "detracker", "stages": stages} for name, stages in changes.items()}
    chosen, scores = ablations.run(arguments, variants, share_networks)
    ablations.print_tables(chosen, scores, {name: None if name == WHOLE else WHOLE for name in variants})


if __name__ == "__main__":
    main()
