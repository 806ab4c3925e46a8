"""`accurate` on scenes whose right ids are known, with embeddings that the caller passes."""

import numpy as np
import pytest

import trackweave as tw
from trackweave.io.frames import SourceFrame
from trackweave.running.look_ahead import LookAhead

RANDOM = np.random.default_rng(0)
LOOKS = RANDOM.normal(size=(20, 32))


def person(x, y=100):
    return [x, y, x + 50, y + 120, 0.9, 0]


def with_bystanders(*stretches):
    """Frames of {object: box}, from (frames, objects) stretches. Objects 10 to 12 are always there."""
    others = {10 + place: person(100 * place, 500) for place in range(3)}
    return [others | objects for count, objects in stretches for _ in range(count)]


def true_looks(names, random):
    return LOOKS[names] + 0.3 * random.normal(size=(len(names), 32))


def run(frames, describe=true_looks, recipe="accurate", overrides=None, tracker=None):
    """Each frame's result, and its id for each object."""
    tracker, results, ids = tracker or tw.Tracker(recipe, overrides), [], []
    for number, objects in enumerate(frames):
        names = list(objects)
        embeddings = describe(names, np.random.default_rng([number, len(names)])) if describe and names else None
        results.append(tracks := tracker.update(list(objects.values()), embeddings=embeddings))
        ids.append({names[row]: id for row, id in zip(tracks.detection_indices, tracks.ids.tolist(), strict=True)})
    return results, ids


def corrections(results):
    return [event for tracks in results for event in tracks.corrections]


RETURN = with_bystanders((60, {0: person(100)}), (150, {}), (30, {0: person(700)}))
HIDDEN_AT_FIRST = [
    *RETURN[:210],
    *with_bystanders((10, {0: person(700), 1: [680, 90, 780, 300, 0.9, 0]})),
    *RETURN[220:],
]
STRANGER_IN_ITS_PLACE = with_bystanders((90, {0: person(100)}), (20, {}), (40, {1: person(100)}))


@pytest.mark.parametrize("away", [20, 600])
def test_an_object_that_returns_elsewhere_gets_its_id_back(away):
    results, ids = run(with_bystanders((60, {0: person(100)}), (away, {}), (30, {0: person(700)})))
    assert ids[-1][0] == ids[0][0]
    (event,) = corrections(results)
    assert (event.id, event.details) == (4, {"was": None, "since": 61 + away})


def test_one_that_is_hidden_at_first_has_another_id_until_it_has_been_seen():
    results, ids = run(HIDDEN_AT_FIRST)
    assert [ids[number][0] for number in (59, 219, -1)] == [4, 5, 4]
    assert [(event.id, event.details) for event in corrections(results)] == [(4, {"was": 5, "since": 211})]


def test_it_does_so_after_the_scene_has_been_empty():
    _, ids = run([*with_bystanders((90, {0: person(100)})), *[{}] * 100, *[{0: person(700)}] * 20])
    assert ids[-1][0] == ids[0][0]


@pytest.mark.parametrize(("name", "overrides"), [(1, {}), (0, {"returning.keep": "4s"})])
def test_a_stranger_gets_a_new_id_as_does_one_who_was_away_too_long(name, overrides):
    frames = with_bystanders((60, {0: person(100)}), (150, {}), (30, {name: person(700)}))
    results, ids = run(frames, overrides=overrides)
    assert ids[-1][name] == 5
    assert not corrections(results)


def test_a_twin_who_was_in_view_at_the_same_time_is_another_object():
    frames = with_bystanders((90, {0: person(100)}), (5, {0: person(100), 1: person(700)}), (60, {1: person(700)}))
    _, ids = run(frames, lambda names, random: true_looks([0 if name == 1 else name for name in names], random))
    assert ids[-1][1] == 5


def test_a_stranger_does_not_keep_the_id_of_one_who_stood_there():
    assert run(STRANGER_IN_ITS_PLACE, recipe="default")[1][-1][1] == 4
    _, ids = run([*STRANGER_IN_ITS_PLACE, *with_bystanders((20, {1: person(100), 0: person(700)}))])
    assert (ids[-1][0], ids[-1][1]) == (4, 5)


def test_two_who_change_places_while_hidden_keep_their_ids():
    frames = with_bystanders((90, {0: person(100), 1: person(300)}), (15, {}), (30, {0: person(300), 1: person(100)}))
    _, ids = run(frames)
    assert ids[-1] == ids[0]


def test_a_change_of_light_changes_no_id():
    tracker, frames = tw.Tracker("accurate"), with_bystanders((90, {0: person(100)}))
    _, before = run(frames, tracker=tracker)
    results, after = run(frames, lambda names, random: -true_looks(names, random), tracker=tracker)
    assert after[-1] == before[-1]
    assert not corrections(results)


def test_a_known_number_of_objects_is_never_exceeded():
    _, ids = run(STRANGER_IN_ITS_PLACE, overrides={"lifecycle.max_identities": 4})
    assert ids[-1][1] == 4


@pytest.mark.parametrize(("name", "id"), [(0, 1), (1, 2)])
def test_a_lone_object_that_is_kept_lost_returns_by_its_embedding(name, id):
    frames = [*[{0: person(100)}] * 10, *[{}] * 300, *[{name: person(400)}] * 2]
    assert run(frames, overrides={"lifecycle.keep_lost": "20s"})[1][-1] == {name: id}


def crowd(seed):
    """Eight objects cross each other's paths, and are often missed."""
    random = np.random.default_rng(seed)
    places, speeds, is_missed, frames = (
        random.uniform(0, 300, (8, 2)),
        random.normal(0, 3, (8, 2)),
        np.zeros(8, bool),
        [],
    )
    for _ in range(200):
        speeds += random.normal(0, 0.4, (8, 2)) - (places - 150) / 2000
        places += speeds
        is_missed ^= random.random(8) < np.where(is_missed, 0.05, 0.02)
        frames.append({name: person(*places[name] + random.normal(0, 2, 2)) for name in np.flatnonzero(~is_missed)})
    return frames


USELESS = {
    "none": None,
    "constant": lambda names, random: np.ones((len(names), 32)),
    "random": lambda names, random: random.normal(size=(len(names), 32)),
    "identical objects": lambda names, random: true_looks([0] * len(names), random),
}


@pytest.mark.parametrize("embedder", USELESS)
@pytest.mark.parametrize("frames", [crowd(1), crowd(2), RETURN], ids=["crowd", "another crowd", "return"])
def test_where_appearance_separates_nothing_the_tracks_are_those_of_default(embedder, frames):
    ours, plain = run(frames, USELESS[embedder])[0], run(frames, None, "default")[0]
    assert all(
        np.array_equal(one, other) and one.events == other.events for one, other in zip(ours, plain, strict=True)
    )


def test_where_it_does_separate_them_fewer_ids_change():
    def wrong_rows(ids):
        by_object = [[frame[name] for frame in ids if name in frame] for name in range(8)]
        return sum(len(own) - np.bincount(own).max() for own in by_object)

    frames = crowd(1)
    assert wrong_rows(run(frames)[1]) < 0.6 * wrong_rows(run(frames, None, "default")[1])


def test_it_shows_what_it_has_learned():
    trackers = tw.Tracker("accurate"), tw.Tracker("accurate")
    for tracker, describe in zip(trackers, (true_looks, USELESS["random"]), strict=True):
        run(RETURN, describe, tracker=tracker)
    good, useless = (tracker.learned["memory"] for tracker in trackers)
    assert good["share of pairs in the right order"] == 1
    assert good["strongest evidence for one object, in nats"] > 5
    assert useless["share of pairs in the right order"] == pytest.approx(0.5, abs=0.15)
    assert useless["strongest evidence for one object, in nats"] == 0


def test_a_saved_tracker_still_knows_who_has_left(tmp_path):
    tracker = tw.Tracker("accurate")
    run(RETURN[:200], tracker=tracker)
    tracker.save(tmp_path / "state")
    resumed, unbroken = (run(RETURN[200:], tracker=one) for one in (tw.Tracker.load(tmp_path / "state"), tracker))
    assert resumed[1] == unbroken[1]
    assert resumed[1][-1][0] == 4


def test_embeddings_are_refused_after_images_that_were_described_otherwise():
    @tw.register("two_values", kind="appearance")
    def two_values(frame, boxes):
        return np.ones((len(boxes), 2))

    tracker = tw.Tracker("accurate", {"appearance": {"use": "two_values"}})
    tracker.update([person(0)], np.zeros((240, 480, 3), np.uint8))
    with pytest.raises(tw.InputError, match=r"by 2 values each.*by 3"):
        tracker.update([person(0), person(300)], embeddings=np.eye(3)[:2])


@pytest.mark.parametrize(
    ("frame", "id", "words"),
    [(215, 5, "Matched to detection 3"), (221, 4, "Recognised as id 4"), (230, 5, "became id 4 in frame 221")],
)
def test_explain_tells_of_the_id_that_a_track_had_at_the_time(tmp_path, frame, id, words):
    rows = [(number, name, *box) for number, objects in enumerate(HIDDEN_AT_FIRST, 1) for name, box in objects.items()]
    lines = (f"{number},-1,{x1},{y1},{x2 - x1},{y2 - y1},0.9\n" for number, _, x1, y1, x2, y2, *_ in rows)
    (tmp_path / "det.txt").write_text("".join(lines))
    np.save(tmp_path / "det.emb.npy", true_looks([row[1] for row in rows], np.random.default_rng(0)))
    assert words in tw.explain(tmp_path / "det.txt", "accurate", frame=frame, id=id).summary


def replaced_often(seed):
    """A crowd in which objects are mistaken for each other: now and then two of them change places unseen."""
    random, names, frames = np.random.default_rng(seed), np.arange(8), []
    for number, objects in enumerate(crowd(seed)):
        if number > 40 and number % 20 == 0:
            one, other = random.choice(8, 2, replace=False)
            names[[one, other]] = names[other], random.choice([names[one], 8 + number // 20])
        frames.append({names[name]: box for name, box in objects.items()})
    return frames


@pytest.mark.parametrize("held", [0, 3, 30])
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_however_ids_are_corrected_each_lives_from_started_to_ended(seed, held):
    tracker = tw.Tracker("accurate", {"room": {"use": "zone", "points": [[0, 0], [250, 300]]}})
    ahead, results, random = LookAhead(tracker, held, images=False) if held else None, [], np.random.default_rng(0)
    corrected = 0
    for number, objects in enumerate(replaced_often(seed), 1):
        embeddings = true_looks(list(objects), random)
        frame = tracker.accept(number, detections=list(objects.values()), fields={"embeddings": embeddings})
        tracks = tracker.step(frame)
        corrected += len(tracks.corrections)
        if ahead:
            ahead.take(SourceFrame(number, number / 30), frame, tracks)
        results += [tracks for _, tracks in ahead.ready()] if ahead else [tracks]
    results += [tracks for _, tracks in ahead.rest()] if ahead else []
    results[-1].add_events([] if ahead else tracker.close())

    alive = set()
    for tracks in results:
        assert len(set(tracks.ids)) == len(tracks)
        for kind, id in tracks.events:
            if kind in ("started", "lost", "found", "ended"):
                assert (id in alive) == (kind != "started"), (tracks.number, kind, id)
                alive = alive - {id} if kind == "ended" else alive | {id}
        assert set(tracks.ids) <= alive or tracks is results[-1]
    assert corrected >= 3
    assert not alive
    assert tracker.summary["room"]["inside"] == 0


@pytest.mark.parametrize("are_alike", [False, True])
def test_from_images_an_object_returns_unless_all_look_alike(are_alike):
    tracker = tw.Tracker("accurate", {"appearance": {"use": "colour_histogram"}, "camera": None})
    colours, ids = np.random.default_rng(0).integers(0, 256, (13, 3)), []
    for objects in RETURN[20:]:
        image = np.full((640, 800, 3), 128, np.uint8)
        for name, (x1, y1, x2, y2, *_) in objects.items():
            image[y1:y2, x1:x2] = colours[0 if are_alike else name]
        tracks = tracker.update(list(objects.values()), image)
        ids += tracks.ids[tracks.detection_indices == 3].tolist()
    assert (ids[0], ids[-1]) == (4, 5 if are_alike else 4)
