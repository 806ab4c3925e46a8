"""The `plugins` and `recipes` commands."""

import json
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

import trackweave as tw
from tests.running.detectors import command
from tests.tooling.packages import discovered, write_package
from trackweave.tooling.schema import recipe_schema


@pytest.fixture(scope="module", autouse=True)
def installed(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    write_package(site, "extra")
    with discovered(site) as registry:
        yield registry


@pytest.fixture
def output(capsys):
    def run(*arguments):
        assert command(*arguments) == 0
        return capsys.readouterr().out

    return run


@pytest.fixture(scope="module")
def validator(installed):
    return jsonschema.Draft7Validator(recipe_schema())


def test_the_listing_has_every_plugin_and_none_is_broken(output, installed):
    text = output("plugins")
    assert all(f"\n  {entry.name}" in text for entry in installed.entries())
    assert "is broken" not in text


def test_a_kind_lists_only_its_plugins(output):
    text = output("plugins", "Motion")
    assert "kalman" in text and "hungarian" not in text


def test_a_plugin_shows_its_package_parameters_needs_and_gives(output):
    text = " ".join(output("plugins", "width").split())
    assert "width: cost from extra 1.2 Compares widths. Gives: a number for each candidate pair" in text
    assert "scale default 1.0 (number, ≥ 0) Multiplies it. weight default 1.0" in text
    assert "Needs: appearance (patches)" in " ".join(output("plugins", "pmn").split())
    assert "(duration; tuning tries [" in output("plugins", "standard")


@pytest.mark.parametrize(
    ("arguments", "nearest"),
    [(["plugins", "kalmann"], "kalman"), (["plugins", "--kind", "cots"], "cost"), (["recipes", "gost"], "ghost")],
)
def test_a_misspelt_name_gets_the_nearest(capsys, arguments, nearest):
    assert command(*arguments) == 1
    assert f"Did you mean '{nearest}'?" in capsys.readouterr().err


def test_the_reference_is_current(output):
    page = Path(__file__).parents[2] / "docs" / "plugin-reference.md"
    regenerate = "run: trackweave plugins --markdown > docs/plugin-reference.md"
    assert page.read_text(encoding="utf-8") == output("plugins", "--markdown"), regenerate


def test_recipes_are_listed_with_their_descriptions(output):
    assert "bytetrack ByteTrack (Zhang" in " ".join(output("recipes").split())


def test_a_shown_recipe_loads_as_the_same_tracker(output, tmp_path):
    (tmp_path / "shown.yaml").write_text(output("recipes", "ghost", "--set", "motion=imm"), encoding="utf-8")
    assert tw.load_recipe(tmp_path / "shown.yaml").to_dict() == tw.load_recipe("ghost", {"motion": "imm"}).to_dict()


def test_the_graph_shows_the_wiring_and_what_is_dropped(output):
    lines = [" ".join(line.split()[1:]) for line in output("recipes", "botsort").splitlines()]
    assert "motion (kalman) <- camera?" in lines
    assert "weak (hungarian) <- strong, motion" in lines
    assert "detections alone motion, strong, weak, tentative, lifecycle" in lines


def test_the_printed_schema_is_valid(output):
    schema = json.loads(output("recipes", "--schema"))
    jsonschema.Draft7Validator.check_schema(schema)
    assert schema["definitions"]["cost.width"]["properties"]["scale"]["description"] == "Multiplies it."


def test_the_schema_accepts_every_recipe_as_written_and_as_resolved(validator, installed):
    for entry in installed.entries("recipe"):
        validator.validate(YAML(typ="safe").load(Path(entry.target)))
        validator.validate(tw.load_recipe(entry.name).to_dict())


@pytest.mark.parametrize(
    ("stages", "is_valid"),
    [
        ({"motion": "imm", "camera": "none"}, True),
        ({"late": {"use": "hungarian", "after": "weak", "tracks": "lost", "costs": ["iou", "width"]}}, True),
        ({"strong": {"costs": [{"use": "width", "scale": 2}]}}, True),
        ({"strong": {"costs": [{"use": "width", "scale": -2}]}}, False),
        ({"strong": {"costs": [{"use": "iou", "scale": 2}]}}, False),
        ({"strong": {"max_cots": 0.5}}, False),
        ({"motion": "hungarian"}, False),
        ({"motion": {"use": "kalman", "form": "round"}}, False),
        ({"motion": {"use": "adaptive_velocity", "form": "area"}}, False),
    ],
)
def test_the_schema_agrees_with_the_loader(validator, stages, is_valid):
    recipe = {"extends": "bytetrack", "stages": stages}
    assert validator.is_valid(recipe) == is_valid
    if is_valid:
        tw.load_recipe(recipe)
    else:
        with pytest.raises(tw.RecipeError):
            tw.load_recipe(recipe)
