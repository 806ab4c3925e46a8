"""A scene with videos must run where no network can."""

import subprocess
import sys

from trackweave.testing import make_plaza

WITHOUT_MODELS = """
import runpy, sys
sys.modules.update(dict.fromkeys(["torch", "torchvision", "timm", "safetensors", "transformers", "onnxruntime"]))
runpy.run_module("trackweave", run_name="__main__")
"""


def test_it_links_by_position_and_says_so_once(tmp_path):
    make_plaza(cameras=2, seconds=1).write(tmp_path / "plaza", pixels="video")
    for embeddings in tmp_path.rglob("*.emb.npy"):
        embeddings.unlink()
    command = [sys.executable, "-c", WITHOUT_MODELS, "track", "plaza", "-r", "multi-camera", "-o", "out"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stderr.count("goes on without appearance") == 1
    ids = [{row.split(",")[1] for row in file.read_text().splitlines()} for file in (tmp_path / "out").glob("*.txt")]
    assert ids[0] & ids[1]
