"""Makes the commands' code behave as a library should in somebody else's process."""

import gc
import logging
import random
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from sqlalchemy.exc import DBAPIError

from dupwatch.commands.following import follow
from dupwatch.db.store import Store
from dupwatch.terminal import note
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.engine.runner import EXPLAINED

# An option in a message, with the value that it may be given there.
_OPTION = re.compile(r"""--([a-z]+(?:-[a-z]+)*?)(?:-column)?(?![\w-])(?: (""|'[^']*'))?""")


@contextmanager
def library_call() -> Iterator[None]:
    """Errors are Python's own, and what a job sets for the whole process is put back."""
    with ExitStack() as undo:
        undo.callback(gc.set_threshold, *gc.get_threshold())
        if not logging.root.handlers:  # Or else the caller's logging shows the notices.
            notices, handler = logging.getLogger("dupwatch.notices"), logging.StreamHandler(sys.stderr)
            notices.addHandler(handler)
            undo.callback(notices.removeHandler, handler)
        try:
            yield
        except Refused as refusal:
            raise ValueError(_OPTION.sub(_as_argument, str(refusal))) from None
        except EXPLAINED as failure:
            raise RuntimeError(str(failure)) from None
        except DBAPIError as error:
            raise RuntimeError(f"the database says: {error.orig}") from None


@contextmanager
def computing() -> Iterator[None]:
    """Search limits faiss to one thread, and Keras seeds the global generators."""
    import faiss

    with ExitStack() as undo:
        undo.callback(faiss.omp_set_num_threads, faiss.omp_get_max_threads())
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        with library_call():
            yield


def finished(settings: Settings, store: Store, job_id: int, progress: bool) -> Any:
    """The job's result. With a broker the workers run it, and this waits for them."""
    if settings.broker_url is not None:
        from dupwatch.worker.service.waking import wake

        if (fault := wake(settings, store)) is not None:
            note(f"Job {job_id} waits for the broker, which cannot be reached: {fault}")
    return follow(settings, store, job_id, progress)


def _as_argument(option: re.Match[str]) -> str:
    return f"{option[1].replace('-', '_')}={option[2] or ''}"
