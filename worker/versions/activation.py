"""What people do with versions: activate one, roll back, and see whether a retrain is due or under way."""

import sqlalchemy as sa

from dupwatch.db.ledger import jobs
from dupwatch.db.queries import collections, labels, registry
from dupwatch.db.records import ModelVersion
from dupwatch.db.states import UNFINISHED, JobKind, JobState, Origin
from dupwatch.models.base.recipe import RECIPE
from dupwatch.models.scorers.registry import KINDS
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.engine.messages import RetrainParams

FIRST_MODEL = "the first model: it needs no labels"
_LARGEST_VERSION = 2**31 - 1


def existing_version(conn: sa.Connection, collection_id: int, number: int | None) -> ModelVersion:
    """That version, or else the active one."""
    found = registry.find(conn, collection_id, number) if abs(number or 0) <= _LARGEST_VERSION else None
    if found is None:
        which = "no model yet" if number is None else f"no model version {number}"
        raise Refused(f"there is {which}: see `dupwatch models list`")
    return found


def activate(conn: sa.Connection, collection_id: int, number: int, by: str, rollback: bool = False) -> ModelVersion:
    """A person's choice stands: automatic retrains only register challengers until a person retrains."""
    collections.lock(conn, collection_id)
    version = existing_version(conn, collection_id, number)
    registry.artifact(conn, version)  # It raises if the version is damaged.
    if not version.active:
        registry.activate(conn, version, by, rollback)
    collections.update(conn, collection_id, model_held=True)
    return version


def rollback(conn: sa.Connection, collection_id: int, by: str) -> ModelVersion:
    """Undo the last activation. Doing so again goes further back."""
    collections.lock(conn, collection_id)
    trail: list[int] = []
    for activation in registry.history(conn, collection_id):
        trail = trail[:-1] if activation.rollback else [*trail, activation.version]
    if len(trail) < 2:
        raise Refused("no version was active before this one, so there is nothing to roll back to")
    return activate(conn, collection_id, trail[-2], by, rollback=True)


def is_renewable(conn: sa.Connection, version: ModelVersion) -> bool:
    """A run may replace a version that has not learnt from labels, and that no person picked."""
    return not (KINDS[version.kind].learns or collections.get(conn, version.collection_id).model_held)


def outdated_by(version: ModelVersion, settings: Settings, collection: str) -> str:
    """Why a label-free version would not be made like this today, or nothing."""
    if version.details.get("recipe") != RECIPE:
        return "refitted because dupwatch was upgraded"
    if settings.tickets_of(collection) not in (None, version.details["tickets"]):
        return "refitted because the setting `tickets` has changed"
    return "refitted because the judge was switched off" if version.details["judge"] and not settings.judge else ""


def under_way(conn: sa.Connection, collection_id: int, params: RetrainParams) -> int | None:
    """An unfinished retrain that makes the same model from the same labels."""
    for job in jobs.recent(conn, collection_id, JobKind.RETRAIN, UNFINISHED):
        if RetrainParams(**job.params) == params and not labels.count_since(
            conn, collection_id, list(Origin), job.queued_at
        ):
            return job.id
    return None


def newest_label_seen(conn: sa.Connection, collection_id: int) -> int:
    last = jobs.recent(conn, collection_id, JobKind.RETRAIN, [JobState.DONE], limit=1)
    return last[0].result.get("newest_label", 0) if last else 0


def new_labels(conn: sa.Connection, collection_id: int) -> int:
    """The labels that were added or changed since the last retrain began."""
    return labels.count(conn, collection_id, after=newest_label_seen(conn, collection_id))
