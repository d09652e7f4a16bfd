"""The settings and store that a command works with. Importing this loads nothing heavy."""

import getpass
import os
from typing import TYPE_CHECKING

from dupwatch.worker.config.errors import Refused

if TYPE_CHECKING:
    import sqlalchemy as sa

    from dupwatch.db.records import CollectionRow
    from dupwatch.db.store import Store
    from dupwatch.worker.config.settings import Settings


def open_install() -> tuple[Settings, Store]:
    from dupwatch.worker.config.settings import load_settings

    settings = load_settings()
    return settings, settings.open_store()


def existing_collection(conn: sa.Connection, name: str) -> CollectionRow:
    from dupwatch.db.queries import collections

    found = collections.find(conn, name)
    if found is None:
        names = ", ".join(row.name for row in collections.every(conn))
        hint = f"The collections are: {names}." if names else "Start with `dupwatch run FILE`."
        raise Refused(f"there is no collection named {name!r}. {hint}")
    return found


def user_name() -> str:
    try:
        return getpass.getuser()
    except KeyError, OSError:  # a container may run under a number that has no account
        return f"uid {os.getuid()}"
