"""The kinds `linking` and `cue`. They work on a whole scene, so the tracker of one camera gives them no turn."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from trackweave.core.data.table import Column
from trackweave.core.errors import ContractError
from trackweave.core.runtime.parameters import param
from trackweave.core.runtime.stage import Phase, Stage
from trackweave.core.runtime.trace import Decision
from trackweave.multicamera.moment import Moment

Terms = dict[str, np.ndarray | None]


@dataclass(slots=True)
class Links:
    """Candidates for a cue to judge: each a sighting and the object that it may show."""

    index: np.ndarray
    """(P, 2): rows of `moment.sightings` and of `moment.objects.rows`."""
    is_reunion: bool = False
    """Whether the sightings belong to new objects, and the question is if those were known before, anywhere."""

    @property
    def sightings(self) -> np.ndarray:
        return self.index[:, 0]

    @property
    def objects(self) -> np.ndarray:
        return self.index[:, 1]

    def __len__(self) -> int:
        return len(self.index)


class SceneStage(Stage):
    """A stage that works on moments."""

    phase = Phase.DECIDE

    def __init__(self, **parameters: Any) -> None:
        super().__init__(**parameters)
        self.camera_names: list[str] = []
        """In the order of `moment.cameras`."""

    def object_columns(self) -> dict[str, Column]:
        """What to keep for each object, which the stage then finds in `moment.objects[self]`."""
        return {}

    def seconds(self, duration: int | str) -> float:
        return self.context.frames(duration) / self.context.fps


class Cue(SceneStage):
    """Says how much one kind of evidence speaks for a box showing an object. The linking stage adds the cues up."""

    kind = "cue"
    gives = "log odds for each candidate link"
    method = "weigh"

    weight: float = param(1.0, "Multiply its evidence by this.", ge=0, search=(0.5, 2.0))

    def weigh(self, moment: Moment, links: Links) -> np.ndarray | None:
        """Return log odds for each link: positive for it, 0 for no opinion, -inf to refuse. None is 0 for all."""
        raise NotImplementedError

    def prepare(self, moment: Moment) -> None:
        """Called once a moment, before any link is weighed."""

    def learn(self, moment: Moment) -> None:
        """Called once every sighting has its `object`, or -1."""

    def merge(self, moment: Moment, kept: int, newer: int) -> None:
        """The object in row `newer` turned out to be the one in row `kept`, and is about to go."""

    def evidence(self, moment: Moment, links: Links) -> np.ndarray | None:
        """What `weigh` says, checked and weighted. This is how a linking stage asks."""
        odds = self.work(moment, links) if self.weight else None
        if odds is None:
            return None
        odds = np.asarray(odds, np.float64)
        if odds.shape != (len(links.index),):
            raise ContractError(f"{len(links)} links need {len(links)} numbers, not an array of {odds.shape}", self)
        return odds if self.weight == 1 else self.weight * odds


class Linking(SceneStage):
    """Decides which object each box of each camera shows, and keeps the scene's objects."""

    kind = "linking"
    gives = "the objects to report in each camera"
    method = "link"
    single: ClassVar[bool] = True

    cues: list[Cue]
    """The recipe's."""

    def link(self, moment: Moment) -> np.ndarray:
        """Update `moment.objects`, and return `REPORT`s in the order of the shots, at most one an object in each."""
        raise NotImplementedError

    def weigh(self, moment: Moment, links: Links) -> tuple[np.ndarray, Terms]:
        """The sum of the cues' log odds for each link, and each cue's own."""
        terms, total = {}, None
        for cue in self.cues:
            odds = terms[cue.name] = cue.evidence(moment, links)
            if odds is not None:
                total = odds if total is None else total + odds
        return np.zeros(len(links)) if total is None else np.ascontiguousarray(total), terms

    def explain_object(self, moment: Moment, row: int) -> list[Decision]:
        """What it decided about an object in the last moment, from `moment.notes`."""
        return []
