import pickle
import re

import pytest

import trackweave
from tests.pipelines.feeding import EVERY
from trackweave import RecipeError, load_recipe
from trackweave.core.recipe.merge import parse_overrides


@pytest.fixture
def written(tmp_path):
    def write(text, name="mine.yaml"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize("name", EVERY)
def test_a_resolved_recipe_loads_as_itself(name, written):
    recipe = load_recipe(name)
    assert load_recipe(written(recipe.to_yaml())).to_dict() == recipe.to_dict()
    assert pickle.loads(pickle.dumps(recipe)).to_dict() == recipe.to_dict()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("extends: bytetrack\nstages:\n  strong:\n    max_cots: 1", r"line 4: strong.max_cots: .*'max_cost'"),
        ("stages:\n  motion: {use: kalmann}", r"line 2: motion.use: .*Did you mean 'kalman'"),
        ("stages:\n  motion:\n    form: aera", r"line 3: motion.form: .*Did you mean 'area'"),
        ("stages:\n  motion:\n    position_noise: -1", r"line 3: motion.position_noise: .*greater than 0"),
        ("stages:\n  motion:\n    position_noise: .nan", r"line 3: motion.position_noise"),
        ("stages:\n  lifecycle: {keep_lost: soon}", r"line 2: lifecycle.keep_lost: expected a whole number"),
        ("stages:\n  association:\n    costs:\n      - use: iuo", r"line 4: association.costs.0.use: .*'iou'"),
        ("stages:\n  association:\n    costs:\n      - {use: iou, wieght: 2}", r"line 4: .*'weight'"),
        ("stages:\n  association:\n    costs:\n      - {weight: 2}", r"line 4: association.costs.0 needs 'use'"),
        ("extends: bytetrack\nstages:\n  strnog: {max_cost: 1}", r"line 3: .*Did you mean 'strong'"),
        ("stages:\n  round: {use: iou}", r"line 2: .*is a cost"),
        ("stages:\n  one: {use: kalman}\n  two: {use: imm}", r"line 3: .*one and two"),
        ("name: x\nstagse: {}", r"line 2: .*Did you mean 'stages'"),
        ("motion: kalman", r"line 1: .*belong under 'stages:'"),
        ("extends: bytetrak", r"line 1: extends: .*Did you mean 'bytetrack'"),
        ("extends: mine.yaml", r"line 1: .*extending itself"),
        ("version: 2", r"line 1: .*format 1, not version 2"),
        ("stages:\n  motion: kalman\n  motion: imm", r"line 3: 'motion' is given twice"),
        ("stages:\n  motion: kalman\n  Motion: imm", r"line 3: 'Motion' is given twice"),
        ("stages:\n\tmotion: kalman", r"line 2: .*spaces, not tabs"),
        ("stages: [motion]", r"line 1: 'stages' must be a mapping"),
        ("name: !!python/object/apply:os.getcwd []", r"line 1"),
        ("name: !!python/name:os.getcwd ''", r"line 1"),
        ("score_range: [1, 0]", r"line 1: score_range"),
        ("", r"a recipe must be a mapping"),
        (b"name: \xff\xff", r"not valid YAML"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_line(text, message, written):
    with pytest.raises(RecipeError, match=rf"mine\.yaml.*{message}"):
        load_recipe(written(text))


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#" * 200_000, "128 KiB"),
        ("name: " + "[" * 20 + "]" * 20, "nested"),
        ("name: " + "[" * 3000, "nested"),
        ("name: &loop [*loop]", "nested"),
        (LAUGHS, "counting aliases"),
        ("stages:\n" + "".join(f"  r{n}: hungarian\n" for n in range(70)), "at most 64 stages"),
    ],
    ids=["size", "depth", "recursion", "loop", "aliases", "stages"],
)
def test_a_recipe_past_the_limits_is_refused(text, message, written):
    with pytest.raises(RecipeError, match=message):
        load_recipe(written(text))


def test_a_chain_of_extends_has_a_limit(written):
    paths = [written(f"extends: {f'r{n - 1}.yaml' if n else 'sort'}", f"r{n}.yaml") for n in range(20)]
    assert load_recipe(paths[10]).name == "r10"
    with pytest.raises(RecipeError, match="at most 16"):
        load_recipe(paths[-1])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_recipe_as_people_type_it_equals_the_clean_one(written, encoding):
    typed = """\
# my tracker
Extends: ByteTrack
Strict: yes

Stages:
  Motion: {Use: Kalman, Form: Width_Height, velocity_noise: 1e-3}
  strong: &shared {tracks: Active, max_cost: "0.5"}
  weak: {<<: *shared, costs: iou}
  lifecycle: {keep_lost: 2 S}
"""
    clean = {
        "name": "mine", "strict": True, "motion.form": "width_height", "motion.velocity_noise": 0.001,
        "strong.tracks": ["active"], "strong.max_cost": 0.5, "weak.costs": [{"use": "iou"}], "description": "",
        "lifecycle.keep_lost": "2 s",
    }  # fmt: skip
    path = written(typed.replace("\n", "\r\n").encode(encoding))
    assert load_recipe(path).to_dict() == load_recipe("bytetrack", clean).to_dict()


def test_a_swap_keeps_only_the_settings_that_both_plugins_share():
    recipe = load_recipe("sort", {"motion.switching": 0.2, "motion.use": "imm", "association": "mutual_best"})
    assert "form" not in recipe.stages["motion"].parameters
    assert recipe.stages["motion"].parameters["switching"] == 0.2
    assert recipe.stages["association"].costs[0].parameters["gate"] == 0.7
    assert "rule" not in recipe.stages["association"].parameters


def test_overrides_add_remove_move_and_reach_into_costs():
    typed = ["camera.use=file", "weak=none", "first={use: mutual_best, before: strong}", "strong.costs.iou.buffer=3e-1",
             "tentative.costs[0].use=giou", "detector.classes=person,dog"]  # fmt: skip
    stages = load_recipe("bytetrack", parse_overrides(typed)).stages
    assert list(stages) == ["detector", "camera", "motion", "first", "strong", "tentative", "lifecycle"]
    assert stages["motion"].inputs == {"camera": "camera"}
    assert stages["strong"].costs[0].parameters["buffer"] == 0.3
    assert stages["tentative"].costs[0].use == "giou"
    assert stages["detector"].parameters["classes"] == ["person", "dog"]


def test_a_wrong_override_is_named():
    with pytest.raises(RecipeError, match=r"override 'strong\.maxcost'.*Did you mean 'max_cost'"):
        trackweave.Tracker("bytetrack", {"strong.maxcost": 1})
    with pytest.raises(RecipeError, match="mapping"):
        trackweave.Tracker("bytetrack", 30)
    with pytest.raises(RecipeError, match=re.escape("stage.param=value")):
        parse_overrides(["strong.max_cost"])


def test_missing_stages_are_filled_in_and_a_bare_round_uses_the_memory():
    assert [stage.use for stage in load_recipe({}).stages.values()] == ["hub", "kalman", "hungarian", "standard"]
    recipe = load_recipe({"stages": {"memory": "gallery"}})
    assert [cost.use for cost in recipe.stages["association"].costs] == ["iou", "proxy_distance"]
    assert recipe.stages["appearance"].use == "reid"


def test_a_path_in_a_recipe_is_relative_to_its_file(written):
    boxes = written("1,-1,10,10,20,40,0.9\n", "boxes.txt")
    tracker = trackweave.Tracker(written("extends: sort\nstages:\n  detector: {use: file, path: boxes.txt}"))
    assert tracker.recipe.stages["detector"].parameters["path"] == str(boxes)
    assert tracker.update().boxes.tolist() == [[10, 10, 30, 50]]


@pytest.mark.parametrize("name", ["linking", "cue", "recognition"])
def test_a_stage_keeps_a_name_that_a_later_kind_has(name):
    recipe = trackweave.load_recipe({"extends": "sort", "stages": {name: {"use": "stitch"}}})
    assert recipe.stages[name].kind == "postprocess"
    assert trackweave.load_recipe(recipe.to_dict()).stages[name].kind == "postprocess"
