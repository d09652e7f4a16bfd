"""Where a refusal goes when nobody is there to read it: into a failed job, and so to the webhook."""

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from dupwatch.db.store import Store
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.logs import log
from dupwatch.worker.config.redaction import redact
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.engine.submit import record_refusal


@contextmanager
def refusal_recorded(
    store: Store, settings: Settings, collection: str, kind: str, by: str, slot: str, about: str = ""
) -> Iterator[None]:
    try:
        yield
    except sa.exc.OperationalError:
        raise  # not the request's fault, so it is tried again
    except Exception as error:
        refused = isinstance(error, Refused)
        reason = redact(about + (str(error) if refused else f"{type(error).__name__}: {error}"), settings)
        with store.write() as conn:
            job_id = record_refusal(conn, collection, kind, reason, by, slot)
        ids = {"collection": collection, "job_id": job_id, "error": reason}
        log.error(f"{kind} refused", extra=ids, exc_info=not refused)
