"""Matches the rows of an input against a collection, or against another input. It stores nothing."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from dupwatch.db.queries import own_rows as queries
from dupwatch.db.queries import registry
from dupwatch.db.store import Store
from dupwatch.install import existing_collection, user_name
from dupwatch.lookup.checking import Checker
from dupwatch.lookup.ranking import Query
from dupwatch.lookup.rows import Entries
from dupwatch.lookup.scratch import scratch_store
from dupwatch.models.model import Model
from dupwatch.terminal import count, note
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.options import LoadOptions, ReadOptions
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.engine.inline import run_job
from dupwatch.worker.engine.outcome import result_of
from dupwatch.worker.engine.runner import Runner
from dupwatch.worker.engine.submit import existing_job
from dupwatch.worker.items.staging import submit_ingest
from dupwatch.worker.readers.items import ItemStream
from dupwatch.worker.readers.names import plain
from dupwatch.worker.versions import artifacts

MOST_MATCHES = 1_000
COLUMNS = {
    "rank": pa.int64(),
    "duplicate_of": pa.string(),
    "duplicate_of_text": pa.string(),
    "probability": pa.float64(),
    "flagged": pa.int64(),
    "reason": pa.string(),
}
_ROWS_BETWEEN_REPORTS = 500

type Progress = Callable[[str, float], None]


class Result(NamedTuple):
    rank: int | None = None
    duplicate_of: str | None = None
    duplicate_of_text: str | None = None
    probability: float | None = None
    flagged: int | None = None
    reason: str | None = None


def check_top(top: int | None, option: str = "--top") -> None:
    if top is not None and top not in range(1, MOST_MATCHES + 1):
        raise Refused(f"give {option} a whole number from 1 to {MOST_MATCHES:,}, not {top!r}.")


def as_queries(options: ReadOptions) -> ReadOptions:
    """A row needs no sound id or date to be matched."""
    return replace(options, id_column="", id_prefix=None, created_column="")


def shared_columns(options: ReadOptions, names: Sequence[str]) -> ReadOptions:
    """The options for the other input. Where it lacks the columns of text that are named, it has its usual ones."""
    has_texts = set(map(plain, options.text_columns)) <= set(map(plain, names))
    return options if has_texts else replace(options, text_columns=())


@dataclass(frozen=True)
class Reference:
    """What rows are matched against."""

    store: Store
    collection: str
    checker: Checker

    @classmethod
    def stored(cls, settings: Settings, store: Store, collection: str) -> Reference:
        return cls(store, collection, Checker(store, settings, collection, thorough=True))

    def matcher(self, entries: Entries, top: int | None, progress: Progress) -> Callable[[int], list[Result]]:
        """Gives a line's results, of which there is at least one. Ask for the lines in their order."""
        self._refuse_other_scoping(entry.scope for entry in entries.accepted.values())
        self.checker.refresh(partial(progress, "Encoding"))
        found = self.checker.match((Query(entry.text, entry.scope) for entry in entries.accepted.values()), top)
        done = iter(range(len(entries.accepted)))

        def results(line: int) -> list[Result]:
            if line not in entries.accepted:
                return [Result(reason=entries.rejected.get(line))]
            if not (number := next(done)) % _ROWS_BETWEEN_REPORTS:
                progress("Matching", number / len(entries.accepted))
            return [
                Result(rank, match.item_id, match.text, match.probability, int(match.flagged), match.reason)
                for rank, match in enumerate(next(found), 1)
            ] or [Result()]

        return results

    def _refuse_other_scoping(self, scopes: Iterable[str]) -> None:
        """Nothing would match, and that would pass for a result."""
        scoped = set(map(bool, scopes))
        with self.store.read() as conn:
            has_items = partial(queries.has_items, conn, existing_collection(conn, self.collection).id)
            if scoped == {False} and not has_items(False) and has_items(True):
                raise Refused("the items to match against have scopes. Name the rows' own with --scope-column.")
            if scoped == {True} and not has_items(True) and has_items(False):
                raise Refused(
                    'the items to match against have no scopes. Ignore the rows\' own with --scope-column "".'
                )


@contextmanager
def reference_of(
    stream: ItemStream, settings: Settings, collection: str = "default", model: Model | None = None
) -> Iterator[Reference]:
    """With no `model`, it gets the one that a run on it would make. `collection` chooses the settings."""
    with scratch_store(settings) as (settings, store):
        job_id = submit_ingest(store, collection, stream, user_name(), LoadOptions())
        assert job_id is not None
        run_job(Runner(store, settings), job_id)
        with store.write() as conn:
            causes = result_of(existing_job(conn, job_id))["causes"]
            if model is not None:
                version = artifacts.register(conn, existing_collection(conn, collection).id, model, "lent", {})
                registry.activate(conn, version, user_name())
        for cause, rows in causes.items():
            note(f"Left out of what is matched against: {count(rows, 'row')} ({cause}).")
        yield Reference.stored(settings, store, collection)
