"""Queues the jobs whose time has come. Any number of schedulers may do so at once."""

from datetime import datetime

from dupwatch.db.ledger import jobs, schedule_marks
from dupwatch.db.queries import collections
from dupwatch.db.states import JobKind, JobState
from dupwatch.db.store import Store
from dupwatch.scheduler.files import beside_config, submit_file
from dupwatch.scheduler.timetable import Schedule, schedules_of
from dupwatch.worker.config.logs import log
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.engine.messages import DedupParams, RetrainParams
from dupwatch.worker.engine.submit import Params, submit_in_slot
from dupwatch.worker.service.periodic import surviving

PARAMS: dict[str, Params] = {JobKind.DEDUP: DedupParams(), JobKind.RETRAIN: RetrainParams(automatic=True)}


def submit_due(store: Store, settings: Settings, moment: datetime) -> None:
    with store.read() as conn:
        names = {row.name for row in collections.every(conn)} | set(settings.collections)
        marks = schedule_marks.every(conn)
    for collection in sorted(names):
        with surviving(f"scheduling {collection}"):
            _serve(store, settings, schedules_of(settings, collection), marks, moment)


def _serve(
    store: Store, settings: Settings, schedules: list[Schedule], marks: dict[str, datetime], moment: datetime
) -> None:
    after_ingest = False
    for schedule in schedules:
        # A schedule seen for the first time has missed nothing.
        if schedule.name in marks:
            due = schedule.due_after(marks[schedule.name])
            if due > moment:
                continue
            # All schedulers derive the same slot. It stands for every later one that was missed, too.
            job_id = _submit(store, settings, schedule, f"{schedule.name}/{due.isoformat()}", after_ingest)
            if job_id is not None:
                after_ingest |= schedule.kind == JobKind.INGEST
                ids = {"collection": schedule.collection, "job_id": job_id}
                log.info(f"scheduled {schedule.kind} queued", extra=ids)
        with store.write() as conn:
            schedule_marks.advance(conn, schedule.name, moment)


def _submit(store: Store, settings: Settings, schedule: Schedule, slot: str, after_ingest: bool) -> int | None:
    source, by = schedule.source, schedule.requester
    if source is not None and source.path is not None:
        return submit_file(store, settings, schedule.collection, beside_config(source.path), source, by, slot)
    with store.write() as conn:
        collection = collections.find(conn, schedule.collection)
        if collection is None and source is None:
            return None
        # While workers are away, one waiting job does for all, unless it would run before tonight's ingest.
        if collection and not after_ingest and jobs.latest(conn, collection.id, schedule.kind, [JobState.QUEUED], by):
            return None
        params = source.job_params() if source else PARAMS[schedule.kind]
        return submit_in_slot(conn, schedule.collection, schedule.kind, params, by, slot)
