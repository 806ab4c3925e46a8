"""Turns the stored results into docs/benchmarks.md."""

import datetime
import os
import platform
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import jinja2

from benchmarks import accuracy, lab, speed, whole_job
from benchmarks.measuring import ROOT
from benchmarks.plot import draw

SCRIPTS = {  # the modules whose printed output is a section, with their arguments
    "suite": "DATA",
    "crowded": "",
    "startup": "",
    "long_run": "DATA",
    "interfaces": "DATA",
    "video": "DATA/video/people-val/MOT17-09",
    "large_file": "",
    "scoring": "DATA/boxes/MOT17-val-half",
    "compare": "DATA",
    "plugins": "",
    "postprocessing": "",
    "ghost": "DATA",
    "detectors": "DATA",
    "detracker": "DATA",
}
OUR_PACKAGES = "trackweave numba numpy opencv-python av torch onnxruntime transformers"
PEER_PACKAGES = "pyxtrackers trackforge trackers ultralytics boxmot numpy opencv-python torch"
LIST_VERSIONS = """
import platform, sys
from importlib.metadata import distributions
installed = {one.name.lower(): one.version for one in distributions()}
found = [f"{name} {installed[name]}" for name in sys.argv[1:] if name in installed]
print("Python " + platform.python_version(), *found, sep=", ")
"""


def versions(python: str, packages: str) -> str:
    return subprocess.check_output([python, "-c", LIST_VERSIONS, *packages.split()], text=True).strip()


def setting(peers: str | None) -> dict[str, str]:
    """When, where and with what a section is measured."""
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return {
        "Date": datetime.date.today().isoformat(),
        "Machine": f"{processor[0]}, {len(os.sched_getaffinity(0))} cores, {memory:.0f} GiB, {platform.system()}",
        "Ours": versions(sys.executable, OUR_PACKAGES),
    } | ({"Peers": versions(peers, PEER_PACKAGES)} if peers else {})


def settings(records: dict[str, Any]) -> list[tuple[str, str]]:
    """One row for each fact. Where sections differ, each value names its own."""
    sections: dict[str, dict[str, list[str]]] = {}
    for name, record in records.items():
        for fact, value in record["setting"].items():
            sections.setdefault(fact, {}).setdefault(value, []).append(name)
    return [
        (fact, value if len(values) == 1 else f"{value} (for {', '.join(names)})")
        for fact, values in sections.items()
        for value, names in values.items()
    ]


def write_page(records: dict[str, Any], folder: Path) -> Path:
    results = {name: record["result"] for name, record in records.items() if "result" in record}
    (folder / "images").mkdir(exist_ok=True)
    if "whole_job" in results:
        whole_job.draw(results["whole_job"], folder / "images" / "whole-job.png")
    if "accuracy" in results:
        draw(results["accuracy"], folder / "images" / "benchmarks.png")
    template = jinja2.Template(
        (ROOT / "benchmarks" / "page.md.jinja").read_text(),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    modules = {"accuracy": accuracy, "speed": speed, "lab": lab, "whole_job": whole_job}
    page = folder / "benchmarks.md"
    page.write_text(
        template.render(records=records, results=results, settings=settings(records), scripts=SCRIPTS, **modules)
    )
    return page
