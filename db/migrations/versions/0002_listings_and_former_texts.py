"""Remembers what each file listed, and which items had a labelled text."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "listings",
        sa.Column("id", ID, primary_key=True),
        sa.Column("collection_id", ID, _collection(), nullable=False, index=True),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("folder", sa.Text(), nullable=False),
        sa.Column("id_seed", sa.Text(), nullable=False),
        sa.Column("sample", sa.JSON(), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "former_texts",
        sa.Column("collection_id", ID, _collection(), primary_key=True),
        sa.Column("text_hash", sa.BigInteger(), primary_key=True),
        sa.Column("external_id", sa.Text(), primary_key=True),
    )
    op.create_index("labels_by_right_text", "labels", ["collection_id", "right_hash"])


def _collection() -> sa.ForeignKey:
    return sa.ForeignKey("collections.id", ondelete="CASCADE")
