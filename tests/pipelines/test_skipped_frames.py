"""Rules of `default` that go by time or by detected frames, whatever lies between those."""

import pytest

import trackweave

BOX = [100, 100, 150, 220, 0.9]


def test_the_first_detection_warms_up_however_late_it_comes():
    tracker = trackweave.Tracker()
    for _ in range(10):
        tracker.update(detect=False)
    assert tracker.update([BOX]).ids.tolist() == [1]


@pytest.mark.parametrize(("every", "is_prompt"), [(1, False), (6, True)])
def test_a_reliable_detector_that_runs_seldom_confirms_tracks_at_once(every, is_prompt):
    tracker, boxes = trackweave.Tracker(), []
    for index in range(12):
        boxes.append([200 * index, 100, 200 * index + 50, 220, 0.9])
        tracks = tracker.update(boxes)
        for _ in range(every - 1):
            tracker.update(detect=False)
    assert len(tracks) == 11 + is_prompt


def test_a_second_of_absence_costs_about_the_same_at_any_rate_of_detection():
    def cost_of_returning(every, absence):
        stages = {"strong": {"costs": [{"use": "likelihood", "absence": absence}]}}
        tracker, costs = trackweave.Tracker({"extends": "default", "stages": stages}), []
        for number in range(60):
            tracker.update([BOX] * (number <= 24 and number % every == 0), detect=number % every == 0)

        def noting(stage, _, call):
            def work(frame, pairs, values):
                call(frame, pairs, values)
                costs.extend(values)

            return work if stage.use == "likelihood" else call

        tracker.watch(noting, ["work"])
        tracker.update([BOX])
        return costs[0]

    dense, sparse = (cost_of_returning(every, 1) - cost_of_returning(every, 0) for every in (1, 6))
    assert sparse == pytest.approx(dense, rel=0.1)
