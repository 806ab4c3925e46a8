"""`trackweave check`: test a plugin, or ask whether a recipe fits some data."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from trackweave.cli.track import ClassesOption, DetectionsOption, DetectorOption, DeviceOption
from trackweave.core.errors import InputError, RecipeError

if TYPE_CHECKING:
    from trackweave.running.settings import Settings
    from trackweave.testing import Gain
    from trackweave.tooling.advice import Advice

MOST_SEQUENCES = 5  # that are sampled from a data set
_DRAWN = "The scenes show drawn fish, which say little about a stage that reads pixels: use compare on real footage."


def check(
    name: Annotated[str, Argument(metavar="PLUGIN|RECIPE", help="A stage plugin, or a recipe's name or file.")],
    source: Annotated[str | None, Argument(help="Data to try the recipe on, as for track.")] = None,
    overrides: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="A plugin's PARAM, or a recipe's STAGE.PARAM; may be repeated."),
    ] = None,
    frames: Annotated[int | None, Option(metavar="N", min=1, help="Frames of each scene or sequence.")] = None,
    kind: Annotated[str | None, Option(help="Which is meant, where a name is in several kinds; or 'recipe'.")] = None,
    scenes: Annotated[
        Path | None, Option(metavar="FOLDER", help="Also save the generated scenes, as a data set for compare.")
    ] = None,
    detections: DetectionsOption = None,
    detector: DetectorOption = None,
    classes: ClassesOption = None,
    device: DeviceOption = None,
) -> None:
    """Run the conformance checks on a plugin, or advise on a recipe from a sample of the data."""
    from trackweave.core.recipe.merge import parse_overrides
    from trackweave.running.settings import Settings

    changes, length = parse_overrides(overrides or []), {"frames": frames} if frames else {}
    if kinds := _stage_kinds(name, kind, has_source=source is not None):
        is_sound = all([_check_plugin(name, its_kind, changes, length) for its_kind in kinds])  # noqa: C419
    else:
        options: dict[str, Any] = {"detections": detections, "detector": detector, "classes": classes}
        is_sound = _check_recipe(Settings.of(name, changes, device=device, max_frames=frames, **options), source)
    if scenes:
        _save_scenes(scenes, length)
    if not is_sound:
        raise Exit(1)


def _stage_kinds(name: str, kind: str | None, has_source: bool) -> list[str]:
    """The kinds of stage that are meant, or none if it is a recipe."""
    from trackweave.core.runtime.registry import kinds
    from trackweave.tooling.catalogue import entries_named

    if Path(name).is_file() or name.lower().endswith((".yaml", ".yml", ".json")):
        return []
    meant = list(dict.fromkeys(entry.kind for entry in entries_named(name, kind)))
    stages = [found for found in meant if found in kinds()]
    if "recipe" in meant and (has_source or not stages):
        return []
    if not stages:
        raise RecipeError(f"'{name}' is a {meant[0]}, and only stages and recipes can be checked")
    if has_source:
        raise InputError(f"'{name}' is a {stages[0]} plugin, which is checked without a SOURCE. Name a recipe with it.")
    return stages


def _check_plugin(name: str, kind: str, changes: dict[str, Any], length: dict[str, Any]) -> bool:
    from trackweave.testing import check_plugin, measure_gain
    from trackweave.testing.host import hosted, is_for_scenes
    from trackweave.tooling.terminal import columns

    parameters = {key.lower().removeprefix(f"{kind}."): value for key, value in changes.items()}
    spec = hosted(name, kind, parameters).spec
    print(f"{spec.use}: {kind} from {spec.entry.package}\n", flush=True)
    verdicts = check_plugin(name, kind, parameters, **length)
    print(columns([(result.upper() if result == "failed" else result, what, why) for what, result, why in verdicts]))
    if any(verdict.result == "failed" for verdict in verdicts):
        return False
    host = "The recipe multi-camera" if is_for_scenes(kind) else "A plain tracker (Kalman, one round on overlap)"
    print(f"\n{host} on generated scenes, without it and with it:\n", flush=True)
    header = ("scene", "HOTA without", "with", "gain", "CPU time a frame")
    print(columns([header, *map(_gain_row, measure_gain(name, kind, parameters, **length))]), end="\n\n")
    if kind in ("backbone", "detector", "appearance") or spec.plugin.extra:
        print(_DRAWN, end="\n\n")
    return True


def _gain_row(gain: "Gain") -> tuple[str, ...]:
    scene, without, hota, seconds_without, seconds = gain
    time_cost = f"{(seconds - seconds_without) * 1e6:+,.0f} µs, to {seconds * 1e6:,.0f}"
    return scene, f"{without:.1f}", f"{hota:.1f}", f"{hota - without:+.1f}", time_cost


def _save_scenes(folder: Path, length: dict[str, Any]) -> None:
    from trackweave.testing.gain import hard_scenes

    for scene in hard_scenes(**length):
        if (folder / scene.name).exists():
            print(f"{folder / scene.name} exists, and is left as it is.")
        else:
            print(f"Wrote {scene.write(folder / scene.name, 'video')}")


def _check_recipe(settings: "Settings", source: str | None) -> bool:
    from trackweave.io.sources import open_source
    from trackweave.tooling.advice import advise_on_recipe, advise_on_sequence

    advice = advise_on_recipe(settings.recipe)
    _print_advice(f"Recipe '{settings.recipe.name}' is valid", advice)
    if source is None:
        print("Add a SOURCE to see how it fits your data.")
    sequences = [] if source is None else open_source(source)
    for sequence in sequences[:MOST_SEQUENCES]:
        count, found = advise_on_sequence(sequence, settings)
        _print_advice(f"{sequence.name}, {count} frames", found)
        advice += found
    if len(sequences) > MOST_SEQUENCES:
        print(f"Only the first {MOST_SEQUENCES} of {len(sequences)} sequences were sampled.")
    return not any(found.is_fatal for found in advice)


def _print_advice(title: str, advice: list["Advice"]) -> None:
    print(f"{title}:" if advice else f"{title}: nothing to change.")
    for text, is_fatal in advice:
        print(f"  {'error' if is_fatal else 'advice'}: {text}", flush=True)
