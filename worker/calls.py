"""Turns another program's Celery message into a job."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from db.store import Store
from worker.errors import Refused
from worker.logs import log
from worker.redaction import redact
from worker.schedule_settings import Input
from worker.settings import Settings, faults_of
from worker.submit import record_refusal, submit_in_slot

BY = "celery"


class Call(BaseModel):
    model_config = ConfigDict(extra="forbid")

    def job_params(self) -> dict[str, Any]:
        return self.model_dump()


class DedupCall(Call):
    full: bool = False


class RetrainCall(Call):
    model: str | None = None
    encoder: str | None = None

    def job_params(self) -> dict[str, Any]:
        return self.model_dump() | {"automatic": False}


class IngestCall(Input):
    records: list[dict[str, Any]] | None = None

    def _choices(self) -> dict[str, Any]:
        return super()._choices() | {"records": self.records}


CALLS: dict[str, type[Call | IngestCall]] = {"ingest": IngestCall, "dedup": DedupCall, "retrain": RetrainCall}


def submit_call(
    store: Store, settings: Settings, kind: str, task_id: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> None:
    """The task's id is the job's slot, so a message delivered twice makes one job."""
    arguments = dict(kwargs)
    collection = str(arguments.pop("collection", "default"))
    slot = f"task/{task_id}"
    try:
        with store.write() as conn:
            try:
                job_id = submit_in_slot(conn, collection, kind, _params(kind, args, arguments), BY, slot)
            except Refused as error:
                # The sender waits for no answer, so the refusal goes where failures are looked for.
                job_id = record_refusal(conn, collection, kind, redact(str(error), settings), BY, slot)
    except Refused as error:
        log.error(f"dupwatch.{kind} refused", extra={"error": error})
        return
    if job_id is not None:
        log.info(f"dupwatch.{kind} received", extra={"collection": collection, "job_id": job_id})


def _params(kind: str, args: tuple[Any, ...], arguments: dict[str, Any]) -> dict[str, Any]:
    if args:
        raise Refused(f"dupwatch.{kind} takes keyword arguments only")
    try:
        return CALLS[kind].model_validate(arguments).job_params()
    except ValidationError as error:
        raise Refused(f"bad call of dupwatch.{kind}: {faults_of(error)}") from None
