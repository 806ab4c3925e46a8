"""`trackweave plugins`: what is installed, and what each plugin takes."""

from typing import Annotated

import typer


def plugins(
    name: Annotated[str | None, typer.Argument(help="A plugin to show in full, or a kind to list.")] = None,
    kind: Annotated[str | None, typer.Option(help="Only this kind, such as motion or cost.")] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print the reference of all built-in plugins.")] = False,
) -> None:
    """List the installed plugins, or show one's parameters, needs and gives."""
    from trackweave.tooling import catalogue, reference, terminal

    if markdown:
        print(reference.plugin_reference())
    elif name is None or name.lower() in catalogue.all_kinds():
        print(terminal.listing(catalogue.entries_of(name or kind)))
    else:
        print("\n\n\n".join(map(terminal.details, catalogue.entries_named(name, kind))))
