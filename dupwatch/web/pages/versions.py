"""The models page."""

from typing import Annotated

from fastapi import APIRouter, Form
from fastapi.responses import HTMLResponse, Response

from dupwatch.db.queries import collections, labels, registry
from dupwatch.db.states import JobKind
from dupwatch.models.scorers.registry import TRAINED
from dupwatch.review.answers import Outdated
from dupwatch.review.audit import audits
from dupwatch.web.dispatch import queue_dedup, queue_retrain
from dupwatch.web.visits import WRITES, NotFound, TheVisit, Version
from dupwatch.worker.engine.messages import RetrainParams
from dupwatch.worker.engine.reports import latest_jobs
from dupwatch.worker.versions import activation

LISTED_JOBS = 3
LABELS_SCORED = 1_000
# A report is one file with its styles and pictures inside. It may run nothing and fetch nothing.
REPORT_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'; sandbox"

router = APIRouter()


@router.get("/models")
def show(visit: TheVisit) -> Response:
    collection_id = visit.collection.id
    with visit.site.store.read() as conn:
        return visit.page(
            "models.html",
            versions=registry.every(conn, collection_id)[::-1],
            audits=audits(conn, collection_id),
            threshold=visit.site.settings.threshold_of(visit.collection.name),
            labels=labels.count(conn, collection_id),
            kinds=list(TRAINED),
            jobs=latest_jobs(conn, collection_id, JobKind.RETRAIN, LISTED_JOBS),
            busy=any(job["progress"] for job in latest_jobs(conn, collection_id, JobKind.DEDUP, 1)),
        )


@router.get("/models/tradeoff.svg")
def tradeoff(visit: TheVisit) -> Response:
    """A picture of its own, since scoring the labels may take seconds."""
    from dupwatch.lookup.evaluating import on_stored_labels
    from dupwatch.reporting.charts import by_threshold

    settings, collection_id = visit.site.settings, visit.collection.id
    with visit.site.store.read() as conn:
        active = activation.existing_version(conn, collection_id, None)
        state = active.id, labels.newest(conn, collection_id), labels.count(conn, collection_id)
        if (picture := visit.cache.tradeoff.get(state)) is None:
            scored = on_stored_labels(conn, settings, active, LABELS_SCORED)
            picture = by_threshold(scored, settings.threshold_of(visit.collection.name) or active.threshold)
            visit.cache.tradeoff = {state: picture}
    return Response(picture, media_type="image/svg+xml", headers={"content-security-policy": REPORT_POLICY})


@router.get("/models/{version}/report")
def report(visit: TheVisit, version: Version) -> Response:
    from dupwatch.reporting.page import render_report

    with visit.site.store.read() as conn:
        row = registry.find(conn, visit.collection.id, version)
    if row is None:
        raise NotFound(f"there is no version {version}.")
    return HTMLResponse(render_report(visit.site.store, row), headers={"content-security-policy": REPORT_POLICY})


@router.post("/models/retrain", dependencies=WRITES)
def retrain(visit: TheVisit, model: Annotated[str, Form()] = "") -> Response:
    with visit.site.store.write() as conn:
        collections.lock(conn, visit.collection.id)
        if activation.under_way(conn, visit.collection.id, RetrainParams(model or None, then_dedup=True)) is None:
            queue_retrain(conn, visit.collection.name, model or None)
    visit.site.dispatcher.notify()
    return visit.go_to("/models")


@router.post("/models/activate", dependencies=WRITES)
def activate(
    visit: TheVisit, shown: Annotated[Version, Form()], version: Annotated[Version | None, Form()] = None
) -> Response:
    """With no version, it rolls back the one that the page showed as active."""
    with visit.site.store.write() as conn:
        collections.lock(conn, visit.collection.id)
        if version is None:
            if (active := activation.existing_version(conn, visit.collection.id, None).version) != shown:
                raise Outdated(f"version {active} was activated meanwhile, so nothing was rolled back.")
            activation.rollback(conn, visit.collection.id, visit.reviewer)
        else:
            activation.activate(conn, visit.collection.id, version, visit.reviewer)
        queue_dedup(conn, visit.collection.name)
    visit.site.dispatcher.notify()
    return visit.go_to("/models")
