"""Commands that find duplicates."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from dupwatch.commands import options, summaries
from dupwatch.db.states import UNFINISHED, JobKind, JobState
from dupwatch.install import existing_collection, open_install, user_name
from dupwatch.terminal import print_json, say
from dupwatch.worker.config.options import ITEM_OPTIONS, LoadOptions, ReadOptions
from dupwatch.worker.engine.messages import DedupParams, RetrainParams

if TYPE_CHECKING:
    import sqlalchemy as sa

    from dupwatch.worker.config.settings import Settings

FLAGS_SHOWN = 4


@options.with_fields
def run(
    file: options.File,
    reading: Annotated[ReadOptions, options.Fields(*ITEM_OPTIONS)],
    loading: Annotated[LoadOptions, options.Fields("snapshot", "force", "replace")],
    collection: options.Collection = "default",
    encoder: Annotated[str | None, Option(help="accurate (the default), fast, multilingual, or a folder.")] = None,
    wait: options.Wait = False,
    as_json: options.Json = False,
) -> None:
    """Ingest a file, find its duplicates, and show some of them."""
    from dupwatch.commands.following import carry_out
    from dupwatch.db.queries import reports
    from dupwatch.worker.items.staging import submit_ingest
    from dupwatch.worker.jobs.retrain.request import check_request, located
    from dupwatch.worker.readers.items import read_items

    encoder = located(encoder)
    check_request(RetrainParams(encoder=encoder))
    settings, store = open_install()
    ingest_id = submit_ingest(store, collection, read_items(file, reading), user_name(), loading)
    assert ingest_id is not None
    follows = wait or settings.broker_url is None
    ingested = carry_out(settings, store, ingest_id, wait, as_json) if follows else None

    with store.write() as conn:
        retrain_id = encoder and _submit_encoder_change(conn, collection, encoder, then_dedup=not follows)
    if retrain_id and carry_out(settings, store, retrain_id, wait, as_json) is None:
        return
    with store.write() as conn:
        dedup_id = _submit_dedup(conn, settings, collection, full=False)
    result = carry_out(settings, store, dedup_id, wait, as_json)
    if result is None or ingested is None:
        return
    if as_json:
        print_json({**result, "ingest": ingested})
        return
    say()
    summaries.say_ingest(ingested)
    summaries.say_dedup(result)
    with store.read() as conn:
        summaries.say_flags(reports.sample_flags(conn, collection, FLAGS_SHOWN))
    summaries.say_where_to_look(collection, f"the database {settings.database_name}")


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
        job_id = _submit_dedup(conn, settings, collection, full)
    if (result := carry_out(settings, store, job_id, wait, as_json)) is not None:
        (print_json if as_json else summaries.say_dedup)(result)


def _submit_dedup(conn: sa.Connection, settings: Settings, collection: str, full: bool) -> int:
    from dupwatch.worker.engine.submit import submit

    params = DedupParams(full, settings.threshold_of(collection))
    return submit(conn, collection, JobKind.DEDUP, params, user_name())


def _submit_encoder_change(conn: sa.Connection, collection: str, encoder: str, then_dedup: bool) -> int | None:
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
