"""Commands that add and remove items."""

from collections import Counter
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from dupwatch.commands import options
from dupwatch.commands.summaries import say_columns, say_dedup, say_ingest
from dupwatch.db.states import JobKind
from dupwatch.install import existing_collection, open_install, user_name
from dupwatch.terminal import count, note, print_json, say
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.options import ITEM_OPTIONS, LoadOptions, ReadOptions

if TYPE_CHECKING:
    from dupwatch.worker.readers.items import ItemStream

REJECTS_SHOWN = 10


@options.with_fields
def ingest(
    file: Annotated[
        str, Argument(help="A file, a folder of Parquet parts, - for standard input, or with --query a database URL.")
    ],
    reading: Annotated[ReadOptions, options.Fields(*ITEM_OPTIONS, "password_variable")],
    loading: Annotated[LoadOptions, options.Fields("snapshot", "force", "replace", "then_dedup")],
    collection: options.Collection = "default",
    query: Annotated[str | None, Option(help="The SELECT that gives the items.")] = None,
    updated_column: Annotated[
        str | None, Option(help="With --query: read only rows where this column has changed.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show the columns chosen and the counts, and store nothing.")
    ] = False,
    wait: options.Wait = False,
    as_json: options.Json = False,
) -> None:
    """Add new items and update edited ones."""
    from dupwatch.commands.following import carry_out
    from dupwatch.worker.config.source_url import check_source_url
    from dupwatch.worker.engine.submit import submit
    from dupwatch.worker.items.staging import submit_ingest
    from dupwatch.worker.readers.files import source_name
    from dupwatch.worker.readers.items import read_items
    from dupwatch.worker.readers.sql import read_sql_items, sql_source_name
    from dupwatch.worker.service.failures import failure_recorded

    if query is None and (updated_column or "://" in file):
        raise Refused("to read from a database, give its URL and --query")
    if dry_run:
        _preview(read_items(file, reading) if query is None else read_sql_items(file, query, reading), as_json)
        return

    settings, store = open_install()
    source = reading.source or (source_name(file) if query is None else sql_source_name(file, query))
    with failure_recorded(settings, store, collection, source, user_name(), opens_run=loading.then_dedup):
        if query is None:
            job_id = submit_ingest(store, collection, read_items(file, reading), user_name(), loading)
        else:
            check_source_url(file, reading)
            params: dict[str, Any] = {
                "url": file,
                "query": query,
                "updated_column": updated_column,
                "options": asdict(reading),
                **asdict(loading),
            }
            with store.write() as conn:
                job_id = submit(conn, collection, JobKind.INGEST, params, user_name())
        assert job_id is not None
        if (result := carry_out(settings, store, job_id, wait, as_json)) is None:
            return
    if loading.then_dedup:
        result["dedup"] = carry_out(settings, store, result["dedup_job_id"], wait, as_json)
    if as_json:
        print_json(result)
    else:
        say_ingest(result)
        if loading.then_dedup:
            say_dedup(result["dedup"])


def _preview(stream: ItemStream, as_json: bool) -> None:
    rows = 0
    causes: Counter[str] = Counter()
    first: list[dict[str, Any]] = []
    for batch in stream:
        rows += len(batch.items)
        causes.update(batch.rejected["cause"].to_pylist())
        first += batch.rejected.slice(0, REJECTS_SHOWN - len(first)).to_pylist()
    if as_json:
        print_json(
            {
                "source": stream.source,
                "columns": stream.columns,
                "left_out": stream.left_out,
                "items": rows,
                "rejected": causes.total(),
                "first_rejected": first,
            }
        )
        return
    say_columns(stream.columns, stream.left_out)
    say(f"Source {stream.source}: {count(rows, 'item')}, {causes.total():,} rejected. Nothing was stored.")
    for row in first:
        say(f"  line {row['line']}: {row['cause']}")


def delete(
    ids: Annotated[list[str], Argument(help="The ids of the items.")],
    collection: options.Collection = "default",
    purge: Annotated[bool, Option("--purge", help="Also remove the labels that hold their texts.")] = False,
    as_json: options.Json = False,
) -> None:
    """Remove items, with their texts, vectors and flags."""
    from dupwatch.worker.items.deleting import delete_items

    settings, store = open_install()
    with store.write() as conn:
        result = delete_items(conn, settings, existing_collection(conn, collection).id, ids, purge)
    if purge:
        store.empty_log()
    if not (result["deleted"] or result["labels_removed"] or result["unloaded_rows_removed"]):
        hint = " Labels still hold the text: --purge removes them." if result["labels_kept"] else ""
        raise Refused(f"collection {collection!r} has no item with the id {', '.join(ids)}.{hint}")
    if as_json:
        print_json(result)
        return
    say(f"Deleted {count(result['deleted'], 'item')}.")
    if result["unloaded_rows_removed"]:
        say(f"Removed {count(result['unloaded_rows_removed'], 'rejected or staged row')}.")
    if purge:
        say(f"Removed {count(result['labels_removed'], 'label')}.")
    elif result["labels_kept"]:
        labels_kept = count(result["labels_kept"], "label")
        say(f"The texts stay in {labels_kept}, for training. --purge removes them.")
    if result["not_found"]:
        note(f"No stored item has the id {', '.join(result['not_found'])}.")
