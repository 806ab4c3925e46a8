"""Runs that go on at the same time, with one copy of each network."""

from collections.abc import Sequence
from functools import partial

from trackweave.io.box_table import BoxTable
from trackweave.io.formats.classes import with_shared_classes
from trackweave.io.sources import Clip
from trackweave.models.sharing import SharedNetworks
from trackweave.running.detecting import read_detections, with_detections
from trackweave.running.run import Prepare, Run
from trackweave.running.settings import Settings


class Loader:
    """Makes up to `count` runs at a time. Those that `replay` prepares each keep a detector of their own."""

    def __init__(self, settings: Settings, count: int, replay: Prepare | None = None) -> None:
        self.networks = SharedNetworks(count)
        self._settings, self._replay = settings, replay
        self._donor: Run | None = None
        self._tables: dict[str, BoxTable] = {}

    def read_together(self, clips: Sequence[Clip]) -> None:
        """Read their files of detections once, and so that a class has one number in all."""
        clips = [with_detections(clip, self._settings) for clip in clips]
        tables = {one.name: read_detections(one.detections, one, self._settings) for one in clips if one.detections}
        self._tables = dict(zip(tables, with_shared_classes(list(tables.values())), strict=True))

    def runs(self, clips: Sequence[Clip], kind: type[Run] = Run, prepare: Prepare | None = None) -> list[Run]:
        return [self.networks.together([partial(self._loaded, clip, kind, prepare)])[0] for clip in clips]

    def _loaded(self, clip: Clip, kind: type[Run], prepare: Prepare | None) -> Run:
        """A stream's frames would be lost while a network loads, so all do before the first is read."""

        def prepare_fully(run: Run) -> None:
            for step in filter(None, (prepare, self._replay)):
                step(run)

        run = kind(clip, self._settings, self._donor, self._tables.get(clip.name), prepare_fully)
        for name in run.tracker.working_stages(image=run.needs_pixels, **run.given):
            run.tracker.assembly.load_if_installed(run.tracker.assembly.stages[name])
        if run.table is None and not self._replay:
            self._donor = self._donor or run
        return run
