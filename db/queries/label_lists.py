"""Labels as people list, export and remove them."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from dupwatch.db.records import Label, fetch, select
from dupwatch.db.schema import labels


class Choice(NamedTuple):
    """Each field that is given narrows it."""

    collection_id: int
    import_id: int | None = None
    item: str | None = None
    origin: str | None = None
    since: datetime | None = None
    label_ids: list[int] | None = None

    def conditions(self) -> Iterator[sa.ColumnElement[bool]]:
        yield labels.c.collection_id == self.collection_id
        if self.import_id is not None:
            yield labels.c.action_id == self.import_id
        if self.item is not None:
            yield (labels.c.left_item == self.item) | (labels.c.right_item == self.item)
        if self.origin is not None:
            yield labels.c.origin == self.origin
        if self.since is not None:
            yield labels.c.labelled_at >= self.since
        if self.label_ids:
            yield labels.c.id.in_(self.label_ids)


class ListedLabel(NamedTuple):
    """Its fields are the columns of an export."""

    question1: str
    question2: str
    is_duplicate: bool
    complete: bool
    text_hashes: str  # They tell a text's own apostrophe from one that guards a spreadsheet.
    item1: str | None
    item2: str | None
    origin: str
    labelled_by: str | None
    labelled_at: datetime
    label_id: int


_LISTED = select(
    ListedLabel,
    labels,
    question1=labels.c.left_text,
    question2=labels.c.right_text,
    text_hashes=sa.literal("#")
    .concat(sa.cast(labels.c.left_hash, sa.Text))
    .concat(" ")
    .concat(sa.cast(labels.c.right_hash, sa.Text)),
    item1=labels.c.left_item,
    item2=labels.c.right_item,
    origin=sa.cast(labels.c.origin, sa.Text),
    label_id=labels.c.id,
)


def newest(conn: sa.Connection, chosen: Choice, limit: int) -> list[ListedLabel]:
    return fetch(conn, ListedLabel, _LISTED.where(*chosen.conditions()).order_by(labels.c.id.desc()).limit(limit))


def every(conn: sa.Connection, chosen: Choice) -> sa.Result:
    return conn.execute(_LISTED.where(*chosen.conditions()).order_by(labels.c.id).execution_options(yield_per=5_000))


def found(conn: sa.Connection, chosen: Choice) -> list[Label]:
    return fetch(conn, Label, select(Label, labels).where(*chosen.conditions()))


def totals(conn: sa.Connection, chosen: Choice) -> tuple[int, int]:
    """All, and those that say duplicate."""
    query = sa.select(sa.func.count(), sa.func.count().filter(labels.c.is_duplicate)).where(*chosen.conditions())
    total, duplicates = conn.execute(query).one()
    return total, duplicates
