"""Counts that add up over sequences and classes, and the figures that follow from them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

THRESHOLDS = 19  # HOTA's overlaps: 0.05, 0.10, ... 0.95
HOTA_ROWS = ("TP", "FN", "FP", "AssA", "AssRe", "AssPr", "LocA")  # the last four are sums over the true positives
ALL_CLASSES = "all"


def hota_figures(counts: np.ndarray) -> dict[str, np.ndarray]:
    """HOTA and its parts in per cent, from counts of shape (..., 7, 19): one call scores a whole bootstrap."""
    tp, fn, fp, association, recall, precision, overlap = np.moveaxis(counts, -2, 0)
    detection = _ratio(tp, tp + fn + fp)
    curves = {
        "HOTA": np.sqrt(detection * _ratio(association, tp)),
        "DetA": detection,
        "AssA": _ratio(association, tp),
        "DetRe": _ratio(tp, tp + fn),
        "DetPr": _ratio(tp, tp + fp),
        "AssRe": _ratio(recall, tp),
        "AssPr": _ratio(precision, tp),
        "LocA": np.where(tp > 0, _ratio(overlap, tp), 1),
    }
    return {name: 100 * curve.mean(axis=-1) for name, curve in curves.items()}


@dataclass(frozen=True, eq=False)
class Counts:
    """All that the figures need. Adding counts is the only right way to combine sequences."""

    hota: np.ndarray = field(default_factory=lambda: np.zeros((len(HOTA_ROWS), THRESHOLDS)))
    tallies: Mapping[str, float] = field(default_factory=dict)  # of CLEAR and Identity; empty if only HOTA was scored

    def __add__(self, other: "Counts") -> "Counts":
        if other.is_empty and other.tallies.keys() <= self.tallies.keys():
            return self
        if self.is_empty and self.tallies.keys() <= other.tallies.keys():
            return other
        tallies = Counter(self.tallies)
        tallies.update(other.tallies)
        return Counts(self.hota + other.hota, dict(tallies))

    @cached_property
    def is_empty(self) -> bool:
        return not (self.hota.any() or any(self.tallies.values()))

    def figures(self) -> dict[str, float]:
        """Scores in per cent, and counts."""
        return dict(self._figures)

    @cached_property
    def _figures(self) -> dict[str, float]:
        figures = {name: float(value) for name, value in hota_figures(self.hota).items()}
        if not self.tallies:
            return figures
        tp, fn, fp, switches, overlap, id_tp = (
            self.tallies[name] for name in ("TP", "FN", "FP", "IDSW", "overlap", "IDTP")
        )
        labels, predictions = tp + fn, tp + fp
        shares = {
            "MOTA": (tp - fp - switches, labels),
            "MOTP": (overlap, tp),
            "MODA": (tp - fp, labels),
            "sMOTA": (overlap - fp - switches, labels),
            "Recall": (tp, labels),
            "Precision": (tp, predictions),
            "IDF1": (id_tp, (labels + predictions) / 2),
            "IDR": (id_tp, labels),
            "IDP": (id_tp, predictions),
        }
        figures |= {name: 100 * part / max(whole, 1) for name, (part, whole) in shares.items()}
        figures |= {name: count for name, count in self.tallies.items() if name != "overlap"}
        return figures | {"IDFN": labels - id_tp, "IDFP": predictions - id_tp}


class Switch(NamedTuple):
    """A labelled object matched to another track than it was last matched to."""

    frame: int
    truth_id: int
    old_id: int
    new_id: int
    last_frame: int  # when it was last matched to the old track
    box: tuple[float, ...]  # the label's, in `frame`


@dataclass(frozen=True, eq=False)
class Score:
    """The counts of each class that was scored and, for one sequence, what CLEAR matched."""

    by_class: Mapping[str, Counts]
    switch_rows: np.ndarray = field(default_factory=lambda: np.empty((0, 9)))  # each `Switch`, as numbers
    matches: np.ndarray = field(default_factory=lambda: np.empty((0, 3), np.int64))  # frame, truth id, track id
    is_combined: bool = False

    @cached_property
    def switches(self) -> list[Switch]:
        """In order of time. They are made only when asked for, as a poor result has one for nearly every box."""
        rows = map(np.ndarray.tolist, self.switch_rows)
        return sorted(Switch._make([*map(int, row[:5]), tuple(row[5:])]) for row in rows)

    @cached_property
    def counts(self) -> Counts:
        """The classes pooled, so that each weighs as much as it has boxes."""
        return sum(self.by_class.values(), Counts())

    @property
    def hota(self) -> float:
        return float(hota_figures(self.counts.hota)["HOTA"])

    @property
    def ignores_classes(self) -> bool:
        return ALL_CLASSES in self.by_class

    def figures(self) -> dict[str, float]:
        """The pooled figures and, where there are several classes, their plain means as mHOTA, mMOTA and mIDF1."""
        figures = self._figures_of(self.counts)
        if classes := list(self.class_figures().values()):
            means = (name for name in ("HOTA", "MOTA", "IDF1") if name in figures)
            figures |= {f"m{name}": float(np.mean([one[name] for one in classes])) for name in means}
        return figures

    def class_figures(self) -> dict[str, dict[str, float]]:
        """Each class's figures, if several were told apart."""
        if len(self.by_class) < 2 or self.ignores_classes:
            return {}
        return {name: self._figures_of(counts) for name, counts in self.by_class.items()}

    def _figures_of(self, counts: Counts) -> dict[str, float]:
        figures = counts.figures()
        if counts.tallies and not self.is_combined and figures["TP"] + figures["FN"] == 0:
            figures |= dict.fromkeys(("MOTA", "MODA", "sMOTA"), 0.0)  # TrackEval's rule for a sequence without labels
        return figures


def combine(scores: Iterable[Score]) -> Score:
    """The score of several sequences taken together."""
    by_class: dict[str, Counts] = {}
    for score in scores:
        for name, counts in score.by_class.items():
            by_class[name] = by_class[name] + counts if name in by_class else counts
    return Score(by_class, is_combined=True)


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.maximum(whole, 1)
