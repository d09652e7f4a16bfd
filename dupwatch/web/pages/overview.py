"""The overview: the last run, the audit, and the jobs."""

from typing import Any, Literal, NamedTuple

import numpy as np
import sqlalchemy as sa
from fastapi import APIRouter
from fastapi.responses import Response

from db import jobs, reports, reviews
from dupwatch.web.dispatch import REQUESTED_BY, queue_dedup
from dupwatch.web.visits import WRITES, RowId, TheVisit
from models.training.calibration import lowest_share
from scheduler.health import problems
from worker import submit
from worker.origins import AUDIT
from worker.reports import job_report

CHARTED_RUNS = 30
LISTED_JOBS = 10

router = APIRouter()


class Audit(NamedTuple):
    judged: int
    precision: float
    low: float
    high: float


def audits(conn: sa.Connection, collection_id: int) -> dict[int, Audit]:
    """By model version. Only flags that were drawn at random count."""
    return {
        version: Audit(judged, right / judged, *_interval(right, judged))
        for version, (right, judged) in reviews.tally(conn, collection_id, AUDIT).items()
    }


def _interval(right: int, judged: int) -> tuple[float, float]:
    least_right, least_wrong = lowest_share(np.array([right, judged - right]), np.array(judged)).clip(0, 1)
    return least_right, 1 - least_wrong


def latest_jobs(
    conn: sa.Connection, collection_id: int, kind: str | None, limit: int
) -> list[dict[str, Any]]:
    """Running jobs come first, however many were queued after them."""
    running = jobs.recent(conn, collection_id, kind, ["running"])
    latest = {job.id: job for job in (*running, *jobs.recent(conn, collection_id, kind, limit=limit))}
    return [job_report(conn, job) for job in latest.values()]


@router.get("/")
def show(visit: TheVisit) -> Response:
    collection = visit.collection
    totals = visit.watched.totals.get()
    with visit.site.store.read() as conn:
        runs = reports.latest_runs(conn, collection.id, CHARTED_RUNS)
        return visit.page(
            "overview.html",
            totals=totals,
            runs=runs,
            candidate_recall=next(
                (run.candidate_recall for run in runs if run.candidate_recall is not None), None
            ),
            audit=audits(conn, collection.id).get(collection.published_version),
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
            if visit.site.settings.broker_url is None:  # then the server runs only its own jobs
                jobs.hand_over(conn, job_id, REQUESTED_BY)
    visit.site.dispatcher.notify()
    return visit.go_to("/")
