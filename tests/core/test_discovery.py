import subprocess
import sys

import numpy as np
import pytest

import trackweave as tw
from tests.running.detectors import command
from tests.tooling.packages import discovered, write_package

A = [[100, 100, 150, 200, 0.9]]


def ids_with_cost(name):
    tracker = tw.Tracker("sort", {"association.costs": [name]})
    return [tracker.update(A).ids.tolist() for _ in range(2)]


def listing(capsys):
    assert command("plugins") == 0
    return " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    ("preamble", "reason"),
    [
        ("import no_such_module", "No module named 'no_such_module'"),
        ("raise SystemExit('no licence')", "no licence"),
        ("def (", "SyntaxError"),
        ("TRACKWEAVE_API = 99", "plugin API 99"),
        ("del trackweave_plugins", "has no trackweave_plugins()"),
        ("PLUGINS = [3]", "TypeError"),
        ("PLUGINS = [tw.Plugin('cots', 'other', 'bad.code:Width')]", "Did you mean 'cost'"),
    ],
)
def test_a_broken_package_is_listed_and_harms_no_other(tmp_path, capsys, preamble, reason):
    write_package(tmp_path, "bad", [("cost", "other", "Width")], preamble=preamble)
    write_package(tmp_path, "good")
    with discovered(tmp_path):
        assert ids_with_cost("width") == ids_with_cost("iou") == [[1], [1]]
        text = listing(capsys)
    assert "bad is broken" in text and reason in text
    assert "width [good] Compares widths." in text


def test_asking_for_a_plugin_of_a_broken_package_gives_the_reason(tmp_path):
    write_package(tmp_path, "bad", preamble="import no_such_module")
    with discovered(tmp_path), pytest.raises(tw.RecipeError, match=r"'width'.*bad.*no_such_module"):
        ids_with_cost("width")


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("import no_such_module", "no_such_module"),
        ("", "Width"),
        ("class Width: pass", "must subclass trackweave.Cost"),
        ("import trackweave\nclass Width(trackweave.Cost): pass", "must define cost"),
    ],
)
def test_a_broken_stage_fails_only_the_recipes_that_use_it(tmp_path, capsys, code, reason):
    write_package(tmp_path, "bad", code=code)
    with discovered(tmp_path):
        assert ids_with_cost("iou") == [[1], [1]]
        assert "the cost 'width' of package bad is broken" in listing(capsys)
        assert command("recipes", "--schema") == 0
        with pytest.raises(tw.PluginError, match=f"package bad is broken.*{reason}"):
            ids_with_cost("width")


def test_a_clash_names_both_packages_and_either_can_be_chosen(tmp_path, capsys):
    write_package(tmp_path, "first")
    write_package(tmp_path, "second")
    with discovered(tmp_path):
        with pytest.raises(tw.PluginError) as caught:
            ids_with_cost("width")
        assert ids_with_cost("first/width") == ids_with_cost("second/width") == [[1], [1]]
        for text in (str(caught.value), listing(capsys).partition(" problems ")[2]):
            assert "first/width" in text and "second/width" in text


def test_a_package_cannot_take_a_built_in_name(tmp_path):
    write_package(tmp_path, "thief", [("cost", "iou", "Width")])
    with discovered(tmp_path), pytest.warns(tw.TrackweaveWarning, match="thief/iou"):
        assert tw.load_recipe("sort").stages["association"].costs[0].entry.is_built_in


@pytest.mark.parametrize(
    ("body", "reason"),
    [("1 / 0", "ZeroDivisionError"), ("[0.1, 0.2]", "1 pairs need 1 costs"), ("[float('nan')]", "a cost is NaN")],
)
def test_a_failure_names_the_stage_its_package_and_the_frame(tmp_path, body, reason):
    write_package(tmp_path, "flaky", code=f"def Width(frame, pairs): return {body}")
    expected = rf"'association.costs.0' \(width, from package flaky\) failed on frame 2: {reason}"
    with discovered(tmp_path), pytest.raises(tw.PluginError, match=expected):
        ids_with_cost("width")


def test_a_package_contributes_a_recipe_a_reader_and_a_writer(tmp_path):
    code = """
        import numpy as np
        from trackweave.io.boxes import BoxTable
        from trackweave.io.results import ResultWriter

        def read(path, options):
            rows = np.load(path)
            return BoxTable.from_columns(rows[:, 0], np.full(len(rows), -1), rows[:, 1:])

        class Ids(ResultWriter):
            suffix = ".ids"

            def encode(self, frames, rows):
                return "".join(f"{frame}:{row[4]:.0f}\\n" for frame, row in zip(frames, rows)).encode()
    """
    recipe = tmp_path / "mine.yaml"
    recipe.write_text("extends: sort")
    preamble = f"PLUGINS.append(tw.Plugin('recipe', 'mine', {str(recipe)!r}))"
    write_package(tmp_path, "formats", [("reader", "npy", "read"), ("writer", "ids", "Ids")], code, preamble)
    np.save(tmp_path / "boxes.npy", [[frame, *A[0], 0] for frame in (1, 2)])
    with discovered(tmp_path):
        assert command("track", tmp_path / "boxes.npy", "-r", "mine", "-o", tmp_path / "out.ids") == 0
    assert (tmp_path / "out.ids").read_text() == "1:1\n2:1\n"


def test_a_run_imports_only_its_stages_and_listing_imports_no_network_library(tmp_path):
    write_package(tmp_path, "unused")
    script = f"""
import sys
sys.path.insert(0, {str(tmp_path)!r})
import trackweave
trackweave.Tracker("sort").update({A})
assert "unused" in sys.modules
assert not {{"unused.code", "trackweave.plugins.motion.imm", "filterpy", "cv2", "av"}} & set(sys.modules)

from trackweave.cli.main import app
app(["plugins"], standalone_mode=False)
assert not {{"torch", "transformers", "onnxruntime", "supervision", "pandas"}} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "[unused]" in done.stdout
