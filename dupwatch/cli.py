"""The `dupwatch` command. Commands import what they need when they run, so that help is instant."""

import logging
import os
import sys
from typing import Annotated

import typer

from dupwatch.commands import (
    collections,
    dedup,
    evaluation,
    items,
    jobs,
    labels,
    lookup,
    matching,
    serve,
    services,
    status,
    training,
    versions,
)
from dupwatch.terminal import note, say
from dupwatch.worker.config.errors import Refused

app = typer.Typer(
    help="Find duplicate questions, tickets and exam items in a growing collection.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(dedup.run)
app.command()(items.ingest)
app.command()(items.delete)
app.command()(dedup.dedup)
app.command()(lookup.check)
app.command()(matching.match)
app.command()(lookup.score)
app.command()(lookup.export)
app.add_typer(labels.app, name="labels")
app.command()(training.retrain)
app.command()(evaluation.evaluate)
app.add_typer(versions.app, name="models")
app.command()(status.status)
app.add_typer(jobs.app, name="jobs")
app.add_typer(collections.collections_app, name="collections")
app.add_typer(collections.sources_app, name="sources")
app.command()(serve.serve)
app.command()(services.worker)
app.command()(services.scheduler)
app.command()(services.migrate)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"dupwatch {version('dupwatch')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if not logging.root.handlers:  # A service logs them as JSON.
            note(record.getMessage())


def main() -> None:
    """Exit status: 0 done, 1 failed, 2 wrong call or refused input."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "1")  # TensorFlow's remarks would bury our progress.
    logging.getLogger("dupwatch.notices").addHandler(_Notices())
    try:
        app()
    except Exception as error:
        from sqlalchemy.exc import DBAPIError

        from dupwatch.worker.config.settings import load_settings
        from dupwatch.worker.engine.refusals import EXPLAINED

        if isinstance(error, DBAPIError):
            note(f"Error: the database ({load_settings().database_name}) says: {error.orig}")
        elif isinstance(error, (*EXPLAINED, OSError)):
            note(f"Error: {error}")
        else:
            raise
        sys.exit(2 if isinstance(error, Refused) else 1)
