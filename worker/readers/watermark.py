"""Finds the stretches of a source's `updated_at` order that changed since it was last read.

"Newer than the last stamp" loses a row whose transaction commits late, and looking back a while only
loses fewer. So the ids and stamps are cut into stretches, and the watermark is their checksums:
a late row, however late, changes the checksum of the stretch that it lands in.
"""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from dupwatch.db.foreign import Span

STAMPS_PER_STRETCH = 64  # on average
MOST_SPANS = 200  # in one query


def changed_spans(stamps: Iterable[Sequence[Any]], known: Collection[str]) -> tuple[list[Span], list[str]]:
    """The spans of stamps to read, and the checksums to keep once they are read."""
    stretches = list(_stretches(stamps))
    # The newest stamp is always read again: a row can be edited twice within it.
    checksums = [checksum for _, _, checksum in stretches[:-1]]
    unchanged = set(checksums).intersection(known)
    spans = []
    for same, group in groupby(stretches, key=lambda stretch: stretch[2] in unchanged):
        if not same:
            run = list(group)
            spans.append((run[0][0], run[-1][1]))
    step = len(spans) // MOST_SPANS + 1
    return [(spans[at][0], spans[at : at + step][-1][1]) for at in range(0, len(spans), step)], checksums


def _stretches(stamps: Iterable[Sequence[Any]]) -> Iterator[tuple[Any, Any, str]]:
    """A stamp's own hash says whether a stretch ends at it, so a change moves no cut elsewhere."""
    stretch: list[tuple[Any, bytes]] = []
    for stamp, rows in groupby(stamps, key=itemgetter(-1)):
        if len(stretch) > 1 and _ends_stretch(stretch[-2][0]):
            yield _summed(stretch[:-1])
            del stretch[:-1]
        stretch.append((stamp, "\0".join([str(stamp), *(str(part) for row in rows for part in row[:-1]), ""]).encode()))
    yield from (_summed(part) for part in (stretch[:-1], stretch[-1:]) if part)


def _ends_stretch(stamp: Any) -> bool:
    return hashlib.blake2b(str(stamp).encode(), digest_size=1).digest()[0] % STAMPS_PER_STRETCH == 0


def _summed(stretch: list[tuple[Any, bytes]]) -> tuple[Any, Any, str]:
    checksum = hashlib.blake2b(b"".join(rows for _, rows in stretch), digest_size=6).hexdigest()
    return stretch[0][0], stretch[-1][0], checksum
