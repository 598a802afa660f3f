"""The `mapstrata` command. Each module is one command, and imports what is heavy only when it runs."""

import sys

import typer

from flows.cli import (
    adapt,
    catalogue,
    date,
    demo,
    editions,
    evaluate,
    plan,
    query,
    review,
    run,
    schedule,
    status,
    train,
    train_starter,
)
from flows.garbage import collect_garbage_seldom
from model_core.errors import BadInput
from pipeline.errors import WorkFailed

app = typer.Typer(
    help="Turn a series of scanned maps into a table of buildings with construction and demolition dates.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    plan.plan,
    run.run,
    schedule.schedule,
    status.status,
    query.query,
    review.review,
    date.date,
    editions.editions,
    train.train,
    adapt.adapt,
    evaluate.evaluate,
    train_starter.train_starter,
):
    app.command()(command)
app.add_typer(catalogue.catalogue, name="catalogue")


def main() -> None:
    collect_garbage_seldom()
    try:
        app()
    except BadInput as error:
        _leave(f"Error: {error}", 2)
    except WorkFailed as error:
        _leave(f"Error: {error} Finished work is kept, and the same command retries the rest.", 1)


def _leave(message: str, code: int) -> None:
    print(" ".join(message.splitlines()), file=sys.stderr)
    sys.exit(code)
