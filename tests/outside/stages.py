"""The code of a third party's package. It uses only what `trackweave` exports, and `Hungarian`."""

import numpy as np

import trackweave as tw
from trackweave.plugins.association.hungarian import Hungarian

COLOURS = {"blue": 0, "green": 1, "red": 2}


class Colour(tw.Detector):
    """Finds the one patch of a colour, and gives its mask."""

    colour: str = "red"

    def cache_key(self):
        return ()

    def load(self):
        self.class_names = [self.colour]

    def detect(self, frame):
        mask = frame.image[..., COLOURS[self.colour]] > 100
        ys, xs = mask.nonzero()
        if not len(xs):
            return np.empty((0, 6))
        return [[xs.min(), ys.min(), xs.max() + 1, ys.max() + 1, 0.9, 0]], {"masks": mask[None]}


class Ranging(tw.Stage):
    """Says how far away each detection is."""

    kind = "ranging"
    method = "measure"
    gives = "a depth for each detection"
    gives_fields = ("depth",)

    def measure(self, frame):
        raise NotImplementedError

    def publish(self, frame, result):
        frame.fields["depth"] = result


class ByHeight(Ranging):
    """Things of one size look smaller from further away."""

    focal: float = 100.0

    def cache_key(self):
        return ()

    def measure(self, frame):
        boxes = frame.detections.boxes
        return self.focal / (boxes[:, 3] - boxes[:, 1])


class ByArea(Ranging):
    """The same, from the area of a mask."""

    needs_fields = ("masks",)

    def measure(self, frame):
        return np.array([100 / np.sqrt(mask.sum()) for mask in frame.fields["masks"]])


class DepthGap(tw.Cost):
    """How far a track would have to move in depth."""

    lowest = 0.0
    needs_fields = ("depth",)

    def cost(self, frame, pairs):
        return np.abs(frame.tracks.fields["depth"][pairs.tracks] - frame.fields["depth"][pairs.detections])


class Near(tw.Analysis):
    """Says when a track first comes near."""

    needs_fields = ("depth",)
    gives_fields = ("is_near",)

    within: float = 5.0

    def analyse(self, frame, tracks):
        is_near = tracks.fields["is_near"] = tracks.fields["depth"] < self.within
        known = set(self.state.get("near", ())) - {id for kind, id in tracks.events if kind == "ended"}
        fresh = sorted(set(tracks.ids[is_near].tolist()) - known)
        self.state.update(near=sorted(known.union(fresh)), total=self.state.get("total", 0) + len(fresh))
        return [tw.Event("near", track, within=self.within) for track in fresh]

    def summary(self):
        return {"near": self.state.get("total", 0)}


def cheapest_first(pairs, costs):
    chosen, tracks, detections = [], set(), set()
    for row in np.argsort(costs, kind="stable"):
        track, detection = pairs.index[row]
        if track not in tracks and detection not in detections:
            chosen.append(row)
            tracks.add(track)
            detections.add(detection)
    return chosen


class Greedy(tw.Round):
    """Takes the cheapest pair, then the cheapest of the rest, and so on."""

    def solve(self, frame, pairs, costs):
        return cheapest_first(pairs, costs)


class GreedyHungarian(Hungarian):
    """The same, on a built-in round."""

    def solve(self, frame, pairs, costs):
        return cheapest_first(pairs, costs)


class Hesitant(Hungarian):
    """Keeps only the first of the matches."""

    def associate(self, frame):
        found = super().associate(frame)
        return tw.Observations(found.tracks[:1], found.detections[:1])


class Numbered(tw.Camera):
    """Notes the frames that it is asked about."""

    needs = ()

    def estimate(self, frame):
        self.state["last"] = [*self.state.get("last", ()), frame.number][-3:]
