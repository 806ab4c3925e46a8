"""A comparison as one table: for a terminal, or as JSON, CSV or Markdown."""

import csv
import io
import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from trackweave.core.runtime.registry import kinds
from trackweave.evaluation.bootstrap import Difference
from trackweave.evaluation.comparison import Comparison, Row
from trackweave.evaluation.headline import counting_headline, tracking_headline
from trackweave.io.formats.csv import spreadsheet_text

FIGURES = ("HOTA", "DetA", "AssA", "IDF1", "MOTA", "IDSW")
CACHED = "*"
_CACHED_NOTE = f"{CACHED} From the cache: the time that this work took when it was done."
_SETS_NOTE = (
    "In the mean every set weighs the same, IDSW is the sum, and W-L-T counts sets. A variant's worst case is the set "
    "where it does least well against the baseline; the baseline's is its lowest HOTA."
)
_COUNTING_NOTE = "Count error is the sum of the errors by sequence, stage and direction, as a share of the true counts."
_COUNTING = ("counted", "off by", "count error", "count rank")
_NAMES = ("set", "variant")
_WORDS = (*_NAMES, "verdict")  # the columns that are not numbers


class TableEntry(NamedTuple):
    """A line of the table."""

    row: Row
    is_baseline: bool
    data_set: str = ""
    summary: str = ""
    """`mean`, `worst` or nothing."""

    @property
    def title(self) -> str:
        return ": ".join(filter(None, (self.summary, self.data_set)))


def entries(comparison: Comparison) -> list[TableEntry]:
    """Each variant. With several sets: each on each set, then their means, then their worst cases."""
    if not comparison.has_several_sets:
        return [TableEntry(row, row is comparison.baseline) for row in comparison.rows]
    each = [TableEntry(row, row is part.baseline, name) for name, part in comparison.sets.items() for row in part.rows]
    means = [TableEntry(row, row is comparison.baseline, summary="mean") for row in comparison.rows]
    worst = [TableEntry(row.sets[name], first, name, "worst") for row, first, *_ in means if (name := row.worst_set)]
    return each + means + worst


def cells(comparison: Comparison) -> tuple[list[str], list[list[str]]]:
    """The header, and a line of text for each entry. A column that no entry fills is left out."""
    stages, lines = _stages(comparison), []
    for entry in entries(comparison):
        line = _line(entry.row, entry.is_baseline and len(comparison.rows) > 1, stages)
        line |= _counting(entry.row, comparison.sets[entry.data_set] if entry.data_set else comparison)
        lines.append(line | {"set": entry.title} if entry.title else line)
    order = [*_NAMES, *FIGURES, "tracks", "agreement", "ΔHOTA", "95% interval", "W-L-T", "verdict"]
    order += [*_COUNTING, "ms", *stages]
    header = [title for title in order if any(title in line for line in lines)]
    return header, [[line.get(title, "") for title in header] for line in lines]


def caveats(comparison: Comparison) -> list[str]:
    failed = [entry.row for entry in entries(comparison) if entry.row.error is not None]
    failures = list(dict.fromkeys(f"{row.name} failed: {row.error}" for row in failed))
    return failures + comparison.notes if comparison.baseline else failures


def conclusion(comparison: Comparison) -> list[str]:
    """The headline and its evidence, if variants were judged against a baseline."""
    tracking = tracking_headline(comparison)
    headlines = filter(None, [tracking if tracking.subject else None, counting_headline(comparison)])
    return [text for claim, evidence, _ in headlines for text in (f"{claim}.", evidence) if text]


def footnotes(comparison: Comparison) -> list[str]:
    """The caveats, and what the marks mean."""
    notes, rows = caveats(comparison), [entry.row for entry in entries(comparison)]
    if comparison.has_several_sets and comparison.truth and comparison.baseline:
        protocols: dict[str, list[str]] = {}
        for name, part in comparison.sets.items():
            if part.truth:
                protocols.setdefault(part.truth.protocol, []).append(name)
        if len(protocols) > 1:
            uses = (f"{protocol} for {', '.join(names)}" for protocol, names in protocols.items())
            notes.append(f"Protocols: {'; '.join(uses)}.")
        notes.append(_SETS_NOTE)
    if comparison.by_counting_error:
        notes.append(_COUNTING_NOTE)
    if any(row.stage_ms for row in rows):
        notes.append("Times are in ms a frame: all stages together, then each.")
    return notes + [_CACHED_NOTE] * any(row.cached for row in rows)


def _stages(comparison: Comparison) -> dict[str, str]:
    """Stage names by the title of their column."""
    rows = [entry.row for entry in entries(comparison)]
    names = dict.fromkeys(stage for row in rows for stage in row.stage_ms)
    kind_of = {spec.name: spec.kind for row in rows if row.recipe for spec in row.recipe.stages.values()}
    taken = (*_WORDS, "tracks", "agreement", "ms", *_COUNTING)
    ordered = sorted(names, key=lambda name: list(kinds()).index(kind_of[name]))
    return {f"{name} ms" if name in taken else name: name for name in ordered}


def _line(row: Row, is_baseline: bool, stages: dict[str, str]) -> dict[str, str]:
    if row.error is not None:
        return {"variant": row.name, "verdict": "FAILED"}
    line = {"variant": row.name}
    if row.ms is not None:
        line["ms"] = _milliseconds(row.ms, bool(row.cached))
    if row.figures:
        line |= {name: f"{row.figures[name]:.{0 if name == 'IDSW' else 2}f}" for name in FIGURES}
    else:
        line["tracks"] = str(row.track_count)
    if row.agreement is not None:
        line["agreement"] = f"{row.agreement:.2f}"
    if is_baseline:
        line["verdict"] = "baseline"
    if row.difference:
        line |= _difference(row.difference)
    times = row.stage_ms
    return line | {title: _milliseconds(times[s], s in row.cached) for title, s in stages.items() if s in times}


def _counting(row: Row, among: Comparison) -> dict[str, str]:
    line = {"counted": str(row.count_figures["counted"])} if row.counts else {}
    if error := row.miscount:
        better = sum(other.miscount.off < error.off for other in among.rows if other.miscount)
        line |= {"off by": str(error.off), "count rank": str(better + 1)}
        line |= {} if error.percent is None else {"count error": f"{error.percent:.1f}%"}
    return line


def _difference(difference: Difference) -> dict[str, str]:
    line = {"ΔHOTA": f"{difference.hota:+.2f}", "verdict": difference.verdict}
    line["W-L-T"] = f"{difference.wins}-{difference.losses}-{difference.ties}"
    if difference.interval:
        line["95% interval"] = "{:+.2f} to {:+.2f}".format(*difference.interval)
    return line


def _milliseconds(value: float, cached: bool) -> str:
    return f"{value:.{3 if value < 1 else 1}f}{CACHED * cached}"


def as_text(comparison: Comparison, width: int | None = None) -> str:
    """Columns that do not fit in `width` go on in a block below, with the variants' names again."""
    header, lines = cells(comparison)
    columns = [
        [(str.ljust if column[0] in _WORDS else str.rjust)(cell, max(map(len, column))) for cell in column]
        for column in zip(header, *lines, strict=True)
    ]
    names = columns[: header.index("variant") + 1]
    blocks = [[*names]]
    for column in columns[len(names) :]:
        needed = columns[header.index("ms") :] if column[0].strip() == "ms" else [column]  # times stay together
        if width and len(blocks[-1]) > len(names) and sum(len(one[0]) + 2 for one in blocks[-1] + needed) - 2 > width:
            blocks.append([*names])
        blocks[-1].append(column)
    tables = ["\n".join("  ".join(line).rstrip() for line in zip(*block, strict=True)) for block in blocks]
    return "\n\n".join([*tables, "\n".join(footnotes(comparison) + conclusion(comparison))]) + "\n"


def as_markdown(comparison: Comparison) -> str:
    header, lines = cells(comparison)
    rule = ["---" if title in _WORDS else "---:" for title in header]
    table = [
        f"| {' | '.join(line)} |" for line in (map(_escaped, header), rule, *(map(_escaped, one) for one in lines))
    ]
    return "\n\n".join(["\n".join(table), *map(_escaped, footnotes(comparison) + conclusion(comparison))]) + "\n"


def _escaped(text: str) -> str:
    """An underscore inside a word means nothing to Markdown, and is left readable."""
    return re.sub(r"[\\`*\[\]<>|&~#$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def as_json(comparison: Comparison) -> str:
    return json.dumps([row.to_dict() for row in comparison.rows], indent=2) + "\n"


def as_csv(comparison: Comparison) -> str:
    records = [
        ({"set": entry.data_set, "summary": entry.summary} if entry.title else {}) | _flat(entry.row)
        for entry in entries(comparison)
    ]
    columns = dict.fromkeys(key for record in records for key in record)
    text = io.StringIO()
    writer = csv.DictWriter(text, [*columns], lineterminator="\n")
    writer.writerow({key: spreadsheet_text(key) for key in columns})
    for record in records:
        writer.writerow(
            {key: spreadsheet_text(cell) if isinstance(cell, str) else cell for key, cell in record.items()}
        )
    return text.getvalue()


def _flat(row: Row) -> dict[str, Any]:
    record: dict[str, Any] = {"name": row.name, "error": row.error, **row.figures}
    if row.error is not None:
        return record
    if gap := row.difference:
        low, high = gap.interval or (None, None)
        record |= {"difference": gap.hota, "low": low, "high": high, "verdict": gap.verdict}
        record |= {"wins": gap.wins, "losses": gap.losses, "ties": gap.ties}
    if row.agreement is not None:
        record["agreement"] = row.agreement
    record |= row.count_figures
    record |= {"tracks": row.track_count, "cached": " ".join(sorted(row.cached)), "ms": row.ms}
    return record | {f"{stage}_ms": value for stage, value in row.stage_ms.items()}


FORMATS: dict[str, Callable[[Comparison], str]] = {
    "table": as_text,
    "json": as_json,
    "csv": as_csv,
    "markdown": as_markdown,
}
