"""What the server keeps between requests, and the threads that keep it current."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from dupwatch.db.queries import collections, counts
from dupwatch.db.records import CollectionRow
from dupwatch.db.store import Store
from dupwatch.review.pool import build_pool
from dupwatch.review.queue import ReviewQueue
from dupwatch.review.search import ItemIndex, order_clusters
from dupwatch.scheduler.alerting import alert
from dupwatch.web.dispatch import Dispatcher
from dupwatch.web.snapshots import Snapshot
from dupwatch.worker.config.logs import log
from dupwatch.worker.config.settings import Settings

if TYPE_CHECKING:
    from dupwatch.lookup.checking import Checker

TICK_SECONDS = 1.0
SECONDS_AFTER_FAILURE = 10.0


class CollectionCache:
    """One collection's share of the server's memory."""

    def __init__(self, site: Site, collection: CollectionRow) -> None:
        self._site, self._name = site, collection.name
        snapshot = partial(Snapshot, site.store, collection.id, site.background)
        self.totals = snapshot(counts.totals)
        self.clusters = snapshot(order_clusters)
        self.items = ItemIndex(collection.id)
        self.pool = snapshot(partial(build_pool, settings=site.settings, random=np.random.default_rng()))
        self.queue = ReviewQueue(collection.id, site.settings.server.audit_share)
        self.tradeoff: dict[tuple[int, ...], bytes] = {}  # The last picture, by what it was drawn from.
        self._checker: Checker | None = None
        self._loading = threading.Lock()

    def checker(self) -> Checker:
        with self._loading:
            if self._checker is None:
                from dupwatch.lookup.checking import Checker

                self._checker = Checker(self._site.store, self._site.settings, self._name)
            return self._checker

    def renew(self) -> None:
        if self._checker is not None:
            self._checker.refresh()
        for snapshot in (self.totals, self.clusters, self.pool):
            snapshot.renew()


class Site:
    def __init__(self, settings: Settings, store: Store, default_collection: str) -> None:
        self.settings, self.store, self.default_collection = settings, store, default_collection
        self.dispatcher = Dispatcher(settings, store)
        self.background = ThreadPoolExecutor(1)
        self._watched: dict[int, CollectionCache] = {}
        self._stopping = threading.Event()

    def cache(self, collection: CollectionRow) -> CollectionCache:
        return self._watched.get(collection.id) or self._watched.setdefault(
            collection.id, CollectionCache(self, collection)
        )

    @contextmanager
    def running(self) -> Iterator[None]:
        self._warm_up()
        chores = [
            (self._renew, TICK_SECONDS),
            (partial(self.dispatcher.attend, TICK_SECONDS), 0),
            (partial(alert, self.settings, self.store), self.settings.alert_seconds),
        ]
        threads = [threading.Thread(target=self._repeat, args=chore, daemon=True) for chore in chores]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._stopping.set()
            self.dispatcher.notify()
            for thread in threads:
                thread.join(SECONDS_AFTER_FAILURE)
            self.dispatcher.stop()
            self.background.shutdown(cancel_futures=True)

    def _warm_up(self) -> None:
        """Spare the first visitor, and the first check, the wait."""
        self._renew()
        with self.store.read() as conn:
            if default := collections.find(conn, self.default_collection):
                self.cache(default).items.update(conn)
        if default is not None and default.published_version is not None:
            try:
                self.cache(default).checker().warm_up()
            except Exception:
                log.exception("checks are not ready")
        self.background.submit(int).result()

    def _renew(self) -> None:
        with self.store.read() as conn:
            every = collections.every(conn)
        for dropped in self._watched.keys() - {collection.id for collection in every}:
            del self._watched[dropped]
        for collection in every:
            self.cache(collection).renew()

    def _repeat(self, chore: Callable[[], None], pause: float) -> None:
        while not self._stopping.wait(pause):
            try:
                chore()
            except Exception:
                log.exception("a background task failed, and will be tried again")
                self._stopping.wait(SECONDS_AFTER_FAILURE)
