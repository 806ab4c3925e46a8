"""The `trackweave` program: lists the commands and turns a user's mistake into one message."""

import sys
import warnings

import typer

from trackweave.cli import train
from trackweave.cli.calibrate import calibrate
from trackweave.cli.demo import demo
from trackweave.cli.eval import evaluate
from trackweave.cli.track import track
from trackweave.core.errors import TrackweaveError

app = typer.Typer(
    help="Multi-object trackers assembled from YAML.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(track)
app.command()(demo)
app.command("eval")(evaluate)
app.add_typer(train.app, name="train")
app.command()(calibrate)


def main() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        app()
    except (TrackweaveError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)
