"""The ingest job: read the input unless the caller has, then load all of it in one transaction."""

from collections import Counter
from dataclasses import fields
from typing import Any

import sqlalchemy as sa

from dupwatch.db.ledger import job_data, jobs
from dupwatch.db.queries import collections, items, sources
from dupwatch.db.states import GIVEN_UP
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.options import PASSWORD_PREFIX, LoadOptions, ReadOptions
from dupwatch.worker.engine.messages import DedupParams, IngestResult
from dupwatch.worker.engine.step import Step
from dupwatch.worker.engine.submit import trigger
from dupwatch.worker.items import staging
from dupwatch.worker.items.deleting import remove_items, remove_staged
from dupwatch.worker.items.loading import FEWEST_CLASHES, Loader
from dupwatch.worker.items.rereading import Rereading
from dupwatch.worker.items.sources import InputSource, sample_of
from dupwatch.worker.readers.files import source_name
from dupwatch.worker.readers.items import BLANK_TEXT, ItemStream, read_items
from dupwatch.worker.readers.sql import read_sql_items, sql_source_name

CAUSES_REPORTED = 5


def read(step: Step) -> None:
    with step.store.read() as conn:
        staged = staging.manifest(conn, step.job.id) is not None
    if staged:
        with step.finish() as conn:
            step.then(conn, "ingest.load")
    else:
        with staging.spooled(step.store, step.job.collection, _open_input(step)) as files, step.finish() as conn:
            staging.stage(conn, step.job.id, files)
            step.then(conn, "ingest.load")


def load(step: Step) -> None:
    options = LoadOptions(**{field.name: step.job.params.get(field.name, False) for field in fields(LoadOptions)})
    with step.finish() as conn:
        collections.lock(conn, step.collection_id)
        manifest = staging.manifest(conn, step.job.id)
        assert manifest is not None
        source = InputSource(conn, step.collection_id, step.job.id, manifest)
        rereading = Rereading(conn, step.settings, step.collection_id, source)
        rereading.apply()
        loader = Loader(conn, step.settings, step.collection_id, source.name, claim=options.snapshot)
        absent = items.ids_of_source(conn, step.collection_id, source.name) if options.snapshot else set()
        owned, sample = len(absent), []
        if not manifest.partial:
            sources.clear_rejects(conn, step.collection_id, source.name)

        parts = len(job_data.names(conn, step.job.id, staging.ITEMS))
        for number, table in enumerate(source.tables(), 1):
            loader.add_new(table)
            ids = table["id"].to_pylist()
            absent.difference_update(ids)
            sample += sample_of(ids)
            if manifest.partial:
                sources.clear_rejects(conn, step.collection_id, source.name, ids)
            step.progress(number / (parts + 1))
        if not options.replace:
            _refuse_clashing_ids(loader, manifest)
        loader.apply_edits(source.tables())

        causes, rejected_ids = _keep_rejects(conn, step, source.name)
        result = IngestResult(
            source=source.name,
            columns=manifest.columns,
            added=loader.added,
            updated=loader.updated + rereading.reread,
            unchanged=loader.unchanged - rereading.reread,
            deleted=rereading.pieces,
            rejected=causes.total(),
            causes=dict(causes.most_common(CAUSES_REPORTED)),
        )
        if manifest.left_out:
            result["left_out"] = list(manifest.left_out)
        if rereading.reread:
            result["reread"] = rereading.reread
        if manifest.reading:
            sources.note_reading(conn, step.collection_id, manifest.reading)
        # A rejected row's made id is not made anew, and so names no stored item.
        nameless = None in rejected_ids or (source.remakes_ids and any(rejected_ids))
        if options.snapshot and nameless:
            result["warning"] = "Nothing was deleted: a rejected row has no readable id, so it may be any item."
        elif options.snapshot:
            absent -= rejected_ids
            if not options.force:
                source.refuse_emptying_another_file(absent)
                _refuse_deleting_most(source.name, len(absent), owned)
            result["deleted"] += _delete(conn, step, absent)
        source.record_listing(sample, is_whole_source=options.snapshot and not nameless)

        if manifest.watermark is not None:
            sources.set_watermark(conn, step.collection_id, source.name, manifest.watermark)
        if options.then_dedup:
            result["dedup_job_id"] = trigger(conn, step.job.collection, "dedup", DedupParams(), step.job.requested_by)
        step.conclude(conn, result)


def _refuse_clashing_ids(loader: Loader, manifest: staging.Manifest) -> None:
    """A record that a program sends is meant to replace its item. A query's unread rows are unchanged."""
    if not manifest.partial:
        loader.refuse_clashing_ids()
    elif manifest.watermark is not None and loader.updated >= FEWEST_CLASHES:
        sizes = items.source_sizes(loader.conn, loader.collection_id)
        loader.refuse_clashing_ids(sizes.get(loader.source, 0) - loader.added)


def _open_input(step: Step) -> ItemStream:
    params = step.job.params
    options = ReadOptions(**params.get("options", {}))
    if "path" in params:
        _file_under(step, options.source or source_name(params["path"]))
        return read_items(params["path"], options)
    if "url" not in params:
        raise Refused("this job's input is no longer kept: ingest it again")
    source = options.source or sql_source_name(params["url"], params["query"])
    _file_under(step, source)
    if step.settings.broker_url is not None and not options.password_variable.startswith(PASSWORD_PREFIX):
        raise Refused(f"a worker reads a source's password only from a variable named {PASSWORD_PREFIX}...")

    with step.store.read() as conn:
        # A snapshot must see every row, changed or not.
        watermark = None if params.get("snapshot") else sources.watermark(conn, step.collection_id, source)
    return read_sql_items(params["url"], params["query"], options, params.get("updated_column"), watermark)


def _file_under(step: Step, source: str) -> None:
    """So that a read that fails counts against its source."""
    with step.checkpoint() as conn:
        jobs.describe(conn, step.job.id, source=source)


def _keep_rejects(conn: sa.Connection, step: Step, source: str) -> tuple[Counter[str], set[Any]]:
    """Store the rejected rows. Gives their causes, counted, and their ids."""
    causes: Counter[str] = Counter()
    rejected_ids: set[str | None] = set()
    for _, table in staging.tables(conn, step.job.id, staging.REJECTED):
        lines, ids, reasons, excerpts = (table[name].to_pylist() for name in ("line", "id", "cause", "excerpt"))
        sources.clear_rejects(conn, step.collection_id, source, set(ids) - rejected_ids - {None})
        nameless = {excerpt for item, excerpt in zip(ids, excerpts, strict=True) if item is None}
        sources.clear_repeated_rejects(conn, step.collection_id, source, step.job.id, nameless)
        sources.add_rejects(
            conn, step.collection_id, source, step.job.id, zip(lines, ids, reasons, excerpts, strict=True)
        )
        causes.update(reasons)
        # A row with neither id nor text is no stored item.
        rejected_ids.update(item for item, cause in zip(ids, reasons, strict=True) if item or cause != BLANK_TEXT)
    return causes, rejected_ids


def _refuse_deleting_most(source: str, absent: int, owned: int) -> None:
    if absent > owned / 2:
        raise Refused(
            f"this snapshot would delete {absent:,} of the {owned:,} items of source {source!r},"
            " so nothing was changed. If that is intended, give it to `dupwatch ingest` with --force."
        )


def _delete(conn: sa.Connection, step: Step, absent: set[str]) -> int:
    remove_items(conn, step.settings, step.collection_id, items.by_external_ids(conn, step.collection_id, absent))
    remove_staged(conn, step.collection_id, absent, GIVEN_UP)
    return len(absent)
