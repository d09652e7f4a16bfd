"""The `[training]` settings."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

MOST_MINUTES = 20 * 60  # A step has a day.


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class XgboostSettings(Section):
    eta: float = Field(default=0.1, gt=0, le=1)
    depth: int | None = Field(default=None, ge=1, le=16)  # None: deeper with more labels.
    l2: float = Field(default=10, ge=0, validation_alias="lambda", serialization_alias="lambda")
    gamma: float = Field(default=0, ge=0)
    bins: int = Field(default=64, ge=2)
    rounds: int = Field(default=600, ge=1)
    patience: int = Field(default=50, ge=1)
    metric: Literal["logloss", "aucpr", "auc", "error"] = "logloss"


class ForestSettings(Section):
    trees: int = Field(default=100, ge=1)
    depth: int = Field(default=12, ge=1, le=20)


class NetworkSettings(Section):
    embedding: int = Field(default=128, ge=1)  # At most the width of the encoder's token embeddings.
    dropout: float = Field(default=0.1, ge=0, lt=1)
    max_tokens: int = Field(default=128, ge=2)
    batch: int = Field(default=128, ge=1)
    rate: float = Field(default=0.002, gt=0, le=1)
    epochs: int = Field(default=4, ge=1)
    patience: int = Field(default=6, ge=1)  # In checks.


class CnnSettings(NetworkSettings):
    filters: int = Field(default=256, ge=1)
    window: int = Field(default=3, ge=1)
    units: int = Field(default=192, ge=1)


class MalstmSettings(NetworkSettings):
    rate: float = Field(default=0.005, gt=0, le=1)
    epochs: int = Field(default=10, ge=1)
    units: int = Field(default=96, ge=1)
    layers: int = Field(default=1, ge=1)


Probability = Annotated[float, Field(gt=0, lt=1)]


class StackSettings(Section):
    doubt: tuple[Probability, Probability] = (0.15, 0.96)
    neighbours: int = Field(default=3, ge=1)

    @field_validator("doubt")
    @classmethod
    def _ascends(cls, doubt: tuple[float, float]) -> tuple[float, float]:
        if doubt[0] >= doubt[1]:
            raise ValueError("give the lower probability first")
        return doubt


class TrainingSettings(Section):
    budget_minutes: float = Field(default=30, gt=0, le=MOST_MINUTES)
    balance: Literal["none", "weights", "downsample"] = "none"
    target_precision: float | None = Field(default=None, gt=0, lt=1)
    seed: int = Field(default=0, ge=0)
    xgboost: XgboostSettings = XgboostSettings()
    forest: ForestSettings = ForestSettings()
    cnn: CnnSettings = CnnSettings()
    malstm: MalstmSettings = MalstmSettings()
    stack: StackSettings = StackSettings()
