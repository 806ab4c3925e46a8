"""What only a process of its own can show."""

import os
import subprocess
import sys
import threading

import pytest

from tests.io.footage import write_video
from tests.running.detectors import Pixels, command, installed

FORGETFUL = """
import time
from trackweave.io.background import Background

def work():
    thread.stopping.wait()
    time.sleep(0.2)
    print("finished")

thread = Background(work, "forgotten")
thread.start()
"""

WITH_WORKERS = """
import os
from trackweave.running.workers import Workers

workers = Workers(abs, jobs=2)
print([reply.value for _, reply in workers.map([-1])], flush=True)
os._exit(0)
"""


def python(*arguments, **environment):
    command = [sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, check=True, timeout=120, env=os.environ | environment).stdout


@pytest.mark.parametrize("terminal", [False, True])
def test_no_daemon_thread_is_left_to_free_the_network_at_exit(tmp_path, monkeypatch, terminal):
    started, joined = [], []
    start, join = threading.Thread.start, threading.Thread.join
    monkeypatch.setattr(threading.Thread, "start", lambda thread: (started.append(thread), start(thread)))
    monkeypatch.setattr(threading.Thread, "join", lambda thread, *limit: (joined.append(thread), join(thread, *limit)))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    with installed(Pixels):
        assert command("track", write_video(tmp_path / "a.mp4"), "--detector=pixels", "-o", tmp_path / "a.txt") == 0
    daemons = {thread for thread in started if thread.daemon}
    assert daemons and daemons <= set(joined)


def test_a_forgotten_thread_is_stopped_and_awaited():
    assert python("-c", FORGETFUL).strip() == b"finished"


def test_workers_end_when_their_parent_dies():
    assert python("-c", WITH_WORKERS).strip() == b"[1]"  # a worker that lived on would hold standard error open


def test_redirected_output_is_utf8_whatever_the_code_page():
    assert not python("-m", "trackweave", "plugins", "pan", PYTHONIOENCODING="cp1252").decode("utf-8").isascii()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have another OpenMP")
def test_torchs_threads_do_not_spin_for_long():
    pytest.importorskip("torch")
    environment = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    command = [sys.executable, "-c", "import trackweave, torch"]
    shown = subprocess.run(command, capture_output=True, text=True, env=environment | {"OMP_DISPLAY_ENV": "verbose"})
    assert "GOMP_SPINCOUNT = '1000'" in shown.stderr
