"""Multi-object trackers assembled from YAML.

Names are imported on first use, so that the command line and plugin discovery start quickly.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

# torch's OpenMP threads spin for milliseconds between operations. On a busy machine they use up their share of the
# cores that way, waiting for each other. OpenMP reads these once, when torch is imported.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")  # on Linux, first spin about as long as waking up would take

_EXPORTS = {
    "core.data.descriptions": ["Descriptions"],
    "core.data.detections": ["Detections", "Fate"],
    "core.errors": ["InputError", "PluginError", "RecipeError", "TrackweaveError", "TrackweaveWarning"],
    "core.data.frame": ["Frame", "Reach"],
    "core.runtime.hooks": ["Plugin", "hookimpl"],
    "core.runtime.kinds": [
        "Appearance", "Association", "Backbone", "Calibration", "Camera", "Cost", "Detector", "Lifecycle", "Memory",
        "Motion", "Observations", "Postprocess", "Analysis", "Shape", "Schedule",
    ],
    "core.data.pairs": ["Pairs"],
    "core.runtime.parameters": ["Duration", "param"],
    "core.recipe.resolve": ["Recipe", "load_recipe"],
    "core.runtime.registry": ["register"],
    "core.runtime.stage": ["Phase", "Stage"],
    "core.runtime.trace": ["Decision"],
    "plugins.follower.kind": ["Follower"],
    "plugins.recognition.kind": ["Recognition"],
    "plugins.association.round": ["Round"],
    "core.data.table": ["Column", "State"],
    "core.runtime.tracker": ["Tracker"],
    "core.data.tracks": ["Event", "Tracks"],
    "core.data.trajectories": ["Trajectories"],
    "multicamera.kinds": ["Cue", "Linking"],
    "multicamera.results": ["SceneTracks"],
    "multicamera.tracker": ["MultiCameraTracker"],
    "multicamera.views": ["View"],
    "explaining": ["explain"],
    "evaluation.compare": ["compare"],
    "evaluation.tuning.tune": ["tune"],
    "running.track": ["track"],
}  # fmt: skip
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}

__all__ = list(_MODULE_OF)

if TYPE_CHECKING:  # what editors see
    from trackweave.core.data.descriptions import Descriptions as Descriptions
    from trackweave.core.data.detections import *  # noqa: F403
    from trackweave.core.data.frame import *  # noqa: F403
    from trackweave.core.data.pairs import Pairs as Pairs
    from trackweave.core.data.table import Column as Column
    from trackweave.core.data.table import State as State
    from trackweave.core.errors import *  # noqa: F403
    from trackweave.core.recipe.resolve import *  # noqa: F403
    from trackweave.core.runtime.hooks import *  # noqa: F403
    from trackweave.core.runtime.kinds import *  # noqa: F403
    from trackweave.core.runtime.parameters import Duration as Duration
    from trackweave.core.runtime.parameters import param as param
    from trackweave.core.runtime.registry import register as register
    from trackweave.core.runtime.stage import Phase as Phase
    from trackweave.core.runtime.stage import Stage as Stage
    from trackweave.core.runtime.trace import Decision as Decision
    from trackweave.core.runtime.tracker import *  # noqa: F403
    from trackweave.evaluation.compare import compare as compare
    from trackweave.evaluation.tuning.tune import tune as tune
    from trackweave.explaining import explain as explain
    from trackweave.multicamera.kinds import Cue as Cue
    from trackweave.multicamera.kinds import Linking as Linking
    from trackweave.multicamera.results import SceneTracks as SceneTracks
    from trackweave.multicamera.tracker import MultiCameraTracker as MultiCameraTracker
    from trackweave.multicamera.views import View as View
    from trackweave.plugins.association.round import Round as Round
    from trackweave.plugins.follower.kind import Follower as Follower
    from trackweave.plugins.recognition.kind import Recognition as Recognition
    from trackweave.running.track import track as track


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'trackweave' has no attribute '{name}'")
    value = globals()[name] = getattr(importlib.import_module(f"trackweave.{_MODULE_OF[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
