"""The errors that a user can cause. The command line prints them without a traceback."""

import difflib
import re
from collections.abc import Iterable
from os import PathLike

_LOGIN = re.compile(r"(\b\w{2,}:(?:/+|\\(?=\S*:)))(?:\S*@|[^\s:/]+:[^\n@/]*@)")  # a Path turns "rtsp://" into "rtsp:/"
_PARAMETERS = re.compile(r"(\b\w{2,}:/[^\s?=]*[?=])(?!\*\*\*)[^\s'\"]+")


def hide_logins(text: str) -> str:
    """Text without the logins and parameters of the addresses in it."""
    return _PARAMETERS.sub(r"\1***", _LOGIN.sub(r"\1***@", text))


def is_address(path: str | PathLike[str]) -> bool:
    """Whether this is a URL, even one whose slashes a `Path` has joined."""
    return re.match(r"\w{2,}:[/\\]", str(path)) is not None


class TrackweaveError(Exception):
    """Base of every error that trackweave raises on purpose. Its message shows no password."""

    def __init__(self, *args: object) -> None:
        super().__init__(*(hide_logins(arg) if isinstance(arg, str) else arg for arg in args))


class InputError(TrackweaveError, ValueError):
    """Detections, images, timestamps or files that cannot be used."""


class MissingFieldError(InputError, KeyError):
    """A field that was asked for, but never given."""

    def __init__(self, name: str, present: Iterable[str] = ()) -> None:
        super().__init__(name, tuple(present))

    def __str__(self) -> str:
        name, present = self.args
        return f"there is no field '{name}'. {nearest(name, present) if present else 'Pass it to update() in fields.'}"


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
