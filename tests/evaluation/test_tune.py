import json
import shutil

import pytest

import trackweave as tw
from tests.evaluation.data_sets import command, write_set
from trackweave.core.recipe.documents import to_yaml
from trackweave.evaluation.counts import combine
from trackweave.evaluation.experiment import Experiment
from trackweave.evaluation.tuning.extension import as_extension
from trackweave.evaluation.tuning.space import as_overrides, parse_search, search_space

pytest.importorskip("optuna")
pytestmark = pytest.mark.filterwarnings("ignore::trackweave.TrackweaveWarning")

SLOW_TO_CONFIRM = {"extends": "bytetrack", "stages": {"lifecycle": {"confirm_after": 12, "warm_up": 0}}}
SEARCH = {"lifecycle.confirm_after": None, "lifecycle.keep_lost": None, "motion.position_noise": None}


@pytest.fixture(scope="module")
def tanks(tmp_path_factory):
    return write_set(tmp_path_factory.mktemp("tanks"), 3)


def space_of(recipe, search=None, fixed=()):
    recipe = tw.load_recipe(recipe)
    return {one.key: one for one in search_space(recipe, recipe.stages, fixed, search)}


def test_the_space_is_what_plugins_declare():
    space = space_of("ghost", fixed=["lifecycle.birth_score"])
    assert "association.max_cost" in space and "memory.lost" in space
    assert "lifecycle.birth_score" not in space and "appearance.adaptation" not in space
    assert "appearance.adaptation" in space_of("ghost", {"appearance.*": None})
    assert any(key.startswith("strong.costs.0.") for key in space_of("bytetrack"))


def test_a_search_can_be_narrowed_and_given_ranges():
    space = space_of(
        "bytetrack", parse_search(["motion.*", "strong.costs.iou.weight=0.5:2", "strong.cascade=true,false"])
    )
    assert {key.partition(".")[0] for key in space} == {"motion", "strong"}
    assert (space["strong.costs.0.weight"].range, space["strong.cascade"].range) == ((0.5, 2), [True, False])


@pytest.mark.parametrize(
    ("text", "message"),
    [("strong.max_cots", "strong.max_cost"), ("strong.cascade", "no range"), ("strong.max_cost=2:1", "must rise")],
)
def test_a_wrong_search_is_explained(text, message):
    with pytest.raises(tw.InputError, match=message):
        space_of("bytetrack", parse_search([text]))


def test_the_weak_round_ends_where_the_strong_one_begins():
    space = list(space_of("bytetrack").values())
    assert as_overrides(space, {"strong.min_score": 0.4}) == {"strong.min_score": 0.4, "weak.max_score": 0.4}


def test_the_written_recipe_is_short_and_gives_the_reported_gain(tanks, tmp_path):
    base, output = tmp_path / "slow.yaml", tmp_path / "out" / "tuned.yaml"
    base.write_text(to_yaml(SLOW_TO_CONFIRM))
    searches = [part for key in SEARCH for part in ("--search", key)]
    options = "--trials", 8, "--hold-out", "tank-1", *searches
    result = json.loads(command("tune", tanks, "-r", base, "-o", output, *options, "--json").stdout)
    [held] = result["held_out"]["sequences"]
    assert sorted([held, *result["searched"]["sequences"]]) == ["tank-0", "tank-1", "tank-2"]
    assert result["held_out"]["gain"] > 5 and result["held_out"]["verdict"] == "too few sequences"
    assert "extends: ../slow.yaml" in output.read_text() and len(output.read_text().splitlines()) < 10
    assert "lifecycle.keep_lost" not in result["changes"]  # no scene is long enough for it to matter
    assert tw.compare(tanks / held, output).rows[0].figures["HOTA"] == pytest.approx(result["held_out"]["after"])


def test_held_out_labels_have_no_say(tanks, tmp_path):
    changed = shutil.copytree(tanks, tmp_path / "changed")
    shutil.copy(tanks / "tank-0" / "gt" / "gt.txt", changed / "tank-2" / "gt" / "gt.txt")
    one, other = (
        tw.tune(data, SLOW_TO_CONFIRM, trials=4, search=SEARCH, hold_out=["tank-2"]) for data in (tanks, changed)
    )
    assert one.changes == other.changes != {} and one.held_out.after > other.held_out.after


def trials_by_search(journal):
    searches = {}
    for entry in map(json.loads, journal.read_text().splitlines()):
        searches.setdefault(entry["study"], []).append(entry["values"])
    return list(searches.values())


def test_held_out_labels_steer_no_trial_of_their_fold(tanks, tmp_path):
    changed = shutil.copytree(tanks, tmp_path / "changed")
    late = tw.compare(tanks / "tank-2", SLOW_TO_CONFIRM).rows[0].outcomes["tank-2"].tracks
    rows = zip(late.frames, late.ids, late.boxes, strict=True)
    labels = (f"{frame},{id},{x1},{y1},{x2 - x1},{y2 - y1},1,1,1\n" for frame, id, (x1, y1, x2, y2) in rows)
    (changed / "tank-2" / "gt" / "gt.txt").write_text("".join(labels))
    for data, name in ((tanks, "one"), (changed, "other")):
        tw.tune(data, SLOW_TO_CONFIRM, trials=24, search=SEARCH, output=tmp_path / f"{name}.yaml")
    one, other = (trials_by_search(tmp_path / f"{name}.trials.jsonl") for name in ("one", "other"))
    is_same = [sorted(map(str, a)) == sorted(map(str, b)) for a, b in zip(one, other, strict=True)]
    assert is_same[3] and not is_same[0]  # the fold that holds tank-2 out, and the final search


def test_the_cross_validated_figure_is_each_folds_values_on_its_own_sequences(tanks):
    one = tw.tune(tanks, SLOW_TO_CONFIRM, trials=16, search=SEARCH)
    assert [fold.held_out.sequences for fold in one.folds] == [["tank-0"], ["tank-1"], ["tank-2"]]
    rows = [tw.compare(tanks / f"tank-{i}", SLOW_TO_CONFIRM, None, one.folds[i].changes).rows[0] for i in range(3)]
    assert one.held_out.after == pytest.approx(combine(score for row in rows for score in row.scores.values()).hota)
    assert one.searched.after == pytest.approx(tw.compare(tanks, one.recipe).rows[0].figures["HOTA"])


def test_cross_validation_changes_no_value_and_costs_at_most_half_as_much_again(tanks, monkeypatch):
    runs, outcome = [], Experiment.outcome
    monkeypatch.setattr(Experiment, "outcome", lambda *given, **named: runs.append(0) or outcome(*given, **named))
    plain = tw.tune(tanks, SLOW_TO_CONFIRM, trials=24, search=SEARCH, hold_out=[])
    cost = len(runs)
    assert tw.tune(tanks, SLOW_TO_CONFIRM, trials=24, search=SEARCH).changes == plain.changes
    assert len(runs) - cost <= 1.5 * cost


def test_several_sets_are_folded_by_set_and_weigh_the_same(tmp_path):
    sets = [write_set(tmp_path / "small", 1, frames=25), write_set(tmp_path / "large", 3)]
    tuning = tw.tune(sets, SLOW_TO_CONFIRM, trials=8, search=SEARCH)
    assert tuning.folded_by == "set" and tuning.folds[1].searched == ["small/tank-0"] and not tuning.shares_scenes
    assert tuning.searched.after == pytest.approx(tw.compare(sets, tuning.recipe).rows[0].figures["HOTA"])
    assert tuning.held_out.gain == pytest.approx(sum(fold.held_out.gain for fold in tuning.folds) / 2)
    assert tuning.held_out.gain == pytest.approx(tuning.held_out.difference.hota)
    assert "The worst case is" in tuning.summary() and list(tuning.to_dict()["held_out"]["sets"]) == ["small", "large"]
    assert tw.tune(sets, trials=1, hold_out=["large"]).searched.sequences == ["small/tank-0"]


def test_a_copy_of_a_held_out_scene_does_not_choose_its_values(tanks, tmp_path):
    copy = shutil.copytree(tanks / "tank-0", tmp_path / "copy" / "again").parent
    tuning = tw.tune({"all": tanks, "copy": copy}, "sort", trials=1)
    assert tuning.folds[1].searched == ["all/tank-1", "all/tank-2"]
    assert tuning.folds[0].searched == ["copy/again"] and "no test on new scenes" in tuning.summary()


def test_a_journal_of_the_first_release_opens_and_keeps_its_lines(tanks, tmp_path):
    old = '{"format": 1, "study": "d2f0cec07be497a6", "HOTA": 99.0, "values": {"motion.first_speed": 0.0221}}\n'
    (journal := tmp_path / "tuned.trials.jsonl").write_text(old)
    assert tw.tune(tanks, "sort", trials=2, output=tmp_path / "tuned.yaml").resumed == 0
    assert journal.read_text().startswith(old)


def test_more_trials_go_on_from_fewer(tanks, tmp_path):
    tw.tune(tanks, SLOW_TO_CONFIRM, trials=14, search=SEARCH, output=tmp_path / "tuned.yaml")
    resumed = tw.tune(tanks, SLOW_TO_CONFIRM, trials=24, search=SEARCH, output=tmp_path / "tuned.yaml")
    unbroken = tw.tune(tanks, SLOW_TO_CONFIRM, trials=24, search=SEARCH)
    assert resumed.resumed >= 14 and (resumed.changes, resumed.folds) == (unbroken.changes, unbroken.folds)


def test_an_interrupted_search_goes_on_to_the_same_result(tanks, tmp_path):
    def interrupt(done, total):
        raise KeyboardInterrupt

    options = {"trials": 12, "search": SEARCH, "output": tmp_path / "tuned.yaml"}
    with pytest.raises(KeyboardInterrupt):
        tw.tune(tanks, SLOW_TO_CONFIRM, progress=interrupt, **options)
    journal = tmp_path / "tuned.trials.jsonl"
    journal.write_bytes(journal.read_bytes()[:-20])
    resumed = tw.tune(tanks, SLOW_TO_CONFIRM, **options)
    unbroken = tw.tune(tanks, SLOW_TO_CONFIRM, **options | {"output": None})
    assert resumed.resumed >= 7 and (resumed.changes, resumed.searched) == (unbroken.changes, unbroken.searched)
    assert tw.tune(tanks, SLOW_TO_CONFIRM, {"strong.max_cost": 0.5}, **options | {"trials": 2}).resumed == 0


def test_trials_that_fail_are_counted(tanks):
    with pytest.warns(tw.TrackweaveWarning, match="trials failed"):
        tuning = tw.tune(tanks, "sort", trials=8, search={"lifecycle.confirm_after": [0, 2]})
    assert 0 < tuning.failed < 8


def test_one_sequence_cannot_be_both_searched_and_held_out(tanks, tmp_path):
    with pytest.raises(tw.InputError, match="--hold-out none"):
        tw.tune(tanks / "tank-0")
    result = command("tune", tanks / "tank-0", "--hold-out", "none", "--trials", 1, "-o", tmp_path / "tuned.yaml")
    assert "No sequence was held out" in result.stdout


def test_a_recipe_that_is_extended_is_never_overwritten(tanks, tmp_path):
    (tmp_path / "parent.yaml").write_text("extends: sort")
    (tmp_path / "child.yaml").write_text("extends: parent.yaml")
    with pytest.raises(tw.InputError, match="would overwrite"):
        tw.tune(tanks, tmp_path / "child.yaml", output=tmp_path / "parent.yaml")


def test_tuning_needs_labels(tanks):
    with pytest.raises(tw.InputError, match="needs labels"):
        tw.tune(tanks / "tank-0" / "det" / "det.txt")


def test_an_extension_keeps_swaps_and_changed_costs(tmp_path):
    changes = {"motion": "imm", "camera": "none", "strong.costs.0.weight": 0.5, "name": "mine"}
    recipe = tw.load_recipe("botsort", changes)
    document = as_extension(recipe, "botsort", tmp_path)
    assert set(document["stages"]) == {"motion", "camera", "strong"}
    assert tw.load_recipe(document).to_dict() == recipe.to_dict()
