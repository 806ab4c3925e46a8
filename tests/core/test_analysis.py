"""Stages that read the reported tracks."""

import numpy as np
import pytest

import trackweave as tw
from tests.running.detectors import Shift, installed

BOX = [0, 0, 50, 100, 0.9]


class Stay(tw.Analysis):
    """Counts each track's rows, and says the total when it ends."""

    gives_fields = ("rows",)

    def analyse(self, frame, tracks):
        self.calls.append((tracks.number, tracks.boxes[:, 0].tolist()))
        counts = self.state.setdefault("counts", {})
        for track in map(str, tracks.ids):
            counts[track] = counts.get(track, 0) + 1
        tracks.fields["rows"] = [counts[str(track)] for track in tracks.ids]
        return [tw.Event("left", id, rows=counts.pop(str(id))) for kind, id in tracks.events if kind == "ended"]

    def summary(self):
        return {"present": len(self.state.get("counts", ()))}


class Echo(tw.Analysis):
    needs_fields = ("rows",)

    def analyse(self, frame, tracks):
        yield from (tw.Event("second", track) for track in tracks.ids[tracks.fields["rows"] == 2])
        yield from (tw.Event("gone", id) for kind, id in tracks.events if kind == "left")


@pytest.fixture(autouse=True)
def seen():
    with installed(Stay) as seen, installed(Echo), installed(Shift):
        yield seen


def test_a_stage_reads_the_fields_and_events_of_those_before_it_until_the_tracker_is_closed():
    tracker = tw.Tracker("bytetrack", {"stay": "stay", "echo": "echo"})
    assert [tracker.update([BOX]).events for _ in range(3)] == [[("started", 1)], [("second", 1)], []]
    assert tracker.summary == {"stay": {"present": 1}, "echo": {}}
    ended, left, gone = tracker.close()
    assert (ended, gone, left.details) == (("ended", 1), ("gone", 1), {"rows": 3, "stage": "stay"})
    assert tracker.summary["stay"] == {"present": 0} and tracker.close() == []


def test_it_goes_on_after_a_save_and_starts_afresh_after_a_reset(tmp_path):
    tracker = tw.Tracker("bytetrack", {"stay": "stay"})
    tracker.update([BOX])
    tracker.save(tmp_path / "state")
    assert tw.Tracker.load(tmp_path / "state").update([BOX]).fields["rows"].tolist() == [2]
    tracker.reset()
    assert tracker.update([BOX]).fields["rows"].tolist() == [1]


def test_it_sees_only_the_final_rows_of_a_recipe_that_post_processes(tmp_path, seen):
    (tmp_path / "boxes.txt").write_text("".join(f"{frame},-1,0,0,50,100,0.9\n" for frame in (1, 2, 4)))
    overrides = {"stay": "stay", "fill_gaps": "fill_gaps", "shift": "shift"}
    *_, (_, last) = tw.track(tmp_path / "boxes.txt", "bytetrack", overrides)
    assert seen == [(1, [7]), (2, [7]), (3, [7]), (4, [7]), (4, [])]
    assert last.events == [("ended", 1), ("left", 1)] and last.events[1].details["rows"] == 4


def test_one_that_needs_the_image_has_it_in_every_call():
    class Brightness(tw.Analysis):
        needs = ("image",)

        def analyse(self, frame, tracks):
            self.calls.append(int(frame.image[0, 0, 0]))

    with installed(Brightness) as values:
        for offline in (False, True):
            tracker = tw.Tracker("sort", {"brightness": "brightness"}, offline=offline)
            images = [np.full((200, 200, 3), value, np.uint8) for value in (1, 2)]
            for image in images:
                tracker.update([BOX], image)
            list(tracker.replay(tracker.finish(), images)) if offline else tracker.close()
    assert values == [1, 2, 2] * 2


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (lambda self, frame, tracks: [("left", 1)], "must return Events"),
        (lambda self, frame, tracks: tracks.fields.update(speed=[1, 2]), "'speed' must have 1 rows"),
        (lambda self, frame, tracks: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_fault_names_the_stage_and_the_frame(method, message):
    with installed(type("Faulty", (tw.Analysis,), {"analyse": method})):
        tracker = tw.Tracker("sort", {"mine": "faulty"})
        with pytest.raises(tw.PluginError, match=f"stage 'mine' .* on frame 1: .*{message}"):
            tracker.update([BOX])
