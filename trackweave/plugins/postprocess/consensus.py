"""The grouping of boxes into tracks that several runs of a tracker agree on most."""

import heapq

import numpy as np

UNTRACKED = -1
_SURE_SEAM = 0.7  # of the runs
_MOST_SHARED = 0.03  # of the shorter one's frames: two groups that have more in common are two objects


def consensus(votes: np.ndarray, frames: np.ndarray, min_agreement: float) -> np.ndarray:
    """A group for each of R boxes, given the (R, K) ids that K runs gave them. The boxes are in frame order.

    It is average-linkage clustering. The agreement of two groups is the chance that a run gives one id to a box of
    each, and only groups that follow each other in some run are compared. A group may keep two boxes in a few frames.
    """
    as_bytes = np.ascontiguousarray(votes).view(f"V{votes.shape[1] * votes.itemsize}").ravel()
    _, examples, piece_of_box, sizes = np.unique(as_bytes, return_index=True, return_inverse=True, return_counts=True)
    ids = votes[examples]
    pairs = _neighbours(votes, piece_of_box)
    agreements = ((ids[pairs[:, 0]] == ids[pairs[:, 1]]) & (ids[pairs[:, 0]] != UNTRACKED)).mean(axis=1)
    frames_of_pieces = np.split(frames[piece_of_box.argsort(kind="stable")], sizes.cumsum()[:-1])
    groups = [_Group(own, seen) for own, seen in zip(ids, frames_of_pieces, strict=True)]

    # Merging never raises an agreement above the best that either part had, so stale entries can wait their turn.
    queue = sorted(zip(*[(-agreements).tolist()] * 2, *pairs.T.tolist(), strict=True))
    merged_into = list(range(len(groups)))
    while queue:
        queued_as, at_seam, *pair = heapq.heappop(queue)
        small, large = sorted((_root(merged_into, piece) for piece in pair), key=lambda root: groups[root].size)
        if small == large:
            continue
        agreement = groups[large].agreement(groups[small]) / votes.shape[1]
        if agreement < min_agreement:
            # Each run errs somewhere in a long track, so its halves may share no id, however sure their seam is.
            if -at_seam < _SURE_SEAM:
                continue
            agreement = 0.0
        if agreement < -queued_as - 1e-9:
            heapq.heappush(queue, (-agreement, at_seam, small, large))
        elif len(groups[large].frames & groups[small].frames) <= _MOST_SHARED * groups[small].size:
            groups[large].absorb(groups[small])
            merged_into[small] = large
    return np.array([_root(merged_into, piece) for piece in range(len(groups))], np.int64)[piece_of_box]


class _Group:
    """Boxes that are taken for one object. Work on two groups costs as much as the smaller one is large."""

    __slots__ = ("counts", "frames", "size")

    def __init__(self, ids: np.ndarray, frames: np.ndarray) -> None:
        self.size, self.frames = len(frames), set(frames.tolist())
        self.counts = {
            track * len(ids) + run: self.size for run, track in enumerate(ids.tolist()) if track != UNTRACKED
        }
        """How many of its boxes have each id of each run."""

    def agreement(self, smaller: "_Group") -> float:
        """In how many runs, on average, a box of one has the id of a box of the other."""
        shared = sum(count * self.counts.get(key, 0) for key, count in smaller.counts.items())
        return shared / (self.size * smaller.size)

    def absorb(self, smaller: "_Group") -> None:
        for key, count in smaller.counts.items():
            self.counts[key] = self.counts.get(key, 0) + count
        self.frames |= smaller.frames
        self.size += smaller.size
        smaller.counts, smaller.frames = {}, set()


def _neighbours(votes: np.ndarray, piece_of_box: np.ndarray) -> np.ndarray:
    """(N, 2): the pieces that follow each other on a track of any run."""
    found, count = [], len(piece_of_box)
    for ids in votes.T:
        order = ids.argsort(kind="stable")
        tracks, pieces = ids[order], piece_of_box[order]
        at = np.flatnonzero((tracks[1:] == tracks[:-1]) & (tracks[1:] != UNTRACKED) & (pieces[1:] != pieces[:-1]))
        found.append(np.minimum(pieces[at], pieces[at + 1]) * count + np.maximum(pieces[at], pieces[at + 1]))
    return np.column_stack(np.divmod(np.unique(np.concatenate(found)), count))


def _root(merged_into: list[int], piece: int) -> int:
    while merged_into[piece] != piece:
        piece = merged_into[piece]
    return piece
