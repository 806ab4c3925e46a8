import re
import shlex

import numpy as np
import pytest

import trackweave as tw
from tests.running.detectors import command
from tests.tooling.packages import discovered
from trackweave.testing import make_scene


@pytest.fixture
def check(capsys):
    def run(*arguments, status=0):
        assert command("check", *arguments) == status
        return " ".join("".join(capsys.readouterr()).split())

    return run


@pytest.fixture
def boxes(tmp_path):
    """Writes two 10 px objects that move for 40 frames."""

    def write(scores=(0.9, 0.8), step=1):
        lanes = list(enumerate(scores))
        rows = [[frame, -1, step * frame, 300 * lane, 10, 10, score] for frame in range(1, 41) for lane, score in lanes]
        np.savetxt(tmp_path / "boxes.txt", rows, "%g", ",")
        return tmp_path / "boxes.txt"

    return write


def suggested(text):
    return [word for option in re.findall(r"--set (?:'.*?'|\S+)", text) for word in shlex.split(option)]


def test_a_plugin_gets_its_checks_then_its_gain_and_time(check):
    text = check("kalman", "--frames", 10, "--set", "motion.form=area")
    assert text.count("passed") == 7
    assert re.search(r"occlusion .* crossing .* pans .* dropped [\d.]+ [\d.]+ [+-][\d.]+ [+-][\d,]+ µs", text)


def test_a_failing_plugin_fails_the_command(check):
    with discovered():
        tw.register("noise", "cost")(lambda frame, pairs: np.random.default_rng().random(len(pairs)))
        assert "FAILED determinism" in check("noise", "--frames", 6, status=1)


def test_saving_scenes_keeps_folders_that_exist(check, tmp_path):
    (tmp_path / "pans").mkdir()
    assert "pans exists" in check("iou", "--frames", 4, "--scenes", tmp_path)
    assert not any((tmp_path / "pans").iterdir())
    assert (tmp_path / "crossing" / "gt" / "gt.txt").is_file()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["kalmann"], "Did you mean 'kalman'"),
        (["kalman", "--set", "from=area"], "Did you mean 'form'"),
        (["kalman", "video.mp4"], "checked without a SOURCE"),
        (["csv"], "only stages and recipes"),
        (["missing.yaml"], "cannot read the recipe"),
        (["sort", "missing.txt"], "no such file"),
    ],
)
def test_a_mistake_is_named(check, arguments, message):
    assert message in check(*arguments, status=1)


def test_a_recipe_that_fits_gets_no_advice(check, boxes):
    assert "boxes, 40 frames: nothing to change." in check("sort", boxes())


def test_no_built_in_recipe_has_a_dead_stage(check):
    with discovered() as registry:
        for name in registry.names("recipe"):
            assert "is valid: nothing to change" in check(name, "--kind", "recipe")


@pytest.mark.parametrize(
    ("override", "advice"),
    [
        ("weak.min_score=0.7", "Nothing can reach round 'weak'"),
        ("lifecycle.confirm_after=1", "Nothing can reach round 'tentative'"),
        ("strong={min_misses: 2s, max_misses: 5}", "its min_misses is above its max_misses"),
        ("memory=gallery", "Stage 'memory' never runs"),
    ],
)
def test_dead_stages_are_found_without_data(check, override, advice):
    assert advice in check("bytetrack", "--set", override)


def test_a_round_that_no_detection_or_track_reaches(check, boxes):
    text = check("bytetrack", boxes((0.9, 0.7)))
    assert re.search("No detection reaches round 'weak': .* run from 0.7 to 0.9. If the detector is cut", text)
    assert "No track reaches round 'tentative'" in text


def test_a_round_to_which_earlier_ones_leave_nothing(check, tmp_path):
    rows = [f"{frame},-1,0,0,10,10,0.9" for frame in range(1, 6)] + ["1,-1,50,0,10,10,0.9"]
    (tmp_path / "boxes.txt").write_text("\n".join(rows))
    text = check("sort", tmp_path / "boxes.txt", "--set", "late=hungarian")
    assert "No detection reaches round 'late': earlier rounds take all" in text


def test_limits_are_blamed_only_in_a_round_that_was_the_first_to_refuse_a_pair(check, boxes):
    text = check("sort", boxes(step=15), "--set", "late=hungarian")
    assert text.count("Its limits may be too tight") == 1
    assert "Round 'late' matched none in this sample: it had only pairs that earlier rounds refused" in text


@pytest.mark.parametrize(("scores", "scale"), [((95.3, 80), "[0, 100]"), ((3.9, -0.5), "[-1, 4]")])
def test_a_wrong_score_scale_comes_with_the_setting_that_cures_it(check, boxes, scores, scale):
    text = check("sort", boxes(scores), status=1)
    assert suggested(text) == ["--set", f"score_range={scale}"]
    assert "40 frames: nothing to change" in check("sort", boxes(scores), *suggested(text))


def test_scores_too_low_to_start_a_track(check, boxes):
    assert "0% of the detections reach lifecycle.birth_score" in check("bytetrack", boxes((0.3, 0.2)))


@pytest.mark.parametrize("recipe", ["default", "bytetrack", "ocsort"])
def test_motion_too_fast_for_overlap_comes_with_the_setting_that_cures_it(check, boxes, recipe):
    text = check(recipe, boxes(step=25))
    assert "too fast for overlap" in text
    assert "too fast" not in check(recipe, boxes(step=25), *suggested(text))


def test_missing_embeddings(check, boxes):
    assert re.search(r"error: .* no embeddings .*boxes\.emb\.npy", check("ghost", boxes(), status=1))
    optional = "association.costs=[iou, {use: proxy_distance, optional: true}]"
    assert re.search("advice: .* no embeddings", check("ghost", boxes(), "--set", optional))


def test_unused_embeddings_and_warps(check, tmp_path):
    scene = make_scene("easy", frames=20).write(tmp_path / "scene")
    text = check("botsort", scene)
    assert "does not use" in text and "--set camera.use=file" in text
    assert "nothing to change" in check("ghost", scene).partition("scene,")[2]
