"""Finds the header row under any title or export details."""

from collections.abc import Collection, Sequence

from dupwatch.worker.readers.names import plain

SEARCHED_ROWS = 30


def count_known(row: Sequence[str], known: Collection[str]) -> int:
    return len({plain(cell) for cell in row[:1000] if len(cell) < 200}.intersection(known))


def find_header(rows: Sequence[Sequence[str]], known: Collection[str]) -> int | None:
    """The row with most known names, of those that can start a table. None if all rows are blank.

    A row can if it follows a blank one or is fuller than all above it, so that a data row which
    happens to hold the word "question" is not taken for the header.
    """
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    starts = [
        index
        for index, count in enumerate(filled)
        if count
        and (index == 0 or count > max(filled[:index]) or not filled[index - 1] and count >= max(filled[:index]))
    ]
    best = max(starts, key=lambda index: (count_known(rows[index], known), filled[index]), default=None)
    if best is not None and not count_known(rows[best], known):
        return starts[0]
    return best


def header_names(row: Sequence[str]) -> list[str]:
    names = [cell.replace("\0", "").strip() for cell in row]
    while names and not names[-1]:
        names.pop()
    return names


def numbered(width: int) -> list[str]:
    """The names of columns that have none."""
    return [str(number) for number in range(1, width + 1)]
