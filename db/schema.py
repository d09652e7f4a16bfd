"""The tables. They are private: users read the views that the migrations create."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

import sqlalchemy as sa

from dupwatch.db.states import JobState, Origin, StepState

# The newest migration. A store that has it opens without loading Alembic.
REVISION = "0002"

metadata = sa.MetaData()


class UtcTime(sa.TypeDecorator[datetime]):
    """Times that come back in UTC from both databases: SQLite drops the zone."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))

    process_result_value = process_bind_param
    python_type = datetime


class Word(sa.TypeDecorator[StrEnum]):
    impl = sa.Text
    cache_ok = True

    def __init__(self, words: type[StrEnum]) -> None:
        super().__init__()
        self.words = words

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> StrEnum | None:
        return None if value is None else self.words(value)


# Only a column typed INTEGER counts up by itself in SQLite.
Id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def required(name: str, kind: Any, default: str | None = None) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, server_default=sa.text(default) if default else None)


def owner(name: str, table: str, **options: Any) -> sa.Column[Any]:
    """A reference to the row that this one is deleted with."""
    options.setdefault("nullable", False)
    return sa.Column(name, Id, sa.ForeignKey(f"{table}.id", ondelete="CASCADE"), **options)


def numbered(name: str, *parts: Any) -> sa.Table:
    """A table whose ids are never used twice."""
    return sa.Table(name, metadata, sa.Column("id", Id, primary_key=True), *parts, sqlite_autoincrement=True)


def only_one(name: str, *columns: str, where: str) -> sa.Index:
    return sa.Index(name, *columns, unique=True, sqlite_where=sa.text(where), postgresql_where=sa.text(where))


collections = numbered(
    "collections",
    required("name", sa.Text),
    required("cache_key", sa.Text),
    # Counts changes to items and verdicts. A run pins it, and so knows what came later.
    required("revision", sa.BigInteger, "0"),
    required("published_revision", sa.BigInteger, "0"),
    sa.Column("published_version", sa.Integer),
    sa.Column("published_threshold", sa.Double),
    # Set by a manual activate or rollback: automatic retrains then leave the active model alone.
    required("model_held", sa.Boolean, "false"),
    sa.UniqueConstraint("name"),
)

items = numbered(
    "items",
    owner("collection_id", "collections"),
    required("external_id", sa.Text),
    required("scope", sa.Text),
    required("source", sa.Text),
    required("text_key", sa.BigInteger),
    required("revision", sa.BigInteger),
    required("created_at", UtcTime),
    required("chosen", sa.Boolean, "false"),  # by a reviewer, as its cluster's canonical item
    required("title", sa.Text),
    sa.Column("body", sa.Text),
    sa.Index("items_by_external_id", "external_id", "collection_id", unique=True),
    sa.Index("items_by_text_key", "text_key", "collection_id"),
    sa.Index("items_by_revision", "collection_id", "revision"),
)

# Texts that the next run must look at again: one of their items was edited, deleted or judged.
stale_texts = sa.Table(
    "stale_texts",
    metadata,
    owner("collection_id", "collections", primary_key=True),
    sa.Column("revision", sa.BigInteger, primary_key=True),
    sa.Column("text_key", sa.BigInteger, primary_key=True),
)

watermarks = sa.Table(
    "watermarks",
    metadata,
    owner("collection_id", "collections", primary_key=True),
    sa.Column("source", sa.Text, primary_key=True),
    required("watermark", sa.JSON),
)

# What each source's latest file in each folder listed. Files of one name may belong to several systems.
listings = numbered(
    "listings",
    owner("collection_id", "collections", index=True),
    required("source", sa.Text),
    required("folder", sa.Text),
    required("id_seed", sa.Text),  # the name that made ids hash: a renamed source keeps its first
    required("sample", sa.JSON),  # of the items' row ids
)

rejects = sa.Table(
    "rejects",
    metadata,
    owner("collection_id", "collections"),
    required("source", sa.Text),
    required("job_id", sa.BigInteger),
    required("line", sa.BigInteger),
    sa.Column("external_id", sa.Text),
    required("cause", sa.Text),
    sa.Column("excerpt", sa.Text),
    required("rejected_at", UtcTime),
    sa.Index("rejects_by_source", "collection_id", "source"),
)

segments = numbered(
    "segments",
    owner("collection_id", "collections"),
    required("kind", sa.Text),
    required("version", sa.Text),
    owner("job_id", "jobs", nullable=True, index=True),  # set until that job publishes the segment
    required("stamp", sa.Text),  # changes with the content, and so names its cached copy
    required("size", sa.Integer),
    sa.Index("segments_by_kind", "collection_id", "kind"),
)

# Apart from `segments`, because SQLite rewrites a whole row to change one column.
segment_data = sa.Table(
    "segment_data",
    metadata,
    owner("segment_id", "segments", primary_key=True, autoincrement=False),
    required("text_keys", sa.LargeBinary),
    required("data", sa.LargeBinary),
)

clusters = numbered(
    "clusters",
    owner("collection_id", "collections"),
    sa.Column("canonical_id", Id, sa.ForeignKey("items.id"), nullable=False, index=True),
    required("created_at", UtcTime),
)

flags = sa.Table(
    "flags",
    metadata,
    owner("item_id", "items", primary_key=True, autoincrement=False),
    # Null while the item is not flagged: the row stays so that first_flagged_at does.
    sa.Column("cluster_id", Id, sa.ForeignKey("clusters.id"), index=True),
    required("probability", sa.Double),
    required("reason", sa.Text),
    required("model_version", sa.Integer),
    required("run_id", sa.BigInteger),
    required("first_flagged_at", UtcTime),
)

possibles = sa.Table(
    "possibles",
    metadata,
    owner("item_id", "items", primary_key=True),
    owner("other_id", "items", primary_key=True, index=True),
    required("probability", sa.Double),
    required("reason", sa.Text),
    required("model_version", sa.Integer),
    required("run_id", sa.BigInteger),
)

cluster_events = numbered(
    "cluster_events",
    owner("collection_id", "collections"),
    sa.Column("run_id", sa.BigInteger, index=True),  # null between runs: the next one adopts the event
    required("cluster_id", sa.BigInteger),
    required("change", sa.Text),
    sa.Column("other_cluster_id", sa.BigInteger),
    required("changed_at", UtcTime),
    sa.Index("cluster_events_by_cluster", "cluster_id"),
)

labels = numbered(
    "labels",
    owner("collection_id", "collections"),
    required("left_hash", sa.BigInteger),
    required("right_hash", sa.BigInteger),
    sa.Column("left_item", sa.Text),  # the user's ids: a label outlives its items
    sa.Column("right_item", sa.Text),
    required("is_duplicate", sa.Boolean),
    required("complete", sa.Boolean, "false"),
    required("origin", Word(Origin)),
    sa.Column("labelled_by", sa.Text),
    required("labelled_at", UtcTime),
    required("left_text", sa.Text),
    required("right_text", sa.Text),
    sa.Index("labels_by_pair", "collection_id", "left_hash", "right_hash", unique=True),
    sa.Index("labels_by_origin", "collection_id", "origin", "labelled_at"),
    sa.Index("labels_by_right_text", "collection_id", "right_hash"),
)

# The labelled texts that items had before they were edited or deleted.
former_texts = sa.Table(
    "former_texts",
    metadata,
    owner("collection_id", "collections", primary_key=True),
    sa.Column("text_hash", sa.BigInteger, primary_key=True),
    sa.Column("external_id", sa.Text, primary_key=True),
)

# What labels say about stored items, in both directions, until one of the two is edited.
verdicts = sa.Table(
    "verdicts",
    metadata,
    owner("item_id", "items", primary_key=True),
    owner("other_id", "items", primary_key=True, index=True),
    owner("collection_id", "collections", index=True),
    required("is_duplicate", sa.Boolean),
)

# Who judged which pair on the review page. A row outlives its items: users delete the duplicates
# that they confirm, and the audit would be left with the wrong flags alone.
reviews = numbered(
    "reviews",
    owner("collection_id", "collections"),
    required("item_id", sa.BigInteger),
    required("other_id", sa.BigInteger),
    required("is_duplicate", sa.Boolean),
    required("origin", Word(Origin)),
    required("model_version", sa.Integer),
    required("probability", sa.Double),
    required("texts", sa.BigInteger),  # the XOR of the two text keys
    required("reviewer", sa.Text),
    required("reviewed_at", UtcTime),
    sa.Index("reviews_by_reviewer", "collection_id", "reviewer", "id"),
    sa.Index("reviews_by_origin", "collection_id", "origin", "model_version"),
)

models = numbered(
    "models",
    owner("collection_id", "collections"),
    required("version", sa.Integer),
    required("kind", sa.Text),
    required("encoder", sa.Text),
    required("threshold", sa.Double),
    required("active", sa.Boolean, "false"),
    required("fitted_on", sa.BigInteger),  # items in the collection at the time
    required("artifact_hash", sa.Text),
    sa.Column("verdict", sa.Text, key="gate_note"),  # why it was or was not activated
    required("created_at", UtcTime),
    required("details", sa.JSON),
    sa.UniqueConstraint("collection_id", "version"),
    only_one("models_one_active", "collection_id", where="active"),
)

model_files = sa.Table(
    "model_files",
    metadata,
    owner("model_id", "models", primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    required("data", sa.LargeBinary),
)

activations = numbered(
    "activations",
    owner("model_id", "models", index=True),
    required("activated_by", sa.Text),
    required("activated_at", UtcTime),
    required("rollback", sa.Boolean, "false"),
)

jobs = numbered(
    "jobs",
    owner("collection_id", "collections"),
    required("kind", sa.Text),
    required("state", Word(JobState)),
    required("params", sa.JSON),
    sa.Column("result", sa.JSON(none_as_null=True)),
    sa.Column("error", sa.Text),
    required("refused", sa.Boolean, "false"),
    sa.Column("slot", sa.Text, unique=True),
    required("requested_by", sa.Text),
    required("queued_at", UtcTime),
    sa.Column("started_at", UtcTime),
    sa.Column("finished_at", UtcTime),
    sa.Column("announce_at", UtcTime, index=True),  # when to call the webhook next; null once it has answered
    sa.CheckConstraint("state IN ('queued', 'running', 'done', 'failed', 'cancelled')", name="jobs_state"),
    sa.Index("jobs_by_state", "state", "collection_id"),
    only_one("jobs_one_running", "collection_id", "kind", where="state = 'running'"),
)

steps = numbered(
    "steps",
    owner("job_id", "jobs"),
    required("phase", sa.Integer),
    required("kind", sa.Text),
    required("params", sa.JSON),
    required("state", Word(StepState), "'waiting'"),
    required("attempts", sa.Integer, "0"),
    required("token", sa.Integer, "0"),
    sa.Column("held_until", UtcTime),  # a running step's lease, or a waiting step's back-off
    sa.Column("worker", sa.Text),
    required("progress", sa.Double, "0"),
    sa.Column("error", sa.Text),
    sa.Column("started_at", UtcTime),
    sa.Column("finished_at", UtcTime),
    sa.CheckConstraint("state IN ('waiting', 'running', 'done', 'failed')", name="steps_state"),
    sa.Index("steps_by_job", "job_id", "state", "phase"),
)

job_data = sa.Table(
    "job_data",
    metadata,
    owner("job_id", "jobs", primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    required("data", sa.LargeBinary),
)

run_reports = sa.Table(
    "run_reports",
    metadata,
    owner("job_id", "jobs", primary_key=True, autoincrement=False),
    required("model_version", sa.Integer),
    required("full_run", sa.Boolean),
    required("items", sa.BigInteger),
    required("texts_encoded", sa.BigInteger),
    required("texts_scored", sa.BigInteger),
    required("flagged", sa.BigInteger),
    required("newly_flagged", sa.BigInteger),
    sa.Column("candidate_recall", sa.Double),
)

processes = sa.Table(
    "processes",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    required("role", sa.Text),
    required("queues", sa.JSON),
    required("reaches_broker", sa.Boolean),
    required("alive_until", UtcTime),
)

schedule_marks = numbered(
    "schedule_marks", required("name", sa.Text), required("served_until", UtcTime), sa.UniqueConstraint("name")
)
