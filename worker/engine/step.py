"""What a step's function works with. A step may run twice, but it commits once."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from dupwatch.db.ledger import jobs, steps
from dupwatch.db.records import Job, StepRow
from dupwatch.db.states import JobState
from dupwatch.db.store import Store, now
from dupwatch.worker.config.settings import Settings


class ClaimLost(Exception):
    """Another worker has taken the step, or its job has ended."""


@dataclass
class Step:
    store: Store
    settings: Settings
    job: Job
    row: StepRow
    # Kept by this process for the next step, if that is of the same job and phase.
    memo: dict[str, Any] = field(default_factory=dict)
    fraction_done: float = 0
    lost: bool = False

    @property
    def params(self) -> dict[str, Any]:
        return self.row.params

    @property
    def collection_id(self) -> int:
        return self.job.collection_id

    def progress(self, fraction: float) -> None:
        """Report how far the step is. Raises ClaimLost once there is no point in going on."""
        self.fraction_done = fraction
        if self.lost:
            raise ClaimLost

    def advance(self, fraction: float) -> None:
        """Like `progress`, for estimates: they never go back, and never say that all is done."""
        self.fraction_done = max(self.fraction_done, min(fraction, 0.99))

    @contextmanager
    def checkpoint(self) -> Iterator[sa.Connection]:
        """A transaction that commits only while the step is ours."""
        with self.store.write() as conn:
            self._fence(conn, progress=self.fraction_done)
            yield conn

    @contextmanager
    def finish(self) -> Iterator[sa.Connection]:
        """The transaction that holds the step's results and marks it done."""
        with self.checkpoint() as conn:
            yield conn
            steps.mark_done(conn, self.row.id)

    def then(self, conn: sa.Connection, kind: str, shards: Sequence[dict[str, Any]] = ({},)) -> None:
        """Add a phase to the job: one step for each shard's parameters."""
        steps.add_phase(conn, self.job.id, kind, shards)

    def conclude(self, conn: sa.Connection, result: Mapping[str, Any]) -> None:
        """End the job as done. Its last step calls this inside `finish`."""
        jobs.end(conn, self.job.id, JobState.DONE, result=result)
        jobs.prune(conn, self.collection_id, timedelta(days=self.settings.keep_days))

    def _fence(self, conn: sa.Connection, **values: Any) -> None:
        lease = now(conn) + timedelta(seconds=self.settings.lease_seconds)
        if not steps.fence(conn, self.job.id, self.row.id, self.row.token, held_until=lease, **values):
            raise ClaimLost
