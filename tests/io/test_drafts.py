import pytest

from trackweave.core.atomic import PartialFile
from trackweave.core.errors import InputError
from trackweave.io.overwriting import check_outputs
from trackweave.io.sidecar import read_sidecar, write_sidecar


def draft_of(path, text):
    draft = PartialFile(path)
    draft.path.write_text(text)
    return draft


def test_only_a_complete_draft_replaces_a_file(tmp_path):
    result = tmp_path / "new" / "a.txt"
    assert draft_of(result, "first").publish(complete=False) == result
    kept = [draft_of(result, text).publish(complete=False) for text in ("second", "third")]
    assert [path.name for path in kept] == ["a.partial.txt", "a.partial-2.txt"]
    assert [path.read_text() for path in (result, *kept)] == ["first", "second", "third"]
    assert draft_of(result, "fourth").publish().read_text() == result.read_text() == "fourth"


def test_a_link_is_written_through(tmp_path):
    (tmp_path / "link.txt").symlink_to(tmp_path / "target.txt")
    draft_of(tmp_path / "link.txt", "rows").publish()
    assert (tmp_path / "target.txt").read_text() == "rows"


def test_an_input_is_recognised_under_any_name(tmp_path):
    source = tmp_path / "det.txt"
    source.touch()
    (tmp_path / "soft.txt").symlink_to(source)
    (tmp_path / "hard.txt").hardlink_to(source)
    for name in ("det.txt", "soft.txt", "hard.txt", "absent/../det.txt"):
        with pytest.raises(InputError, match="overwrite the input"):
            check_outputs([tmp_path / name], [source])
    with pytest.raises(InputError, match="two outputs"):
        check_outputs([tmp_path / "out.txt", tmp_path / "out.txt"], [source])


def test_a_sidecar_reads_back_and_a_later_format_is_refused(tmp_path):
    assert read_sidecar(tmp_path / "a.txt") is None
    write_sidecar(tmp_path / "a.txt", {"class_names": {1: "no: yes"}}, {"name": "mine"})
    record = read_sidecar(tmp_path / "a.txt")
    assert (record["class_names"], record["recipe"]) == ({1: "no: yes"}, {"name": "mine"})
    assert {"python", "trackweave"} <= set(record["versions"])
    (tmp_path / "a.txt.run.yaml").write_text("format_version: 2")
    with pytest.raises(InputError, match="format 1"):
        read_sidecar(tmp_path / "a.txt")
