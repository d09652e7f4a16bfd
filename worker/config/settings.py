"""Settings, from `DUPWATCH_*` variables and then from `dupwatch.toml`."""

import os
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, ConfigDict, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError, TomlConfigSettingsSource

from dupwatch.models.base.settings import TrainingSettings
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.schedules import ScheduleSettings
from dupwatch.worker.config.server import ServerSettings

if TYPE_CHECKING:
    from dupwatch.db.store import Store
    from dupwatch.models.base.runtime import Runtime

Threshold = Annotated[float, Field(gt=0, le=1)]
Hours = Annotated[float, Field(gt=0)]


def url_of(*schemes: str) -> AfterValidator:
    def check(url: SecretStr) -> SecretStr:
        with suppress(ValueError):  # its message may quote part of a password
            parts = urlsplit(url.get_secret_value())
            if parts.scheme in schemes and parts.hostname and parts.port != 0:
                return url
        raise ValueError(f"not of the form {schemes[0]}://host:port/..., with any password percent-encoded")

    return AfterValidator(check)


def _schema_name(name: str) -> str:
    """PostgreSQL would cut a longer one short, and keeps pg_ for itself."""
    if not (0 < len(name.encode()) <= 63 and name.isprintable()) or name.startswith("pg_"):
        raise ValueError("a schema's name has 1 to 63 bytes of printable text, and does not start with pg_")
    return name


def config_file() -> Path:
    return Path(os.environ.get("DUPWATCH_CONFIG") or "dupwatch.toml")


class CollectionSettings(ScheduleSettings):
    model_config = ConfigDict(extra="forbid")

    threshold: Threshold | None = None
    tickets: bool | None = None
    max_age_hours: Hours | None = None


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="DUPWATCH_", env_nested_delimiter="__", env_ignore_empty=True)

    database_url: SecretStr = SecretStr("sqlite:///dupwatch.db")
    database_schema: Annotated[str, AfterValidator(_schema_name)] | None = None
    broker_url: Annotated[SecretStr, url_of("redis", "rediss")] | None = None
    threshold: Threshold | None = None
    threads: int = Field(default_factory=lambda: os.process_cpu_count() or 1, ge=1)
    encoder_folder: Path | None = None
    tickets: bool | None = None  # None: as the items look
    judge: bool = True
    judge_folder: Path | None = None
    cache_folder: Path = Field(default_factory=lambda: Path.home() / ".cache" / "dupwatch")
    shard_size: int | None = Field(default=None, ge=1)
    lease_seconds: float = Field(default=30, gt=0)
    max_attempts: int = Field(default=4, ge=1)
    retry_seconds: float = Field(default=2, ge=0)
    keep_days: float = Field(default=90, gt=0)
    training: TrainingSettings = TrainingSettings()
    timezone: ZoneInfo | None = None
    missed_after_minutes: float = Field(default=60, ge=0)
    max_age_hours: Hours | None = None
    webhook_url: Annotated[SecretStr, url_of("https", "http")] | None = None
    collections: dict[str, CollectionSettings] = {}
    server: ServerSettings = ServerSettings()

    @classmethod
    def settings_customise_sources(cls, settings_cls: Any, *_: Any, **sources: Any) -> tuple[Any, ...]:
        file = TomlConfigSettingsSource(settings_cls, config_file())
        return sources["init_settings"], sources["env_settings"], file

    @property
    def tick_seconds(self) -> float:
        """How often leases are renewed, and services look for work."""
        return self.lease_seconds / 6

    @property
    def alert_seconds(self) -> float:
        """How often services look for problems to tell the webhook of."""
        return 2 * self.lease_seconds

    @property
    def database_name(self) -> str:
        """For messages: the file, or the database on a server, with no credentials."""
        from sqlalchemy import make_url

        url = make_url(self.database_url.get_secret_value())
        name = f"{url.database} on {url.host}" if url.host else str(url.database)
        has_schema = self.database_schema and url.get_backend_name() != "sqlite"
        return f"{name}, schema {self.database_schema}" if has_schema else name

    def of(self, collection: str) -> CollectionSettings:
        return self.collections.get(collection) or CollectionSettings()

    def threshold_of(self, collection: str) -> float | None:
        """The threshold that overrides the model's own, if any."""
        return self.of(collection).threshold or self.threshold

    def tickets_of(self, collection: str) -> bool | None:
        """Whether the user says that the collection is one of tickets."""
        own = self.of(collection).tickets
        return self.tickets if own is None else own

    def runtime(self) -> Runtime:
        from dupwatch.models.base.runtime import Runtime

        return Runtime(self.threads, self.encoder_folder, self.judge_folder)

    def open_store(self) -> Store:
        from dupwatch.db.store import BadAddress, Store

        try:
            return Store(self.database_url.get_secret_value(), 4 * self.lease_seconds, self.database_schema)
        except BadAddress as fault:
            raise Refused(f"bad setting: database_url: {fault}") from None


def load_settings(**overrides: Any) -> Settings:
    if os.environ.get("DUPWATCH_CONFIG") and not config_file().is_file():
        raise Refused(f"DUPWATCH_CONFIG names {config_file()}, which is not a file")
    try:
        return Settings(**overrides)
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise Refused(f"{config_file()} is not valid TOML in UTF-8: {error}") from None
    except SettingsError as error:
        raise Refused(f"bad setting: {error}") from None
    except ValidationError as error:
        raise Refused(f"bad setting: {faults_of(error)}") from None


def faults_of(error: ValidationError) -> str:
    """Values are left out: one may be a password."""
    faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
    return "; ".join(fault.replace("Value error, ", "").removeprefix(": ") for fault in faults)
