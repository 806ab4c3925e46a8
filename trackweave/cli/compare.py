"""`trackweave compare`: recipes, plugins and values side by side."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from trackweave.cli.places import LinesOption, ZonesOption, analysis_options
from trackweave.cli.track import (
    ClassesOption,
    DetectEveryOption,
    DetectionsFormatOption,
    DetectionsOption,
    DetectorOption,
    DeviceOption,
    FirstFrameOption,
    FpsOption,
    HomographiesOption,
    JobsOption,
    OffsetsOption,
    OverridesOption,
    QuietOption,
    RayOption,
    parse_offsets,
)
from trackweave.core.errors import InputError, nearest

DataArgument = Annotated[
    list[Path],
    Argument(
        metavar="DATA...",
        help="Data sets. Each is a folder of sequences or videos, or one sequence, video or detections file.",
    ),
]
TruthOption = Annotated[
    list[str] | None, Option(metavar="[SET=]PATH", help="Labels that are not in the sequences' gt folders.")
]
ProtocolOption = Annotated[
    list[str] | None, Option(metavar="[SET=]NAME", help="How to score, as for eval; by default by each set's labels.")
]
NoCacheOption = Annotated[bool, Option("--no-cache", help="Run every stage afresh for every variant.")]

_FORMAT_OF_SUFFIX = {".json": "json", ".csv": "csv", ".md": "markdown"}


def by_set(texts: list[str] | None) -> dict[str, str]:
    """Read `SET=VALUE`, and a plain `VALUE` for all other sets. A path that exists may hold a `=`."""
    values = {}
    for text in texts or []:
        name, value = text.split("=", 1) if "=" in text and not Path(text).exists() else ("*", text)
        values[name] = value
    return values


def compare(
    data: DataArgument,
    recipes: Annotated[
        list[str] | None,
        Option(
            "--recipe",
            "-r",
            metavar="RECIPE|RESULTS",
            help="A recipe's name or file, or a folder of any tracker's results; may be repeated.",
        ),
    ] = None,
    swaps: Annotated[
        list[str] | None,
        Option("--swap", metavar="STAGE[.PARAM]=A,B", help="Plugins or values to try; several swaps are crossed."),
    ] = None,
    overrides: OverridesOption = None,
    report: Annotated[Path | None, Option(metavar="OUT.html", help="Also write a page that shows why.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the rows as JSON.")] = False,
    format: Annotated[
        str | None, Option(metavar="NAME", help="table, json, csv or markdown; by default by FILE's suffix.")
    ] = None,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Also write the table here.")] = None,
    truth: TruthOption = None,
    protocol: ProtocolOption = None,
    across_cameras: Annotated[
        bool, Option("--across-cameras", help="Score each set as one scene, as is done if a recipe links cameras.")
    ] = False,
    homographies: HomographiesOption = None,
    offsets: OffsetsOption = None,
    lines: LinesOption = None,
    zones: ZonesOption = None,
    counts: Annotated[
        list[str] | None,
        Option(
            "--count", metavar="[SEQUENCE/]NAME[.in]=N", help="A true count, or a YAML file of them; else the labels'."
        ),
    ] = None,
    detections: DetectionsOption = None,
    detector: DetectorOption = None,
    classes: ClassesOption = None,
    device: DeviceOption = None,
    detect_every: DetectEveryOption = 1,
    fps: FpsOption = None,
    detections_format: DetectionsFormatOption = None,
    first_frame: FirstFrameOption = None,
    results_first_frame: Annotated[
        int | None, Option(min=0, metavar="N", help="The results' number for the first frame, where that is unclear.")
    ] = None,
    jobs: JobsOption = 1,
    ray: RayOption = None,
    no_cache: NoCacheOption = False,
    quiet: QuietOption = False,
) -> None:
    """Compare recipes, plugins, values and results on the same data, and say which differences are real."""
    import shutil

    from trackweave.cli.counting import counting
    from trackweave.cli.stopping import stoppable
    from trackweave.core.atomic import write_text
    from trackweave.core.recipe.merge import parse_overrides
    from trackweave.evaluation import tables
    from trackweave.evaluation.compare import compare as run
    from trackweave.evaluation.experiment import check_destinations
    from trackweave.evaluation.miscounts import parse_counts
    from trackweave.evaluation.variants import parse_swaps

    format = format and format.lower().replace("md", "markdown")
    if format and format not in tables.FORMATS:
        raise InputError(f"there is no format '{format}'. {nearest(format, tables.FORMATS)}")
    check_destinations([output, report], data, [*by_set(truth).values(), detections, *(recipes or []), *(counts or [])])
    with stoppable(), counting("Runs", quiet) as progress, redirect_stdout(sys.stderr):  # plugins may print
        comparison = run(
            data,
            [*(recipes or ["default"])],
            parse_swaps(swaps or []),
            parse_overrides(overrides or []),
            truth=by_set(truth),
            protocol=by_set(protocol),
            counts=parse_counts(counts or []),
            across_cameras=across_cameras,
            homographies=homographies,
            offsets=parse_offsets(offsets),
            results_first_frame=results_first_frame,
            fps=fps,
            cache=not no_cache,
            jobs=jobs,
            ray=ray,
            progress=progress,
            detections=detections,
            detector=detector,
            classes=classes,
            device=device,
            detect_every=detect_every,
            detections_format=detections_format,
            first_frame=first_frame,
            **analysis_options(lines, zones),
        )

    printed = "json" if as_json else "table" if output else format or "table"
    if printed == "table":
        sys.stdout.write(
            tables.as_text(comparison, shutil.get_terminal_size().columns if sys.stdout.isatty() else None)
        )
    else:
        sys.stdout.write(tables.FORMATS[printed](comparison))
    if printed in ("json", "csv"):
        for note in tables.caveats(comparison) + tables.conclusion(comparison):
            print(note, file=sys.stderr)
    if output:
        write_text(output, tables.FORMATS[format or _FORMAT_OF_SUFFIX.get(output.suffix.lower(), "table")](comparison))
    if comparison.baseline is None:
        raise Exit(1)
    if report:
        from trackweave.report import write_report

        write_report(comparison, report)
    if not quiet and (written := [str(path) for path in (output, report) if path]):
        print(f"Wrote {' and '.join(written)}", file=sys.stderr)
