"""`trackweave recipes`: the installed recipes, and what one resolves to."""

import json
from typing import Annotated

import typer

from trackweave.cli.track import OverridesOption


def recipes(
    name: Annotated[str | None, typer.Argument(help="A recipe's name or file.")] = None,
    overrides: OverridesOption = None,
    schema: Annotated[bool, typer.Option("--schema", help="Print the JSON Schema of recipes, for editors.")] = False,
) -> None:
    """List the recipes, or show one's resolved YAML and its graph."""
    from trackweave.core.recipe.merge import parse_overrides
    from trackweave.core.recipe.resolve import load_recipe
    from trackweave.tooling import catalogue, terminal
    from trackweave.tooling.schema import recipe_schema

    if schema:
        print(json.dumps(recipe_schema(), indent=2))
    elif name or overrides:
        print(terminal.resolved(load_recipe(name or "default", parse_overrides(overrides or []))))
    else:
        print(terminal.listing(catalogue.entries_of("recipe")))
