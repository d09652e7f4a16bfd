"""Posts each job's end to the webhook, at least once. Any process may do it."""

from datetime import datetime, timedelta
from typing import Any

from dupwatch.db.ledger import jobs
from dupwatch.db.records import Job
from dupwatch.db.store import Store
from dupwatch.worker.config.logs import log
from dupwatch.worker.config.settings import Settings

SECONDS_TO_ANSWER = 10
GIVE_UP_AFTER = timedelta(days=1)


def announce(settings: Settings, store: Store) -> str | None:
    """Send what is due. Stops at the first failure, and gives its cause."""
    if settings.webhook_url is None:
        return None
    while True:
        with store.read() as conn:  # On SQLite, a write would wait for any long one.
            if not jobs.is_announcement_due(conn, GIVE_UP_AFTER):
                return None
        with store.write() as conn:
            job = jobs.claim_announcement(conn, timedelta(seconds=settings.lease_seconds), GIVE_UP_AFTER)
        if job is None:
            return None
        if fault := _post(settings, _event(job)):
            return fault
        with store.write() as conn:
            jobs.mark_announced(conn, job)


def post_problem(
    settings: Settings, code: str, message: str, collection: str | None, noticed_at: datetime
) -> str | None:
    """For what has no job. It has the keys of a job's event, so that one receiver serves for both."""
    event = dict.fromkeys(("job_id", "requested_by", "result")) | {
        "text": f"dupwatch: {message}",
        "collection": collection,
        "kind": code,
        "state": "failed",
        "finished_at": noticed_at.isoformat(),
        "error": message,
    }
    return _post(settings, event)


def _post(settings: Settings, event: dict[str, Any]) -> str | None:
    """Gives the cause if it fails."""
    import httpx

    assert settings.webhook_url is not None
    try:
        answer = httpx.post(settings.webhook_url.get_secret_value(), json=event, timeout=SECONDS_TO_ANSWER)
        fault = None if answer.is_success else f"HTTP {answer.status_code}"
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        fault = type(error).__name__  # the message may repeat the URL
    if fault is not None:
        log.warning("the webhook failed", extra={"job_id": event["job_id"], "error": fault})
    return fault


def _event(job: Job) -> dict[str, Any]:
    state = jobs.shown_state(job)
    return {
        "text": f"dupwatch: {job.kind} job {job.id} of {job.collection}: {state}",
        "job_id": job.id,
        "collection": job.collection,
        "kind": job.kind,
        "state": state,
        "requested_by": job.requested_by,
        "finished_at": job.finished_at and job.finished_at.isoformat(),
        "result": job.result,
        "error": job.error,
    }
