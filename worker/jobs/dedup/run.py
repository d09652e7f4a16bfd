"""What all the steps of one run share: the pin, and the keys that they hand on."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from math import ceil
from typing import Any

import numpy as np
import sqlalchemy as sa

from dupwatch.db.ledger import job_data
from dupwatch.db.queries import registry
from dupwatch.models.judge.memory import Memory
from dupwatch.models.rules.lookalikes import POSSIBLE_SHARE
from dupwatch.worker.engine.step import Step
from dupwatch.worker.vectors.arrays import from_bytes, to_bytes
from dupwatch.worker.vectors.segments import GRAPH, NEIGHBOURS, READINGS, Segment, Segments
from dupwatch.worker.versions import artifacts

# Every shard passes over all segments, so past MANY_SHARDS they grow in size and not in number.
FEWEST_SHARDS, MANY_SHARDS = 8, 16
SMALLEST_SHARD, USUAL_SHARD, LARGEST_SHARD = 8192, 100_000, 500_000
WORTH_ANOTHER_PROCESS = 3 * SMALLEST_SHARD


@dataclass(frozen=True)
class Pin:
    """The state that a run works on. Whatever changes later is left for the next run."""

    revision: int
    version: int
    threshold: float
    full: bool

    def save(self, conn: sa.Connection, job_id: int) -> None:
        job_data.put(conn, job_id, "pin", json.dumps(asdict(self)).encode())


class Run:
    def __init__(self, step: Step, conn: sa.Connection) -> None:
        self.step = step
        self.pin = Pin(**json.loads(job_data.get(conn, step.job.id, "pin")))
        version = registry.find(conn, step.collection_id, self.pin.version)
        assert version is not None
        self.model = artifacts.load(conn, version)
        self.runtime = step.settings.runtime()

    @classmethod
    def of(cls, step: Step) -> Run:
        with step.store.read() as conn:
            run = cls(step, conn)
            run.segments(conn).tidy_cache()
            return run

    @property
    def possible_threshold(self) -> float:
        return min(self.model.possible_threshold, self.pin.threshold * POSSIBLE_SHARE)

    @contextmanager
    def reading(self) -> Iterator[Segments]:
        with self.step.store.read() as conn:
            yield self.segments(conn)

    def segments(self, conn: sa.Connection) -> Segments:
        return Segments(conn, self.step.settings, self.step.collection_id, self.step.job.id)

    def graph(self, segments: Segments) -> list[Segment]:
        """The scored lists. A full run owes nothing to earlier runs."""
        return [part for part in segments.of(GRAPH) if part.job_id is not None or not self.pin.full]

    def lists(self, segments: Segments) -> list[Segment]:
        """Every text's latest neighbour list, scored yet or not."""
        return [part for part in self.graph(segments) if part.job_id is None] + segments.of(NEIGHBOURS)

    def keep_readings(self, conn: sa.Connection, memory: Memory) -> None:
        """A full run stages all that it used, so that the rest can be dropped."""
        readings = np.concatenate([memory.fresh(), memory.recalled()]) if self.pin.full else memory.fresh()
        self.segments(conn).add(READINGS, "", readings, staged=True)

    def save(self, conn: sa.Connection, name: str, array: np.ndarray) -> None:
        job_data.put(conn, self.step.job.id, name, to_bytes(array))

    def load(self, conn: sa.Connection, name: str) -> np.ndarray:
        return from_bytes(job_data.get(conn, self.step.job.id, name))

    def shard_size(self, total: int) -> int:
        """Enough shards to share among workers, but none so small that starting it is most of its cost."""
        largest = self.step.settings.shard_size or min(max(USUAL_SHARD, total / MANY_SHARDS), LARGEST_SHARD)
        size = min(largest, max(SMALLEST_SHARD, total / FEWEST_SHARDS))
        # An even number, or one of two workers idles through the last.
        return max(1, ceil(total / max(1, 2 * round(total / size / 2))))

    def split(self, keys: np.ndarray) -> list[np.ndarray]:
        size = self.shard_size(len(keys))
        return [keys[start : start + size] for start in range(0, len(keys), size)]

    def fan_out(
        self, conn: sa.Connection, kind: str, shards: list[np.ndarray], threaded: bool = False, **params: Any
    ) -> None:
        """Add a phase with a step for each array of keys. `threaded` work uses all cores by itself."""
        for number, keys in enumerate(shards):
            self.save(conn, f"{kind}/{number}", np.sort(keys))
        if not threaded and sum(map(len, shards)) >= WORTH_ANOTHER_PROCESS:
            params["one_core"] = True
        self.step.then(conn, kind, [{"shard": number, **params} for number in range(len(shards))])

    def shard(self, conn: sa.Connection) -> np.ndarray:
        """This step's keys, sorted."""
        return self.load(conn, f"{self.step.row.kind}/{self.step.params['shard']}")
