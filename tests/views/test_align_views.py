from itertools import combinations

import numpy as np
import pytest

from tests.views.walkers import SIZE, Pinhole, Walk, walks
from trackweave.core.errors import InputError
from trackweave.views import ViewTracks, align, align_views, overlaps
from trackweave.views.plan import project

CAMERAS = {
    "east": Pinhole(0),
    "north": Pinhole(100, focal=700, height=6, distance=9),
    "west": Pinhole(190, distance=18, height=3, focal=1800),
}
SPOTS = np.array([[x, y] for x in (-3.0, 0, 3) for y in (-3.0, 0, 3)])  # in metres, seen by all


def film(people, cameras=CAMERAS, **options):
    return {name: camera.tracks(people, seed=seed, **options) for seed, (name, camera) in enumerate(cameras.items())}


def on_ground(alignment, name):
    return project(alignment.homographies[name], CAMERAS[name].pixels(SPOTS))[0]


def disagreement(alignment, names=CAMERAS):
    """In heights."""
    return max(np.abs(on_ground(alignment, a) - on_ground(alignment, b)).max() for a, b in combinations(names, 2))


@pytest.fixture(scope="module")
def square():
    return film(walks(0))


def test_views_meet_on_a_plan_in_units_of_height(square):
    alignment = align_views(square)
    assert alignment.groups == [list(CAMERAS)]
    assert alignment.offsets == dict.fromkeys(CAMERAS, 0)
    assert disagreement(alignment) < 0.1
    assert not alignment.notes
    assert all(fit.share > 0.6 > 0.2 > fit.chance and fit.error < 0.25 for fit in alignment.fits.values())

    ground = on_ground(alignment, "east")
    to_map = np.linalg.lstsq(SPOTS, ground - ground.mean(axis=0))[0]
    assert np.linalg.svd(to_map)[1] == pytest.approx([1 / 1.7] * 2, rel=0.12)
    assert np.linalg.det(to_map) < 0  # seen from above, with y downwards as in a picture


def test_the_order_of_rows_and_the_scale_of_pixels_do_not_matter(square):
    changed = {}
    for name, view in square.items():
        view = view.select(np.random.default_rng(0).permutation(len(view.times)))
        changed[name] = ViewTracks(view.times + 1.7e9, view.ids, view.boxes / 4, (SIZE[0] // 4, SIZE[1] // 4))
    before, after = align_views(square), align_views(changed)
    quartered = project(after.homographies["west"], CAMERAS["west"].pixels(SPOTS) / 4)[0]
    assert quartered == pytest.approx(on_ground(before, "west"), abs=0.1)


def test_rates_and_clocks_differ():
    people = walks(1)
    rates, offsets = {"east": 25, "north": 2, "west": 7.5}, {"east": 0, "north": 2.7, "west": -0.6}
    alignment = align_views({n: c.tracks(people, fps=rates[n], offset=offsets[n]) for n, c in CAMERAS.items()})
    assert alignment.offsets == pytest.approx(offsets, abs=0.06)
    assert disagreement(alignment) < 0.12
    assert "+2.7" in alignment.describe() or "+2.6" in alignment.describe()


def test_the_clock_that_most_cameras_keep_is_the_scenes():
    people = walks(2)
    views = film(people) | {"east": CAMERAS["east"].tracks(people, offset=9)}
    assert align_views(views).groups == [["north", "west"]]
    offsets = align_views(views, max_offset=10).offsets
    assert offsets == {"east": pytest.approx(9, abs=0.06), "north": 0, "west": 0}


def test_a_crowd_at_two_frames_a_second():
    alignment = align_views(film(walks(3, at_once=35, turning=0.2), fps=2, noise=0.04))
    assert disagreement(alignment) < 0.1


@pytest.mark.parametrize("known", [["north"], ["east", "west"]])
def test_a_given_ground_is_kept(square, known):
    millimetres = np.array([[0, 1000, 4e8], [1000, 0, 5e9], [0, 0, 1]])  # mirrored, on a national grid
    given = {name: -millimetres @ CAMERAS[name].homography for name in known}
    alignment = align_views(square, given)
    for name in CAMERAS:
        assert on_ground(alignment, name) == pytest.approx(project(millimetres, SPOTS)[0], abs=150)
    assert all(np.array_equal(alignment.homographies[name], given[name]) for name in known)


def test_given_homographies_that_disagree_are_named(square):
    moved = np.array([[1, 0, 3], [0, 1, 0], [0, 0, 1]])
    given = {"east": CAMERAS["east"].homography, "north": moved @ CAMERAS["north"].homography}
    assert "east and north overlap, but their given" in align_views(square, given).describe()


def test_a_camera_that_shares_no_time_with_another_is_told_to_check_its_clock(square):
    late = ViewTracks(square["west"].times + 3600, square["west"].ids, square["west"].boxes, SIZE)
    alignment = align_views(square | {"west": late})
    assert alignment.groups == [["east", "north"]]
    assert "at the same time; if the clocks differ" in alignment.alone["west"]


def test_groups_lie_apart_and_a_lone_camera_has_no_ground(square):
    hall = film(walks(4), {"hall-1": CAMERAS["east"], "hall-2": CAMERAS["north"]})
    views = square | hall | {"yard": CAMERAS["west"].tracks(walks(5)), "empty": ViewTracks([], [], [])}
    alignment = align_views(views)
    assert alignment.groups == [list(CAMERAS), list(hall)]
    assert alignment.alone.keys() == {"yard", "empty"} == views.keys() - alignment.homographies.keys()
    xs = {name: project(alignment.homographies[name], views[name].feet)[0][:, 0] for name in ("east", "hall-1")}
    assert xs["hall-1"].min() > xs["east"].max() + 5
    for words in "found for yard: no other view", "found for empty: nothing moves", "2 groups":
        assert words in alignment.describe()


def test_a_chain_of_cameras_keeps_its_shape(monkeypatch):
    """Each pair's map is bent a little, as if the chain were much longer. Multiplied, they would pass the horizon."""

    def bent(*arguments):
        bend = np.array([[1, 0, 0], [0, 1, 0], [0.04, 0.04, 1]])
        return [one._replace(pose=one.pose.moved(bend)) for one in overlaps.find_overlaps(*arguments)]

    monkeypatch.setattr(align, "find_overlaps", bent)
    cameras = {str(i): Pinhole(90 + 190 * i, target=(9 * i - 27, 0)) for i in range(7)}
    alignment = align_views(film(walks(6, at_once=30, area=(70, 12)), cameras, fps=5))
    assert alignment.groups == [list(cameras)]
    assert not alignment.notes and not any(alignment.offsets.values())
    ends = [project(alignment.homographies[n], cameras[n].pixels([[x, 0]]))[0] for n, x in (("0", -27), ("6", 27))]
    assert np.linalg.norm(ends[0] - ends[1]) == pytest.approx(54 / 1.7, rel=0.1)


def test_a_poor_detector():
    assert disagreement(align_views(film(walks(0), noise=0.08))) < 0.3


@pytest.mark.parametrize(
    "kind",
    [
        {"at_once": 2, "turning": 0.05},
        {"at_once": 25},
        {"area": (14, 2), "turning": 0, "heading": [0, np.pi]},
        {"turning": 0, "heading": [0], "speeds": (1.2, 1.3)},
    ],
    ids=["few", "crowd", "corridor", "one way"],
)
def test_the_same_place_at_other_times_is_no_overlap(kind):
    views = {name: camera.tracks(walks(seed, **kind), fps=5) for seed, (name, camera) in enumerate(CAMERAS.items())}
    assert not align_views(views).homographies


@pytest.mark.parametrize("kind", [{}, {"turning": 0, "heading": [0], "speeds": (1.4, 1.4)}], ids=["any way", "one way"])
def test_strips_of_one_view_do_not_overlap(kind):
    """With one-way traffic, each strip shows what its neighbour showed three seconds ago."""
    view = Pinhole(90).tracks(walks(7, at_once=10, seconds=120, **kind), seconds=120, fps=5)
    strips = {str(x): view.select((view.feet[:, 0] > x) & (view.feet[:, 0] < x + 320)) for x in (160, 480, 800)}
    assert not align_views(strips).homographies


def test_traffic_that_repeats_is_no_evidence():
    times = np.arange(-10, 10, 0.1)
    belts = [Walk(times + at, np.column_stack([times, 0 * times + y]), 1.7) for at in range(-9, 70, 4) for y in (-2, 2)]
    assert not align_views(film(belts)).homographies


def test_one_straight_line_fixes_no_plane():
    alignment = align_views(film(walks(8, seconds=120, area=(14, 0), turning=0, heading=[0, np.pi]), seconds=120))
    assert not alignment.homographies
    assert "along one line" in alignment.describe()


def test_things_that_stand_still_are_no_evidence():
    times = np.arange(0, 60, 0.1)
    posters = [Walk(times, np.tile(spot, (len(times), 1)), 1.7) for spot in SPOTS]
    assert not align_views(film(posters, noise=0.01)).homographies


@pytest.mark.parametrize("rows", [0, 1, 2, 13, 40, 100])
def test_too_few_tracks(square, rows):
    assert not align_views({name: view.select(np.arange(rows)) for name, view in square.items()}).homographies


def test_a_long_recording_is_judged_by_its_busy_stretches(square):
    """For a day, each camera tracks a poster. People pass for one minute."""
    times = np.arange(0, 86_400.0)
    poster = np.tile([600.0, 200, 650, 350], (len(times), 1))
    views = {
        name: ViewTracks(np.r_[times, view.times + 50_000], np.r_[0 * times - 1, view.ids], np.r_[poster, view.boxes])
        for name, view in square.items()
    }
    assert disagreement(align_views(views)) < 0.1


def test_searches_grow_no_faster_than_the_cameras(monkeypatch, square):
    searched = []
    monkeypatch.setattr(overlaps, "_search", lambda *arguments: searched.append(arguments))
    align_views({str(number): square["east"] for number in range(100)})
    assert 100 < len(searched) <= 100 * sum(overlaps.MOST_FAILURES)


def test_bad_input(square):
    with pytest.raises(InputError, match="Did you mean 'east'"):
        align_views(square, {"eastt": np.eye(3)})
    with pytest.raises(InputError, match="'east' must be an invertible"):
        align_views(square, {"east": np.ones((3, 3))})
    with pytest.raises(InputError, match="from 0 to 60 seconds"):
        align_views(square, max_offset=3600)
    with pytest.raises(InputError, match="shapes"):
        ViewTracks([0, 1], [1], [[0, 0, 1, 1]])
    with pytest.raises(InputError, match="finite"):
        ViewTracks([np.nan], [1], [[0, 0, 1, 1]])
