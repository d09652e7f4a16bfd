"""The overview: the last run, the audit, and the jobs."""

from typing import Literal

from fastapi import APIRouter
from fastapi.responses import Response

from dupwatch.db.ledger import jobs
from dupwatch.db.queries import reports
from dupwatch.review.audit import audits
from dupwatch.scheduler.health import problems
from dupwatch.web.dispatch import queue_dedup
from dupwatch.web.visits import WRITES, RowId, TheVisit
from dupwatch.worker.engine import submit
from dupwatch.worker.engine.interruptions import mark_interrupted
from dupwatch.worker.engine.reports import latest_jobs
from dupwatch.worker.engine.submit import SERVER

CHARTED_RUNS = 30
LISTED_JOBS = 10

router = APIRouter()


@router.get("/")
def show(visit: TheVisit) -> Response:
    collection = visit.collection
    mark_interrupted(visit.site.store, visit.site.settings)
    totals = visit.cache.totals.get()
    with visit.site.store.read() as conn:
        runs = reports.latest_runs(conn, collection.id, CHARTED_RUNS)
        return visit.page(
            "overview.html",
            totals=totals,
            runs=runs,
            candidate_recall=next((run.candidate_recall for run in runs if run.candidate_recall is not None), None),
            audit=audits(conn, collection.id).get(collection.published_version or 0),
            problems=problems(conn, visit.site.settings, collection.name),
            jobs=latest_jobs(conn, collection.id, None, LISTED_JOBS),
        )


@router.post("/runs", dependencies=WRITES)
def run_now(visit: TheVisit) -> Response:
    with visit.site.store.write() as conn:
        queue_dedup(conn, visit.collection.name)
    visit.site.dispatcher.notify()
    return visit.go_to("/")


@router.post("/jobs/{job_id}/{action}", dependencies=WRITES)
def change_job(visit: TheVisit, job_id: RowId, action: Literal["cancel", "retry"]) -> Response:
    with visit.site.store.write() as conn:
        if action == "cancel":
            submit.cancel(conn, job_id)
        else:
            submit.retry(conn, job_id)
            if visit.site.settings.broker_url is None:
                jobs.hand_over(conn, job_id, SERVER)
    visit.site.dispatcher.notify()
    return visit.go_to("/")
