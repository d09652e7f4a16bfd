"""The `dupwatch` command, plus small jobs that misbehave to order and a way to hold any step at its commit.

While `hold/<step kind>` exists in the working folder, such a step waits with its work done and nothing
committed. With `hold/<step kind>.inside` it waits in its transaction, with everything written.
To let one process go on, remove the mark that it leaves beside the hold.
With `hold/send-twice`, every message is sent twice. With `hold/claim-nothing`, no step is begun.
"""

import os
import signal
import sys
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

from dupwatch.worker.config.errors import Refused
from dupwatch.worker.engine.catalogue import FIRST_STEP, STEPS, StepKind
from dupwatch.worker.engine.runner import Runner
from dupwatch.worker.engine.step import Step


def fan_out(step):
    with step.finish() as conn:
        step.then(conn, "toy.shard", [{}] * step.job.params.get("shards", 1))
        step.then(conn, "toy.end")


def shard(step):
    fault = step.job.params.get("fault")
    if step.row.attempts <= step.job.params.get("times", sys.maxsize):
        if fault == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        if fault == "raise":
            raise RuntimeError(step.job.params.get("message", "out of luck"))
        if fault == "refuse":
            raise Refused("not like that")
    with step.finish():
        pass


def end(step):
    b"x" * step.job.params.get("ballast", 0)
    with step.finish() as conn:
        step.conclude(conn, {"threads": step.settings.threads})


def hang_once(step):
    if step.row.attempts == 1:
        sum(range(10**15))  # never lets go of the GIL
    end(step)


TOY_STEPS = {
    "toy.plan": StepKind(f"{__name__}:fan_out", "Planning"),
    "toy.shard": StepKind(f"{__name__}:shard", "Sharding"),
    "toy.end": StepKind(f"{__name__}:end", "Ending"),
    "toy.train": StepKind(f"{__name__}:end", "Training", queue="training"),
    "toy.hang": StepKind(f"{__name__}:hang_once", "Hanging", deadline_seconds=3),
}
TOY_JOBS = {"toy": "toy.plan", "toy-training": "toy.train", "toy-hang": "toy.hang"}


def wait_at(name):
    hold, mark = Path("hold", name), Path("hold", f"{name}@{os.getpid()}")
    if hold.exists():
        mark.touch()
    while hold.exists() and mark.exists():
        time.sleep(0.02)


def holdable(finish):
    @contextmanager
    def held(step):
        wait_at(step.row.kind)
        with finish(step) as conn:
            yield conn
            wait_at(f"{step.row.kind}.inside")

    return held


def idling(run_next):
    return lambda *args, **options: not Path("hold/claim-nothing").exists() and run_next(*args, **options)


def doubling(send_task):
    def send(app, *args, **options):
        options["task_id"] = options.get("task_id") or str(uuid.uuid4())
        if Path("hold/send-twice").exists():
            Path(f"hold/send-twice@{os.getpid()}").touch()
            send_task(app, *args, **options)
        return send_task(app, *args, **options)

    return send


if __name__ == "__main__":
    from celery import Celery

    from dupwatch.cli import main

    STEPS.update(TOY_STEPS)
    FIRST_STEP.update(TOY_JOBS)
    Step.finish = holdable(Step.finish)
    Runner.run_next = idling(Runner.run_next)
    Celery.send_task = doubling(Celery.send_task)
    main()
