"""One self-contained HTML page for a comparison. It holds no script, and asks the network for nothing."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from trackweave import __version__
from trackweave.core.atomic import write_text
from trackweave.evaluation.comparison import Comparison, Row
from trackweave.evaluation.headline import headline
from trackweave.evaluation.tables import cells, entries, footnotes
from trackweave.report.chart import Chart
from trackweave.report.identities import Identities, Parting
from trackweave.report.pictures import SIDE, Card, add_pixels
from trackweave.report.recipes import Graph, yaml_difference
from trackweave.report.timeline import timeline

MOST_CARDS = 3  # of each sort, for each variant
MOST_IN_DETAIL = 16  # variants; the table and the chart have all


@dataclass(frozen=True)
class SwitchGallery:
    """The partings of one sort between a variant and the baseline, with pictures of the most lasting."""

    in_baseline: bool
    is_labelled: bool
    count: int
    cards: list[Card]


@dataclass(frozen=True)
class Portrait:
    """What the page shows of one variant."""

    row: Row
    graph: Graph | None
    difference: list[tuple[str, str]] | None
    """Another tracker's results have no graph, and no recipe to set against another."""
    galleries: list[SwitchGallery]


def write_report(comparison: Comparison, path: str | os.PathLike[str]) -> None:
    """Write the page. An earlier file of that name is replaced only by a whole one."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {"SIDE": SIDE, "numbers": {row.name: at for at, row in enumerate(comparison.rows, 1)}}
    templates.filters["split_at_names"] = lambda text: _split_at_names(text, comparison.rows)
    page = templates.get_template("page.html.jinja").render(_content(comparison))
    write_text(Path(path).expanduser(), page)


def _split_at_names(text: str, rows: list[Row]) -> list[str]:
    """Every second part is a variant's name."""
    names = sorted((re.escape(row.name) for row in rows), key=len, reverse=True)
    return re.split(rf"(?<!\S)({'|'.join(names)})(?![^\s,])", text)


def _content(comparison: Comparison) -> dict[str, Any]:
    finished = [row for row in comparison.rows if row.error is None]
    content = {
        "version": __version__,
        "comparison": comparison,
        "headline": headline(comparison),
        "entries": entries(comparison),
        "table": cells(comparison),
        "notes": footnotes(comparison),
        "finished": finished,
    }
    if not finished:
        return content
    baseline, detailed = finished[0], _in_detail(finished)
    sequences = [Identities.of(comparison, sequence, detailed) for sequence in comparison.sequences]
    comparable = [one for one in sequences if one.is_labelled or comparison.truth is None]
    portraits = [_portrait(row, baseline, comparable) for row in detailed]
    add_pixels([card for portrait in portraits for gallery in portrait.galleries for card in gallery.cards])
    return content | {
        "baseline": baseline,
        "chart": Chart.of(finished),
        "portraits": portraits,
        "timelines": [timeline(one, baseline.outcomes[one.sequence.name].frames) for one in sequences],
    }


def _hota(row: Row) -> float:
    return row.figures.get("HOTA", 0.0)


def _in_detail(rows: list[Row]) -> list[Row]:
    """The baseline and the best of the others, in their own order."""
    chosen = {row.name for row in sorted(rows[1:], key=_hota, reverse=True)[: MOST_IN_DETAIL - 1]}
    return [rows[0], *(row for row in rows if row.name in chosen)]


def _portrait(row: Row, baseline: Row, sequences: list[Identities]) -> Portrait:
    partings: list[Parting] = [parting for identities in sequences for parting in identities.partings(row.name)]
    partings.sort(key=lambda parting: -parting.weight)
    galleries = []
    for in_baseline in () if row is baseline else (True, False):
        found = [parting for parting in partings if parting.in_baseline == in_baseline]
        cards = [Card.of(parting, baseline, row) for parting in found[:MOST_CARDS]]
        galleries.append(SwitchGallery(in_baseline, bool(row.figures), len(found), cards))
    graph = Graph.of(row.recipe, baseline.recipe or row.recipe, set(row.stage_ms)) if row.recipe else None
    difference = yaml_difference(row.recipe, baseline.recipe) if galleries and row.recipe and baseline.recipe else None
    return Portrait(row, graph, difference, galleries)
