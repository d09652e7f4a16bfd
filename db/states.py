"""The words that rows hold. Users read them in the views, so they never change."""

from enum import StrEnum, auto


class JobKind(StrEnum):
    INGEST = auto()
    DEDUP = auto()
    RETRAIN = auto()


class JobState(StrEnum):
    QUEUED = auto()
    RUNNING = auto()
    DONE = auto()
    FAILED = auto()
    CANCELLED = auto()


UNFINISHED = (JobState.QUEUED, JobState.RUNNING)
GIVEN_UP = (JobState.FAILED, JobState.CANCELLED)
RAN_TO_END = (JobState.DONE, JobState.FAILED)


class StepState(StrEnum):
    WAITING = auto()
    RUNNING = auto()
    DONE = auto()
    FAILED = auto()


class ClusterChange(StrEnum):
    CREATED = auto()
    GREW = auto()
    SHRANK = auto()
    CANONICAL_CHANGED = auto()
    MERGED = auto()
    SPLIT = auto()
    DISSOLVED = auto()


class Origin(StrEnum):
    """Where a label came from: a file or the API, or how the review pages chose its pair."""

    IMPORT = auto()
    AUDIT = auto()
    UNCERTAIN = auto()
    CLUSTER = auto()


REVIEWED = (Origin.AUDIT, Origin.UNCERTAIN, Origin.CLUSTER)


class ActionKind(StrEnum):
    SAME = auto()
    DIFFERENT = auto()
    CONFIRM = auto()  # a whole cluster
    CANONICAL = auto()
    IMPORT = auto()


class Standing(StrEnum):
    FLAGGED = auto()
    POSSIBLE = auto()
    UNLIKELY = auto()
