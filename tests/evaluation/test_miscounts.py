import json

import pytest

import trackweave
from tests.running.detectors import command

LINES = {"door": [[200, 0], [200, 400]]}
PATIENCE = {"lifecycle.keep_lost": [1, 30]}


@pytest.fixture(autouse=True)
def sequences(tmp_path, monkeypatch):
    """In each, two people walk in. The second is hidden while crossing, so only a patient tracker counts both."""
    monkeypatch.chdir(tmp_path)
    for name in ("set/a", "set/b"):
        boxes = [(frame, who, 80 + 5 * frame, 150 * who) for frame in range(1, 41) for who in (1, 2)]
        labels = [f"{frame},{who},{x},{y},40,100,1,1,1" for frame, who, x, y in boxes]
        seen = [f"{frame},-1,{x},{y},40,100,0.9" for frame, who, x, y in boxes if who == 1 or not 150 < x < 210]
        for file, rows in (("gt/gt.txt", labels), ("det/det.txt", seen)):
            (path := tmp_path / name / file).parent.mkdir(parents=True)
            path.write_text("\n".join(rows))


def test_variants_and_other_results_are_ranked_against_the_labels_counts():
    assert command("track", "set", "-r", "sort", "-o", "theirs") == 0
    comparison = trackweave.compare("set", ["bytetrack", "theirs"], PATIENCE, lines=LINES)
    assert [row.miscount for row in comparison.rows] == [(2, 4), (0, 4), (2, 4)]
    assert comparison.rows[0].outcomes["a"].counts == {"door.in": (1, 2), "door.out": (0, 0)}
    assert comparison.by_counting_error[0] is comparison.rows[1]


def test_a_stages_own_settings_do_not_move_the_truth():
    rows = trackweave.compare("set/a", "bytetrack", {"door.margin": [0.2, 9]}, lines=LINES).rows
    assert [row.miscount for row in rows] == [(0, 2), (2, 2)]


def test_the_users_numbers_overrule_the_labels(tmp_path, capfd):
    (tmp_path / "counts.yaml").write_text("a: {door: {in: 1, out: 0}}")
    options = "-r", "bytetrack", "--swap=lifecycle.keep_lost=1,30", "--line=door=200,0,200,400"
    assert (
        command("compare", "set", *options, "--count=counts.yaml", "--count=b/door=1", "--json", "--report=r.html") == 0
    )
    printed = capfd.readouterr()
    assert [(row["miscounted"], row["count_error"]) for row in json.loads(printed.out)] == [(0, 0), (2, 100)]
    assert "keep_lost=1 has the least counting error" in printed.err
    assert "count rank" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    ("counts", "lines", "message"),
    [
        ({"door.in": 1}, LINES, "must start with its sequence"),
        ({"a/dor.in": 1}, LINES, "Did you mean 'door.in'"),
        ({"a/door": 1.5}, LINES, "whole number"),
        ({"a/door": 1}, None, "nothing counts"),
    ],
)
def test_wrong_counts_are_refused(counts, lines, message):
    with pytest.raises(trackweave.InputError, match=message):
        trackweave.compare("set", lines=lines, counts=counts)
