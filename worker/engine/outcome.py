"""What an ended job gives its caller: a result, or an error."""

from typing import Any

from dupwatch.db.records import Job
from dupwatch.db.states import JobState
from dupwatch.worker.config.errors import Failed, Refused


class JobError(Exception):
    """An error that a job's row already holds."""

    def __init__(self, job_id: int, message: str | None) -> None:
        super().__init__(message)
        self.job_id = job_id


class JobRefused(JobError, Refused):
    pass


class JobFailed(JobError, Failed):
    pass


def result_of(job: Job) -> dict[str, Any]:
    if job.state == JobState.CANCELLED:
        raise JobFailed(job.id, f"job {job.id} was cancelled")
    if job.state == JobState.FAILED:
        raise JobRefused(job.id, job.error) if job.refused else JobFailed(job.id, f"job {job.id} failed: {job.error}")
    return {"job_id": job.id, **job.result}
