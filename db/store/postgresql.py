"""A store in one schema of a PostgreSQL database, which may be shared and may be behind a pooler."""

import logging

import sqlalchemy as sa

from dupwatch.db.store.errors import StoreError

log = logging.getLogger("dupwatch.notices")


def engine(url: sa.URL, idle_seconds: float, schema: str | None, version_table: str) -> tuple[sa.Engine, str]:
    """Gives the store's schema too. No transaction of this engine sees any other."""
    made = sa.create_engine(
        url.set(drivername="postgresql+psycopg"),
        hide_parameters=True,
        pool_pre_ping=True,
        # Planning each query anew suits lists of any length, and a pooler.
        connect_args={"connect_timeout": 10, "prepare_threshold": None, "client_encoding": "utf8"},
    )
    # The timeout frees the locks of a frozen worker.
    wanted = {"idle_in_transaction_session_timeout": str(int(idle_seconds * 1000)), "jit": "off"}
    try:
        with made.connect() as conn:
            _require_utf8(conn)
            users_own = set(conn.scalars(sa.text("SELECT name FROM pg_settings WHERE source = 'client'")))
            by_variable = "search_path" in users_own and "options" not in url.query
            schema = _home(conn, schema, version_table, by_variable)
            path = conn.scalar(sa.select(sa.func.quote_ident(schema)))
    except StoreError:
        made.dispose()
        raise
    wanted = {name: value for name, value in wanted.items() if name not in users_own}
    wanted["search_path"] = f"{path}, pg_temp"
    # For one transaction: a pooler refuses start-up options, and lends the session to other programs.
    apply = sa.select(*(sa.func.set_config(name, value, True) for name, value in wanted.items()))
    sa.event.listen(made, "begin", lambda conn: conn.execute(apply).close())
    return made, schema


def ensure_schema(conn: sa.Connection, schema: str) -> None:
    """IF NOT EXISTS would ask for the right to create one even where it exists."""
    if not sa.inspect(conn).has_schema(schema):
        conn.execute(sa.schema.CreateSchema(sa.sql.quoted_name(schema, quote=True)))


def _require_utf8(conn: sa.Connection) -> None:
    if (encoding := conn.scalar(sa.text("SHOW server_encoding"))) != "UTF8":
        raise StoreError(
            f"the database {conn.engine.url.database} has the encoding {encoding}, and dupwatch needs UTF-8."
            " Create one with: createdb --encoding=UTF8 --locale=C --template=template0 NAME"
        )


def _home(conn: sa.Connection, named: str | None, version_table: str, path_is_from_variable: bool) -> str:
    found = sa.text(
        "SELECT nspname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace"
        " WHERE relname = :name AND relkind = 'r'"
    )
    stores = set(conn.scalars(found, {"name": version_table}))
    path, user = conn.execute(sa.text("SELECT current_schemas(false), current_user")).one()
    # Version 0.1.0 overrode PGOPTIONS, so it made its store on the default path.
    searched = [*path, user, "public"] if path_is_from_variable else path
    usual = next((schema for schema in searched if schema in stores), None)
    if named and usual and named not in stores:
        log.warning("Starting an empty store in the schema %s. The one in %s stays where it is.", named, usual)
    if home := named or usual or next(iter(path), None):
        return home
    raise StoreError("no schema on this role's search_path exists. Name one in the setting database_schema.")
