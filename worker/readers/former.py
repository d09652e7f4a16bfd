"""What an input's rows were when it was read from fewer columns, so that the items stored then are recognised.

A reading names the columns of the id, scope, title and body, and which of the body's are lettered options.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple

from dupwatch.worker.config.errors import Refused
from dupwatch.worker.readers import names as usual
from dupwatch.worker.readers.items import Accepted, ItemStream, body_of
from dupwatch.worker.readers.names import plain
from dupwatch.worker.readers.table import Table, Unreadable
from dupwatch.worker.readers.values import BadValue, as_joined_key, as_key, as_scope, as_text, is_blank

type Reading = dict[str, list[str]]
FIRST_RELEASE: Reading = {}  # Stands for whatever version 0.1.0 would choose.
MOST_TRIED = 3
_ROLES = ("id", "scope", "title", "body", "options")
_FIRST_TEXTS = usual.TITLES | usual.TEXTS | usual.BODIES


class Former(NamedTuple):
    id: str | None  # None if it was made
    scope: str
    title: str
    body: str | None


type Change = tuple[Accepted | None, Former]  # With no item, it was a mere piece of one.


def reading_of(stream: ItemStream) -> Reading:
    if not stream.columns:
        return {}
    return _whole(stream.columns | {"options": [stream.table.names[column] for column in stream.chosen.options]})


def former_readings(stream: ItemStream, used: Iterable[Reading], binary_ids: bool) -> list[Iterator[Change]]:
    """For those of the readings `used` before that this input may have had, what each row was."""
    now, table = reading_of(stream), stream.table
    found: list[tuple[Table, Reading]] = []
    for recorded in used if now else ():
        for split in filter(None, (table, table.formerly)):
            then = _whole(recorded or _first_choice(split.names, now))
            fits = then["title"] and then["scope"] == now["scope"] and set(chain(*then.values())) <= set(split.names)
            differs = split is not table or (_is_improved(then, now, stream) and (then != now or binary_ids))
            if fits and differs and (split, then) not in found:
                found.append((split, then))
    return [
        _from_other_columns(stream, then) if split is table else _from_other_rows(stream, split, then)
        for split, then in found[:MOST_TRIED]
    ]


def _whole(reading: Reading) -> Reading:
    return {role: reading.get(role, []) for role in _ROLES}


def _is_improved(then: Reading, now: Reading, stream: ItemStream) -> bool:
    """It is an edit if a user names other columns in place of the old ones, or if the input has gained a usual one."""
    old, new, usually = ({*it["title"], *it["body"]} for it in (then, now, _first_choice(stream.table.names, now)))
    if old < new <= usually and then["id"] == now["id"]:
        return False
    return old <= new or (not stream.options.text_columns and _FIRST_TEXTS.issuperset(map(plain, old - new)))


def _first_choice(names: Sequence[str], now: Reading) -> Reading:
    def among(wanted: Iterable[str]) -> list[str]:
        return [name for name in names if plain(name) in wanted]

    titles = usual.TITLES - {"subject"} if among(usual.TEXTS - {"text"}) else usual.TITLES
    texts = among(titles) + among(usual.TEXTS) + among(usual.BODIES)
    letters = among(set("abcdef")) if len(among(set("abc"))) == 3 else []
    options = [name for name in names if usual.PLAIN_OPTION.fullmatch(plain(name))] or letters
    ids = next(filter(None, map(among, usual.IDS)), [])
    return {"id": ids, "scope": now["scope"], "title": texts[:1], "body": texts[1:] + options}


def _columns(table: Table, reading: Reading) -> list[int]:
    return [table.names.index(name) for role in ("id", "scope", "title", "body") for name in reading[role]]


def _former(reading: Reading, cells: Sequence[Any] | Unreadable, prefix: str | None) -> Former | None:
    """None if the row gave no item."""
    if isinstance(cells, Unreadable):
        return None
    id_count, first_text = len(reading["id"]), len(reading["id"]) + len(reading["scope"])
    first_option = len(cells) - len(reading["options"])
    try:
        key = as_joined_key(cells[:id_count]) if id_count > 1 else as_key(as_text(cells[0])) if id_count else None
        title, body = as_text(cells[first_text]), body_of(cells[first_text + 1 : first_option], cells[first_option:])
        scope = as_scope(cells[id_count]) if reading["scope"] else ""
    except BadValue:
        return None
    return None if is_blank(title) and not body else Former(key and (prefix or "") + key, scope, title, body)


def _from_other_columns(stream: ItemStream, then: Reading) -> Iterator[Change]:
    for item, cells in stream.with_cells(_columns(stream.table, then)):
        if former := _former(then, cells, stream.options.id_prefix):
            yield item, former


def _from_other_rows(stream: ItemStream, split: Table, then: Reading) -> Iterator[Change]:
    """Of the former rows from an item's line to the next item's, the first that has its title was that item."""
    formers = _former_rows(split, then, stream.options.id_prefix)
    waiting = next(formers, None)
    for item, following in pairwise(chain([None], (item for item, _ in stream.with_cells(())), [None])):
        words = _words(item.title) if item else set()
        while waiting and (following is None or waiting[0] < following.line):
            former = waiting[1]
            if item and 2 * len(words & _words(f"{former.title} {former.body or ''}")) >= len(words):
                yield item, former
                item = None
            elif former.id is None:
                yield None, former
            waiting = next(formers, None)


def _former_rows(split: Table, then: Reading, prefix: str | None) -> Iterator[tuple[int, Former]]:
    try:
        for line, cells in split.rows(_columns(split, then)):
            if former := _former(then, cells, prefix):
                yield line, former
    except Refused:  # It may not have got this far last night.
        return


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))
