"""Decides which source an input belongs to, where a file's name alone would double items or lose them."""

import re
from collections.abc import Iterator

import pyarrow as pa
import sqlalchemy as sa

from dupwatch.db.queries import items, sources
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.items import staging
from dupwatch.worker.items.loading import Incoming, incoming_rows
from dupwatch.worker.readers.arrays import arrow_array
from dupwatch.worker.readers.items import MadeIds

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_WEEKDAY = r"(?<![a-z])(?:mon|tue|wed|thu|fri|sat|sun)(?:[a-z]*day)?(?![a-z])"
_DAY = (
    r"(?:19|20)\d\d(?:[-_./]?\d\d){2}|(?:19|20)\d\d(?:[-_./]\d\d?){2}|(?:\d\d?[-_.]){2}(?:20)?\d\d"
    rf"|(?:\d+[-_. ]*)?(?<![a-z]){_MONTH}[-_. ]*\d+|\d+[-_. ]*{_MONTH}|{_WEEKDAY}|1\d{{9}}"
)
_DATE = re.compile(rf"(?<!\d)(?:(?:{_DAY})(?:[-_.:,T +]*\d+)*[-_., ]*)+", re.IGNORECASE)
_NUMBERING = re.compile(r"(?<=^sql-)[0-9a-f]{8}$|[\W_]*\d+[\W_]*")
FEWEST_REPEATS = 3
_SAMPLE_PER_BATCH = 64


class InputSource:
    """The source of one staged input. It works under the collection's lock."""

    def __init__(self, conn: sa.Connection, collection_id: int, job_id: int, manifest: staging.Manifest) -> None:
        self._conn, self._collection_id, self._job_id = conn, collection_id, job_id
        self._manifest = manifest
        self.former_readings = manifest.former_readings
        self.name = self._id_seed = manifest.source
        if manifest.makes_ids and not manifest.partial:
            if manifest.named:
                self._id_seed = self._earlier_seed()
            else:
                self.name = self._id_seed = self._series()

    @property
    def remakes_ids(self) -> bool:
        return self._id_seed != self._manifest.source

    def tables(self, id_seed: str | None = None) -> Iterator[pa.Table]:
        """The accepted rows. Made ids hash a source's name, so they are made anew if that has changed."""
        seed = id_seed or self._id_seed
        made_ids = MadeIds(seed)
        for _, table in staging.tables(self._conn, self._job_id, staging.ITEMS):
            if seed != self._manifest.source:
                ids = [made_ids.next(row.scope, row.title, row.body) for row in incoming_rows(table)]
                table = table.set_column(table.column_names.index("id"), "id", arrow_array(ids, pa.string()))
            yield table

    def rows(self) -> Iterator[Incoming]:
        return (row for table in self.tables() for row in incoming_rows(table))

    def ids(self) -> dict[str, str]:
        """The rows' ids, by those that they were staged with."""
        tables = zip(self.tables(self._manifest.source), self.tables(), strict=True)
        return dict(pair for both in tables for pair in zip(*(table["id"].to_pylist() for table in both), strict=True))

    def former_rows(self, reading: int) -> list[tuple[str | None, str | None, int]]:
        """Each row's staged id, and its id and text key under that earlier reading."""
        tables = staging.tables(self._conn, self._job_id, f"{staging.FORMER}{reading}/")
        return [row for _, table in tables for row in zip(*table.to_pydict().values(), strict=True)]

    def continues(self, source: str) -> bool:
        """Whether this input may be a later state of that source."""
        if source == self.name or _undated(source) != _undated(self._manifest.default_source):
            return source == self.name
        return not (self._manifest.named and self._listings(source, here=False))

    def refuse_emptying_another_file(self, absent: set[str]) -> None:
        """`us/tickets.csv` and `eu/tickets.csv` have one name, but neither is a snapshot of the other."""
        for listing in [] if self._manifest.named else self._listings(self.name, here=False):
            listed = items.rows_by_id(self._conn, self._collection_id, listing.sample).values()
            if listed and all(item.external_id in absent for item in listed):
                raise Refused(
                    f"this snapshot would delete all that a file of the same name in {listing.folder}"
                    " listed, so nothing was changed. If they are two sources, name each with --source."
                    " To delete those items, give --force."
                )

    def record_listing(self, sample: list[str], is_whole_source: bool) -> None:
        if self._manifest.folder is not None and sample:
            outdated = self._listings(self.name, here=True)
            sources.replace_listings(
                self._conn,
                outdated + self._listings(self.name, here=False) if is_whole_source else outdated,
                collection_id=self._collection_id,
                source=self.name,
                folder=self._manifest.folder,
                id_seed=self._id_seed,
                sample=[item.id for item in items.by_external_ids(self._conn, self._collection_id, sample)],
            )

    def _listings(self, source: str, here: bool) -> list[sources.Listing]:
        """Those of this file's folder, or else of others. A folder for each night is one folder."""
        if self._manifest.folder is None:
            return []
        folder = _undated(self._manifest.folder)
        every = sources.listings_of(self._conn, self._collection_id, source)
        return [listing for listing in every if (_undated(listing.folder) == folder) == here]

    def _earlier_seed(self) -> str:
        """A file that is given a --source after some nights without one keeps its ids."""
        own = sources.listings_of(self._conn, self._collection_id, self.name)
        earlier = own or self._listings(self._manifest.default_source, here=True)
        if earlier:
            return earlier[0].id_seed
        unnamed, sizes = self._manifest.default_source, items.source_sizes(self._conn, self._collection_id)
        if self.name in (unnamed, *sizes) or self._listings(unnamed, here=False):
            return self.name  # The name is there to keep it apart.
        # An earlier night's file, or one that was read before listings were kept.
        last = next((other for other in reversed(sizes) if _undated(other) == _undated(unnamed)), None)
        return last if last and self._repeats(last)[0] > sizes[last] / 2 else self.name

    def _series(self) -> str:
        """With no ids, only its rows tell whether a file is a later state of another."""
        name = self.name
        if self._listings(name, here=True):
            return name
        sizes = items.source_sizes(self._conn, self._collection_id)
        if name in sizes:
            if (others := self._listings(name, here=False)) and 0 < self._repeats(name)[0] <= sizes[name] / 2:
                raise _in_doubt(f"the file of the same name in {others[0].folder}", name, "--source with another name")
            return name
        earlier = next((other for other in reversed(sizes) if _family(other) == _family(name)), None)
        if earlier is None:
            return name
        repeated, rows = self._repeats(earlier)
        share = repeated / min(rows, sizes[earlier]) if repeated >= FEWEST_REPEATS else 0
        if share > 1 / 2 and _DATE.search(name):
            return earlier
        if share > 1 / 4 or repeated > sizes[earlier] / 2:
            raise _in_doubt(f"source {earlier!r}", earlier, f"--source {name!r}")
        return name

    def _repeats(self, source: str) -> tuple[int, int]:
        """How many of the rows are items of that source, and how many rows there are."""
        repeated = total = 0
        for table in self.tables(source):
            rows = {row.id: row for row in incoming_rows(table)}
            stored = items.by_external_ids(self._conn, self._collection_id, rows)
            repeated += sum(rows[item.external_id].has_date_of(item) for item in stored)
            total += len(rows)
        return repeated, total


def sample_of(ids: list[str]) -> list[str]:
    """From the last, since that is the likeliest to be in the next night's file."""
    return ids[:: -1 - len(ids) // _SAMPLE_PER_BATCH]


def _undated(name: str) -> str:
    return _DATE.sub("\0", name)


def _family(name: str) -> str:
    """Equal for names that differ only in a date or, where there is none, in a number."""
    return _undated(name) if _DATE.search(name) else _NUMBERING.sub("", name)


def _in_doubt(other: str, same: str, apart: str) -> Refused:
    return Refused(
        f"this input has no ids and repeats rows of {other}, so nothing was changed."
        f" If those are the same items, give --source {same!r}. If they are new items, give {apart}."
    )
