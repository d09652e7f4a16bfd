"""What a machine lends to a model: it changes the speed, never the result."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from dupwatch.models.base import progress


@dataclass(frozen=True)
class Runtime:
    threads: int = 1
    encoder_folder: Path | None = None
    judge_folder: Path | None = None


class EncoderUnavailable(Exception):
    """The encoder's weights cannot be had. The message says what to do."""


def map_in_threads[Task, Result](work: Callable[[Task], Result], tasks: Sequence[Task], threads: int) -> list[Result]:
    """Results in the order of the tasks. Pays only for work that releases the GIL."""
    if threads <= 1 or len(tasks) <= 1:
        return progress.each(work, tasks)
    with ThreadPoolExecutor(threads) as pool:
        return list(progress.counted(pool.map(work, tasks), len(tasks)))
