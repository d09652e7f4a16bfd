"""Remembers which columns items were read from."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    readings = op.create_table(
        "readings",
        sa.Column("id", ID, primary_key=True),
        sa.Column("collection_id", ID, sa.ForeignKey("collections.id", ondelete="CASCADE"), nullable=False, index=True),
        sa.Column("reading", sa.JSON(), nullable=False),
        sqlite_autoincrement=True,
    )
    conn = op.get_bind()
    # Old jobs are pruned. For theirs, an empty reading stands for the columns that version 0.1.0 chose unasked.
    found = {(collection, "{}"): None for collection in conn.scalars(sa.text("SELECT id FROM collections"))}
    jobs = sa.text("SELECT collection_id, result FROM jobs WHERE kind = 'ingest' AND state = 'done' ORDER BY id")
    for collection, result in conn.execute(jobs.columns(result=sa.JSON)):
        if columns := (result or {}).get("columns"):
            reading = {role: columns.get(role, []) for role in ("id", "scope", "title", "body", "options")}
            found[collection, json.dumps(reading)] = None
    op.bulk_insert(readings, [{"collection_id": collection, "reading": json.loads(text)} for collection, text in found])
