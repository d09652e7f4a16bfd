"""Records what people say of pairs: as labels to learn from, and as verdicts that bind stored items."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from dupwatch.db.queries import items, labels, verdicts
from dupwatch.db.records import Item, Label, Verdict
from dupwatch.db.states import REVIEWED, ActionKind, Origin
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.labels.actions import Draft, acting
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
    complete: bool = False


class GivenLabels(NamedTuple):
    pairs: Sequence[Judgement]
    of_ids: bool
    complete: Collection[Judgement] = ()  # Those of the pairs that cover most duplicates of their texts.
    directed: bool = False  # The second item of a pair is the one that was kept.
    file: str = ""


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
    bound: int = 0  # Pairs of stored items, which the views now obey.
    unknown_ids: list[str] = field(default_factory=list)
    import_id: int | None = None  # If anything changed.


def import_labels(conn: sa.Connection, settings: Settings, collection_id: int, given: GivenLabels, by: str) -> Tally:
    with acting(conn, settings, collection_id, ActionKind.IMPORT, by) as draft:
        draft.effect["file"] = given.file
        tally = (_label_ids if given.of_ids else _label_texts)(draft, given)
    tally.import_id = draft.action.id if draft.changes_something else None
    return tally


def label_items(draft: Draft, pairs: Iterable[tuple[Item, Item, bool]], origin: Origin) -> None:
    """A reviewer's labels, which replace any that say otherwise."""
    _store(draft, [_in_order(_of_items(*pair)) for pair in pairs], origin, Tally())


def _label_texts(draft: Draft, file: GivenLabels) -> Tally:
    """A pair also binds if both of its texts are stored items of one scope."""
    tally, hash_of = Tally(), cache(text_hash)
    given = [
        NewLabel(hash_of(one), hash_of(other), None, None, one, other, same, (one, other, same) in file.complete)
        for one, other, same in file.pairs
    ]
    standing = _store(draft, _vote(given, [label[:2] for label in given], tally), Origin.IMPORT, tally)
    bound = _items_with_texts(draft.conn, draft.collection_id, standing)
    draft.judge(bound)
    tally.bound = len(bound)
    return tally


def _label_ids(draft: Draft, file: GivenLabels) -> Tally:
    """Items of different scopes teach the model, but never match."""
    pairs = file.pairs
    ids = {item for pair in pairs for item in pair[:2]}
    stored = {row.external_id: row for row in items.by_external_ids(draft.conn, draft.collection_id, ids)}
    given = [
        _of_items(stored[one], stored[other], same)._replace(complete=(one, other, same) in file.complete)
        for one, other, same in pairs
        if one in stored and other in stored and one != other
    ]
    tally = Tally(unusable=len(pairs) - len(given), unknown_ids=sorted(ids - stored.keys()))
    standing = _store(draft, _vote(given, [label[2:4] for label in given], tally), Origin.IMPORT, tally)
    judged = ((stored[str(label.left_item)], stored[str(label.right_item)], label.is_duplicate) for label in standing)
    bound = [(one.id, other.id, same) for one, other, same in judged if one.scope == other.scope]
    draft.judge(bound)
    tally.bound = len(bound)
    if file.directed:
        links = {
            (stored[one].id, stored[other].id) for one, other, same in pairs if same and {one, other} <= stored.keys()
        }
        kept = _kept(links) & {item for *pair, same in bound if same for item in pair}
        # Only once, so that tomorrow's history does not overrule a reviewer's later choice.
        draft.choose(sorted(kept - verdicts.chosen(draft.conn, kept).keys(), reverse=True))
    return tally


def _kept(links: set[tuple[int, int]]) -> set[int]:
    """Those that others were closed for, and that stayed open themselves. A link given both ways says nothing."""
    one_way = [(closed, kept) for closed, kept in links if (kept, closed) not in links]
    return {kept for _, kept in one_way} - {closed for closed, _ in one_way}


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

    standing = {row[:2] for row in verdicts.of_items(conn, {item.id for item, *_ in wanted})}
    restored = {
        frozenset((item.id, other)): Verdict(item.id, other, row.is_duplicate, action_id=row.action_id)
        for item, other_key, own_id, other_id, row in wanted
        if holder(item.text_key, own_id) == item.id
        and (other := holder(other_key, other_id))
        and other != item.id
        and (item.id, other) not in standing
    }
    verdicts.add(conn, collection_id, restored.values())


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
    return NewLabel(label[1], label[0], label[3], label[2], label[5], label[4], *label[6:])


def _store(draft: Draft, given: list[NewLabel], origin: Origin, tally: Tally) -> list[NewLabel]:
    """Write the labels that are news. Gives all that were not overruled."""
    found = labels.starting_with(draft.conn, draft.collection_id, {label.left_hash for label in given})
    earlier = {(row.left_hash, row.right_hash): row for row in found}
    fresh: dict[tuple[int, int], NewLabel] = {}
    standing = []
    for label in given:
        old = earlier.get(pair := label[:2])
        if (
            old is not None
            and old.is_duplicate != label.is_duplicate
            and origin not in REVIEWED
            and _stands(old, label)
        ):
            tally.overruled += 1
            continue
        standing.append(label)
        if pair in fresh:  # Other items with the same two texts.
            tally.repeated += 1
        elif old is None:
            tally.added += 1
            fresh[pair] = label
        elif old.is_duplicate != label.is_duplicate or (
            label.complete and not old.complete and old.origin not in REVIEWED
        ):
            tally.changed += 1
            fresh[pair] = label
        else:
            tally.known += 1
    labels.set_aside(draft.conn, [row.id for pair, row in earlier.items() if pair in fresh])
    labels.insert(draft.conn, draft.action, fresh.values(), origin)
    draft.effect["labels"] += len(fresh)
    return standing


def _stands(old: Label, new: NewLabel) -> bool:
    """A reviewer's verdict yields to no file, unless that is on other items."""
    if old.origin not in REVIEWED:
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
