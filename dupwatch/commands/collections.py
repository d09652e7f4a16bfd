"""The `collections` and `sources` commands."""

import sys
from typing import Annotated

import typer
from typer import Argument, Option

from dupwatch.commands.options import AnyCollection, Collection, Json
from dupwatch.install import existing_collection, open_install
from dupwatch.terminal import count, note, print_json, print_table, say
from dupwatch.worker.config.errors import Refused

collections_app = typer.Typer(help="List collections, or drop one whole.")
sources_app = typer.Typer(help="List sources and how fresh they are, or drop one whole.")

Yes = Annotated[bool, Option("--yes", help="Do not ask.")]


@collections_app.callback(invoke_without_command=True)
@collections_app.command("list")
def list_collections(context: typer.Context, as_json: Json = False) -> None:
    """List the collections, with what they hold."""
    if context.invoked_subcommand is not None:
        return
    from dupwatch.db.queries import collections, counts, items

    _, store = open_install()
    with store.read() as conn:
        rows = [
            {"collection": row.name, "sources": len(items.source_sizes(conn, row.id)), **counts.totals(conn, row.id)}
            for row in collections.every(conn)
        ]
    if as_json:
        print_json(rows)
    elif rows:
        print_table(list(rows[0]), (list(row.values()) for row in rows))
    else:
        note("There are no collections yet. Start with `dupwatch run FILE`.")


@collections_app.command("drop")
def drop_collection(
    name: Annotated[str, Argument(help="The collection.")], yes: Yes = False, as_json: Json = False
) -> None:
    """Delete a collection with its items, labels, models, results and jobs."""
    from dupwatch.db.queries import items
    from dupwatch.worker.items import dropping

    settings, store = open_install()
    with store.read() as conn:
        collection = existing_collection(conn, name)
        size = items.count(conn, collection.id)
    _confirm(f"the collection {name!r}: {count(size, 'item')}, and all its labels, models, results and jobs", yes)
    dropping.drop_collection(store, settings, collection)
    if as_json:
        print_json({"collection": name, "deleted": size})
    else:
        say(f"Dropped the collection {name!r}, with {count(size, 'item')}.")
    if settings.of(name).sources or settings.of(name).inbox:
        note("The settings still give it a source or an inbox, so a scheduler will create it again.")


@sources_app.callback(invoke_without_command=True)
@sources_app.command("list")
def list_sources(context: typer.Context, collection: AnyCollection = None, as_json: Json = False) -> None:
    """List the sources: when each was last loaded, and how its last ingest ended."""
    if context.invoked_subcommand is not None:
        if collection is not None:  # Ignored, it would have a source of another collection dropped.
            raise Refused(f"give --collection after `{context.invoked_subcommand}`")
        return
    from dupwatch.db.queries import freshness
    from dupwatch.worker.engine.interruptions import mark_interrupted

    settings, store = open_install()
    mark_interrupted(store, settings)
    with store.read() as conn:
        if collection is not None:
            existing_collection(conn, collection)
        rows = freshness.sources(conn, collection)
    if as_json:
        print_json([row._asdict() for row in rows])
    elif rows:
        print_table(
            ("collection", "source", "items", "loaded", "last ingest", "error"),
            ((row.collection, row.source, row.items, row.loaded_at, row.last_status, row.last_error) for row in rows),
        )
    else:
        note("There are no sources yet.")


@sources_app.command("drop")
def drop_source(
    name: Annotated[str, Argument(help="The source, as `dupwatch sources` lists it.")],
    collection: Collection = "default",
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Delete a source's items, with its rejected rows and the input that waits to be loaded."""
    from dupwatch.db.ledger import jobs
    from dupwatch.db.queries import freshness
    from dupwatch.worker.items import dropping

    settings, store = open_install()
    with store.read() as conn:
        collection_id = existing_collection(conn, collection).id
        sizes = {row.source: row.items for row in freshness.sources(conn, collection)}
        if name not in sizes and not jobs.unfinished_of_source(conn, collection_id, name):
            raise Refused(f"collection {collection!r} has no source named {name!r}. `dupwatch sources` lists them.")
    _confirm(f"the source {name!r} of {collection!r}: {count(sizes.get(name, 0), 'item')}, and the flags on them", yes)
    deleted = dropping.drop_source(store, settings, collection_id, name)
    if as_json:
        print_json({"collection": collection, "source": name, "deleted": deleted})
    else:
        say(f"Dropped the source {name!r}, with {count(deleted, 'item')}.")


def _confirm(what: str, yes: bool) -> None:
    if yes:
        return
    note(f"This deletes {what}. It cannot be undone. Go on? [y/N]")
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise Refused("nothing was deleted. Answer y, or give --yes.")
