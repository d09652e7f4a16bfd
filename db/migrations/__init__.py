"""Creates or upgrades the schema."""

from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from dupwatch.db.store.postgresql import ensure_schema

MIGRATION_LOCK = 0x64757077


def upgrade(conn: sa.Connection, schema: str | None = None, revision: str = "head") -> None:
    """Apply the missing migrations in the caller's transaction, one process at a time."""
    if schema is not None:
        conn.execute(sa.select(sa.func.pg_advisory_xact_lock(MIGRATION_LOCK)))
        ensure_schema(conn, schema)
    config = Config(attributes={"connection": conn})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    command.upgrade(config, revision)
