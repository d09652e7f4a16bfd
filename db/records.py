"""What queries give. A field means what its column in `schema/` does."""

from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from dupwatch.db.states import ActionKind, JobState, Origin, Standing, StepState

type Json = dict[str, Any]


def select(record: Any, table: sa.FromClause, **others: sa.ColumnElement[Any]) -> sa.Select:
    """The record's fields, from the table's columns of the same names unless they are among `others`."""
    return sa.select(*(others[name] if name in others else table.c[name] for name in record._fields))


def fetch[Record: tuple](conn: sa.Connection, record: type[Record], query: sa.Executable) -> list[Record]:
    return [tuple.__new__(record, row) for row in conn.execute(query).all()]


def fetch_one[Record: tuple](conn: sa.Connection, record: type[Record], query: sa.Executable) -> Record | None:
    return next(iter(fetch(conn, record, query)), None)


class CollectionRow(NamedTuple):
    id: int
    name: str
    cache_key: str
    revision: int
    published_revision: int
    published_version: int | None
    published_threshold: float | None
    model_held: bool


class Item(NamedTuple):
    id: int
    collection_id: int
    external_id: str
    scope: str
    source: str
    text_key: int
    created_at: datetime
    title: str
    body: str | None


class ItemKey(NamedTuple):
    id: int
    text_key: int


class ModelFlag(NamedTuple):
    item_id: int
    text_key: int
    canonical_id: int
    canonical_key: int
    probability: float
    reason: str
    run_id: int
    model_version: int


class Flag(NamedTuple):
    item_id: int
    canonical_id: int
    probability: float
    reason: str
    run_id: int
    model_version: int
    confirmed: bool = False
    basis: str | None = None


class PublishedPair(NamedTuple):
    item_id: int
    standing: Standing
    probability: float
    reason: str
    model_version: int
    confirmed: bool


class ClusterSummary(NamedTuple):
    id: int
    canonical_id: int
    flagged: int
    confirmed: int
    weakest: float
    id_sum: int


class Label(NamedTuple):
    id: int
    left_hash: int
    right_hash: int
    left_item: str | None
    right_item: str | None
    is_duplicate: bool
    complete: bool
    origin: Origin
    labelled_by: str
    action_id: int | None


class LabelledTexts(NamedTuple):
    id: int
    left_hash: int
    right_hash: int
    left_text: str
    right_text: str
    is_duplicate: bool
    complete: bool
    origin: Origin


class Verdict(NamedTuple):
    item_id: int
    other_id: int
    is_duplicate: bool
    removed: bool = False
    action_id: int | None = None


class Action(NamedTuple):
    id: int
    collection_id: int
    kind: ActionKind
    made_by: str
    made_at: datetime
    item_id: int | None
    other_id: int | None
    undone: bool
    effect: Json


class Review(NamedTuple):
    item_id: int
    other_id: int
    is_duplicate: bool
    origin: Origin
    model_version: int
    probability: float
    texts: int


class Segment(NamedTuple):
    id: int
    kind: str
    version: str
    job_id: int | None
    stamp: str
    size: int


class ModelVersion(NamedTuple):
    id: int
    collection_id: int
    version: int
    kind: str
    encoder: str
    threshold: float
    active: bool
    fitted_on: int
    artifact_hash: str
    gate_note: str
    created_at: datetime
    details: Json


class Activation(NamedTuple):
    version: int
    encoder: str
    activated_by: str
    activated_at: datetime
    rollback: bool


class Job(NamedTuple):
    id: int
    collection_id: int
    collection: str
    kind: str
    state: JobState
    params: Json
    result: Any
    error: str | None
    refused: bool
    requested_by: str
    queued_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


class StepRow(NamedTuple):
    id: int
    job_id: int
    phase: int
    kind: str
    params: Json
    state: StepState
    attempts: int
    token: int
    held_until: datetime | None
    worker: str
    progress: float
    error: str | None
    started_at: datetime | None
    finished_at: datetime | None


class RunReport(NamedTuple):
    job_id: int
    model_version: int
    items: int
    flagged: int
    newly_flagged: int
    texts_scored: int
    candidate_recall: float | None
    started_at: datetime
    finished_at: datetime


class Process(NamedTuple):
    name: str
    queues: list[str]
    reaches_broker: bool
