"""Posts each job's end to the webhook, at least once. Any process may do it."""

from datetime import timedelta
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
    import httpx

    shortest_pause = timedelta(seconds=settings.lease_seconds)
    while True:
        with store.write() as conn:
            job = jobs.claim_announcement(conn, shortest_pause, GIVE_UP_AFTER)
        if job is None:
            return None
        try:
            url = settings.webhook_url.get_secret_value()
            answer = httpx.post(url, json=_event(job), timeout=SECONDS_TO_ANSWER)
            fault = None if answer.is_success else f"HTTP {answer.status_code}"
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            fault = type(error).__name__  # the message may repeat the URL
        if fault is not None:
            log.warning("the webhook failed", extra={"job_id": job.id, "error": fault})
            return fault
        with store.write() as conn:
            jobs.mark_announced(conn, job)


def _event(job: Job) -> dict[str, Any]:
    return {
        "text": f"dupwatch: {job.kind} job {job.id} of {job.collection}: {job.state}",
        "job_id": job.id,
        "collection": job.collection,
        "kind": job.kind,
        "state": job.state,
        "requested_by": job.requested_by,
        "finished_at": job.finished_at and job.finished_at.isoformat(),
        "result": job.result,
        "error": job.error,
    }
