"""Where a refusal goes when nobody is there to read it: into a failed job, and so to the webhook."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from dupwatch.db.store import Store, StoreError
from dupwatch.models.base.runtime import EncoderUnavailable
from dupwatch.worker.config.errors import Failed, Refused
from dupwatch.worker.config.logs import log
from dupwatch.worker.config.redaction import redact
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.engine.submit import record_refusal

EXPLAINED = (Refused, Failed, EncoderUnavailable, StoreError)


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
            log.error(f"{kind} refused", extra=ids, exc_info=is_bug(error))


def reason_of(error: Exception, settings: Settings) -> str:
    if isinstance(error, sa.exc.DBAPIError):  # The later lines of its message may quote a user's text.
        return redact(f"the database says: {str(error.orig).partition('\n')[0]}", settings)
    return redact(str(error) if isinstance(error, EXPLAINED) else f"{type(error).__name__}: {error}", settings)


def is_bug(error: Exception) -> bool:
    """Whether a traceback would tell more than the reason does."""
    return not isinstance(error, (*EXPLAINED, sa.exc.OperationalError))
