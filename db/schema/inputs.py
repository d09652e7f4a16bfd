"""What is remembered of each source."""

import sqlalchemy as sa

from dupwatch.db.schema.parts import UtcTime, metadata, numbered, owner, required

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

# Each choice of columns that items were read with. When a choice improves, it shows which item a row was.
readings = numbered("readings", owner("collection_id", "collections", index=True), required("reading", sa.JSON))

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
