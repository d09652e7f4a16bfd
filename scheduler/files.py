"""Queues a file that the scheduler can see. It is read here, since workers share no disk."""

from pathlib import Path

import psycopg
import sqlalchemy as sa

from db import jobs
from db.store import Store
from worker.errors import Refused
from worker.redaction import redact
from worker.schedule_settings import Reading
from worker.settings import Settings, config_file
from worker.submit import record_refusal


def beside_config(path: Path) -> Path:
    return (config_file().parent / path.expanduser()).absolute()


def submit_file(
    store: Store, settings: Settings, collection: str, path: Path, reading: Reading, by: str, slot: str
) -> int | None:
    """The slot gets a job either way: one that has failed, if the file is refused."""
    from worker.staging import submit_ingest

    from worker.reading.items import read_items

    with store.read() as conn:
        if jobs.in_slot(conn, slot) is not None:
            return None
    try:
        stream = read_items(str(path), reading.options())
        return submit_ingest(
            store, collection, stream, by, reading.snapshot, then_dedup=reading.then_dedup, slot=slot
        )
    except (sa.exc.OperationalError, psycopg.OperationalError):
        raise  # not the file's fault
    except Exception as error:
        cause = str(error) if isinstance(error, Refused) else f"{type(error).__name__}: {error}"
        with store.write() as conn:
            reason = redact(f"{path.name}: {cause}", settings)
            return record_refusal(conn, collection, "ingest", reason, by, slot)
