"""What people decided."""

from typing import Any

import sqlalchemy as sa

from dupwatch.db.schema.parts import Id, UtcTime, Word, metadata, numbered, owner, required
from dupwatch.db.states import ActionKind, Origin


def _action() -> sa.Column[Any]:
    """The action that Undo would remove the row with."""
    return sa.Column("action_id", sa.BigInteger, index=True)


def _label() -> list[sa.Column[Any]]:
    return [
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
        _action(),
    ]


def _verdict(key: bool) -> list[sa.Column[Any]]:
    return [
        owner("item_id", "items", primary_key=key, index=not key),
        owner("other_id", "items", primary_key=key, index=True),
        owner("collection_id", "collections", index=key),
        required("is_duplicate", sa.Boolean),
        required("removed", sa.Boolean, "false"),  # a reviewer took this item out of the other's cluster
        _action(),
    ]


# One press of a button, or one import.
actions = numbered(
    "actions",
    owner("collection_id", "collections"),
    required("kind", Word(ActionKind)),
    required("made_by", sa.Text),
    required("made_at", UtcTime),
    sa.Column("item_id", sa.BigInteger),  # an action outlives its items
    sa.Column("other_id", sa.BigInteger),
    required("undone", sa.Boolean, "false"),
    required("effect", sa.JSON),
    sa.Index("actions_by_maker", "collection_id", "made_by", "id"),
)

labels = numbered(
    "labels",
    *_label(),
    sa.Index("labels_by_pair", "collection_id", "left_hash", "right_hash", unique=True),
    sa.Index("labels_by_origin", "collection_id", "origin", "labelled_at"),
    sa.Index("labels_by_right_text", "collection_id", "right_hash"),
)

# Labels and verdicts that a later one replaced. They come back if that one is undone.
replaced_labels = sa.Table(
    "replaced_labels",
    metadata,
    sa.Column("id", Id, primary_key=True, autoincrement=False),
    *_label(),
    sa.Index("replaced_labels_by_pair", "collection_id", "left_hash", "right_hash"),
)
replaced_verdicts = sa.Table("replaced_verdicts", metadata, *_verdict(key=False))

# Items that a person wants as their cluster's canonical item. The latest choice in a cluster counts.
choices = numbered("choices", owner("item_id", "items", index=True), _action())

# The labelled texts that items had before they were edited or deleted.
former_texts = sa.Table(
    "former_texts",
    metadata,
    owner("collection_id", "collections", primary_key=True),
    sa.Column("text_hash", sa.BigInteger, primary_key=True),
    sa.Column("external_id", sa.Text, primary_key=True),
)

# What labels say about stored items, in both directions, until one of the two is edited.
verdicts = sa.Table("verdicts", metadata, *_verdict(key=True))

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
    _action(),
    sa.Index("reviews_by_origin", "collection_id", "origin", "model_version"),
)
