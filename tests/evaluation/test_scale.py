"""Scoring holds only what overlaps, and still breaks every tie as TrackEval does."""

import tracemalloc

import numpy as np
import pytest

import trackweave
from tests.evaluation import oracle
from trackweave.core.errors import InputError
from trackweave.evaluation import matching, metrics, overlaps
from trackweave.evaluation.counts import combine
from trackweave.evaluation.regions import mostly_covered
from trackweave.evaluation.truth import Truth
from trackweave.io.box_table import EVERY_FRAME, BoxTable
from trackweave.report import write_report


def table(frames, ids, corners, sizes=(40, 100), classes=-1):
    frames, ids, classes = np.broadcast_arrays(frames, ids, classes)
    corners = np.broadcast_to(corners, (len(frames), 2))
    rows = np.column_stack([corners, corners + sizes, np.ones(len(frames)), classes])
    return BoxTable.from_columns(frames.copy(), ids.copy(), rows, first_frame=1)


def figures(labels, result, protocol="classless"):
    return Truth.from_tables({"scene": labels}, protocol).score({"scene": result})["scene"].figures()


def on_a_grid(random, frames, grid):
    """Few places and sizes, some of them taken twice, so that nearly every frame has ties."""
    count = random.choice([1, 3, 12, 25, 40])
    ids = np.concatenate([random.permutation(count) for _ in range(frames)])
    numbers = np.repeat(np.arange(1, frames + 1), count)
    places = ids // random.integers(1, 3) + count * random.integers(2) * numbers
    corners, sizes = (10 * random.integers(*span, (places.max() + 1, 2))[places] for span in ((0, grid), (2, 5)))
    return table(numbers, ids, corners, sizes).select((random.random(len(ids)) < 0.9) | (numbers == 1))


@pytest.mark.parametrize("as_if_large", [False, True])
def test_ties_fall_as_in_trackeval(monkeypatch, as_if_large):
    if as_if_large:
        monkeypatch.setattr(matching, "SMALL_MATRIX", 0)
        for name, value in {"_FEW_IDS": 0, "_PAIRS_KEPT": 300, "_CELLS_AT_ONCE": 100}.items():
            monkeypatch.setattr(metrics, name, value)
        monkeypatch.setattr(overlaps, "_ROWS_PER_BLOCK", 100)
        monkeypatch.setattr(overlaps, "_PAIRS_PER_BLOCK", 200)
    for seed in range(80):
        random = np.random.default_rng(seed)
        frames, grid = random.integers(2, 9, 2)
        sides = on_a_grid(random, frames, grid), on_a_grid(random, frames, grid)
        oracle.assert_same(figures(*sides), oracle.in_memory(*sides))


@pytest.mark.parametrize("decimals", [-1, 6])
def test_a_dense_crowd_equals_trackeval(decimals):
    random = np.random.default_rng(0)
    frames, ids = np.divmod(np.arange(4 * 400), 400)
    corners = random.uniform(0, 600, (400, 2))[ids]
    labels, result = (
        table(frames + 1, names, (corners + random.normal(0, 5, corners.shape)).round(decimals))
        for names in (ids, (ids + (frames > 1) * 7) % 400)
    )
    oracle.assert_same(figures(labels, result), oracle.in_memory(labels, result))


ROWS = np.arange(60_000)
SPREAD = np.column_stack([ROWS % 200 * 50, ROWS // 200 % 100 * 110])


@pytest.mark.parametrize(
    ("frames", "objects", "tracks", "corners", "expected"),
    [
        pytest.param(ROWS * 40, ROWS // 4, (ROWS + 2) // 4, (0, 0), (30_000, 15_000), id="a chain of ids over a day"),
        pytest.param(ROWS, ROWS, ROWS, (0, 0), (60_000, 0), id="every row a new id"),
        pytest.param(ROWS, 1, ROWS, (0, 0), (1, 59_999), id="one object throughout"),
        pytest.param(ROWS // 20_000, ROWS % 20_000, ROWS, SPREAD, (20_000, 40_000), id="a crowd"),
        pytest.param(0, ROWS, ROWS, ROWS[:, None] * [0, 110], (60_000, 0), id="one column"),
    ],
)
def test_memory_follows_the_rows(frames, objects, tracks, corners, expected):
    labels, result = table(frames + 1, objects, corners), table(frames + 1, tracks, corners)
    figures(labels, result)  # imports and compiling are no part of it
    tracemalloc.start()
    found = figures(labels, result)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (found["DetA"], found["IDTP"], found["IDSW"]) == (100, *expected)
    assert peak < 1000 * len(ROWS)


def test_each_of_many_classes_is_scored_apart():
    frames = np.arange(1, 601)
    labels, result = (table(frames, frames, (0, 0), classes=classes % 200) for classes in (frames, frames * 101))
    assert figures(labels, result, "plain")["TP"] == 300


def test_the_search_finds_every_touching_pair_once():
    random = np.random.default_rng(0)
    first, second = (
        table(random.integers(1, 4, 600), 1, random.integers(-99, 99, (600, 2)), random.geometric(0.1, (600, 2)) ** 2)
        for _ in range(2)
    )
    found = [
        (own.start + row, other.start + column)
        for own, other, rows, columns in overlaps.touching(first, second)
        for row, column in zip(rows, columns, strict=True)
    ]
    a, b = first.boxes[:, None], second.boxes
    touch = ((a[..., :2] <= b[:, 2:]) & (b[:, :2] <= a[..., 2:])).all(axis=2) & (first.frames[:, None] == second.frames)
    assert sorted(found) == list(zip(*touch.nonzero(), strict=True))


def test_overlapping_regions_cover_what_their_pixels_do():
    random = np.random.default_rng(0)
    boxes = table(random.integers(1, 6, 400), 1, random.integers(0, 60, (400, 2)), random.integers(1, 30, (400, 2)))
    corners = random.integers(0, 60, (32, 2))
    regions = np.column_stack([[EVERY_FRAME] * 2 + [1, 2, 4] * 10, corners, corners + random.integers(5, 30, (32, 2))])
    pixels = np.zeros((6, 90, 90), bool)
    for frame, left, top, right, bottom in regions:
        pixels[slice(None) if frame == EVERY_FRAME else frame, left:right, top:bottom] = True
    rows = np.column_stack([boxes.frames, boxes.boxes]).astype(int)
    expected = [pixels[frame, left:right, top:bottom].mean() > 0.5 for frame, left, top, right, bottom in rows]
    assert mostly_covered(boxes, regions.astype(float)).tolist() == expected


def test_a_heap_of_boxes_that_all_overlap_is_refused():
    heap = table(3, np.arange(30_000), (0, 0))
    with pytest.raises(InputError, match="limit of 50,000,000 pairs of boxes close together in frame 3"):
        figures(heap, heap)


def test_a_class_that_a_sequence_lacks_has_a_row_of_zeros():
    tables = {f"clip{number}": table([1, 2], 1, (0, 0), classes=number) for number in range(3)}
    scores = Truth.from_tables(tables, "plain").score(tables)
    assert [one["TP"] for one in scores["clip1"].class_figures().values()] == [2, 0, 0]
    assert [one["TP"] for one in combine(scores.values()).class_figures().values()] == [2, 2, 2]


def test_an_unlabelled_comparison_of_thousands_of_tracks_has_its_table_and_report(tmp_path):
    rows = ROWS[:18_000]
    corners = SPREAD[rows % 100 * 2 + rows // 300 * 400 % 20_000]  # a hundred new objects in every third frame
    columns = np.broadcast_arrays(rows // 100 + 1, -1, *corners.T, 40, 100, 0.9)
    np.savetxt(tmp_path / "det.txt", np.column_stack(columns), "%g", ",")
    swaps, at_once = {"lifecycle.keep_lost": [1, 2]}, {"lifecycle.confirm_after": 1}
    comparison = trackweave.compare(tmp_path / "det.txt", "sort", swaps, at_once, cache=False)
    assert [(row.track_count > 5000, row.agreement) for row in comparison.rows] == [(True, None), (True, 100)]
    write_report(comparison, tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 200_000
