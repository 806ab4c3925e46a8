"""People at known places, and cameras that see them exactly."""

from collections import defaultdict

import numpy as np

import trackweave as tw

FPS, SIZE = 10, (1280, 720)


def projection(bearing, distance=12.0, height=4.0, centre=(0.0, 0.0)):
    forward = -np.array([distance * np.cos(bearing), distance * np.sin(bearing), height])
    place, right = (*centre, 0) - forward, np.array([-np.sin(bearing), np.cos(bearing), 0])
    forward /= np.linalg.norm(forward)
    rotation = np.array([right, np.cross(forward, right), forward])
    return np.array([[900, 0, 640], [0, 900, 360], [0, 0, 1]]) @ np.column_stack([rotation, -rotation @ place])


LENSES = {"a": projection(0.3), "b": projection(2.2), "c": projection(4.4)}


def homography(name):
    return np.linalg.inv(LENSES[name][:, [0, 1, 3]])


def views(names="ab", ground=None, **more):
    return {
        name: tw.View(homography(name) if ground is None else ground @ homography(name), size=SIZE, **more)
        for name in names
    }


def boxes(name, places, score=0.9, label=0):
    """Detections of people who stand at these places, in the same order."""
    places = np.reshape(places, (-1, 2))
    feet, heads = (np.column_stack([places, np.tile([z, 1], (len(places), 1))]) @ LENSES[name].T for z in (0, 1.75))
    x, bottom, top = feet[:, 0] / feet[:, 2], feet[:, 1] / feet[:, 2], heads[:, 1] / heads[:, 2]
    half = (bottom - top) / 6
    return np.column_stack([x - half, top, x + half, bottom, 0 * x + score, 0 * x + label])


def walkers(time):
    """Three people, of whom two pass each other."""
    return np.array([[-3 + time, -0.5], [3 - time, 0.5], [2 * np.cos(0.4 * time), 3.0]])


class Ids:
    """The ids that each row of the detections has had, in any camera."""

    def __init__(self):
        self.of_row = defaultdict(set)

    def note(self, result):
        for tracks in result.values():
            assert len(set(tracks.ids)) == len(tracks)
            for row, track in zip(tracks.detection_indices, tracks.ids.tolist(), strict=True):
                if row >= 0:
                    self.of_row[row].add(track)
        return result

    def are_one_each(self, count):
        return sorted(map(sorted, self.of_row.values())) == [[track] for track in range(1, count + 1)]
