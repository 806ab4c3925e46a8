"""`trackweave train`: one command for each network."""

import typer

from trackweave.cli.train.centernet import centernet
from trackweave.cli.train.detracker import detracker
from trackweave.cli.train.reid import reid

app = typer.Typer(help="Train a network on your own data.", no_args_is_help=True, rich_markup_mode=None)
app.command("centernet")(centernet)
app.command("reid")(reid)
app.command("detracker")(detracker)
