"""What `dupwatch.toml` can say about a collection's schedule, sources and inbox."""

from dataclasses import asdict, fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, create_model, model_validator

from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.options import ITEM_OPTIONS, PASSWORD_PREFIX, LoadOptions, ReadOptions

OFF = "off"
NIGHTLY = "0 2 * * *"
WEEKLY = "0 4 * * SUN"


def _cron(expression: str) -> str:
    from cronsim import CronSim, CronSimError

    if expression != OFF:
        try:
            next(CronSim(expression, datetime.now(UTC)))
        except (CronSimError, StopIteration) as error:
            raise ValueError(f"write a cron expression such as {NIGHTLY!r}, or {OFF!r}. {error}") from None
    return expression


Cron = Annotated[str, AfterValidator(_cron)]


_INGEST_OPTIONS: dict[str, Any] = {
    field.name: (field.type, field.default)
    for field in (*(field for field in fields(ReadOptions) if field.name in ITEM_OPTIONS), *fields(LoadOptions))
}
_CONFIG = ConfigDict(extra="forbid", defer_build=True)


class IngestSettings(create_model("Options", __config__=_CONFIG, **_INGEST_OPTIONS)):  # type: ignore[misc]
    """The options of `dupwatch ingest`."""

    def options(self) -> ReadOptions:
        return ReadOptions(**self.model_dump(include=set(ReadOptions.__dataclass_fields__)))

    def loading(self) -> LoadOptions:
        return LoadOptions(**self.model_dump(include=set(LoadOptions.__dataclass_fields__)))


class Input(IngestSettings):
    path: Path | None = None
    url: str | None = None
    query: str | None = None
    updated_column: str | None = None
    password_variable: str = Field(default=ReadOptions.password_variable, pattern=rf"^{PASSWORD_PREFIX}\w+$")

    def _choices(self) -> dict[str, Any]:
        return {"path": self.path, "url": self.url}

    @model_validator(mode="after")
    def _names_one_input(self) -> Self:
        if sum(value is not None for value in self._choices().values()) != 1:
            raise ValueError(f"give exactly one of {', '.join(self._choices())}")
        if (self.url is None) != (self.query is None) or (self.updated_column and self.url is None):
            raise ValueError("url and query go together, and updated_column needs them")
        if self.url is not None:
            from dupwatch.worker.config.source_url import check_source_url

            try:
                check_source_url(self.url, self.options())
            except Refused as error:
                raise ValueError(str(error)) from None
        return self

    def job_params(self) -> dict[str, Any]:
        """For an ingest job whose input a worker reads."""
        named = self.model_dump(mode="json", include={"path", "url", "query", "updated_column"}, exclude_none=True)
        return {**named, **asdict(self.loading()), "options": asdict(self.options())}


class ScheduledSource(Input):
    schedule: Cron | None = None  # None: just before each scheduled dedup


class Inbox(IngestSettings):
    folder: Path
    settle_seconds: float = Field(default=30, gt=0)
    then_dedup: bool = True


class ScheduleSettings(BaseModel):
    timezone: ZoneInfo | None = None
    dedup_schedule: Cron = NIGHTLY
    retrain_schedule: Cron = WEEKLY
    sources: list[ScheduledSource] = []
    inbox: Inbox | None = None
