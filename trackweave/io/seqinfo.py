"""The facts that a sequence folder states about itself."""

import configparser
import re
from pathlib import Path

from trackweave.core.errors import InputError
from trackweave.io.box_table import MAX_FRAME


class SeqInfo:
    """MOTChallenge's seqinfo.ini. The file and each of its keys may be absent."""

    def __init__(self, path: Path) -> None:
        self._path = path
        parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=(";", "#"))
        try:
            parser.read(path, encoding="utf-8-sig")
        except (configparser.Error, UnicodeDecodeError) as error:
            raise InputError(f"{path} cannot be read: {error}") from None
        self._values = {key: value for section in parser.values() for key, value in section.items()}

    @property
    def size(self) -> tuple[int, int] | None:
        width, height = (int(self.number(key) or 0) for key in ("imWidth", "imHeight"))
        return (width, height) if width and height else None

    def text(self, key: str) -> str | None:
        return self._values.get(key.lower())

    def number(self, key: str) -> float | None:
        if not (text := self.text(key)):
            return None
        if not re.fullmatch(r"[0-9]+(\.[0-9]*)?", text) or float(text) > MAX_FRAME:
            raise InputError(f"{self._path}: {key} must be a number from 0 to {MAX_FRAME:,}, not {text[:40]!r}")
        return float(text)
