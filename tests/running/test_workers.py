"""`--jobs` and `--ray`: the same results as one process gives, whatever happens to the workers."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import uuid
import warnings
from pathlib import Path

import pytest

import trackweave as tw
from tests.evaluation.data_sets import command, rows_of, write_set
from tests.running import ray_head
from tests.tooling.packages import discovered, write_package
from trackweave.running import parallel
from trackweave.running.workers import Workers

pytestmark = pytest.mark.filterwarnings("ignore::trackweave.TrackweaveWarning")

SHIFTED = "def shifted(frame):\n    return frame.tracks.last_boxes + 1"


@pytest.fixture(scope="module")
def tanks(tmp_path_factory):
    return write_set(tmp_path_factory.mktemp("tanks"), 3)


@pytest.fixture(scope="module")
def offline_ray():
    """Ray reads its environment when it is imported. Without a token there, it would write one to the home folder."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (ray_head.OFFLINE | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": uuid.uuid4().hex}).items():
            patch.setenv(name, value)
        assert not pytest.importorskip("ray")._private.ray_constants.ENABLE_RAY_CLUSTER
        yield


@pytest.fixture(scope="module")
def cluster(offline_ray):
    with tempfile.TemporaryDirectory() as folder:  # its sockets need a short path
        arguments = [sys.executable, ray_head.__file__, folder]
        with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as head:
            address = head.stdout.readline().strip()
            assert address.startswith("127.0.0.1:")
            yield address


@pytest.fixture(params=["jobs", "ray"])
def spread(request):
    return {"jobs": 2} if request.param == "jobs" else {"ray": request.getfixturevalue("cluster")}


@pytest.fixture
def mortal(tmp_path):
    """Installs a package with the motion `shifted`, and registers `mortal`, which kills the first worker to use it."""
    write_package(tmp_path, "shifting", [("motion", "shifted", "shifted")], SHIFTED)
    grave, parent = tmp_path / "killed", os.getpid()

    def motion(frame):
        if frame.number == 20 and os.getpid() != parent and not grave.exists():
            grave.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return frame.tracks.last_boxes

    with discovered(tmp_path):
        tw.register("mortal", "motion")(motion)
        yield grave


def test_compare_is_the_same_with_any_plugins_and_a_killed_worker(tanks, mortal, spread):
    swaps = {"motion": ["kalman", "shifted", "mortal"]}
    alone, together = (tw.compare(tanks, "bytetrack", swaps, **options) for options in ({}, spread))
    assert mortal.exists() and rows_of(alone) == rows_of(together)
    assert [(row.figures, row.difference) for row in alone.rows] == [(r.figures, r.difference) for r in together.rows]


def test_track_writes_the_same_files_despite_a_killed_worker(tanks, mortal, tmp_path):
    command("track", tanks, "--set", "motion=mortal", "-o", tmp_path / "alone")
    command("track", tanks, "--set", "motion=mortal", "-o", tmp_path / "together", "--jobs", 2)
    alone, together = ({file.name: file for file in (tmp_path / name).iterdir()} for name in ("alone", "together"))
    assert mortal.exists() and alone.keys() == together.keys() and len(alone) == 6
    for name, file in alone.items():
        assert file.read_text().replace("alone", "together") == together[name].read_text()


def test_tune_and_track_are_the_same_on_a_cluster_that_is_joined_already(tanks, cluster, tmp_path):
    pytest.importorskip("optuna")
    options = {"trials": 10, "search": {"lifecycle.*": None}}
    with sys.modules["ray"].init(cluster):
        alone, together = (tw.tune(tanks, "sort", ray=address, **options) for address in (None, cluster))
        command("track", tanks, "-o", tmp_path / "together", "--ray", cluster)
    assert alone.changes and alone.to_dict() == together.to_dict()
    command("track", tanks, "-o", tmp_path / "alone")
    for name in ("tank-0.txt", "tank-1.txt", "tank-2.txt"):
        assert (tmp_path / "alone" / name).read_text() == (tmp_path / "together" / name).read_text() != ""


def test_a_task_that_always_kills_its_worker_fails_alone():
    def job(task):
        warnings.warn("mind this", tw.TrackweaveWarning, stacklevel=1)
        return os._exit(1) if task == 1 else 6 // task

    with pytest.warns(tw.TrackweaveWarning, match="mind this"), Workers(job, jobs=2) as workers:
        replies = dict(workers.map(range(4)))
    assert [replies[task].value for task in (2, 3)] == [3, 2]
    assert "ZeroDivisionError" in str(replies[0].error) and "died 3 times" in str(replies[1].error)


def test_a_failed_track_leaves_earlier_results(tmp_path, monkeypatch):
    data, results = write_set(tmp_path / "data", 2, embeddings=False), tmp_path / "results"
    command("track", data, "-r", "sort", "-o", results)
    earlier = {file: file.read_bytes() for file in results.iterdir()}
    (data / "tank-1" / "det" / "det.txt").write_text("1,-1,10,10,20,20,0.9\n2,-1,ten,10,20,20,0.9\n")
    monkeypatch.setattr(parallel, "Workers", lambda job, *_: Workers(job))  # in order, so that one has finished
    with pytest.raises(tw.InputError, match="line 2"):
        command("track", data, "-o", results, "--jobs", 2)
    assert {file: file.read_bytes() for file in earlier} == earlier
    assert not any(map(Path.is_dir, results.iterdir()))


def test_an_address_without_a_cluster_is_refused_at_once(offline_ray):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for address in ("local", f"127.0.0.1:{unused.getsockname()[1]}"):
            with pytest.raises(tw.InputError, match="no Ray cluster"):
                Workers(print, ray=address)
