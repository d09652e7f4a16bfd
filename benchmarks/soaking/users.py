"""What people and programs do to a collection, and their own record of what it must then hold."""

import random
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
import sqlalchemy as sa
from fastapi.testclient import TestClient

from dupwatch.web.app import create_app
from dupwatch.web.site import Site
from dupwatch.worker.vectors.keys import text_hash
from tests.support.driving import Driver, example_items
from tests.support.tickets import label, ticket_labels
from tests.support.visiting import forms

OUTAGE = (sa.exc.OperationalError, sa.exc.InternalError, psycopg.OperationalError)
FIRST_ITEMS = 90
SECONDS_BETWEEN_ACTIONS = 1.5

type Pair = frozenset[int]


def pair_of(one: str, other: str) -> Pair:
    return frozenset(map(text_hash, (one, other)))


class Users:
    def __init__(self, driver: Driver, seed: int) -> None:
        self.driver, self.chance = driver, random.Random(seed)
        self.items: dict[str, str] = {}
        # What each pair's label may be. An answer that got no reply may or may not have been stored.
        self.labels: dict[Pair, set[bool | None]] = {}
        self.done: Counter[str] = Counter()
        self.turn = threading.Lock()  # Held by whoever changes the record.
        self._texts = [item["text"] for item in example_items()]
        self._last_id = 0

    def send_snapshot(self) -> int:
        """Tonight's export: some items are gone, some edited and some new."""
        for item_id in self.chance.sample(sorted(self.items), min(12, len(self.items))):
            del self.items[item_id]
            if self.chance.random() < 0.3:
                self.items[item_id] = self.chance.choice(self._texts)
        while len(self.items) < FIRST_ITEMS + self.done["snapshots"]:
            self._last_id += 1
            self.items[f"item {self._last_id}"] = self.chance.choice(self._texts)
        self.done["snapshots"] += 1
        return self.driver.stage(self.items, snapshot=True, replace=True, then_dedup=True)

    def send_broken_snapshot(self) -> int:
        self.done["broken snapshots"] += 1
        return self.driver.stage(dict([*self.items.items()][:3]), snapshot=True, then_dedup=True)

    def retrain(self) -> int:
        labels = ticket_labels(seed=self.done["retrains"])
        label(self.driver, labels)
        self.labels |= {pair_of(one, other): {same} for one, other, same in labels}
        self.done["retrains"] += 1
        return self.driver.submit("retrain", then_dedup=True)

    @contextmanager
    def at_work(self) -> Iterator[None]:
        """A reviewer answers on the pages, and a moderator deletes, whatever else is going on."""
        site = Site(self.driver.settings, self.driver.store, self.driver.collection)
        client = TestClient(create_app(site), base_url="http://localhost", headers={"accept": "text/html"})
        stop, errors = threading.Event(), []

        def work() -> None:
            try:
                while not stop.wait(self.chance.expovariate(1 / SECONDS_BETWEEN_ACTIONS)):
                    with self.turn, suppress(*OUTAGE):
                        self._delete() if self.chance.random() < 0.25 else self._review(client)
            except Exception as error:
                errors.append(error)

        thread = threading.Thread(target=work, daemon=True)
        with client:
            thread.start()
            yield
            stop.set()
            thread.join()
        if errors:
            raise errors[0]

    def _delete(self) -> None:
        if len(self.items) > FIRST_ITEMS * 0.8:
            item_id = self.chance.choice(sorted(self.items))
            while item_id in self.items:
                with suppress(*OUTAGE):
                    self.driver.delete(item_id)
                    del self.items[item_id]
                    break
                time.sleep(0.2)
            self.done["deletes"] += 1

    def _review(self, client: TestClient) -> None:
        if (form := dict(forms(client.get("/review").text)).get("/review")) is None:
            return
        shown = self.driver.sql(
            "SELECT title FROM items WHERE id IN (:a, :b)", a=int(form["item_id"]), b=int(form["other_id"])
        )
        if len(shown) < 2:
            return
        pair, same = pair_of(*(row.title for row in shown)), self.chance.random() < 0.6
        before = self.labels.get(pair, {None})
        form["answer"] = "same" if same else "different"
        if self._send(client, "/review", form, pair, {same}) and self.chance.random() < 0.2:
            undo = next((form for path, form in forms(client.get("/review").text) if path == "/review/undo"), None)
            if undo is not None:
                self._send(client, "/review/undo", undo, pair, before)

    def _send(self, client: TestClient, path: str, form: dict[str, Any], pair: Pair, outcome: set[bool | None]) -> bool:
        before = self.labels.get(pair, {None})
        self.labels[pair] = before | outcome
        status = client.post(path, data=form, follow_redirects=False).status_code
        assert status in (303, 409, 503), f"{path} answered {status}"
        if status != 503:
            self.labels[pair] = outcome if status == 303 else before
        self.done[f"{path} {status}"] += 1
        return status == 303
