"""Runs the server's jobs of one queue where there is no broker, and ends when none is left."""

import os
import signal
import sys
from contextlib import suppress

from dupwatch.install import open_install
from dupwatch.web.dispatch import next_jobs
from dupwatch.worker.engine.inline import run_job
from dupwatch.worker.engine.runner import Runner
from dupwatch.worker.service.webhook import announce


def main(queue: str) -> None:
    os.nice(10)  # pages and checks come first
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the step is given back
    settings, store = open_install()
    runner = Runner(store, settings)
    while job_id := next_jobs(store).get(queue):
        run_job(runner, job_id)
        announce(settings, store)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main(sys.argv[1])
