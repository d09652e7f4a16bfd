"""Keeps something that is slow to work out from a collection, and renews it in the background."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

import sqlalchemy as sa

from dupwatch.db.queries import collections, reports
from dupwatch.db.store import Store

PATIENCE_SECONDS = 0.05
# Between runs it follows verdicts and edits too, but rests this many times as long as it works.
REST_RATIO = 100


class Snapshot[Value]:
    def __init__(
        self,
        store: Store,
        collection_id: int,
        background: ThreadPoolExecutor,
        build: Callable[[sa.Connection, int], Value],
    ) -> None:
        self._store, self._collection_id = store, collection_id
        self._build, self._background = build, background
        self._lock = threading.Lock()
        self._building: Future[Value] | None = None
        self._value: Value | None = None
        self._run: Any = None
        self._revision = -1
        self._rests_until = 0.0

    def get(self, fresh: bool = False) -> Value:
        """The last value, unless a newer one is ready in a moment. With `fresh` it waits for that one."""
        if building := self.renew(at_once=fresh):
            if fresh or self._value is None:
                return building.result()
            wait([building], PATIENCE_SECONDS)
        assert self._value is not None
        return self._value

    def renew(self, at_once: bool = False) -> Future[Value] | None:
        with self._store.read() as conn:
            run, revision = self._state(conn)
        with self._lock:
            if self._building and not self._building.done():
                return self._building
            rested = at_once or time.monotonic() > self._rests_until
            if self._value is not None and run == self._run and not (rested and revision != self._revision):
                return None
            self._building = self._background.submit(self._rebuild)
            return self._building

    def _state(self, conn: sa.Connection) -> tuple[Any, int]:
        runs = [run.job_id for run in reports.latest_runs(conn, self._collection_id, 1)]
        return runs, collections.get(conn, self._collection_id).revision

    def _rebuild(self) -> Value:
        started = time.thread_time()
        with self._store.read() as conn:
            state = self._state(conn)
            self._value = value = self._build(conn, self._collection_id)
        self._run, self._revision = state
        self._rests_until = time.monotonic() + REST_RATIO * (time.thread_time() - started)
        return value
