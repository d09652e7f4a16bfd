"""Carries input through the database, so that any worker can load it and a bad file loads nothing."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from dupwatch.db.ledger import job_data
from dupwatch.db.states import JobKind
from dupwatch.db.store import Store
from dupwatch.worker.config.options import LoadOptions
from dupwatch.worker.engine.submit import submit_in_slot
from dupwatch.worker.readers.items import ItemStream

ITEMS, REJECTED, MANIFEST = "input/items/", "input/rejected/", "input/manifest"


@dataclass(frozen=True)
class Manifest:
    """What is known of a staged input. Waiting jobs hold these, so a new field needs a default."""

    source: str
    columns: dict[str, list[str]]
    partial: bool  # Rows that did not change are left out.
    watermark: Any
    named: bool = False  # The user named the source.
    default_source: str = ""
    folder: str | None = None

    @property
    def makes_ids(self) -> bool:
        return bool(self.columns) and not self.columns["id"]


def pack(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def tables(conn: sa.Connection, job_id: int, prefix: str) -> Iterator[tuple[str, pa.Table]]:
    for name in job_data.names(conn, job_id, prefix):
        yield name, pa.ipc.open_stream(job_data.get(conn, job_id, name)).read_all()


@contextmanager
def spooled(stream: ItemStream, partial: bool = False) -> Iterator[dict[str, Path]]:
    """Read the whole input to temporary files, so that no transaction waits on a slow source."""
    with tempfile.TemporaryDirectory(prefix="dupwatch-") as folder:
        files: dict[str, Path] = {}

        def spool(name: str, data: bytes) -> None:
            files[name] = Path(folder, str(len(files)))
            files[name].write_bytes(data)

        for number, batch in enumerate(stream):
            for prefix, table in (ITEMS, batch.items), (REJECTED, batch.rejected):
                if len(table):
                    spool(f"{prefix}{number:08}", pack(table))
        manifest = Manifest(
            source=stream.source,
            columns=stream.columns,
            partial=partial or stream.partial,
            watermark=stream.watermark,
            named=stream.named,
            default_source=stream.default_source,
            folder=stream.folder,
        )
        spool(MANIFEST, json.dumps(asdict(manifest)).encode())
        yield files


def stage(conn: sa.Connection, job_id: int, files: dict[str, Path]) -> None:
    for name, path in files.items():
        job_data.put(conn, job_id, name, path.read_bytes())


def manifest(conn: sa.Connection, job_id: int) -> Manifest | None:
    """None if the job has no staged input."""
    data = job_data.find(conn, job_id, MANIFEST)
    return None if data is None else Manifest(**json.loads(data))


def submit_ingest(
    store: Store,
    collection: str,
    stream: ItemStream,
    by: str,
    loading: LoadOptions,
    partial: bool = False,
    slot: str | None = None,
) -> int | None:
    """Read the input here and record the job that loads it. Gives None if a job has had that slot."""
    params = {"source": stream.source, **asdict(loading)}
    with spooled(stream, partial) as files, store.write() as conn:
        job_id = submit_in_slot(conn, collection, JobKind.INGEST, params, by, slot)
        if job_id is not None:
            stage(conn, job_id, files)
        return job_id
