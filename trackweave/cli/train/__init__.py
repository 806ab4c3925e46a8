"""`trackweave train`: one command for each network."""

import typer

app = typer.Typer(help="Train a network on your own data.", no_args_is_help=True, rich_markup_mode=None)
