"""Which items belong together, given the model's clusters and people's verdicts."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from dupwatch.db.records import ItemKey, Verdict

type Link = tuple[ItemKey, ItemKey]  # An item, and the older one that it may duplicate.
type Matching = Callable[[list[Link]], Iterable[Link]]  # Gives those that the model takes for duplicates.

MOST_ROUNDS = 4


class Groups:
    """Disjoint sets of item ids that never join two items which were judged different."""

    def __init__(self, verdicts: Iterable[Verdict] = ()) -> None:
        self._groups: dict[int, set[int]] = {}
        self._apart: dict[int, list[int]] = defaultdict(list)
        for verdict in verdicts:
            if not verdict.is_duplicate:
                self._apart[verdict.item_id].append(verdict.other_id)

    def of(self, item: int) -> set[int]:
        return self._groups.setdefault(item, {item})

    def join(self, one: int, other: int) -> bool:
        small, large = sorted((self.of(one), self.of(other)), key=len)
        if small is large:
            return True
        if not all(large.isdisjoint(self._apart.get(item, ())) for item in small):
            return False
        large |= small
        self._groups.update(dict.fromkeys(small, large))
        return True


def group(items: Sequence[ItemKey], heads: dict[int, int], verdicts: Sequence[Verdict], matching: Matching) -> Groups:
    """`items` are in order of age, `heads` names each one's cluster by the model, and `verdicts` go both ways.

    Links are taken from the surest down, and one that would join a "different" pair is passed over. The order does
    not depend on any "same" verdict. So one more of those joins two clusters whole, unless a "different" is in the way.
    """
    groups = Groups(verdicts)
    for verdict in confirmations(verdicts):
        groups.join(verdict.item_id, verdict.other_id)
    removed = {verdict.item_id for verdict in verdicts if verdict.removed}
    items = sorted(items, key=lambda item: item.id in removed)
    first_copies: dict[tuple[int, int], int] = {}
    for item in items:
        groups.join(item.id, first_copies.setdefault((heads[item.id], item.text_key), item.id))
    firsts: dict[int, int] = {}
    left_out = [item for item in items if not groups.join(item.id, firsts.setdefault(heads[item.id], item.id))]
    for item, other in regroup(left_out, heads, matching):
        groups.join(item.id, other.id)
    return groups


def confirmations(verdicts: Iterable[Verdict]) -> list[Verdict]:
    """The "same" verdicts, the earliest first."""
    return sorted((row for row in verdicts if row.is_duplicate), key=lambda row: (row.action_id or 0, row))


def regroup(items: Sequence[ItemKey], heads: dict[int, int], matching: Matching) -> list[Link]:
    """Links for what is left of some clusters. Those that do not match the first may still match one another."""
    found: list[Link] = []
    for _ in range(MOST_ROUNDS):
        firsts: dict[int, ItemKey] = {}
        links = [(item, first) for item in items if (first := firsts.setdefault(heads[item.id], item)) is not item]
        found += matching(links)
        placed = {item for item, _ in found}
        items = [item for item, _ in links if item not in placed]
    return found
