"""The settings and store that a command works with."""

import getpass
import os
from typing import Any

import sqlalchemy as sa

from dupwatch.db.queries import collections
from dupwatch.db.store import Store
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.settings import Settings, load_settings


def open_install() -> tuple[Settings, Store]:
    settings = load_settings()
    return settings, settings.open_store()


def existing_collection(conn: sa.Connection, name: str) -> sa.Row[Any]:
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
