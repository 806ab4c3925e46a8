"""`trackweave tune`: search for better parameters, and judge them on data that did not choose them."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

from typer import Option

from trackweave.cli.compare import DataArgument, NoCacheOption, ProtocolOption, TruthOption, by_set
from trackweave.cli.track import (
    ClassesOption,
    DetectEveryOption,
    DetectionsFormatOption,
    DetectionsOption,
    DetectorOption,
    DeviceOption,
    FirstFrameOption,
    FpsOption,
    JobsOption,
    OverridesOption,
    QuietOption,
    RayOption,
    RecipeOption,
)


def tune(
    data: DataArgument,
    recipe: RecipeOption = "default",
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="OUT.yaml", help="Where to write; by default RECIPE-tuned.yaml.")
    ] = None,
    trials: Annotated[int, Option(metavar="N", min=1, help="How many settings to try in all.")] = 100,
    search: Annotated[
        list[str] | None,
        Option(metavar="KEY[=LOW:HIGH|A,B]", help="Search only these, such as 'motion.*'; may be repeated."),
    ] = None,
    hold_out: Annotated[
        str | None, Option(metavar="A,B|none", help="Judge on these sets or sequences, instead of cross-validating.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="Chooses the folds and the trials.")] = 0,
    as_json: Annotated[bool, Option("--json", help="Print the result as JSON.")] = False,
    overrides: OverridesOption = None,
    truth: TruthOption = None,
    protocol: ProtocolOption = None,
    detections: DetectionsOption = None,
    detector: DetectorOption = None,
    classes: ClassesOption = None,
    device: DeviceOption = None,
    detect_every: DetectEveryOption = 1,
    fps: FpsOption = None,
    detections_format: DetectionsFormatOption = None,
    first_frame: FirstFrameOption = None,
    jobs: JobsOption = 1,
    ray: RayOption = None,
    no_cache: NoCacheOption = False,
    quiet: QuietOption = False,
) -> None:
    """Search a recipe's parameters for a higher HOTA. Run it again to go on after an interruption."""
    from trackweave.cli.counting import counting
    from trackweave.cli.stopping import stoppable
    from trackweave.core.recipe.merge import parse_overrides
    from trackweave.evaluation.tuning.space import parse_search
    from trackweave.evaluation.tuning.tune import tune as run

    output = output or Path(f"{Path(recipe).stem}-tuned.yaml")
    with stoppable(), counting("Trials", quiet) as progress, redirect_stdout(sys.stderr):  # plugins may print
        tuning = run(
            data,
            recipe,
            parse_overrides(overrides or []),
            output=output,
            trials=trials,
            search=parse_search(search) if search else None,
            hold_out=_names(hold_out) if hold_out else None,
            seed=seed,
            truth=by_set(truth),
            protocol=by_set(protocol),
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
        )
    print(json.dumps(tuning.to_dict(), indent=2) if as_json else tuning.summary())
    if not quiet:
        print(f"Wrote {output}", file=sys.stderr)


def _names(text: str) -> list[str]:
    return [] if text.strip().lower() == "none" else [name.strip() for name in text.split(",") if name.strip()]
