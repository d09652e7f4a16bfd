"""How far a long computation is, with no callback passed through every function.

The caller says what share of the whole a block is. Loops inside such a block then count for it.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass
class _Span:
    report: Callable[[float], None]
    start: float = 0
    size: float = 1
    counts: bool = False


_current: ContextVar[_Span | None] = ContextVar("progress", default=None)


@contextmanager
def reported_to(report: Callable[[float], None]) -> Iterator[None]:
    """A second loop in one part counts from its start again, so `report` should keep the highest."""
    with _current.set(_Span(report)):
        yield


@contextmanager
def part(start: float = 0, end: float = 1, if_counted: bool = False) -> Iterator[None]:
    """The block takes the enclosing one from `start` to `end`. `if_counted`: only inside another part."""
    if (outer := _current.get()) is None or (if_counted and not outer.counts):
        yield
        return
    span = _Span(outer.report, outer.start + start * outer.size, (end - start) * outer.size, counts=True)
    with _current.set(span):
        yield
    span.report(span.start + span.size)


def each[Item, Result](work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Does the work on each item as an equal part of the enclosing part."""
    results = []
    for place, item in enumerate(items):
        with part(place / len(items), (place + 1) / len(items), if_counted=True):
            results.append(work(item))
    return results


def counted[Result](results: Iterable[Result], total: int) -> Iterator[Result]:
    """For results that other threads make."""
    span = _current.get()
    for done, result in enumerate(results, 1):
        if span is not None and span.counts:
            span.report(span.start + span.size * done / total)
        yield result
