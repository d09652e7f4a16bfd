"""What runs compute: vectors, clusters, flags and possible duplicates."""

import sqlalchemy as sa

from dupwatch.db.schema.parts import Id, UtcTime, metadata, numbered, owner, required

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

# What the model alone would flag. The published flags follow from these and from what people decided.
model_flags = sa.Table(
    "model_flags",
    metadata,
    owner("item_id", "items", primary_key=True, autoincrement=False),
    owner("canonical_id", "items", index=True),
    required("probability", sa.Double),
    required("reason", sa.Text),
    required("run_id", sa.BigInteger),
    required("model_version", sa.Integer),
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
    required("confirmed", sa.Boolean, "false"),
    sa.Column("basis", sa.Text),  # the decision that the flag rests on, if any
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
    sa.Column("first_listed_at", UtcTime),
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
