"""CSV whose header names the columns, in any order and under the names that common tools give them."""

import math
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from trackweave.core.errors import InputError, TrackweaveWarning
from trackweave.io.box_table import BoxTable, ReadOptions
from trackweave.io.formats.classes import number_names
from trackweave.io.formats.mot import sizes_to_corners
from trackweave.io.formats.printing import print_number, print_position, print_rows
from trackweave.io.formats.sequences import split_videos
from trackweave.io.formats.text import Columns, TextTable, is_number
from trackweave.io.results import GROUND_COLUMNS, RESULT_COLUMNS, ResultWriter

# Headers are compared in lower case, without punctuation. The earlier spelling wins.
_SPELLINGS = {
    "frame": "frame frameid framenumber frameindex frameidx framenum frameno framenr imageid",
    "id": "trackid trackerid objectid targetid instanceid identity track id",
    "left": "x1 xmin left bbleft bboxleft bboxx1 xtl bboxx x",
    "top": "y1 ymin top bbtop bboxtop bboxy1 ytl bboxy y",
    "right": "x2 xmax right bbright bboxright bboxx2 xbr",
    "bottom": "y2 ymax bottom bbbottom bboxbottom bboxy2 ybr",
    "centre_x": "cx xc xcenter xcentre centerx centrex",
    "centre_y": "cy yc ycenter ycentre centery centrey",
    "width": "bbwidth bboxwidth bboxw w width",
    "height": "bbheight bboxheight bboxh h height",
    "score": "score confidence conf confidencescore prob probability flag consider notignored",
    "class": "classid categoryid labelid class cls category label type",
    "class_name": "classname categoryname labelname name label class category",
    "visibility": "visibility vis",
    "sequence": "sequence sequencename seq seqname video videoname videofile clip videoid sequenceid seqid",
}
_CORNERS = ("left", "top", "right", "bottom")
_CENTRED = ("centre_x", "centre_y", "width", "height")
_SIZED = ("left", "top", "width", "height")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def read_csv(path: Path, options: ReadOptions) -> list[BoxTable]:
    """CSV whose header names a frame column and a box."""
    text = TextTable.survey(path)
    if not text.first_row:
        return [BoxTable.from_tracks([], class_names=options.class_names, source=str(path))]
    found = _find_columns(text.header)
    form = next((form for form in (_CORNERS, _CENTRED, _SIZED) if found.keys() >= set(form)), None)
    if form is None or "frame" not in found:
        raise InputError(
            f"{path}: the header {', '.join(text.header)[:200]!r} must name a frame column and a box: x1, y1, x2, y2 "
            "or left, top, width, height or cx, cy, w, h. To read the columns by position, name the format 'mot'."
        )
    _warn_of_unread_score(text, found)
    groups: dict[str, Sequence[int | None]] = {
        "detections": [*(found[name] for name in form), found.get("score"), None]
    }
    groups |= {name: [found[name]] for name in ("frame", "visibility") if name in found}
    words = [name for name in ("id", "class", "class_name", "sequence") if name in found]
    columns = text.read(groups | {name: [found[name]] for name in words}, text=words)

    detections = columns.values["detections"]
    if form != _CORNERS:
        sizes_to_corners(detections, centred=form == _CENTRED)
    if "score" not in found:
        detections[:, 4] = 1
    detections[:, 5], class_names = _classes(columns, options.class_names)
    whole = BoxTable.from_columns(
        columns.values["frame"][:, 0],
        _numbers(columns, "id", {})[0],
        detections,
        columns.lines.copy(),
        options.first_frame,
        visibility=columns.values["visibility"][:, 0] if "visibility" in found else None,
        class_names=class_names,
        source=str(path),
    )
    if "sequence" not in found:
        return [whole]
    names, video_of_word = np.unique(columns.words["sequence"], return_inverse=True)
    video_of_line = video_of_word[columns.word_indices("sequence")]
    return split_videos(whole, names.tolist(), video_of_line[columns.lines.searchsorted(whole.lines)])


def is_motchallenge_header(header: list[str]) -> bool:
    """Whether a header is MOTChallenge's ten columns, whose last three are called x, y, z whatever they hold."""
    found = _find_columns(header)
    starts_alike = [found.get(name) for name in ("frame", "id", *_SIZED, "score")] == list(range(7))
    return starts_alike and [name.lower()[-1:] for name in header[7:]] == ["x", "y", "z"]


def _find_columns(header: list[str]) -> dict[str, int]:
    keys = [re.sub(r"\(.*\)|\[.*\]|[\W_]", "", name.lower()) for name in header]  # "left (px)" is "left"
    found: dict[str, int] = {}
    for meaning, spellings in _SPELLINGS.items():
        for column in (keys.index(spelling) for spelling in spellings.split() if spelling in keys):
            if column not in found.values():
                found.setdefault(meaning, column)
    return found


def _warn_of_unread_score(text: TextTable, found: dict[str, int]) -> None:
    unread = [name for column, name in enumerate(text.header) if name and column not in found.values()]
    if unread and "score" not in found:
        message = f"{text.path} has no column called 'score', so every score is 1. Not read: {', '.join(unread)[:200]}."
        warnings.warn(message, TrackweaveWarning, stacklevel=2)


def _numbers(columns: Columns, name: str, known: Mapping[int, str]) -> tuple[np.ndarray, Mapping[int, str]]:
    """A column of numbers or of names, as numbers (-1 where empty or absent), and the names in use."""
    if name not in columns.words:
        return np.full(len(columns.lines), -1), known
    words = [_plain_text(word) for word in columns.words[name]]
    if all(is_number(word) and "," not in word for word in words if word):
        numbers = np.array([float(word or -1) for word in words])
    else:
        numbers, known = number_names(words, known)
    return numbers[columns.word_indices(name)], known


def _classes(columns: Columns, known: Mapping[int, str]) -> tuple[np.ndarray, Mapping[int, str]]:
    if "class" not in columns.words:
        return _numbers(columns, "class_name", known)
    classes, names = _numbers(columns, "class", known)
    if "class_name" in columns.words:
        numbers, first_rows = np.unique(classes, return_index=True)
        words = (columns.words["class_name"][index] for index in columns.word_indices("class_name")[first_rows])
        pairs = zip(numbers, words, strict=True)
        names = {**names, **{int(number): _plain_text(word) for number, word in pairs if word and 0 <= number < np.inf}}
    return classes, names


def spreadsheet_text(text: str) -> str:
    """Text that a spreadsheet shows as it is, rather than running it as a formula."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text


def _plain_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell


def _cell(text: str | None) -> str:
    text = spreadsheet_text(" ".join((text or "").split()))
    return '"' + text.replace('"', '""') + '"' if re.search('[",;]', text) else text


class CsvWriter(ResultWriter):
    """CSV with a header, corners, each class both by number and by name, and the time."""

    suffix = ".csv"
    merges = True
    _has_header = False

    def encode(self, frames: np.ndarray, rows: np.ndarray) -> bytes:
        columns = self.result_columns(frames, rows, _cell)
        for name, values in self.measure_columns().items():
            spell = print_position if name in GROUND_COLUMNS else print_number
            columns[_cell(name)] = np.array([spell(one) if math.isfinite(one) else "" for one in values.tolist()], "S")
        parts = [part for column in columns.values() for part in (",", column)]
        return self._header(columns) + print_rows([*parts[1:], "\n"])

    def close(self) -> None:
        self.flush()
        self.stream.write(self._header(RESULT_COLUMNS))
        super().close()

    def _header(self, names: Iterable[str]) -> bytes:
        """The first time only. It waits for the first rows, which show whether there is a `sequence` column."""
        is_due, self._has_header = not self._has_header, True
        return ",".join(names).encode() + b"\n" if is_due else b""
