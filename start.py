"""Set trackweave up in ./.venv, then run the demo or the tests. It needs only Python 3.11 or later.

python3 start.py demo [VIDEO] [OPTIONS]
python3 start.py test [PYTEST OPTIONS]
python3 start.py lock [--upgrade]         bring the pinned versions in line with pyproject.toml; this needs uv
"""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PROJECT, LOCK = ROOT / "pyproject.toml", ROOT / "requirements.lock"
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
OLDEST_PYTHON, NEWEST_LOCKED_PYTHON = (3, 11), (3, 14)

# On a later Python, take the newest releases, and do without ONNX Runtime, whose wheels come months late.
LOCKED = sys.version_info[:2] <= NEWEST_LOCKED_PYTHON
DETECTOR_EXTRAS = "[models,onnx]" if LOCKED else "[models]"


def install(extras: str) -> None:
    """Install trackweave with these extras, unless that was done since its dependencies last changed."""
    stamp = ENVIRONMENT / f"installed{extras}"
    if stamp.exists() and stamp.stat().st_mtime >= max(PROJECT.stat().st_mtime, LOCK.stat().st_mtime):
        return
    print(f"Installing trackweave{extras} into {ENVIRONMENT}", file=sys.stderr)
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    pins = ["--constraint", LOCK.name] if LOCKED else []
    if subprocess.call([PYTHON, "-m", "pip", "install", "--quiet", *pins, "--editable", f".{extras}"], cwd=ROOT):
        sys.exit("The installation failed; pip's message is above.")
    stamp.touch()


def lock(options: list[str]) -> int:
    """Pin every dependency for all systems and Pythons. Pins that still fit are kept, unless `--upgrade` is given."""
    uv = shutil.which("uv") or sys.exit("This needs uv: pip install uv")
    scope = ["--universal", "--all-extras", "--python-version", "{}.{}".format(*OLDEST_PYTHON)]
    output = ["--quiet", "--no-annotate", "--custom-compile-command", "python3 start.py lock", "-o", LOCK.name]
    return subprocess.call([uv, "pip", "compile", PROJECT.name, *scope, *output, *options], cwd=ROOT)


def main() -> int:
    if sys.version_info < OLDEST_PYTHON:
        sys.exit("trackweave needs Python {}.{} or later, and this is {}.{}.".format(*OLDEST_PYTHON, *sys.version_info))
    job, *arguments = sys.argv[1:] or [""]
    if job == "demo":
        needs_detector = any(Path(argument).is_file() or "://" in argument for argument in arguments)
        install(DETECTOR_EXTRAS if needs_detector else "")
        return subprocess.call([PYTHON, "-m", "trackweave", "demo", *arguments])
    if job == "test":
        install("[models,onnx,tune,ray,test]")
        return subprocess.call(
            [PYTHON, "-m", "pytest", "--numprocesses=auto", "--maxprocesses=4", *arguments], cwd=ROOT
        )
    if job == "lock":
        return lock(arguments)
    sys.exit(__doc__)


if __name__ == "__main__":
    sys.exit(main())
