"""The phase after reporting."""

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.data.tracks import CHANGE, DETAILS, LIVING_ID, Change, Event, Tracks
from trackweave.core.errors import ContractError
from trackweave.core.runtime.assembly import Assembly
from trackweave.core.runtime.kinds import Shape
from trackweave.core.runtime.stage import Phase


class Analyses:
    """A recipe's analysis stages. Each sees the events and fields that those before it added."""

    def __init__(self, assembly: Assembly) -> None:
        self._assembly = assembly
        self._image: np.ndarray | None = None
        self._last_drawing: list[Shape] | None = None
        specs = assembly.recipe.stages.values()
        self.stages = [assembly.stages[spec.name] for spec in specs if spec.base.phase == Phase.ANALYSE]

    def analyse(self, frame: Frame, tracks: Tracks) -> None:
        self._image, self._last_drawing = frame.image, None
        for stage in self.stages:
            try:
                if events := stage.work(frame, tracks):
                    tracks.add_events([_signed(event, stage.name) for event in events])
            except Exception as error:
                raise self._assembly.blame(error, frame.number, stage)  # noqa: B904

    def close(self, endings: list[Event], number: int, time: float) -> list[Event]:
        """Show the stages that the remaining tracks have ended. Returns those events and theirs."""
        details = np.zeros((len(endings), DETAILS))
        details[:, LIVING_ID], details[:, CHANGE] = [event.id for event in endings], Change.ENDED
        tracks = Tracks(np.empty((0, 8)), details, number=number, time=time)
        if endings:
            drawing = self.drawing()  # the last frame still shows its tracks
            self.analyse(Frame(number, self._image), tracks)
            self._last_drawing = drawing
        return tracks.events

    def drawing(self) -> list[Shape]:
        """What to show on the frame that was analysed last."""
        return self._last_drawing or [shape for stage in self.stages for shape in stage.drawing()]


def _signed(event: Event, stage: str) -> Event:
    if not isinstance(event, Event):
        raise ContractError(f"analyse must return Events, not {event!r}")
    event.details.setdefault("stage", stage)
    return event
