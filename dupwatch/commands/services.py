"""The commands `worker`, `scheduler` and `migrate`."""

import socket
from typing import Annotated

from typer import Option

from dupwatch.install import open_install
from dupwatch.terminal import say
from dupwatch.worker.config.errors import Failed
from dupwatch.worker.engine.catalogue import QUEUES

Check = Annotated[bool, Option("--check", help="Start nothing. Fail unless one is alive on this host.")]


def worker(
    concurrency: Annotated[int, Option(min=1, help="Steps to run at once. They share the threads.")] = 1,
    queue: Annotated[
        list[str] | None, Option(help=f"Serve only this queue: {' or '.join(QUEUES)}. Repeat for more.")
    ] = None,
    check: Check = False,
) -> None:
    """Run queued jobs until stopped."""
    if check:
        _check_alive("worker")
        return
    from dupwatch.scheduler.alerting import keep_alerting
    from dupwatch.worker.config.settings import load_settings
    from dupwatch.worker.service.pool import serve

    serve(load_settings(), queue or QUEUES, concurrency, keep_alerting)


def scheduler(check: Check = False) -> None:
    """Queue scheduled jobs and watch inboxes until stopped."""
    if check:
        _check_alive("scheduler")
        return
    from dupwatch.scheduler.beat import serve
    from dupwatch.worker.config.settings import load_settings

    serve(load_settings())


def migrate(
    to_schema: Annotated[
        str | None, Option(help="First move the store to this PostgreSQL schema. Stop the services before.")
    ] = None,
) -> None:
    """Create or upgrade the database, and do nothing else."""
    from dupwatch.worker.config.settings import load_settings

    settings = load_settings()
    if to_schema is not None:
        from dupwatch.db.migrations.moving import move_store

        old, settings = settings, load_settings(database_schema=to_schema)
        # The setting may name the new schema already.
        origin = None if old.database_schema == to_schema else old.database_schema
        origin = move_store(settings.database_url.get_secret_value(), origin, to_schema)
        say(f"Moved the store from {origin} to {to_schema}. Set database_schema to that for every process.")
    settings.open_store()
    say("The database is up to date.")


def _check_alive(role: str) -> None:
    from dupwatch.db.ledger import presence

    _, store = open_install()
    with store.read() as conn:
        hosts = {row.name.rpartition(":")[0] for row in presence.alive(conn, role)}
    if socket.gethostname() not in hosts:
        raise Failed(f"no {role} is alive on this host")
    say(f"A {role} is alive on this host.")
