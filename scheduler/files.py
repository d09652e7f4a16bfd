"""Queues a file that the scheduler can see. It is read here, since workers share no disk."""

from pathlib import Path

from dupwatch.db.ledger import jobs
from dupwatch.db.states import JobKind
from dupwatch.db.store import Store
from dupwatch.worker.config.schedules import IngestSettings
from dupwatch.worker.config.settings import Settings, config_file
from dupwatch.worker.engine.refusals import refusal_recorded


def beside_config(path: Path) -> Path:
    return (config_file().parent / path.expanduser()).absolute()


def submit_file(
    store: Store,
    settings: Settings,
    collection: str,
    path: Path,
    reading: IngestSettings,
    by: str,
    slot: str,
    folder: Path | None = None,
) -> int | None:
    """The slot gets a job either way: one that has failed, if the file is refused.

    `folder` is where the file was put, if it has been moved since.
    """
    from dupwatch.worker.items.staging import submit_ingest
    from dupwatch.worker.readers.files import folder_name, source_name
    from dupwatch.worker.readers.items import read_items

    with store.read() as conn:
        if jobs.in_slot(conn, slot) is not None:
            return None
    described = {"source": reading.source or source_name(str(path)), "opens_run": reading.then_dedup}
    with refusal_recorded(store, settings, collection, JobKind.INGEST, by, slot, f"{path.name}: ", **described):
        stream = read_items(str(path), reading.options())
        stream.folder = folder_name(folder) if folder else stream.folder
        return submit_ingest(store, collection, stream, by, reading.loading(), slot=slot)
    return None
