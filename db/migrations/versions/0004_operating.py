"""Each ingest's source, the view of sources' freshness, and the problems that the webhook hears of."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TIME = sa.DateTime(timezone=True)

# A job with an end time that is still unfinished has lost its process.
STATUS = "CASE WHEN {0}.finished_at IS NOT NULL AND {0}.state IN ('queued', 'running') THEN 'failed' ELSE {0}.state END"

RUNS = f"""VIEW runs AS
SELECT collections.name AS collection,
       jobs.id AS run_id,
       {STATUS.format("jobs")} AS status,
       jobs.queued_at,
       jobs.started_at,
       jobs.finished_at,
       run_reports.model_version,
       run_reports.full_run,
       run_reports.items,
       run_reports.texts_encoded,
       run_reports.texts_scored,
       run_reports.flagged,
       run_reports.newly_flagged,
       run_reports.candidate_recall,
       jobs.error
FROM jobs
JOIN collections ON collections.id = jobs.collection_id
LEFT JOIN run_reports ON run_reports.job_id = jobs.id
WHERE jobs.kind = 'dedup'
   OR (jobs.opens_run AND jobs.finished_at IS NOT NULL AND jobs.state NOT IN ('done', 'cancelled'))"""

FRESHNESS = f"""VIEW source_freshness AS
WITH loads AS (
    SELECT collection_id, source, id, state, error, finished_at,
           max(CASE WHEN state = 'done' THEN finished_at END) OVER (PARTITION BY collection_id, source) AS loaded_at,
           row_number() OVER (PARTITION BY collection_id, source ORDER BY queued_at DESC, id DESC) AS place
    FROM jobs
    WHERE source IS NOT NULL AND finished_at IS NOT NULL AND state <> 'cancelled'
), known AS (
    SELECT collection_id, source, count(*) AS size FROM items GROUP BY collection_id, source
    UNION ALL
    SELECT collection_id, source, 0 FROM loads WHERE place = 1
), sized AS (
    SELECT collection_id, source, max(size) AS size FROM known GROUP BY collection_id, source
)
SELECT collections.name AS collection,
       sized.source,
       sized.size AS items,
       loads.loaded_at,
       {STATUS.format("loads")} AS last_status,
       loads.finished_at AS last_finished_at,
       loads.id AS last_job_id,
       loads.error AS last_error
FROM sized
JOIN collections ON collections.id = sized.collection_id
LEFT JOIN loads ON loads.collection_id = sized.collection_id AND loads.source = sized.source AND loads.place = 1"""


def upgrade() -> None:
    op.add_column("jobs", sa.Column("source", sa.Text()))
    op.add_column("jobs", sa.Column("opens_run", sa.Boolean(), server_default=sa.text("false"), nullable=False))
    op.create_table(
        "problem_reports",
        sa.Column("id", ID, primary_key=True),
        sa.Column("name", sa.Text(), nullable=False, unique=True),
        sa.Column("noticed_at", TIME, nullable=False),
        sa.Column("announce_at", TIME),
        sqlite_autoincrement=True,
    )
    jobs = sa.table("jobs", *map(sa.column, ("kind", "source")), *(sa.column(x, sa.JSON) for x in ("result", "params")))
    named = sa.func.coalesce(jobs.c.result["source"].as_string(), jobs.c.params["source"].as_string())
    op.execute(jobs.update().where(jobs.c.kind == "ingest").values(source=named))
    if op.get_bind().dialect.name == "sqlite":
        op.execute("DROP VIEW runs")
        op.execute(f"CREATE {RUNS}")
    else:
        op.execute(f"CREATE OR REPLACE {RUNS}")  # Users' grants, and their views on this one, stay.
    op.execute(f"CREATE {FRESHNESS}")
