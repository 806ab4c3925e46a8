import csv
import io
import json
import shutil

import pytest

import trackweave as tw
from tests.evaluation.data_sets import Scripted, command, write_set
from trackweave.evaluation import tables
from trackweave.evaluation.variants import cross, parse_swaps
from trackweave.running import stopwatch

pytestmark = pytest.mark.filterwarnings("ignore::trackweave.TrackweaveWarning")


@pytest.fixture(scope="module")
def tanks(tmp_path_factory):
    return write_set(tmp_path_factory.mktemp("tanks"), 6)


def test_recipes_plugins_and_values_are_crossed():
    swaps = parse_swaps(["motion=kalman, imm", "lifecycle.birth_score=0.4,0.6"])
    variants = cross(["sort", "bytetrack"], swaps, {"lifecycle.confirm_after": 3}, {})
    assert len(variants) == 8
    assert variants[6].name == "bytetrack motion=imm lifecycle.birth_score=0.4"
    stages = variants[6].settings.recipe.stages
    assert stages["motion"].use == "imm"
    assert [stages["lifecycle"].parameters[name] for name in ("birth_score", "confirm_after")] == [0.4, 3]


def test_a_swapped_value_may_be_a_list_a_model_or_nothing():
    swaps = parse_swaps(["strong.tracks=[active],[active,lost]", "detector=org/model", "camera=none"])
    variants = cross(["botsort"], swaps, {}, {})
    assert variants[1].name == "botsort strong.tracks=[active,lost] detector=org/model camera=none"
    stages = variants[1].settings.recipe.stages
    assert (stages["detector"].parameters["model"], "camera" in stages) == ("org/model", False)


@pytest.mark.parametrize("swap", ["motion", "motion=", "=a,b", "motion=[a"])
def test_a_malformed_swap_is_refused(swap):
    with pytest.raises(tw.RecipeError, match="swap"):
        parse_swaps([swap])


def test_too_many_variants_are_refused():
    with pytest.raises(tw.InputError, match="1,000"):
        cross(["sort"], {f"stage.p{index}": range(10) for index in range(9)}, {}, {})


def test_figures_are_those_of_track_and_eval(tanks, tmp_path):
    command("track", tanks, "-r", "bytetrack", "-o", tmp_path)
    expected = json.loads(command("eval", tanks, tmp_path, "--json").stdout)["combined"]
    first, second = json.loads(command("compare", tanks, "-r", "sort", "-r", "bytetrack", "--json").stdout)
    assert second["name"] == "bytetrack"
    assert {key: second[key] for key in expected} == pytest.approx(expected, abs=0.05)
    gap = second["difference"]
    assert gap["hota"] == pytest.approx(second["HOTA"] - first["HOTA"])
    assert gap["interval"][0] < gap["hota"] < gap["interval"][1]
    assert gap["wins"] == sum(
        second["sequences"][s]["HOTA"] > first["sequences"][s]["HOTA"] for s in first["sequences"]
    )
    assert list(second["stage_ms"]) == ["motion", "strong", "weak", "tentative", "lifecycle"]


def test_failed_variants_are_marked_and_the_rest_finish(tanks):
    def breaks(frame):
        return frame.tracks.last_boxes + 1 / (frame.number < 5)

    with Scripted() as register:
        register("breaks", breaks, "motion")
        comparison = tw.compare(tanks, "bytetrack", {"motion": ["kalmann", "breaks", "kalman", "adaptive_velocity"]})
    misspelt, broken, baseline, other = comparison.rows
    assert "Did you mean 'kalman'" in misspelt.error
    assert "tank-0: stage 'motion' (breaks, from package script) failed on frame 5" in broken.error
    assert comparison.baseline is baseline and other.difference.interval
    assert tables.as_text(comparison).count("FAILED") == 2


def test_the_command_fails_only_if_every_variant_does(tanks):
    assert command("compare", tanks / "tank-0", "-r", "nothing", "-r", "sort").exit_code == 0
    assert command("compare", tanks / "tank-0", "-r", "nothing").exit_code == 1


def test_one_sequence_is_too_few(tanks):
    result = command("compare", tanks / "tank-0", "-r", "sort", "-r", "bytetrack", "--json")
    assert json.loads(result.stdout)[1]["difference"]["interval"] is None
    assert "Too few sequences" in result.stderr


def test_without_labels_variants_are_compared_with_the_first(tanks):
    comparison = tw.compare(tanks / "tank-0" / "det" / "det.txt", ["bytetrack", "bytetrack", "sort"])
    assert [row.name for row in comparison.rows] == ["bytetrack", "bytetrack (2)", "sort"]
    assert comparison.rows[1].agreement == pytest.approx(100) and 0 < comparison.rows[2].agreement < 100
    assert "HOTA" not in tables.cells(comparison)[0]


def test_labels_can_be_given_apart(tanks):
    sequence = tanks / "tank-0"
    apart = tw.compare(sequence / "det" / "det.txt", "sort", truth=sequence / "gt" / "gt.txt")
    assert apart.rows[0].figures == tw.compare(sequence, "sort").rows[0].figures


def test_detections_can_be_swapped_and_unlabelled_sequences_are_named(tmp_path):
    data = write_set(tmp_path, 2, embeddings=False)
    shutil.rmtree(data / "tank-1" / "gt")
    for sequence in data.iterdir():
        lines = (sequence / "det" / "det.txt").read_text().splitlines(keepends=True)
        (sequence / "det" / "half.txt").write_text("".join(lines[: len(lines) // 2]))
    comparison = tw.compare(data, "bytetrack", {"detections": ["det/det.txt", "det/half.txt"]})
    assert comparison.rows[1].difference.hota < -5
    assert "lack of labels: tank-1" in comparison.notes[0]


def test_names_stay_text_in_every_format(tanks):
    name = "=1|<b>*x*"
    comparison = tw.compare(tanks / "tank-0", [{"extends": "sort", "name": name}, "bytetrack", "nothing"])
    assert json.loads(tables.as_json(comparison))[0]["name"] == name
    first, second, failed = csv.DictReader(io.StringIO(tables.as_csv(comparison)))
    assert first["name"] == f"'{name}" and failed["error"]
    assert float(second["difference"]) == comparison.rows[1].difference.hota
    assert "| =1\\|\\<b\\>\\*x\\* |" in tables.as_markdown(comparison)


def test_a_narrow_terminal_gets_blocks_of_columns(tanks):
    text = tables.as_text(tw.compare(tanks, ["sort", "bytetrack"]), width=70)
    blocks = text.split("\n\n")[:-1]
    assert len(blocks) > 1 and all(block.startswith("variant") for block in blocks)
    assert max(len(line) for block in blocks for line in block.splitlines()) <= 70


def test_the_table_and_the_report_are_written(tanks, tmp_path):
    arguments = "-r", "sort", "-r", "bytetrack", "-o", tmp_path / "table.md", "--report", tmp_path / "page.html"
    assert command("compare", tanks / "tank-0", *arguments).stdout.startswith("variant")
    assert (tmp_path / "table.md").read_text().startswith("| variant | HOTA |")
    assert "bytetrack" in (tmp_path / "page.html").read_text()


def test_an_input_is_never_overwritten(tanks):
    with pytest.raises(tw.InputError, match="would overwrite"):
        command("compare", tanks, "-o", tanks / "tank-1" / "gt" / "gt.txt")


def test_work_that_a_stage_asks_of_another_is_the_others(monkeypatch):
    ticks = iter([0, 1, 4, 6])
    monkeypatch.setattr(stopwatch, "perf_counter", lambda: next(ticks))
    watch = stopwatch.Stopwatch()
    watch.timed("round", watch.timed("appearance", lambda: None))()
    assert watch.seconds == {"appearance": 3, "round": 3}
