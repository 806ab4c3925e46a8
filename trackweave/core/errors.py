"""The errors that a user can cause. The command line prints them without a traceback."""

import difflib
from collections.abc import Iterable


class TrackweaveError(Exception):
    """Base of every error that trackweave raises on purpose."""


class InputError(TrackweaveError, ValueError):
    """Detections, images, timestamps or files that cannot be used."""


class RecipeError(TrackweaveError, ValueError):
    """A recipe or an override that is wrong."""


class PluginError(TrackweaveError):
    """A plugin that cannot be loaded, or a stage that failed or broke its contract."""


class ContractError(PluginError):
    """A stage's output that breaks its kind's contract. The runner adds the stage, its package and the frame."""

    def __init__(self, message: str, stage: object = None) -> None:
        super().__init__(message)
        self.stage = stage


class MissingExtraError(TrackweaveError, ImportError):
    """A feature whose optional packages are not installed."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f"{feature} needs trackweave's '{extra}' extra. In the trackweave folder, run: pip install \".[{extra}]\""
        )
        self.feature, self.extra = feature, extra

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return type(self), (self.feature, self.extra)


class TrackweaveWarning(UserWarning):
    """Input that was usable, but probably not what the user meant."""


def nearest(name: object, valid: Iterable[str]) -> str:
    """Return a sentence that names the closest valid choice, or lists them all."""
    choices = sorted(valid)
    close = difflib.get_close_matches(str(name).lower(), choices, n=1)
    return f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(choices) or '(none)'}."
