"""Measure trackweave beside its peers, and rebuild docs/benchmarks.md and its plot."""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path
from typing import Any

from benchmarks import accuracy, speed, whole_job
from benchmarks.lab import Lab
from benchmarks.measuring import ROOT
from benchmarks.page import SCRIPTS, setting, write_page

RACED = {"accuracy": accuracy.measure, "speed": speed.measure, "whole_job": whole_job.measure}
SECTIONS = [*RACED, *SCRIPTS]
SCRIPT_LIMIT = 600  # seconds


def run_script(name: str, data: Path) -> str:
    arguments = [word.replace("DATA", str(data)) for word in shlex.split(SCRIPTS[name])]
    command = [sys.executable, "-m", f"benchmarks.{name}", *arguments]
    output = subprocess.check_output(command, cwd=ROOT, text=True, timeout=SCRIPT_LIMIT)
    print(output)
    return output.replace(str(data), "DATA").strip("\n")


def run_section(name: str, lab: Lab) -> dict[str, Any]:
    record, start = {"setting": setting(lab.peers)}, time.monotonic()
    try:
        record["result"] = RACED[name](lab) if name in RACED else run_script(name, lab.data)
    except Exception as error:
        traceback.print_exc()
        record["error"] = type(error).__name__
    return record | {"seconds": round(time.monotonic() - start)}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA", help="the folder that holds boxes/ and video/")
    parser.add_argument("--peers", type=Path, metavar="PYTHON", help="of an environment with benchmarks/peers.txt")
    parser.add_argument(
        "--only", nargs="*", choices=SECTIONS, metavar="SECTION",
        help=f"keep the stored results of the other sections; with none, only write the page. {', '.join(SECTIONS)}",
    )  # fmt: skip
    parser.add_argument(
        "--trial", type=Path, metavar="FOLDER", help="try the trackers on a few frames, and write here instead"
    )
    arguments = parser.parse_args()
    if arguments.only is None:
        arguments.only = list(RACED) if arguments.trial else SECTIONS
    if arguments.only and not (arguments.data / "boxes").is_dir():
        parser.error(f"{arguments.data} has no folder boxes/")
    if arguments.peers and not arguments.peers.is_file():
        parser.error(f"--peers: {arguments.peers} is not a Python program")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    store = (arguments.trial or ROOT / "benchmarks") / "results.json"
    store.parent.mkdir(parents=True, exist_ok=True)
    records = json.loads(store.read_text()) if store.exists() else {}
    peers = arguments.peers and str(arguments.peers.absolute())  # resolving the link would leave its environment
    for name in arguments.only:
        print(f"== {name}", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            records[name] = run_section(
                name, Lab(arguments.data.resolve(), peers, Path(scratch), bool(arguments.trial))
            )
        store.write_text(json.dumps(records, indent=1, ensure_ascii=False) + "\n")
        print(f"== {name} took {records[name]['seconds']} s", flush=True)
    print("Wrote", write_page(records, arguments.trial or ROOT / "docs"))
    if failed := [name for name in arguments.only if '"error":' in json.dumps(records[name])]:
        sys.exit(f"The page marks failures in: {', '.join(failed)}")


if __name__ == "__main__":
    main()
