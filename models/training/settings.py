"""The `[training]` settings."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class XgboostSettings(Section):
    eta: float = Field(default=0.1, gt=0, le=1)
    depth: int | None = Field(default=None, ge=1, le=16)  # None: deeper with more labels.
    l2: float = Field(default=10, ge=0, validation_alias="lambda", serialization_alias="lambda")
    gamma: float = Field(default=0, ge=0)
    bins: int = Field(default=64, ge=2)
    rounds: int = Field(default=600, ge=1)
    patience: int = Field(default=30, ge=1)
    metric: Literal["logloss", "aucpr", "auc", "error"] = "logloss"


class ForestSettings(Section):
    trees: int = Field(default=100, ge=1)
    depth: int = Field(default=12, ge=1, le=20)


class TrainingSettings(Section):
    budget_minutes: float = Field(default=20, gt=0)
    balance: Literal["none", "weights", "downsample"] = "none"
    target_precision: float | None = Field(default=None, gt=0, lt=1)
    seed: int = Field(default=0, ge=0)
    xgboost: XgboostSettings = XgboostSettings()
    forest: ForestSettings = ForestSettings()
