"""How a retrain ends."""

import sqlalchemy as sa

from dupwatch.db.queries import collections
from dupwatch.db.records import ModelVersion
from dupwatch.db.states import JobKind
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.engine.messages import DedupParams, Outcome, RetrainParams, RetrainResult
from dupwatch.worker.engine.step import Step
from dupwatch.worker.engine.submit import trigger


def params_of(step: Step) -> RetrainParams:
    return RetrainParams(**step.job.params)


def conclude(
    step: Step,
    conn: sa.Connection,
    outcome: Outcome,
    gate_note: str,
    newest_label: int,
    made: ModelVersion | None = None,
) -> None:
    params = params_of(step)
    if outcome != Outcome.SKIPPED and not params.automatic:
        collections.update(conn, step.collection_id, model_held=False)
    if params.then_dedup and (outcome == Outcome.ACTIVATED or not params.automatic):
        trigger(conn, step.job.collection, JobKind.DEDUP, DedupParams(), step.job.requested_by)
    result = RetrainResult(
        outcome=outcome,
        verdict=gate_note,
        newest_label=newest_label,
        version=made.version if made else None,
        kind=made.kind if made else None,
        encoder=made.encoder if made else None,
        threshold=made.threshold if made else None,
    )
    step.conclude(conn, result)


def give_up(step: Step, reason: str, newest_label: int) -> None:
    """A person is refused. For a schedule it is no failure that there is nothing to learn from yet."""
    if not params_of(step).automatic:
        raise Refused(reason)
    with step.finish() as conn:
        conclude(step, conn, Outcome.SKIPPED, reason, newest_label)


def activated_by(step: Step) -> str:
    return f"job {step.job.id} ({step.job.requested_by})"
