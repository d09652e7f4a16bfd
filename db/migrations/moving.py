"""Moves a PostgreSQL store to another schema, and nothing else that is in its present one."""

import sqlalchemy as sa

from dupwatch.db.migrations import upgrade
from dupwatch.db.store import VERSION_TABLE, StoreError, parsed_url, postgresql


def move_store(url: str, schema: str | None, target: str) -> str:
    """Gives the schema that it was in. It is not upgraded first: a taken name may be why it moves."""
    address = parsed_url(url)
    if address.get_backend_name() == "sqlite":
        raise StoreError("only PostgreSQL has schemas")
    engine, origin = postgresql.engine(address, 0, schema, VERSION_TABLE)
    try:
        with engine.begin() as conn:
            if not sa.inspect(conn).has_table(VERSION_TABLE):
                raise StoreError(f"there is no store in the schema {origin}")
            if sa.inspect(conn).has_table(VERSION_TABLE, target):
                raise StoreError(f"the schema {target} already holds a store, so nothing was moved")
            names = _made_by_migrations(conn, target, conn.scalar(sa.text(f"SELECT * FROM {VERSION_TABLE}")))
            postgresql.ensure_schema(conn, target)
            quote = conn.dialect.identifier_preparer.quote_identifier
            for name in names:  # Indexes, sequences and grants go along.
                conn.exec_driver_sql(f"ALTER TABLE {name} SET SCHEMA {quote(target)}")
    finally:
        engine.dispose()
    return origin


def _made_by_migrations(conn: sa.Connection, schema: str, revision: str) -> set[str]:
    """A trial run of them shows which tables and views a store of that revision has."""

    def present() -> set[str]:
        inspector = sa.inspect(conn)
        return {*inspector.get_table_names(schema), *inspector.get_view_names(schema)}

    with conn.begin_nested() as trial:
        before = present()
        conn.execute(sa.select(sa.func.set_config("search_path", sa.func.quote_ident(schema), True)))
        upgrade(conn, schema, revision)
        made = present() - before
        trial.rollback()
    return made
