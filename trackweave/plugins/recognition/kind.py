"""The kind `recognition`."""

from collections.abc import Iterable

from trackweave.core.data.frame import Frame
from trackweave.core.runtime.stage import Phase, Stage


class Recognition(Stage):
    """Finds out which object a track is, after it has started. Each finding is a `reidentified` event."""

    kind = "recognition"
    gives = "the right ids of tracks"
    method = "recognise"
    phase = Phase.DECIDE

    def recognise(self, frame: Frame) -> Iterable[tuple[int, int, int]]:
        """Return (row, id, since) for each active track that is to get another id, as `Frame.reidentify` takes them."""
        raise NotImplementedError

    def publish(self, frame: Frame, result: Iterable[tuple[int, int, int]]) -> None:
        for row, id, since in result:
            frame.reidentify(row, id, since)
