"""Collections and their items."""

import sqlalchemy as sa

from dupwatch.db.schema.parts import UtcTime, metadata, numbered, owner, required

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
