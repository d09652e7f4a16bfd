"""A stored collection."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import pandas as pd
import pyarrow as pa

from dupwatch.api.calls import computing, finished, library_call
from dupwatch.api.frames import SOURCE, Data, Frame, frame_of, reading
from dupwatch.commands.dedup import submit_dedup, submit_encoder_change
from dupwatch.commands.labels import record_labels
from dupwatch.commands.training import submit_retrain
from dupwatch.db.queries import own_rows
from dupwatch.db.store import Store
from dupwatch.install import existing_collection, user_name
from dupwatch.lookup.matching import Reference, check_top
from dupwatch.lookup.scratch import on_its_own, sqlite_url
from dupwatch.worker.config.options import LoadOptions
from dupwatch.worker.config.settings import Settings, load_settings
from dupwatch.worker.engine.messages import DedupResult, IngestResult, RetrainParams, RetrainResult
from dupwatch.worker.items.staging import submit_ingest
from dupwatch.worker.jobs.retrain.request import check_request, located
from dupwatch.worker.readers.items import ItemStream
from dupwatch.worker.readers.pairs import PairStream
from dupwatch.worker.service.failures import failure_recorded

_CHECKED = {
    "item_id": pa.string(),
    "text": pa.string(),
    "probability": pa.float64(),
    "flagged": pa.bool_(),
    "reason": pa.string(),
    "cluster_id": pa.int64(),
}


def open(
    url: str | os.PathLike[str] | None = None, collection: str = "default", *, progress: bool = True
) -> Collection:
    """A collection in a store. The store is created if need be, and the collection by its first ingest.

    Args:
        url: A `postgresql://` or `sqlite:///` URL, or the path of a SQLite file. By default it is the commands' store.
        collection: The collection's name.
        progress: Whether jobs show progress on standard error.
    """
    with library_call():
        settings = load_settings()
        if url is not None and url != settings.database_url.get_secret_value():
            settings = on_its_own(settings, str(url) if "://" in str(url) else sqlite_url(Path(url)))
        return Collection(settings, settings.open_store(), collection, progress)


class Collection:
    """Get one from `dupwatch.open`. Each method does what the command of its name does, and waits for the result."""

    def __init__(self, settings: Settings, store: Store, name: str, progress: bool) -> None:
        self.name = name
        self._settings, self._store, self._progress = settings, store, progress
        self._stored = Reference.stored(settings, store, name)

    def __repr__(self) -> str:
        return f"<dupwatch collection {self.name!r} in {self._settings.database_name}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Give back the connections to the database."""
        self._store.close()

    def ingest(
        self,
        data: Data,
        text: str | Sequence[str] | None = None,
        *,
        id: str | Sequence[str] | None = None,
        scope: str | None = None,
        created: str | None = None,
        source: str | None = None,
        id_prefix: str | None = None,
        snapshot: bool = False,
        force: bool = False,
        replace: bool = False,
    ) -> IngestResult:
        """Add new items and update edited ones. The arguments are the options of `dupwatch ingest`."""
        frame, options = Frame(data), reading(text, id, scope, created, source=source, id_prefix=id_prefix)
        with library_call(), failure_recorded(self._settings, self._store, self.name, source or SOURCE, user_name()):
            return self._ingest(frame.items(options), LoadOptions(snapshot=snapshot, force=force, replace=replace))

    def dedup(self, *, full: bool = False) -> DedupResult:
        """Score what has changed, or with `full` everything, and publish the result in the views."""
        with computing():
            return self._dedup(full)

    def check(self, text: str, *, scope: str = "", limit: int = 10) -> pd.DataFrame:
        """The items that a new text would duplicate, the likeliest first. For many texts, use `dupwatch.match`."""
        if not isinstance(text, str):
            raise TypeError(f"expected one text, not {type(text).__name__}. For many, use dupwatch.match.")
        with computing():
            check_top(limit, "--limit")
            checker = self._reference().checker
            checker.refresh()
            return frame_of(checker.check(text, scope, limit), _CHECKED)

    def add_labels(
        self,
        pairs: pd.DataFrame,
        text: Sequence[str] | None = None,
        *,
        id: str | None = None,
        duplicate_of: str | None = None,
        label: str | None = None,
        complete: bool = False,
    ) -> dict[str, int]:
        """Import labelled pairs of texts or of item ids, as `dupwatch labels import` does. Gives the counts."""
        options = reading(text, id, label_column=label, duplicate_of_column=duplicate_of)
        with computing():
            stream = PairStream(Frame(pairs).table, options, labelled=True)
            return record_labels(self._settings, self._store, self.name, stream, complete, "the DataFrame")

    def retrain(
        self, model: str | None = None, *, encoder: str | None = None, budget: float | None = None
    ) -> RetrainResult:
        """Train a model on the labels, in `budget` minutes. It goes live only if it beats the active one."""
        with computing():
            return self._finished(
                submit_retrain(self._store, self.name, RetrainParams(model, located(encoder), budget))
            )

    def flagged_duplicates(self) -> pd.DataFrame:
        """A row for each item that duplicates another."""
        return self._view("flagged_duplicates")

    def possible_duplicates(self) -> pd.DataFrame:
        """A row for each likely pair that was not flagged."""
        return self._view("possible_duplicates")

    def duplicate_clusters(self) -> pd.DataFrame:
        """A row for each cluster."""
        return self._view("duplicate_clusters")

    def cluster_changes(self) -> pd.DataFrame:
        """A row for each thing that happened to a cluster."""
        return self._view("cluster_changes")

    def runs(self) -> pd.DataFrame:
        """A row for each dedup."""
        return self._view("runs")

    def model_versions(self) -> pd.DataFrame:
        """A row for each model."""
        return self._view("model_versions")

    def rejected_rows(self) -> pd.DataFrame:
        """A row for each row of input that could not be loaded."""
        return self._view("rejected_rows")

    def _view(self, name: str) -> pd.DataFrame:
        with library_call(), self._store.read() as conn:
            existing_collection(conn, self.name)
            rows = own_rows.view(conn, name, self.name)
            frame = pd.DataFrame(rows.all(), columns=list(rows.keys()), dtype=object)
        return pd.DataFrame({column: _typed(frame[column], column) for column in frame})

    def _reference(self) -> Reference:
        with self._store.read() as conn:
            existing_collection(conn, self.name)
        return self._stored

    def _run(self, stream: ItemStream, encoder: str | None) -> IngestResult:
        """As `dupwatch run`."""
        encoder = located(encoder)
        check_request(RetrainParams(encoder=encoder))
        ingested = self._ingest(stream, LoadOptions())
        with self._store.write() as conn:
            retrain_id = encoder and submit_encoder_change(conn, self.name, encoder, then_dedup=False)
        if retrain_id:
            self._finished(retrain_id)
        self._dedup(full=False)
        return ingested

    def _ingest(self, stream: ItemStream, loading: LoadOptions) -> IngestResult:
        job_id = submit_ingest(self._store, self.name, stream, user_name(), loading)
        assert job_id is not None
        return self._finished(job_id)

    def _dedup(self, full: bool) -> DedupResult:
        with self._store.write() as conn:
            existing_collection(conn, self.name)
            job_id = submit_dedup(conn, self._settings, self.name, full)
        return self._finished(job_id)

    def _finished(self, job_id: int) -> Any:
        return finished(self._settings, self._store, job_id, self._progress)


def _typed(column: pd.Series, name: str) -> pd.Series:
    """The same from both databases: SQLite has neither times nor booleans."""
    if name.endswith("_at"):
        return pd.to_datetime(column, utc=True, format="ISO8601").dt.as_unit("us")
    if name in ("active", "full_run"):
        return column.astype("boolean")
    return column.astype("Int64") if pd.api.types.infer_dtype(column) == "integer" else column.infer_objects()
