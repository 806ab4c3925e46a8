"""`trackweave new-plugin`: start a plugin package."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def new_plugin(
    name: Annotated[str, Argument(help="The name of the stage, of its recipe and of the new folder.")],
    kind: Annotated[str, Option(help="A kind of stage, such as cost or analysis (see `plugins kind`); or 'kind'.")],
) -> None:
    """Write an installable package with a working stage, a recipe and tests."""
    from trackweave.tooling.scaffold import NewPackage

    package = NewPackage(name, kind)
    package.write(Path(name))
    print(
        f"Wrote {name}/. Make {Path(name, package.module, 'stage.py')} your own, then:\n\n"
        f"  pip install -e ./{name}\n"
        f"  trackweave check {package.name} --scenes scenes\n"
        f"  trackweave compare scenes -r default -r {package.name}{package.compare_options}"
    )
