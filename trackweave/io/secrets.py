"""Keeping the passwords in stream addresses out of messages and results."""

import re
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from trackweave.core.errors import InputError


def redact(address: str) -> str:
    """Hide the login and all parameters of an address.

    This does not parse the URL, because passwords are typed unescaped ("p@ss/word#1") and some cameras take them as
    parameters in the path. All before the last "@" goes, and all after the first "?" or "=".
    """
    scheme = found[0] if (found := re.match(r"\w+:/+", address)) else ""
    rest = address.removeprefix(scheme)
    start = rest.rfind("@") + 1
    end = found.end() if (found := re.search("[?=]", rest)) else len(rest)
    if end < start:
        return f"{scheme}***"
    return f"{scheme}{'***@' if start else ''}{rest[start:end]}{'***' if end < len(rest) else ''}"


def hide_addresses(text: str, arguments: Iterable[str]) -> str:
    """Redact each address among `arguments` wherever a text quotes it, as it was typed or as a path."""
    for argument in arguments:
        if (found := re.search(r"\w{2,}:/.*", argument)) and (hidden := redact(found[0])) != found[0]:
            for spelling in (found[0], str(Path(found[0])), repr(found[0])[1:-1]):
                text = text.replace(spelling, hidden)
    return text


def shown(path: Path) -> str:
    """A path that does not exist, for a message. It may be an address, given where a file belongs, or mistyped."""
    return redact(str(path)) if ":" in str(path).removeprefix(path.drive) else str(path)


def existing(path: str | PathLike[str]) -> Path:
    path = Path(path)
    if not path.exists():
        raise InputError(f"{shown(path)} does not exist.")
    return path
