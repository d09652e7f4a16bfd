"""A collection's schedules, and when each is next due."""

import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo

from cronsim import CronSim

from dupwatch.db.states import JobKind
from dupwatch.worker.config.schedules import NIGHTLY, OFF, ScheduledSource
from dupwatch.worker.config.settings import Settings

_IDENTITY = {"path", "url", "query", "sheet", "source", "snapshot", "updated_column"}


@dataclass(frozen=True)
class Schedule:
    collection: str
    kind: str
    cron: str
    zone: tzinfo
    source: ScheduledSource | None = None

    @property
    def requester(self) -> str:
        """What its jobs show as `requested_by`. A source keeps its name when others are added."""
        if self.source is None:
            return "schedule"
        identity = self.source.model_dump_json(include=_IDENTITY)
        return f"schedule {hashlib.sha256(identity.encode()).hexdigest()[:8]}"

    @property
    def name(self) -> str:
        return f"{self.requester}/{self.kind}/{self.collection}"

    def due_after(self, moment: datetime) -> datetime:
        """As in Debian's cron, a time that the clocks skip comes at the change, and a repeated one once."""
        times = (due.astimezone(UTC) for due in CronSim(self.cron, moment.astimezone(self.zone)))
        # In a repeated hour, the next time on the wall clock may have passed already.
        return next(due for due in times if due > moment)


def schedules_of(settings: Settings, collection: str) -> list[Schedule]:
    """In the order in which a night runs them."""
    own = settings.of(collection)
    zone = own.timezone or settings.timezone or UTC
    night = NIGHTLY if own.dedup_schedule == OFF else own.dedup_schedule
    schedules = [
        *(Schedule(collection, JobKind.INGEST, source.schedule or night, zone, source) for source in own.sources),
        Schedule(collection, JobKind.DEDUP, own.dedup_schedule, zone),
        Schedule(collection, JobKind.RETRAIN, own.retrain_schedule, zone),
    ]
    return [schedule for schedule in schedules if schedule.cron != OFF]
