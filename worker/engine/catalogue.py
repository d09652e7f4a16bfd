"""Every kind of step, and the step that each kind of job starts with."""

from dataclasses import dataclass

HOUR = 3600
QUEUES = ("default", "training")


@dataclass(frozen=True)
class StepKind:
    function: str  # imported only when a step runs
    title: str
    queue: str = "default"
    deadline_seconds: float = 2 * HOUR


STEPS = {
    "ingest.read": StepKind("dupwatch.worker.jobs.ingest:read", "Reading"),
    "ingest.load": StepKind("dupwatch.worker.jobs.ingest:load", "Loading"),
    "dedup.plan": StepKind("dupwatch.worker.jobs.dedup.plan:plan", "Planning"),
    "dedup.encode": StepKind("dupwatch.worker.jobs.dedup.encode:encode", "Encoding"),
    "dedup.index": StepKind("dupwatch.worker.jobs.dedup.index:index", "Indexing"),
    "dedup.search": StepKind("dupwatch.worker.jobs.dedup.search:search", "Searching"),
    "dedup.gather": StepKind("dupwatch.worker.jobs.dedup.gather:gather", "Gathering"),
    "dedup.score": StepKind("dupwatch.worker.jobs.dedup.score:score", "Scoring"),
    "dedup.link": StepKind("dupwatch.worker.jobs.dedup.link:link", "Linking"),
    "dedup.cluster": StepKind("dupwatch.worker.jobs.dedup.cluster:cluster", "Clustering"),
    "dedup.publish": StepKind("dupwatch.worker.jobs.dedup.publish:publish", "Publishing"),
    "retrain.plan": StepKind("dupwatch.worker.jobs.retrain.plan:plan", "Splitting", "training"),
    "retrain.fit": StepKind("dupwatch.worker.jobs.retrain.fit:fit", "Fitting", "training", 24 * HOUR),
    "retrain.encode": StepKind("dupwatch.worker.jobs.retrain.train:encode", "Encoding", "training", 24 * HOUR),
    "retrain.train": StepKind("dupwatch.worker.jobs.retrain.train:train", "Training", "training", 24 * HOUR),
    "retrain.gate": StepKind("dupwatch.worker.jobs.retrain.gate:gate", "Comparing", "training", 6 * HOUR),
}

FIRST_STEP = {"ingest": "ingest.read", "dedup": "dedup.plan", "retrain": "retrain.plan"}


def kinds_on(queue: str) -> list[str]:
    return [kind for kind, step in STEPS.items() if step.queue == queue]
