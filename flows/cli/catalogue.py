"""`mapstrata catalogue`, with a subcommand for each source of scans."""

import typer

catalogue = typer.Typer(help="Write a catalogue from a folder or a map service.", no_args_is_help=True)
