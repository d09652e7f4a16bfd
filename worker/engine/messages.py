"""What jobs are asked, and what they answer. Both are kept as JSON in the job's row."""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import NotRequired, TypedDict


@dataclass(frozen=True)
class DedupParams:
    full: bool = False
    threshold: float | None = None


@dataclass(frozen=True)
class RetrainParams:
    model: str | None = None
    encoder: str | None = None
    budget: float | None = None
    automatic: bool = False  # No person asked for it.
    then_dedup: bool = False


class IngestResult(TypedDict):
    source: str
    columns: dict[str, list[str]]
    added: int
    updated: int
    unchanged: int
    deleted: int
    rejected: int
    causes: dict[str, int]
    left_out: NotRequired[list[str]]  # The input's columns that were not read.
    reread: NotRequired[int]  # Of the updated, those that only gained columns, and kept their verdicts.
    warning: NotRequired[str]
    dedup_job_id: NotRequired[int]


class RunCounts(TypedDict):
    model_version: int
    full_run: bool
    items: int
    texts_encoded: int
    texts_scored: int
    flagged: int
    newly_flagged: int
    candidate_recall: float | None


class DedupResult(RunCounts):
    run_id: int


class Outcome(StrEnum):
    ACTIVATED = auto()
    REGISTERED = auto()
    SKIPPED = auto()


class RetrainResult(TypedDict):
    outcome: Outcome
    verdict: str  # The gate's note.
    newest_label: int
    version: int | None
    kind: str | None
    encoder: str | None
    threshold: float | None
