"""Keeps a trace of input that a command refuses, since cron reads no error message."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

import sqlalchemy as sa

from dupwatch.db.ledger import jobs
from dupwatch.db.queries import collections
from dupwatch.db.states import JobKind
from dupwatch.db.store import Store, StoreError
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.engine.outcome import JobError
from dupwatch.worker.engine.refusals import reason_of
from dupwatch.worker.engine.submit import record_refusal
from dupwatch.worker.service.webhook import announce, post_problem


@contextmanager
def failure_recorded(
    settings: Settings, store: Store, collection: str, source: str, by: str, opens_run: bool = False
) -> Iterator[None]:
    """An error in the block leaves one failed ingest. A collection is not created just to hold it.

    `opens_run`: a dedup was to follow, so the failure shows in the view `runs` too.
    """
    try:
        yield
    except Exception as error:
        reason = reason_of(error, settings)
        try:
            with store.write() as conn:
                if isinstance(error, JobError):
                    jobs.describe(conn, error.job_id, opens_run=opens_run)
                elif collections.find(conn, collection):
                    described = {"source": jobs.storable(source), "opens_run": opens_run}
                    record_refusal(conn, collection, JobKind.INGEST, reason, by, None, **described)
            if settings.broker_url is None:
                announce(settings, store)
        except sa.exc.DBAPIError, StoreError:  # It may be what failed, as on a full disk.
            if settings.webhook_url is not None:
                message = f"An ingest of {collection} failed, and the database cannot record it: {reason}"
                post_problem(settings, "ingest_failed", message, collection, datetime.now(UTC))
        raise
