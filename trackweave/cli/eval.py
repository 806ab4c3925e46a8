"""`trackweave eval`: score results against the truth."""

import json
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from trackweave.core.errors import InputError

_COLUMNS = ("HOTA", "DetA", "AssA", "MOTA", "IDF1", "IDSW", "FP", "FN")
Figures = Mapping[str, float]


def evaluate(
    truth: Annotated[
        Path, typer.Argument(metavar="TRUTH", help="A file of labels, a sequence folder, or a folder of either.")
    ],
    result: Annotated[Path, typer.Argument(metavar="RESULT", help="A file of tracks, or a folder of <sequence>.txt.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print every figure as JSON.")] = False,
    protocol: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="mot17, mot20, kitti, bdd100k, plain or classless; by default by the labels."
        ),
    ] = None,
    switches: Annotated[bool, typer.Option("--switches", help="List each identity switch.")] = False,
    across_cameras: Annotated[
        bool, typer.Option("--across-cameras", help="The sequences are one scene's cameras, and share their ids.")
    ] = False,
    first_frame: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="The result's number for the first frame, where that is unclear."),
    ] = None,
    image_size: Annotated[
        str | None, typer.Option(metavar="WxH", help="The video's size, where one side has fractions of it.")
    ] = None,
) -> None:
    """Score tracks against the truth: HOTA, CLEAR and Identity."""
    from trackweave.evaluation.across_cameras import score_across_cameras
    from trackweave.evaluation.counts import combine
    from trackweave.evaluation.results import load_results
    from trackweave.evaluation.truth import load_truth
    from trackweave.io.sidecar import sidecar_path

    labels = load_truth(truth, protocol, _parse_size(image_size) if image_size else None)
    if any(sidecar_path(Path(sequence.labels.source)).is_file() for sequence in labels.sequences.values()):
        print(f"warning: the truth, {truth}, was written by `track`. The order is: eval TRUTH RESULT", file=sys.stderr)
    if across_cameras and len(labels.sequences) < 2:
        raise InputError(f"--across-cameras needs a folder with a sequence for each camera, but {truth} has only one")
    results = load_results(result, labels, first_frame)
    scores = labels.score(results)
    total = within = combine(scores.values())
    if across_cameras:
        total = score_across_cameras(labels, results)
    sequences = {name: score.figures() for name, score in scores.items()}
    heading = f"Protocol: {labels.protocol}"
    if total.ignores_classes and labels.protocol != "classless":
        heading += ", ignoring classes, as the result has none that match the truth's"

    if as_json:
        report = {"combined": total.figures(), "sequences": sequences, "classes": total.class_figures()}
        report |= {"within_cameras": within.figures()} if across_cameras else {}
        listed = {name: [switch._asdict() for switch in score.switches] for name, score in scores.items()}
        print(heading, file=sys.stderr)
        print(
            json.dumps({"protocol": labels.protocol, **report, **({"switches": listed} if switches else {})}, indent=2)
        )
        return
    print(heading, end="\n\n")
    if across_cameras:
        totals = [("within cameras", within.figures()), ("across cameras", total.figures())]
        _print_table("Camera", [*sequences.items(), *totals])
    else:
        _print_table("Sequence", [*sequences.items(), ("combined", total.figures())])
    if classes := total.class_figures():
        print()
        _print_table("Class", list(classes.items()))
    if switches:
        print()
        for name, score in scores.items():
            for switch in score.switches:
                print(f"{name}, frame {switch.frame}: object {switch.truth_id}, id {switch.old_id} -> {switch.new_id}")


def _parse_size(text: str) -> tuple[int, int]:
    if not (size := re.fullmatch(r"([1-9]\d{0,5})\s*[xX×,]\s*([1-9]\d{0,5})", text.strip())):
        raise InputError(f"--image-size takes a width and a height in pixels, as in 1920x1080, not {text!r}.")
    return int(size[1]), int(size[2])


def _print_table(title: str, rows: list[tuple[str, Figures]]) -> None:
    lines = [[title, *_COLUMNS], *([name, *(_cell(figures[key]) for key in _COLUMNS)] for name, figures in rows)]
    first, *others = (max(map(len, column)) for column in zip(*lines, strict=True))
    for name, *cells in lines:
        print(name.ljust(first), *map(str.rjust, cells, others), sep="  ")


def _cell(value: float) -> str:
    return f"{value:.2f}" if isinstance(value, float) else str(value)
