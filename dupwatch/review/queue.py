"""Hands pairs to reviewers. Who holds which pair is kept in memory, so that asking needs no write."""

import threading
import time
from collections import deque
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import sqlalchemy as sa

from dupwatch.db.queries import items, published, verdicts
from dupwatch.db.records import Item
from dupwatch.db.states import Origin, Standing
from dupwatch.review.answers import label_on, unchanged
from dupwatch.review.pool import Candidate, Pair, ReviewPool

HOLD_SECONDS = 15 * 60
FORGET_SECONDS = 24 * 3600
REMEMBERED_ITEMS = 16
LOOK_AHEAD = 200
UNLISTED = "too unlike to be listed; asked so that the model learns where duplicates end"


class Question(NamedTuple):
    candidate: Candidate
    item: Item
    other: Item
    standing: Standing
    reason: str


@dataclass
class _Reviewer:
    seen_at: float = 0
    held: Candidate | None = None
    skipped: dict[Pair, Candidate] = field(default_factory=dict)
    skips_in_a_row: int = 0
    recent_items: deque[int] = field(default_factory=lambda: deque(maxlen=REMEMBERED_ITEMS))


class ReviewQueue:
    def __init__(self, collection_id: int, audit_share: float) -> None:
        self._collection_id = collection_id
        self._audit_share = audit_share
        self._asked = 0
        self._reviewers: dict[str, _Reviewer] = {}
        self._lock = threading.Lock()

    def ask(self, conn: sa.Connection, pool: ReviewPool, name: str) -> Question | None:
        """The pair that this reviewer holds, until it is judged or skipped, and then the next."""
        with self._lock:
            reviewer = self._reviewer(name)
            if reviewer.held and (question := self._if_open(conn, reviewer.held)):
                return question
            reviewer.held = None
            self._asked += 1
            audit_first = int(self._asked * self._audit_share) > int((self._asked - 1) * self._audit_share)
            for origin in (Origin.AUDIT, Origin.UNCERTAIN) if audit_first else (Origin.UNCERTAIN, Origin.AUDIT):
                while pair := self._choose(pool, origin, reviewer):
                    if question := self._if_open(conn, pool[origin][pair]):
                        reviewer.held = question.candidate
                        reviewer.recent_items.extend(pair)
                        return question
                    del pool[origin][pair]
            return None

    def answered(self, name: str) -> None:
        with self._lock:
            self._reviewer(name).skips_in_a_row = 0

    def skip(self, name: str, candidate: Candidate) -> None:
        with self._lock:
            reviewer = self._reviewer(name)
            reviewer.skips_in_a_row += candidate.pair not in reviewer.skipped
            reviewer.skipped[candidate.pair] = candidate
            if reviewer.held and reviewer.held.pair == candidate.pair:
                reviewer.held = None

    def skips(self, name: str) -> tuple[int, Candidate | None]:
        """How many pairs the reviewer has skipped, and the last of them if no verdict came after it."""
        with self._lock:
            reviewer = self._reviewer(name)
            return len(reviewer.skipped), next(reversed(reviewer.skipped.values())) if reviewer.skips_in_a_row else None

    def forget_skips(self, name: str) -> None:
        with self._lock:
            reviewer = self._reviewer(name)
            reviewer.skipped, reviewer.skips_in_a_row = {}, 0

    def ask_again(self, name: str, candidate: Candidate) -> None:
        with self._lock:
            reviewer = self._reviewer(name)
            if reviewer.skipped.pop(candidate.pair, None):
                reviewer.skips_in_a_row = max(reviewer.skips_in_a_row - 1, 0)
            if candidate.pair not in self._held():
                reviewer.held = candidate

    def _reviewer(self, name: str) -> _Reviewer:
        moment = time.monotonic()
        for other_name, other in list(self._reviewers.items()):
            if moment - other.seen_at > HOLD_SECONDS:
                other.held = None
            if moment - other.seen_at > FORGET_SECONDS:
                del self._reviewers[other_name]
        reviewer = self._reviewers.setdefault(name, _Reviewer())
        reviewer.seen_at = moment
        return reviewer

    def _held(self) -> set[Pair]:
        return {reviewer.held.pair for reviewer in self._reviewers.values() if reviewer.held}

    def _choose(self, pool: ReviewPool, origin: Origin, reviewer: _Reviewer) -> Pair | None:
        """The audit takes the first free pair: passing over a large cluster would bias it."""
        held, recent = self._held(), set(reviewer.recent_items)
        free = (pair for pair in pool[origin] if pair not in held and pair not in reviewer.skipped)
        first = next(free, None)
        if first is None or origin == Origin.AUDIT or recent.isdisjoint(first):
            return first
        return next(filter(recent.isdisjoint, islice(free, LOOK_AHEAD)), first)

    def _if_open(self, conn: sa.Connection, candidate: Candidate) -> Question | None:
        """The pool may be older than the last verdict, edit or run."""
        both = unchanged(items.rows_by_id(conn, self._collection_id, candidate.pair), candidate.pair, candidate.texts)
        if not both or both[0].scope != both[1].scope:
            return None
        item, other = both
        if verdicts.on_pair(conn, *candidate.pair) is not None:
            return None
        listed, label = published.listing(conn, *candidate.pair), label_on(conn, item, other)
        flagged = listed is not None and listed.standing == Standing.FLAGGED
        if listed and listed.confirmed:
            return None
        # A label has no verdict if it came before its items.
        if (label and (label.is_duplicate or not flagged)) or (candidate.origin == Origin.AUDIT and not flagged):
            return None
        if listed is None:
            return Question(candidate, item, other, Standing.UNLIKELY, UNLISTED)
        candidate = candidate._replace(probability=listed.probability, model_version=listed.model_version)
        return Question(candidate, item, other, listed.standing, listed.reason)
