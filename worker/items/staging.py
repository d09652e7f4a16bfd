"""Carries input through the database, so that any worker can load it and a bad file loads nothing."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from itertools import batched
from pathlib import Path
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from dupwatch.db.ledger import job_data
from dupwatch.db.queries import sources
from dupwatch.db.states import JobKind
from dupwatch.db.store import Store
from dupwatch.worker.config.options import LoadOptions
from dupwatch.worker.engine.submit import submit_in_slot
from dupwatch.worker.readers.arrays import arrow_array
from dupwatch.worker.readers.batches import BATCH_ROWS
from dupwatch.worker.readers.former import Change, Reading, former_readings, reading_of
from dupwatch.worker.readers.items import ItemStream
from dupwatch.worker.readers.values import BINARY
from dupwatch.worker.vectors.keys import join_text, text_key

ITEMS, REJECTED, MANIFEST = "input/items/", "input/rejected/", "input/manifest"
FORMER = "input/former/"
# What a row was under an earlier reading. A text's key stands for it, so that a purge has nothing to erase here.
_FORMER_ROWS = {"id": pa.string(), "former_id": pa.string(), "former_key": pa.int64()}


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
    left_out: Sequence[str] = ()
    reading: Reading | None = None
    former_readings: int = 0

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
def spooled(store: Store, collection: str, stream: ItemStream, partial: bool = False) -> Iterator[dict[str, Path]]:
    """Read the whole input to temporary files, so that no transaction waits on a slow source."""
    with store.read() as conn:
        readings = sources.readings_of(conn, collection)
    with tempfile.TemporaryDirectory(prefix="dupwatch-") as folder:
        files: dict[str, Path] = {}

        def spool(name: str, data: bytes) -> None:
            files[name] = Path(folder, str(len(files)))
            files[name].write_bytes(data)

        binary_ids = False
        for number, batch in enumerate(stream):
            binary_ids |= any(key.startswith(BINARY) for key in batch.items["id"][:100].to_pylist())
            for prefix, table in (ITEMS, batch.items), (REJECTED, batch.rejected):
                if len(table):
                    spool(f"{prefix}{number:08}", pack(table))
        formers = former_readings(stream, readings, binary_ids)
        for reading, changes in enumerate(formers):
            for number, table in enumerate(_former_tables(changes, not stream.columns["id"])):
                spool(f"{FORMER}{reading}/{number:08}", pack(table))
        manifest = Manifest(
            source=stream.source,
            columns=stream.columns,
            partial=partial or stream.partial,
            watermark=stream.watermark,
            named=stream.named,
            default_source=stream.default_source,
            folder=stream.folder,
            left_out=stream.left_out,
            reading=reading_of(stream),
            former_readings=len(formers),
        )
        spool(MANIFEST, json.dumps(asdict(manifest)).encode())
        yield files


def _former_tables(changes: Iterator[Change], makes_ids: bool) -> Iterator[pa.Table]:
    rows = (
        (item and item.id, former.id, text_key(former.scope, join_text(former.title, former.body)))
        for item, former in changes
        if item is None or former != (None if makes_ids else item.id, item.scope, item.title, item.body)
    )
    for batch in batched(rows, BATCH_ROWS, strict=False):
        columns = [arrow_array([row[at] for row in batch], kind) for at, kind in enumerate(_FORMER_ROWS.values())]
        yield pa.Table.from_arrays(columns, names=list(_FORMER_ROWS))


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
    with spooled(store, collection, stream, partial) as files, store.write() as conn:
        job_id = submit_in_slot(conn, collection, JobKind.INGEST, params, by, slot)
        if job_id is not None:
            stage(conn, job_id, files)
        return job_id
