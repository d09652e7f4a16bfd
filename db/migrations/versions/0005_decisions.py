"""Keeps the model's flags apart from people's decisions, lets each action be undone, and ranks possible pairs."""

from pathlib import Path
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TIME = sa.DateTime(timezone=True)

FILL = (
    """INSERT INTO model_flags (item_id, canonical_id, probability, reason, run_id, model_version)
       SELECT item_id, canonical_id, probability, reason, run_id, model_version
       FROM flags JOIN clusters ON clusters.id = flags.cluster_id""",
    "INSERT INTO choices (item_id) SELECT id FROM items WHERE chosen ORDER BY created_at DESC, id DESC",
    """UPDATE flags SET confirmed = true WHERE item_id IN (
           SELECT verdicts.item_id FROM verdicts JOIN clusters ON clusters.canonical_id = verdicts.other_id
           WHERE verdicts.item_id = flags.item_id AND clusters.id = flags.cluster_id AND is_duplicate)""",
    """UPDATE possibles SET first_listed_at = coalesce(
           (SELECT finished_at FROM jobs WHERE jobs.id = possibles.run_id),
           (SELECT created_at FROM items WHERE items.id = possibles.item_id))""",
    # Decisions shaped the flags that were copied. The next run finds what the model alone says of those texts.
    "UPDATE collections SET revision = revision + 1",
    """INSERT INTO stale_texts (collection_id, revision, text_key)
       SELECT DISTINCT collections.id, collections.revision, text_key
       FROM items JOIN collections ON collections.id = items.collection_id
       WHERE items.id IN (SELECT item_id FROM verdicts UNION SELECT item_id FROM choices)""",
)


def upgrade() -> None:
    _create_tables()
    op.add_column("flags", _switch("confirmed"))
    op.add_column("flags", sa.Column("basis", sa.Text()))
    op.add_column("possibles", sa.Column("first_listed_at", TIME))
    op.add_column("verdicts", _switch("removed"))
    for table in ("labels", "replaced_labels", "verdicts", "replaced_verdicts", "choices", "reviews"):
        op.add_column(table, sa.Column("action_id", sa.BigInteger(), index=True))
    op.drop_index("reviews_by_reviewer")
    for statement in FILL:
        op.execute(statement)
    op.execute("ALTER TABLE items DROP COLUMN chosen")
    _replace_views()


def _create_tables() -> None:
    op.create_table(
        "model_flags",
        _owner("item_id", "items", primary_key=True, autoincrement=False),
        _owner("canonical_id", "items", index=True),
        *_required(probability=sa.Double(), reason=sa.Text(), run_id=sa.BigInteger(), model_version=sa.Integer()),
    )
    op.create_table(
        "actions",
        sa.Column("id", ID, primary_key=True),
        _owner("collection_id", "collections"),
        *_required(kind=sa.Text(), made_by=sa.Text(), made_at=TIME, effect=sa.JSON()),
        sa.Column("item_id", sa.BigInteger()),
        sa.Column("other_id", sa.BigInteger()),
        _switch("undone"),
        sa.Index("actions_by_maker", "collection_id", "made_by", "id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "choices",
        sa.Column("id", ID, primary_key=True),
        _owner("item_id", "items", index=True),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "replaced_verdicts",
        _owner("item_id", "items", index=True),
        _owner("other_id", "items", index=True),
        _owner("collection_id", "collections"),
        *_required(is_duplicate=sa.Boolean()),
        _switch("removed"),
    )
    op.create_table(
        "replaced_labels",
        sa.Column("id", ID, primary_key=True, autoincrement=False),
        _owner("collection_id", "collections"),
        *_required(left_hash=sa.BigInteger(), right_hash=sa.BigInteger(), is_duplicate=sa.Boolean(), origin=sa.Text()),
        *(sa.Column(name, sa.Text()) for name in ("left_item", "right_item", "labelled_by")),
        _switch("complete"),
        *_required(labelled_at=TIME, left_text=sa.Text(), right_text=sa.Text()),
        sa.Index("replaced_labels_by_pair", "collection_id", "left_hash", "right_hash"),
    )


def _replace_views() -> None:
    """PostgreSQL keeps a replaced view's grants, and the users' own views on it."""
    views = Path(__file__).with_name("0005_views.sql").read_text(encoding="utf-8")
    for view in views.replace(":blank_line", "'\n\n'").split("CREATE VIEW ")[1:]:
        if op.get_bind().dialect.name == "sqlite":
            op.execute(f"DROP VIEW {view.split()[0]}")
            op.execute(f"CREATE VIEW {view}")
        else:
            op.execute(f"CREATE OR REPLACE VIEW {view}")


def _owner(name: str, table: str, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, ID, sa.ForeignKey(f"{table}.id", ondelete="CASCADE"), nullable=False, **options)


def _required(**kinds: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in kinds.items()]


def _switch(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.text("false"))
