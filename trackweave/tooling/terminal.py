"""Plugins and recipes as plain text."""

import shutil
import textwrap
from collections.abc import Iterator, Sequence
from itertools import groupby

from trackweave.core.errors import InputError
from trackweave.core.recipe.graph import Given, StageSpec, working_stages
from trackweave.core.recipe.resolve import Recipe
from trackweave.core.runtime.registry import Entry, kinds
from trackweave.tooling import catalogue

_LEAST_WIDTH = 40  # of a wrapped column


def columns(rows: Sequence[Sequence[str]], indent: str = "  ") -> str:
    """Align cells, and wrap the last column to the terminal. Line breaks in it are kept."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)][:-1]
    lines = []
    for *cells, last in rows:
        start = indent + "".join(cell.ljust(width + 2) for cell, width in zip(cells, widths, strict=True))
        room = max(shutil.get_terminal_size((120, 24)).columns - len(start), _LEAST_WIDTH)
        parts = [part for line in last.splitlines() for part in textwrap.wrap(line, room, break_on_hyphens=False)]
        lines.append((start + f"\n{' ' * len(start)}".join(parts)).rstrip())
    return "\n".join(lines)


def listing(entries: Sequence[Entry]) -> str:
    """A line for each plugin, under its kind; then whatever is wrong with the installed packages."""
    blocks = [
        f"{kind}\n{columns([(catalogue.name_of(entry), _summary(entry)) for entry in group])}"
        for kind, group in groupby(entries, lambda entry: entry.kind)
    ]
    if problems := catalogue.broken_packages() + catalogue.clashes():
        blocks.append("\n  ".join(["problems", *problems]))
    return "\n\n".join(blocks)


def _summary(entry: Entry) -> str:
    if fault := catalogue.fault_of(entry):
        return fault
    origin = "" if entry.is_built_in else f"[{entry.package}] "
    return origin + "(default) " * entry.plugin.default + catalogue.summary_of(entry)


def details(entry: Entry) -> str:
    """All that one plugin declares."""
    title = f"{catalogue.name_of(entry)}: {entry.kind} from {entry.package} {entry.package_version}".rstrip()
    if fault := catalogue.fault_of(entry):
        return f"{title}\n\n{fault}"
    blocks = [title, catalogue.documentation_of(entry)]
    if entry.kind in kinds():
        blocks.append(
            columns([(f"{label}:", text) for label, text in catalogue.connections_of(entry.target).items()], "")
        )
        rows = [
            (name, f"default {default}  ({values}{search and f'; tuning tries {search}'})\n{meaning}")
            for name, default, values, search, meaning in catalogue.parameters_of(entry.target)
        ]
        blocks.append(f"Parameters:\n{columns(rows)}" if rows else "It has no parameters.")
    return "\n\n".join(filter(None, blocks))


def resolved(recipe: Recipe) -> str:
    """The recipe with every parameter. Its graph follows in comments, so that the text still loads."""
    graph = [
        "Stages in the order in which they run, and what each reads. It can do without those marked '?'.",
        *columns(list(_edges(recipe))).splitlines(),
        "",
        "What works when update() is given:",
        *columns(list(_plans(recipe))).splitlines(),
    ]
    return recipe.to_yaml() + "\n" + "\n".join(f"# {line}".rstrip() for line in graph)


def _edges(recipe: Recipe) -> Iterator[tuple[str, str]]:
    earlier = ""  # the rounds, the lifecycle and post-processing each take what the one before left
    for stage in recipe.stages.values():
        is_chained = stage.is_chained
        yield f"{stage.name} ({stage.use})", _reads(stage, earlier if is_chained else "")
        for cost in stage.costs:
            yield f"  cost {cost.use}{'?' * cost.parameters['optional']}", _reads(cost)
        if is_chained or stage.kind == "detector":
            earlier = stage.name


def _reads(stage: StageSpec, earlier: str = "") -> str:
    sources = {"image": "image"} | stage.inputs
    needs = [sources[kind] for kind in stage.plugin.needs]
    wants = [f"{sources[kind]}?" for kind in stage.plugin.wants if kind in sources]
    names = ", ".join(filter(None, [earlier, *needs, *stage.plugin.needs_fields, *wants]))
    return names and f"<- {names}"


def _plans(recipe: Recipe) -> Iterator[tuple[str, str]]:
    cases = {
        "an image": Given(image=True),
        "detections and an image": Given(image=True, detections=True),
        "detections and embeddings": Given(detections=True, fields=("embeddings",)),
        "detections alone": Given(detections=True),
    }
    for label, given in cases.items():
        try:
            working = working_stages(recipe.stages, given)
        except InputError:
            yield label, "refused, as it needs more"
        else:
            yield label, ", ".join(stage.name for stage in working)
