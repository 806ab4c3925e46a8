"""The `trackweave` program: lists the commands and turns a user's mistake into one message."""

import io
import sys
import warnings
from typing import Any

import typer
from typer.core import TyperGroup

from trackweave.cli import train
from trackweave.cli.align import align
from trackweave.cli.calibrate import calibrate
from trackweave.cli.check import check
from trackweave.cli.compare import compare
from trackweave.cli.demo import demo
from trackweave.cli.eval import evaluate
from trackweave.cli.explain import explain
from trackweave.cli.export import export
from trackweave.cli.grid import grid
from trackweave.cli.new_plugin import new_plugin
from trackweave.cli.plugins import plugins
from trackweave.cli.recipes import recipes
from trackweave.cli.track import track
from trackweave.cli.tune import tune
from trackweave.core.errors import TrackweaveError
from trackweave.io.secrets import hide_addresses


class DiscreetGroup(TyperGroup):
    """A usage error quotes the argument at fault, which may be an address with a password."""

    def invoke(self, context: Any) -> Any:
        try:
            return super().invoke(context)
        except Exception as error:
            if isinstance(message := getattr(error, "message", None), str):
                vars(error)["message"] = hide_addresses(message, sys.argv)
            raise


app = typer.Typer(
    cls=DiscreetGroup,
    help="Multi-object trackers assembled from YAML.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(track)
app.command()(demo)
app.command()(grid)
app.command()(align)
app.command("eval")(evaluate)
app.command()(compare)
app.command()(explain)
app.command()(tune)
app.command()(recipes)
app.command()(plugins)
app.command()(check)
app.command()(new_plugin)
app.add_typer(train.app, name="train")
app.command()(export)
app.command()(calibrate)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)  # a redirection on Windows would be cp1252
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        app()
    except (TrackweaveError, OSError) as error:
        print(hide_addresses(f"error: {error}", sys.argv), file=sys.stderr)
        sys.exit(1)
