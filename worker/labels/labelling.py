"""Records what people say of pairs: as labels to learn from, and as verdicts that bind stored items."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from dupwatch.db.queries import collections, items, labels
from dupwatch.db.queries import verdicts as stored_verdicts
from dupwatch.db.records import Item, Label
from dupwatch.db.states import REVIEWED, Origin
from dupwatch.worker.clusters import verdicts
from dupwatch.worker.vectors.keys import hash_of_item, hash_of_key, join_text, scope_key, text_hash

_MOST_LOOKUPS = 500_000  # Beyond this, reading all items is quicker.

type Judgement = tuple[str, str, bool]  # Two texts or two item ids, and whether they are duplicates.


class NewLabel(NamedTuple):
    left_hash: int
    right_hash: int
    left_item: str | None
    right_item: str | None
    left_text: str
    right_text: str
    is_duplicate: bool


@dataclass
class Tally:
    """What became of the pairs. Each is counted once, in one of the fields before `bound`."""

    added: int = 0
    changed: int = 0  # These replaced an earlier label.
    known: int = 0  # An earlier label says the same.
    overruled: int = 0  # An earlier label says otherwise, and stands.
    repeated: int = 0
    reversed: int = 0
    contradictory: int = 0  # Outvoted by other rows on the same pair, or tied with them.
    unusable: int = 0  # An item is unknown, or paired with itself.
    bound: int = 0  # Pairs of stored items that runs now obey.
    unknown_ids: list[str] = field(default_factory=list)


def label_texts(
    conn: sa.Connection, collection_id: int, pairs: Iterable[Judgement], origin: Origin, by: str, complete: bool = False
) -> Tally:
    """A pair also binds if both of its texts are stored items of one scope."""
    tally, hash_of = Tally(), cache(text_hash)
    given = [NewLabel(hash_of(one), hash_of(other), None, None, one, other, same) for one, other, same in pairs]
    settled = _vote(given, [label[:2] for label in given], tally)
    standing = _store(conn, collection_id, settled, origin, by, complete, tally)
    _bind(conn, collection_id, _items_with_texts(conn, collection_id, standing), tally)
    return tally


def label_items(
    conn: sa.Connection, collection_id: int, pairs: Sequence[Judgement], origin: Origin, by: str, complete: bool = False
) -> Tally:
    """Pairs of the user's ids. Items of different scopes teach the model, but never match."""
    collections.lock(conn, collection_id)
    ids = {item for pair in pairs for item in pair[:2]}
    stored = {row.external_id: row for row in items.by_external_ids(conn, collection_id, ids)}
    given = [
        _of_items(stored[one], stored[other], same)
        for one, other, same in pairs
        if one in stored and other in stored and one != other
    ]
    tally = Tally(unusable=len(pairs) - len(given), unknown_ids=sorted(ids - stored.keys()))
    settled = _vote(given, [label[2:4] for label in given], tally)
    standing = _store(conn, collection_id, settled, origin, by, complete, tally)
    judged = ((stored[str(label.left_item)], stored[str(label.right_item)], label.is_duplicate) for label in standing)
    bound = [(one.id, other.id, same) for one, other, same in judged if one.scope == other.scope]
    _bind(conn, collection_id, bound, tally)
    return tally


def withdraw(conn: sa.Connection, collection_id: int, one_id: str, other_id: str, by: str) -> bool:
    """Take back what `by` said of two stored items. False if the label is not theirs, or there is none."""
    collections.lock(conn, collection_id)
    pair = items.by_external_ids(conn, collection_id, [one_id, other_id])
    if len(pair) < 2:
        return False
    low, high = sorted(map(hash_of_item, pair))
    own = [
        row.id
        for row in labels.starting_with(conn, collection_id, [low])
        if row.right_hash == high and row.labelled_by == by
    ]
    if own:
        labels.remove(conn, own)
        verdicts.unbind(conn, collection_id, [(pair[0].id, pair[1].id)])
    return bool(own)


def restore_verdicts(conn: sa.Connection, collection_id: int, arrived: dict[str, int]) -> None:
    """A verdict goes when its item loses the text, and comes back with it. `arrived` has hashes by id."""
    found = labels.touching(conn, collection_id, set(arrived.values()))
    sides = [side for row in found for side in ((row.left_hash, row.left_item), (row.right_hash, row.right_item))]
    returned = labels.once_stored(conn, collection_id, dict(sides)) | {text for text, item in sides if item}
    ids = [item for item, text in arrived.items() if text in returned]
    by_hash = defaultdict(list)
    for item in items.by_external_ids(conn, collection_id, ids):
        by_hash[hash_of_item(item)].append(item)

    wanted = [
        (item, other_hash ^ scope_key(item.scope), own_id, other_id, row)
        for row in found
        for text, own_id, other_hash, other_id in (
            (row.left_hash, row.left_item, row.right_hash, row.right_item),
            (row.right_hash, row.right_item, row.left_hash, row.left_item),
        )
        for item in by_hash[text]
    ]
    copies: dict[int, dict[str, int]] = defaultdict(dict)  # Row ids by the user's ids, the oldest first.
    keys = {key for item, other_key, *_ in wanted for key in (item.text_key, other_key)}
    for copy in items.with_keys(conn, collection_id, keys):
        copies[copy.text_key][copy.external_id] = copy.id

    def holder(key: int, named: str | None) -> int | None:
        """The item that was judged if it has the text, or else the oldest that has it."""
        return copies[key].get(named or "") or next(iter(copies[key].values()), None)

    standing = {(row.item_id, row.other_id) for row in stored_verdicts.of_items(conn, {item.id for item, *_ in wanted})}
    restored = [
        (item.id, other, row.is_duplicate)
        for item, other_key, own_id, other_id, row in wanted
        if holder(item.text_key, own_id) == item.id
        and (other := holder(other_key, other_id))
        and (item.id, other) not in standing
    ]
    if restored:
        verdicts.bind(conn, collection_id, restored)


def stored_copies(conn: sa.Connection, collection_id: int, hashes: Collection[int]) -> dict[int, dict[str, int]]:
    """For each of these texts that is stored, the row id of its oldest item in each scope."""
    scope_keys = [scope_key(scope) for scope in items.scopes(conn, collection_id)]
    few = len(scope_keys) * len(hashes) <= _MOST_LOOKUPS
    keys = [text ^ scope for scope in scope_keys for text in hashes] if few else None
    copies: dict[int, dict[str, int]] = defaultdict(dict)
    for item_id, key, scope in items.scan(conn, collection_id, keys):
        if (text := hash_of_key(key, scope)) in hashes:
            copies[text].setdefault(scope, item_id)
    return dict(copies)


def _of_items(one: Item, other: Item, same: bool) -> NewLabel:
    texts = join_text(one.title, one.body), join_text(other.title, other.body)
    return NewLabel(hash_of_item(one), hash_of_item(other), one.external_id, other.external_id, *texts, same)


def _vote(given: list[NewLabel], sides: list[tuple[Any, ...]], tally: Tally) -> list[NewLabel]:
    """One label for each pair of sides: the majority's, and none on a tie."""
    first: dict[tuple[Any, ...], int] = {}
    again: dict[int, list[int]] = defaultdict(list)
    for place, (one, other) in enumerate(sides):
        if (earliest := first.setdefault((one, other) if one < other else (other, one), place)) != place:
            again[earliest].append(place)
    winners = set(first.values()) - again.keys()
    for earliest, later in again.items():
        votes = [earliest, *later]
        lead = sum(1 if given[place].is_duplicate else -1 for place in votes)
        agreeing = [place for place in votes if lead and given[place].is_duplicate == (lead > 0)]
        winners.update(agreeing[:1])
        tally.contradictory += len(votes) - len(agreeing)
        tally.repeated += sum(sides[place] == sides[agreeing[0]] for place in agreeing[1:])
        tally.reversed += sum(sides[place] != sides[agreeing[0]] for place in agreeing[1:])
    return [_in_order(given[place]) for place in sorted(winners)]


def _in_order(label: NewLabel) -> NewLabel:
    if label.left_hash <= label.right_hash:
        return label
    return NewLabel(label[1], label[0], label[3], label[2], label[5], label[4], label.is_duplicate)


def _store(
    conn: sa.Connection,
    collection_id: int,
    given: list[NewLabel],
    origin: Origin,
    by: str,
    complete: bool,
    tally: Tally,
) -> list[NewLabel]:
    """Write the labels that are news. Gives all that were not overruled."""
    origin = Origin(origin)
    collections.lock(conn, collection_id)
    found = labels.starting_with(conn, collection_id, {label.left_hash for label in given})
    earlier = {(row.left_hash, row.right_hash): row for row in found}
    fresh: dict[tuple[int, int], NewLabel] = {}
    standing = []
    for label in given:
        old = earlier.get(pair := label[:2])
        if old is not None and old.is_duplicate != label.is_duplicate and _stands(old, label, origin, by):
            tally.overruled += 1
            continue
        standing.append(label)
        if pair in fresh:  # Other items with the same two texts.
            tally.repeated += 1
        elif old is None:
            tally.added += 1
            fresh[pair] = label
        elif old.is_duplicate != label.is_duplicate or (complete and not old.complete and old.origin not in REVIEWED):
            tally.changed += 1
            fresh[pair] = label
        else:
            tally.known += 1
    labels.remove(conn, [row.id for pair, row in earlier.items() if pair in fresh])
    labels.insert(conn, collection_id, fresh.values(), complete, origin, by)
    return standing


def _stands(old: Label, new: NewLabel, origin: Origin, by: str) -> bool:
    """A reviewer's verdict yields to no file and no other reviewer, unless theirs is on other items."""
    if old.origin not in REVIEWED or (origin in REVIEWED and old.labelled_by == by):
        return False
    return new.left_item is None or old.left_item is None or {old.left_item, old.right_item} == set(new[2:4])


def _items_with_texts(conn: sa.Connection, collection_id: int, given: list[NewLabel]) -> list[tuple[int, int, bool]]:
    copies = stored_copies(conn, collection_id, {text for label in given for text in label[:2]})
    return [
        (item, copies[label.right_hash][scope], label.is_duplicate)
        for label in given
        if label.left_hash in copies and label.right_hash in copies and label.left_hash != label.right_hash
        for scope, item in copies[label.left_hash].items()
        if scope in copies[label.right_hash]
    ]


def _bind(conn: sa.Connection, collection_id: int, pairs: list[tuple[int, int, bool]], tally: Tally) -> None:
    tally.bound = len(pairs)
    if pairs:
        verdicts.bind(conn, collection_id, pairs)
