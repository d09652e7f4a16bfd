"""What people decided."""

import sqlalchemy as sa

from dupwatch.db.schema.parts import UtcTime, Word, metadata, numbered, owner, required
from dupwatch.db.states import Origin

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
