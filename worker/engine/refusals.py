"""Where a refusal goes when nobody is there to read it: into a failed job, and so to the webhook."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from dupwatch.db.store import Store
from dupwatch.worker.config.errors import Failed, Refused
from dupwatch.worker.config.logs import log
from dupwatch.worker.config.redaction import redact
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.engine.submit import record_refusal


@contextmanager
def refusal_recorded(
    store: Store, settings: Settings, collection: str, kind: str, by: str, slot: str, about: str = "", **described: Any
) -> Iterator[None]:
    try:
        yield
    except sa.exc.OperationalError:
        raise  # not the request's fault, so it is tried again
    except Exception as error:
        reason = about + reason_of(error, settings)
        with store.write() as conn:
            job_id = record_refusal(conn, collection, kind, reason, by, slot, **described)
        if job_id is not None:
            ids = {"collection": collection, "job_id": job_id, "error": reason}
            log.error(f"{kind} refused", extra=ids, exc_info=not isinstance(error, Refused))


def reason_of(error: Exception, settings: Settings) -> str:
    return redact(str(error) if isinstance(error, Refused | Failed) else f"{type(error).__name__}: {error}", settings)
