"""The JSON API."""

from dataclasses import asdict
from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import APIRouter, Query

from dupwatch.db.ledger import jobs
from dupwatch.db.records import CollectionRow
from dupwatch.db.states import JobKind
from dupwatch.install import existing_collection
from dupwatch.web import messages
from dupwatch.web.dispatch import queue_dedup, queue_retrain
from dupwatch.web.site import Site
from dupwatch.web.visits import WRITES, NotFound, RowId, TheSite
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.options import LoadOptions, ReadOptions
from dupwatch.worker.engine.reports import job_report
from dupwatch.worker.engine.submit import SERVER
from dupwatch.worker.items.staging import submit_ingest
from dupwatch.worker.labels import labelling
from dupwatch.worker.readers.items import items_from_records
from dupwatch.worker.vectors.keys import join_text

SOURCE = "api"
ITEM_COLUMNS = ReadOptions(
    id_column="id", text_columns=("text", "body"), scope_column="scope", created_column="created_at", source=SOURCE
)

ERRORS: dict[int | str, dict[str, Any]] = {
    400: {"description": "The request is well formed, but cannot be done."},
    401: {"description": "The server has a token, and the request has none or another."},
    403: {"description": "The request comes from another site's page."},
    404: {"description": "There is no such collection or job."},
    413: {"description": "The body is larger than `max_request_bytes`."},
    422: {"description": "The body is not JSON, or a field is missing or wrong."},
    503: {"description": "The database or a model is not available. Try again later."},
}

router = APIRouter(
    prefix="/api", responses={status: said | {"model": messages.Error} for status, said in ERRORS.items()}
)


@router.post("/check", summary="Check a text")
def check(site: TheSite, sent: messages.Check) -> messages.Matches:
    """The stored items that a new text would duplicate. The text is not stored."""
    with site.store.read() as conn:
        collection = _collection(conn, site, sent.collection)
    checker = site.cache(collection).checker()
    complete = checker.catch_up()
    found = checker.check(join_text(sent.text, sent.body or None), sent.scope, sent.limit)
    matches = [messages.Match(**match._asdict()) for match in found]
    duplicate = any(match.flagged for match in matches)
    return messages.Matches(duplicate=duplicate, complete=complete, matches=matches)


@router.post("/items", summary="Add or update items", status_code=202, dependencies=WRITES)
def add_items(site: TheSite, sent: messages.Items) -> messages.Job:
    """Queues the job that loads them. A collection is created if it is new.

    An item with a stored id replaces that item whole, so a body or scope that is left out is removed.
    """
    stream = items_from_records([item.model_dump(mode="json") for item in sent.items], ITEM_COLUMNS)
    name = sent.collection or site.default_collection
    job_id = submit_ingest(site.store, name, stream, SERVER, LoadOptions(then_dedup=sent.dedup), partial=True)
    assert job_id is not None
    site.dispatcher.notify()
    return read_job(site, job_id)


@router.post("/labels", summary="Add labels", dependencies=WRITES)
def add_labels(site: TheSite, sent: messages.Labels) -> messages.Labelled:
    """A label on stored items shows in the views at once, and later runs obey it."""
    of_ids: list[Any] = [(x.item_id, x.duplicate_of, x.is_duplicate) for x in sent.labels if not x.question1]
    of_texts: list[Any] = [(x.question1, x.question2, x.is_duplicate) for x in sent.labels if x.question1]
    with site.store.write() as conn:
        collection = _collection(conn, site, sent.collection)
        by_id, by_text = (
            asdict(labelling.import_labels(conn, site.settings, collection.id, given, SOURCE))
            for given in (labelling.GivenLabels(of_ids, True), labelling.GivenLabels(of_texts, False))
        )
    return messages.Labelled(**{name: by_id[name] + by_text[name] for name in messages.Labelled.model_fields})


@router.post("/jobs", summary="Queue a job", status_code=202, dependencies=WRITES)
def queue_job(site: TheSite, sent: messages.NewJob) -> messages.Job:
    """The same job, if it is still waiting, serves instead. A retrain is followed by a dedup."""
    with site.store.write() as conn:
        name = _collection(conn, site, sent.collection).name
        if sent.kind == JobKind.DEDUP:
            job_id = queue_dedup(conn, name, sent.full)
        else:
            job_id = queue_retrain(conn, name, sent.model, sent.encoder)
    site.dispatcher.notify()
    return read_job(site, job_id)


@router.get("/jobs", summary="List jobs")
def list_jobs(
    site: TheSite, collection: messages.Name | None = None, limit: Annotated[int, Query(ge=1, le=200)] = 20
) -> list[messages.Job]:
    """A collection's jobs, the last queued first."""
    with site.store.read() as conn:
        rows = jobs.recent(conn, _collection(conn, site, collection).id, limit=limit)
        return [messages.Job.model_validate(job_report(conn, row)) for row in rows]


@router.get("/jobs/{job_id}", summary="Read a job")
def read_job(site: TheSite, job_id: RowId) -> messages.Job:
    with site.store.read() as conn:
        job = jobs.get(conn, job_id)
        if job is None:
            raise NotFound(f"there is no job {job_id}")
        return messages.Job.model_validate(job_report(conn, job))


def _collection(conn: sa.Connection, site: Site, name: str | None) -> CollectionRow:
    try:
        return existing_collection(conn, name or site.default_collection)
    except Refused as error:
        raise NotFound(str(error)) from None
