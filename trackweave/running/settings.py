"""How to track: everything about a run except its source."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any

from trackweave.core.errors import InputError, RecipeError, nearest
from trackweave.core.recipe.resolve import Recipe, RecipeSource, load_recipe
from trackweave.core.runtime.registry import registry
from trackweave.io import sidecar
from trackweave.running.analysing import analysis_overrides

PREDICTED_FOR = LOOK_AHEAD = "1s"


@dataclass(frozen=True)
class Settings:
    """Can be pickled, to send it to another process."""

    recipe: Recipe
    detections: Path | None = None
    """A file; or a path inside each sequence's folder; or a folder with a file named after each sequence."""
    own_detector: bool = False
    """Run the recipe's detector even where a sequence has a det/det.txt."""
    detector_changes: tuple[str, ...] = ()
    """The overrides that matter only if the detector runs."""
    detections_format: str | None = None
    first_frame: int | None = None
    """The detections file's number for the first frame."""
    detect_every: int = 1
    may_follow: bool = True
    """False if an override has removed the follower."""
    max_frames: int | None = None
    device: str | None = None
    homographies: Path | None = None
    """For a scene: a folder with files named after its cameras."""
    offsets: Mapping[str, float] | None = None
    """For a scene: seconds to add to each camera's times."""

    def __post_init__(self) -> None:
        for name in ("detect_every",) if self.max_frames is None else ("detect_every", "max_frames"):
            if not (isinstance(value := getattr(self, name), Integral) and int(value) > 0):
                raise InputError(f"{name} must be a whole number, at least 1, not {value!r}")
        for name, wanted in (("first_frame", Integral), ("detections_format", str), ("device", str)):
            if not isinstance(value := getattr(self, name), wanted | None):
                raise InputError(f"{name} must be {'text' if wanted is str else 'a whole number'}, not {value!r}")
        if self.detections and self.own_detector:
            raise InputError("give either a file of detections or a detector, not both")
        if not isinstance(self.offsets, Mapping | None):
            raise InputError(f"offsets are seconds by camera, as in {{'door': 0.5}}, not {self.offsets!r:.60}")

    @property
    def links_cameras(self) -> bool:
        return bool(self.recipe.of_kind("linking"))

    def following(self, is_recorded: bool) -> "Settings":
        """These settings for a run in which the detector skips frames: they follow, and in a recording look ahead."""
        has_follower = bool(self.recipe.of_kind("follower"))
        is_for_a_round = any("follower" in stage.inputs for stage in self.recipe.of_kind("association"))
        if (has_follower and not is_for_a_round) or not self.may_follow:
            return self
        added: dict[str, Any] = {} if has_follower else {"follower": registry().default("follower")}
        if is_recorded and not any(map(self.recipe.of_kind, ("schedule", "postprocess", "linking"))):
            added["schedule.look_ahead"] = LOOK_AHEAD
        recipe = load_recipe(self.recipe, added)
        return replace(self, recipe=replace(recipe, files=self.recipe.files))

    @classmethod
    def of(
        cls,
        recipe: RecipeSource = "default",
        overrides: Mapping[str, Any] | None = None,
        *,
        detections: str | os.PathLike[str] | None = None,
        detector: str | None = None,
        classes: str | int | Iterable[str | int] | None = None,
        predicted: bool = False,
        lines: Mapping[str, Any] | None = None,
        zones: Mapping[str, Any] | None = None,
        speed: bool | Mapping[str, Any] = False,
        homographies: str | os.PathLike[str] | None = None,
        **fields: Any,
    ) -> "Settings":
        """Resolve a recipe, or the one in a result's `.run.yaml`, with the shorthands that `track` offers."""
        options = [
            "detections",
            "detector",
            "classes",
            "predicted",
            "lines",
            "zones",
            "speed",
            *cls.__dataclass_fields__,
        ]
        for name in fields.keys() - options:
            raise InputError(f"there is no option '{name}'. {nearest(name, options)}")
        if not isinstance(detector, str | os.PathLike | None):
            raise InputError(f"detector must be a name or a path, not {detector!r:.60}. Register a class to name it.")
        shorthands = _detector_overrides(os.fspath(detector)) if detector else {}
        if classes is not None and (names := _class_list(classes)):
            shorthands["detector.classes"] = names
        if predicted:
            shorthands["lifecycle.report_lost"] = PREDICTED_FOR
        recipe = _recorded_recipe(recipe)
        shorthands |= analysis_overrides(recipe, lines, zones, speed)
        if not isinstance(overrides, Mapping | None):
            raise RecipeError(f"overrides must be a mapping from 'stage.param' to a value, not {overrides!r}")
        overrides = {**shorthands, **(overrides or {})}
        resolved = load_recipe(recipe, overrides)
        keys = [str(key).strip().lower() for key in overrides]
        chosen = "detector" in keys or "detector.use" in keys
        detectors = {stage.name for stage in resolved.of_kind("detector")}
        changes = tuple(key for key in keys if key.partition(".")[0] in detectors and key != "detector.classes")
        fields.setdefault("may_follow", not {"follower", "follower.use"} & set(keys))
        if not isinstance(detections, str | os.PathLike | None):
            raise InputError("detections must be a path. For boxes that are in memory, use Tracker.update.")
        if not isinstance(homographies, str | os.PathLike | None):
            raise InputError("homographies must be a folder. For matrices that are in memory, use MultiCameraTracker.")
        fields["homographies"] = Path(homographies).expanduser() if homographies else None
        return cls(resolved, Path(detections) if detections else None, chosen, changes, **fields)


def _class_list(classes: str | int | Iterable[str | int]) -> list[str | int]:
    if isinstance(classes, str):
        return [name.strip() for name in classes.split(",") if name.strip()]
    listed = classes if isinstance(classes, Iterable) else [classes]
    return [int(name) if isinstance(name, Integral) else name for name in listed]


def _detector_overrides(name: str) -> dict[str, Any]:
    """A detector is named by its plugin, or by the model that one is to load. `tiles` goes on top of the recipe's."""
    if name.lower() == "tiles":
        return {"tiles.use": "tiles"}
    if name.lower().endswith(".pt"):
        return {"detector.use": "ultralytics", "detector.model": name}
    if name.lower().endswith(".onnx"):
        return {"detector.use": "onnx", "detector.model": name}
    if name.lower().endswith((".safetensors", ".pth")):
        return {"detector.use": "centernet", "detector.weights": name}
    if "/" in name or os.sep in name:
        return {"detector.use": "hub", "detector.model": name}
    return {"detector.use": name}


def _recorded_recipe(recipe: RecipeSource) -> RecipeSource:
    if not (isinstance(recipe, str | os.PathLike) and os.fspath(recipe).endswith(sidecar.SUFFIX)):
        return recipe
    record = sidecar.read_sidecar(Path(recipe))
    if not record or not isinstance(record.get("recipe"), dict):
        raise RecipeError(f"{recipe} does not exist, or holds no recipe")
    return record["recipe"]
