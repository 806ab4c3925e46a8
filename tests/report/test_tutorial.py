import re
import shlex
from pathlib import Path

from tests.running.detectors import command

PAGE = Path(__file__).parents[2] / "docs" / "compare-tutorial.md"


def test_the_commands_print_what_the_page_shows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TRACKWEAVE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("COLUMNS", "200")
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", PAGE.read_text(encoding="utf-8"), re.M | re.S):
        if language == "python":
            exec(code.replace('"video"', "None"), {})  # encoding the videos would take longer than all the rest
        elif language == "sh":
            assert all(command(*shlex.split(line)[1:]) == 0 for line in code.splitlines())
        else:
            printed = capsys.readouterr().out
            assert [line for line in code.splitlines() if line not in printed] == []
    assert "--frame 96 --id 11" in (tmp_path / "report.html").read_text(encoding="utf-8")
