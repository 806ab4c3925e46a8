"""The plugin reference in `docs/`, as Markdown."""

from collections.abc import Iterator, Sequence

from trackweave.core.runtime.registry import Entry, kinds
from trackweave.tooling import catalogue
from trackweave.tooling.catalogue import Parameter

_INTRODUCTION = """\
# Plugin reference

Generated from the plugins' own declarations by `trackweave plugins --markdown > docs/plugin-reference.md`.
`trackweave plugins NAME` shows the same for any installed plugin. A duration is a number of frames, or a time such as
`1.5s`. [Recipes](recipes.md) explains how to put these together."""


def plugin_reference() -> str:
    """Describe every built-in stage, reader and writer."""
    built_in = {
        kind: [entry for entry in catalogue.entries_of(kind) if entry.is_built_in] for kind in catalogue.all_kinds()
    }
    offered = [entry.name for entry in built_in["kind"]]
    offered.sort(key=list(kinds()).index)
    index = [(f"[{kind}](#{kind})", ", ".join(f"`{entry.name}`" for entry in built_in[kind])) for kind in offered]
    blocks = [_INTRODUCTION, _table(("Kind", "Plugins"), index)]
    for kind in offered:
        blocks += _stages(kind, built_in[kind])
    for kind in ("reader", "writer"):
        rows = [(f"`{entry.name}`", catalogue.summary_of(entry)) for entry in built_in[kind]]
        blocks += [f"## {kind}", _table(("Format", "What it is"), rows)]
    return "\n\n".join(blocks)


def _stages(kind: str, entries: list[Entry]) -> Iterator[str]:
    yield f"## {kind}"
    yield f"Gives {kinds()[kind].gives}."
    if shared := catalogue.parameters_of(kinds()[kind]):
        yield "Every plugin of this kind takes:"
        yield _parameter_table(shared)
    for entry in entries:
        yield f"### `{entry.name}`" + " (default)" * entry.plugin.default
        yield catalogue.documentation_of(entry)
        connections = catalogue.connections_of(entry.target)
        if sentences := [f"{label}: {text}." for label, text in connections.items() if label != "Gives"]:
            yield " ".join(sentences)
        if own := [parameter for parameter in catalogue.parameters_of(entry.target) if parameter not in shared]:
            yield _parameter_table(own)


def _parameter_table(parameters: list[Parameter]) -> str:
    rows = [(f"`{name}`", f"`{default}`", *rest) for name, default, *rest in parameters]
    return _table(("Parameter", "Default", "Values", "Tuning tries", "Meaning"), rows)


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)
