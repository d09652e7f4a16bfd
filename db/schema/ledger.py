"""Jobs, their steps, and the processes that run them."""

import sqlalchemy as sa

from dupwatch.db.schema.parts import UtcTime, Word, metadata, numbered, only_one, owner, required
from dupwatch.db.states import JobState, StepState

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
    sa.Column("finished_at", UtcTime),  # on an unfinished job: when it was found to have lost its process
    sa.Column("announce_at", UtcTime, index=True),  # when to call the webhook next; null once it has answered
    sa.Column("source", sa.Text),  # of an ingest
    required("opens_run", sa.Boolean, "false"),  # an ingest that a dedup was to follow: if it fails, a run has failed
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

# The present problems that no job's end tells the webhook of.
problem_reports = numbered(
    "problem_reports",
    required("name", sa.Text),
    required("noticed_at", UtcTime),
    sa.Column("announce_at", UtcTime),
    sa.UniqueConstraint("name"),
)
