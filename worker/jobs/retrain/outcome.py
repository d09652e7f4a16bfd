"""How a retrain ends."""

import sqlalchemy as sa

from dupwatch.db.queries import collections
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.engine.step import Step
from dupwatch.worker.engine.submit import trigger


def is_automatic(step: Step) -> bool:
    return bool(step.job.params.get("automatic"))


def conclude(
    step: Step,
    conn: sa.Connection,
    outcome: str,
    gate_note: str,
    newest_label: int,
    version: sa.Row | None = None,
) -> None:
    """The outcome is activated, registered or skipped."""
    if outcome != "skipped" and not is_automatic(step):
        collections.update(conn, step.collection_id, model_held=False)
    if step.job.params.get("then_dedup") and (outcome == "activated" or not is_automatic(step)):
        trigger(conn, step.job.collection, "dedup", {}, step.job.requested_by)
    made = {name: version and getattr(version, name) for name in ("version", "kind", "encoder", "threshold")}
    step.conclude(conn, {"outcome": outcome, "verdict": gate_note, "newest_label": newest_label, **made})


def give_up(step: Step, reason: str, newest_label: int) -> None:
    """A person is refused. For a schedule it is no failure that there is nothing to learn from yet."""
    if not is_automatic(step):
        raise Refused(reason)
    with step.finish() as conn:
        conclude(step, conn, "skipped", reason, newest_label)


def activated_by(step: Step) -> str:
    return f"job {step.job.id} ({step.job.requested_by})"
