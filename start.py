"""Set trackweave up in ./.venv, then run the demo or the tests. It needs only Python 3.11 or later.

python3 start.py demo [VIDEO] [OPTIONS]
python3 start.py test [PYTEST OPTIONS]
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install(extras: str) -> None:
    """Install trackweave with these extras, unless that was done since pyproject.toml last changed."""
    stamp = ENVIRONMENT / f"installed{extras}"
    if stamp.exists() and stamp.stat().st_mtime >= (ROOT / "pyproject.toml").stat().st_mtime:
        return
    print(f"Installing trackweave{extras} into {ENVIRONMENT}", file=sys.stderr)
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    if subprocess.call([PYTHON, "-m", "pip", "install", "--quiet", "--editable", f".{extras}"], cwd=ROOT):
        sys.exit("The installation failed; pip's message is above.")
    stamp.touch()


def main() -> int:
    job, *arguments = sys.argv[1:] or [""]
    if job == "demo":
        needs_detector = any(Path(argument).is_file() or "://" in argument for argument in arguments)
        install("[models,onnx]" if needs_detector else "")
        return subprocess.call([PYTHON, "-m", "trackweave", "demo", *arguments])
    if job == "test":
        install("[models,onnx,tune,ray,test]")
        return subprocess.call(
            [PYTHON, "-m", "pytest", "--numprocesses=auto", "--maxprocesses=4", *arguments], cwd=ROOT
        )
    sys.exit(__doc__)


if __name__ == "__main__":
    sys.exit(main())
