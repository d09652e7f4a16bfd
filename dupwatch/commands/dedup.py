"""Commands that find duplicates."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from dupwatch.commands import options, summaries
from dupwatch.db.states import UNFINISHED, JobKind, JobState
from dupwatch.install import existing_collection, open_install, user_name
from dupwatch.terminal import count, print_json, say
from dupwatch.worker.config.errors import Failed, Refused
from dupwatch.worker.config.options import ITEM_OPTIONS, LoadOptions, ReadOptions
from dupwatch.worker.engine.messages import DedupParams, RetrainParams

if TYPE_CHECKING:
    import sqlalchemy as sa

    from dupwatch.db.store import Store
    from dupwatch.worker.config.settings import Settings
    from dupwatch.worker.readers.items import ItemStream

FLAGS_SHOWN = 4


@options.with_fields
def run(
    file: options.File,
    reading: Annotated[ReadOptions, options.Fields(*ITEM_OPTIONS)],
    loading: Annotated[LoadOptions, options.Fields("snapshot", "force", "replace")],
    collection: options.Collection = "default",
    encoder: Annotated[str | None, Option(help="accurate (the default), fast, multilingual, or a folder.")] = None,
    output: Annotated[
        Path | None, Option(help="Also write the file's rows with what was found: .csv, .jsonl, .parquet or .xlsx.")
    ] = None,
    drop_duplicates: Annotated[
        bool, Option("--drop-duplicates", help="With --output: write only the rows to keep, and add no column.")
    ] = False,
    wait: options.Wait = False,
    as_json: options.Json = False,
) -> None:
    """Ingest a file, find its duplicates, and show some of them."""
    from dupwatch.commands.following import carry_out
    from dupwatch.db.queries import reports
    from dupwatch.worker.items.staging import submit_ingest
    from dupwatch.worker.jobs.retrain.request import check_request, located
    from dupwatch.worker.readers.files import source_name
    from dupwatch.worker.readers.items import read_items
    from dupwatch.worker.service.failures import failure_recorded

    settings, store = open_install()
    wait = wait or output is not None
    follows = wait or settings.broker_url is None
    source = reading.source or source_name(file)
    with failure_recorded(settings, store, collection, source, user_name(), opens_run=True):
        encoder = located(encoder)
        check_request(RetrainParams(encoder=encoder))
        if output:
            from dupwatch.lookup.exporting import check_target

            check_target(output, file)
        elif drop_duplicates:
            raise Refused("--drop-duplicates needs --output, the file to write.")
        state, stream = _state_of(file), read_items(file, reading)
        ingest_id = submit_ingest(store, collection, stream, user_name(), loading)
        assert ingest_id is not None
        ingested = carry_out(settings, store, ingest_id, wait, as_json) if follows else None

    with store.write() as conn:
        retrain_id = encoder and submit_encoder_change(conn, collection, encoder, then_dedup=not follows)
    if retrain_id and carry_out(settings, store, retrain_id, wait, as_json) is None:
        return
    with store.write() as conn:
        dedup_id = submit_dedup(conn, settings, collection, full=False)
    result = carry_out(settings, store, dedup_id, wait, as_json)
    if result is None or ingested is None:
        return
    if output:
        if _state_of(file) != state:
            raise Failed(f"{file} changed during the run, so {output} was not written. Give the command again.")
        result["output"] = _write_output(store, collection, stream, ingested["source"], output, drop_duplicates)
    if as_json:
        print_json({**result, "ingest": ingested})
        return
    say()
    summaries.say_ingest(ingested)
    summaries.say_dedup(result)
    if output:
        _say_output(result["output"])
    with store.read() as conn:
        summaries.say_flags(reports.sample_flags(conn, collection, FLAGS_SHOWN))
    summaries.say_where_to_look(collection, f"the database {settings.database_name}")


def _state_of(file: str) -> tuple[int, int] | None:
    """A file is read a second time for --output. A pipe has been copied."""
    return (found.st_size, found.st_mtime_ns) if Path(file).is_file() and (found := Path(file).stat()) else None


def _write_output(
    store: Store, collection: str, stream: ItemStream, source: str, path: Path, drop_duplicates: bool
) -> dict[str, Any]:
    from dupwatch.lookup.findings import findings_of, write_findings

    findings = findings_of(store, collection, stream, source)
    written = write_findings(path, stream, findings, drop_duplicates)
    dropped, elsewhere = (len(findings.dropped), findings.elsewhere) if drop_duplicates else (0, 0)
    return {"file": str(path), "rows": written, "dropped": dropped, "dropped_for_other_sources": elsewhere}


def _say_output(output: dict[str, Any]) -> None:
    dropped = f", and left out {count(output['dropped'], 'duplicate')}" if output["dropped"] else ""
    say(f"Wrote {count(output['rows'], 'row')} to {output['file']}{dropped}.")
    if elsewhere := output["dropped_for_other_sources"]:
        say(f"  For {elsewhere:,} of those, the original is an item of another file in the collection.")
        say("  To clean this file by itself, give it a --collection of its own.")


def dedup(
    collection: options.Collection = "default",
    full: Annotated[bool, Option("--full", help="Search, score and cluster everything again.")] = False,
    wait: options.Wait = False,
    as_json: options.Json = False,
) -> None:
    """Score what has changed with the active model, and publish the result."""
    from dupwatch.commands.following import carry_out

    settings, store = open_install()
    with store.write() as conn:
        if collection != "default":
            existing_collection(conn, collection)
        job_id = submit_dedup(conn, settings, collection, full)
    if (result := carry_out(settings, store, job_id, wait, as_json)) is not None:
        (print_json if as_json else summaries.say_dedup)(result)


def submit_dedup(conn: sa.Connection, settings: Settings, collection: str, full: bool) -> int:
    from dupwatch.worker.engine.submit import submit

    params = DedupParams(full, settings.threshold_of(collection))
    return submit(conn, collection, JobKind.DEDUP, params, user_name())


def submit_encoder_change(conn: sa.Connection, collection: str, encoder: str, then_dedup: bool) -> int | None:
    from dupwatch.db.ledger import jobs
    from dupwatch.db.queries import collections, registry
    from dupwatch.worker.engine.submit import submit

    collection_id = collections.ensure(conn, collection)
    active = registry.find(conn, collection_id)
    if active is not None and active.encoder == encoder:
        return None
    # An interrupted run with the old encoder would be finished first, only to be redone.
    for job in jobs.recent(conn, collection_id, JobKind.DEDUP, UNFINISHED):
        jobs.end(conn, job.id, JobState.CANCELLED)
    return submit(conn, collection, JobKind.RETRAIN, RetrainParams(encoder=encoder, then_dedup=then_dedup), user_name())
