"""The `[server]` settings."""

from pydantic import BaseModel, ConfigDict, Field, SecretStr


class ServerSettings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    token: SecretStr | None = Field(default=None, min_length=16)
    max_request_bytes: int = Field(default=8_000_000, ge=1000)
    audit_share: float = Field(default=0.2, ge=0, le=1)
    retrain_after: int = Field(default=200, ge=0)  # new verdicts; 0 is never
