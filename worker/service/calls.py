"""Turns another program's Celery message into a job."""

import uuid
from typing import Any

from pydantic import BaseModel, ValidationError

from dupwatch.db.states import JobKind
from dupwatch.db.store import Store
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.logs import log
from dupwatch.worker.config.schedules import Input
from dupwatch.worker.config.settings import Settings, faults_of
from dupwatch.worker.engine.messages import DedupParams, RetrainParams
from dupwatch.worker.engine.refusals import refusal_recorded
from dupwatch.worker.engine.submit import submit_in_slot

BY = "celery"


class DedupCall(BaseModel, extra="forbid"):
    full: bool = False

    def job_params(self) -> DedupParams:
        return DedupParams(**self.model_dump())


class RetrainCall(BaseModel, extra="forbid"):
    model: str | None = None
    encoder: str | None = None
    budget: float | None = None
    then_dedup: bool = False

    def job_params(self) -> RetrainParams:
        return RetrainParams(**self.model_dump())


class IngestCall(Input):
    records: list[dict[str, Any]] | None = None

    def _choices(self) -> dict[str, Any]:
        return super()._choices() | {"records": self.records}


CALLS: dict[str, type[IngestCall | DedupCall | RetrainCall]] = {
    JobKind.INGEST: IngestCall,
    JobKind.DEDUP: DedupCall,
    JobKind.RETRAIN: RetrainCall,
}


def submit_call(
    store: Store, settings: Settings, kind: str, task_id: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> None:
    """The task's id is the job's slot, so a message delivered twice makes one job."""
    arguments = dict(kwargs)
    named = arguments.pop("collection", None)
    collection = "default" if named is None else str(named)
    slot = f"task/{uuid.uuid5(uuid.NAMESPACE_OID, str(task_id))}"  # an id may be too long for an index
    with refusal_recorded(store, settings, collection, kind, BY, slot):
        if job_id := _submit(store, collection, kind, args, arguments, slot):
            log.info(f"dupwatch.{kind} received", extra={"collection": collection, "job_id": job_id})


def _submit(
    store: Store, collection: str, kind: str, args: tuple[Any, ...], arguments: dict[str, Any], slot: str
) -> int | None:
    if args:
        raise Refused(f"dupwatch.{kind} takes keyword arguments only")
    try:
        call = CALLS[kind].model_validate(arguments)
    except ValidationError as error:
        raise Refused(f"bad call of dupwatch.{kind}: {faults_of(error)}") from None
    if isinstance(call, IngestCall) and call.records is not None:
        from dupwatch.worker.items.staging import submit_ingest
        from dupwatch.worker.readers.items import items_from_records

        stream = items_from_records(call.records, call.options())
        return submit_ingest(store, collection, stream, BY, call.loading(), not call.snapshot, slot)
    with store.write() as conn:
        return submit_in_slot(conn, collection, kind, call.job_params(), BY, slot)
