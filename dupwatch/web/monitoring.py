"""`/healthz` for a probe, and `/metrics` for Prometheus."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse

from dupwatch.db.ledger import jobs
from dupwatch.db.queries import collections, reports
from dupwatch.db.records import CollectionRow
from dupwatch.db.states import UNFINISHED
from dupwatch.db.store import now
from dupwatch.review.audit import audits
from dupwatch.scheduler.health import problems
from dupwatch.web.site import Site
from dupwatch.web.visits import TheSite
from dupwatch.worker.engine.interruptions import mark_interrupted

GAUGES = {
    "items": "Stored items.",
    "flagged": "Rows in flagged_duplicates.",
    "possible": "Rows in possible_duplicates.",
    "rejected": "Rows in rejected_rows.",
    "jobs": "Unfinished jobs.",
    "problems": "Things that are wrong; `dupwatch status` names them.",
    "model_version": "The version whose flags are published.",
    "last_run_timestamp_seconds": "When the last run was published.",
    "last_run_duration_seconds": "How long it took.",
    "last_run_newly_flagged": "How many items it flagged for the first time.",
    "candidate_recall": "The share of exact neighbours that its search found.",
    "audit_precision": "The share of audited flags that reviewers confirmed.",
    "audit_verdicts": "Audited flags of the published version.",
}

type Sample = tuple[str, dict[str, str], float | None]

router = APIRouter()


@router.get("/healthz", summary="Probe the server")
def healthz(site: TheSite) -> dict[str, str]:
    """200 while the database answers, else 503. It needs no token."""
    with site.store.read() as conn:
        now(conn)
    return {"status": "ok"}


@router.get("/metrics", summary="Read metrics", response_class=PlainTextResponse)
def metrics(site: TheSite) -> PlainTextResponse:
    """Gauges for each collection, in Prometheus's text format."""
    mark_interrupted(site.store, site.settings)
    with site.store.read() as conn:
        every = collections.every(conn)
    samples = [
        (name, {"collection": collection.name, **labels}, value)
        for collection in every
        for name, labels, value in _samples(site, collection)
        if value is not None
    ]
    lines = []
    for name, family in groupby(sorted(samples, key=lambda sample: sample[0]), lambda sample: sample[0]):
        lines += [f"# HELP dupwatch_{name} {GAUGES[name]}", f"# TYPE dupwatch_{name} gauge"]
        lines += [f"dupwatch_{name}{{{_labels(labels)}}} {value}" for _, labels, value in family]
    return PlainTextResponse("".join(f"{line}\n" for line in lines), media_type="text/plain; version=0.0.4")


def _samples(site: Site, collection: CollectionRow) -> Iterator[Sample]:
    yield from ((name, {}, total) for name, total in site.cache(collection).totals.get().items() if name in GAUGES)
    yield "model_version", {}, collection.published_version
    with site.store.read() as conn:
        states = Counter(job.state for job in jobs.recent(conn, collection.id, states=UNFINISHED))
        yield from (("jobs", {"state": state.value}, states[state]) for state in UNFINISHED)
        yield "problems", {}, len(problems(conn, site.settings, collection.name))
        for run in reports.latest_runs(conn, collection.id, 1):
            yield "last_run_timestamp_seconds", {}, run.finished_at.timestamp()
            yield "last_run_duration_seconds", {}, (run.finished_at - run.started_at).total_seconds()
            yield "last_run_newly_flagged", {}, run.newly_flagged
            yield "candidate_recall", {}, run.candidate_recall
        if audit := audits(conn, collection.id).get(collection.published_version or 0):
            yield "audit_precision", {}, audit.precision
            yield "audit_verdicts", {}, audit.judged


def _labels(labels: dict[str, str]) -> str:
    escapes = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
    return ",".join(f'{name}="{value.translate(escapes)}"' for name, value in labels.items())
