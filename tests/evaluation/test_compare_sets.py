"""Several data sets in one comparison, and other trackers' results as variants."""

import csv
import io
import json
import shutil

import pytest

import trackweave as tw
from tests.evaluation.data_sets import command, write_set
from trackweave.evaluation import tables
from trackweave.evaluation.data_sets import distinct_names
from trackweave.report import write_report

pytestmark = pytest.mark.filterwarnings("ignore::trackweave.TrackweaveWarning")
RECIPES = ["sort", "bytetrack"]


@pytest.fixture
def sets(tmp_path):
    """Two sets that both have a tank-0 and a tank-1, which are different scenes."""
    return [
        write_set(tmp_path / "suite" / name, count, frames=30 + count) for name, count in (("day", 2), ("night", 3))
    ]


@pytest.fixture
def theirs(sets, tmp_path):
    for data in sets:
        command("track", data, "-r", "bytetrack", "-o", tmp_path / "theirs" / data.name)
    for record in tmp_path.glob("theirs/*/*.run.yaml"):
        record.unlink()
    return tmp_path / "theirs"


def test_each_set_scores_as_it_does_alone_and_they_weigh_the_same(sets):
    together, alone = tw.compare(sets, RECIPES), {data.name: tw.compare(data, RECIPES).rows for data in sets}
    baseline, other = together.rows
    for name, rows in alone.items():
        assert [(r.figures, r.difference) for r in together.sets[name].rows] == [
            (r.figures, r.difference) for r in rows
        ]
    day, night = (rows[1].figures for rows in alone.values())
    assert other.figures["HOTA"] == pytest.approx((day["HOTA"] + night["HOTA"]) / 2)
    assert other.figures["IDSW"] == day["IDSW"] + night["IDSW"]
    assert other.difference.hota == pytest.approx(other.figures["HOTA"] - baseline.figures["HOTA"])
    assert other.worst_set == min(alone, key=lambda name: alone[name][1].difference.hota)
    assert baseline.worst_set == min(alone, key=lambda name: alone[name][0].figures["HOTA"])


def test_every_format_has_each_set_the_mean_and_the_worst_case(sets):
    comparison = tw.compare(sets[0].parent, RECIPES)
    worst = comparison.rows[1].worst_set
    records = list(csv.DictReader(io.StringIO(tables.as_csv(comparison))))[1::2]
    titles = [("day", ""), ("night", ""), ("", "mean"), (worst, "worst")]
    assert [(one["set"], one["summary"]) for one in records] == titles
    described = json.loads(command("compare", *sets, "-r", "sort", "-r", "bytetrack", "--json").stdout)[1]
    assert described["worst_set"] == worst and described["sets"][worst]["HOTA"] == float(records[3]["HOTA"])
    assert f"| worst: {worst} | bytetrack |" in tables.as_markdown(comparison)
    assert tables.as_text(comparison, width=60).count(f"worst: {worst}") > 2


def test_sets_are_named_by_as_much_of_their_paths_as_it_takes(sets):
    assert distinct_names(["a/MOT17/train", "a/MOT20/train/", "a/dance"]) == ["MOT17/train", "MOT20/train", "dance"]
    with pytest.raises(tw.InputError, match="given 2 times"):
        tw.compare([sets[0], sets[0] / ".." / "day"])


def test_each_set_has_its_own_protocol(sets):
    options = "--protocol", "classless", "--protocol", "night=plain"
    assert "Protocols: classless for day; plain for night." in command("compare", *sets, *options).stdout
    with pytest.raises(tw.InputError, match="Did you mean 'night'"):
        tw.compare(sets, protocol={"nigth": "plain"})


def test_a_set_without_labels_is_shown_but_not_averaged(sets, tmp_path):
    for labels in sets[1].glob("*/gt"):
        shutil.rmtree(labels)
    comparison = tw.compare(sets, RECIPES)
    row = comparison.rows[1]
    assert row.figures == row.sets["day"].figures and row.worst_set == "day" and row.sets["night"].agreement > 0
    write_report(comparison, tmp_path / "page.html")
    assert "neither the mean nor the worst case" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_a_variant_that_fails_on_one_set_has_no_mean_and_is_no_baseline(sets, theirs):
    (theirs / "night" / "tank-2.txt").unlink()
    comparison = tw.compare(sets, [theirs, "sort"])
    partial = comparison.rows[0]
    assert "there is no tank-2.txt" in partial.error and not partial.figures and partial.worst_set is None
    assert comparison.sets["day"].baseline.name == "sort" and partial.sets["day"].difference


def test_a_result_folder_scores_as_in_eval_and_is_not_crossed(sets, theirs):
    comparison = tw.compare(sets, ["sort", theirs], {"motion": ["kalman", "imm"]})
    assert [row.name for row in comparison.rows] == ["sort motion=kalman", "sort motion=imm", "theirs/"]
    for data in sets:
        expected = json.loads(command("eval", data, theirs / data.name, "--json").stdout)["combined"]
        assert comparison.rows[2].sets[data.name].figures == pytest.approx(expected)
    assert comparison.rows[2].ms is None and comparison.rows[2].difference


def test_results_need_no_labels_and_no_recipe_beside_them(sets, theirs, tmp_path):
    results = theirs / "day" / "tank-0.txt"
    comparison = tw.compare(shutil.copy(sets[0] / "tank-0" / "det" / "det.txt", tmp_path), [results, results])
    assert comparison.rows[1].agreement == pytest.approx(100)
    write_report(comparison, tmp_path / "page.html")
    assert "have no time" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_one_file_never_stands_for_two_sequences(sets, theirs):
    flat = theirs / "night"
    assert "both day/tank-0 and night/tank-0" in tw.compare(sets, flat).rows[0].error
    assert "both day/tank-0 and night/tank-0" in tw.compare(sets, "sort", detections=flat).rows[0].error
    assert "both tank-0 and tank-1" in tw.compare(sets[1], flat / "tank-0.txt").rows[0].error
    assert tw.compare(sets, "sort", detections=theirs).rows[0].error is None


def test_a_recipes_name_is_the_recipe_even_beside_a_folder_of_that_name(sets, theirs, monkeypatch):
    monkeypatch.chdir(theirs.rename(theirs.with_name("sort")).parent)
    rows = tw.compare(sets[0], ["sort", "sort/", "runs/missing"]).rows
    assert [(row.name, row.recipe is None) for row in rows[:2]] == [("sort", False), ("sort/", True)]
    assert "no results at runs" in rows[2].error


def test_results_are_never_overwritten(sets, theirs):
    with pytest.raises(tw.InputError, match="would overwrite"):
        command("compare", *sets, "-r", theirs, "-o", theirs / "night" / "tank-1.txt")
