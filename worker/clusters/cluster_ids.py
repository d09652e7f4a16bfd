"""Decides which cluster ids live on when clusters are drawn anew."""

from collections import Counter, defaultdict
from typing import NamedTuple

from dupwatch.db.states import ClusterChange


class Change(NamedTuple):
    cluster_id: int
    change: ClusterChange
    other_cluster_id: int | None = None


class ClusterMatching:
    """An old cluster passes its id to the new one with most of its items. Of several ids, the oldest wins.

    `before` gives each item's cluster id and `after` each item's canonical item, canonical items included.
    `reserved` holds ids that must go to the cluster of a certain canonical item.
    """

    def __init__(self, before: dict[int, int], after: dict[int, int], reserved: dict[int, int]) -> None:
        self._old_sizes, self._new_sizes = Counter(before.values()), Counter(after.values())
        self._shared = Counter((before[item], canonical) for item, canonical in after.items() if item in before)
        self._heirs: dict[int, int] = {}
        self._origins: dict[int, list[int]] = defaultdict(list)
        for old, canonical in sorted(self._shared, key=lambda pair: (-self._shared[pair], pair)):
            self._heirs.setdefault(old, canonical)
            self._origins[canonical].append(old)
        self.inherited = {canonical: old for canonical, old in reserved.items() if old in self._old_sizes}
        for old in sorted(self._heirs.keys() - set(reserved.values())):
            if self._heirs[old] not in reserved:
                self.inherited.setdefault(self._heirs[old], old)
        self.newcomers = sorted(self._new_sizes.keys() - self.inherited.keys() - reserved.keys())
        self.ended = sorted(self._old_sizes.keys() - set(self.inherited.values()))

    def changes(self, created: dict[int, int]) -> list[Change]:
        """What happened to each cluster, given the newcomers' ids by canonical item."""
        changes, ids = [], self.inherited | created
        for canonical, old in self.inherited.items():
            if self._shared[old, canonical] < self._new_sizes[canonical]:
                changes.append(Change(old, ClusterChange.GREW))
            if self._shared[old, canonical] < self._old_sizes[old]:
                changes.append(Change(old, ClusterChange.SHRANK))
        for old in self.ended:
            heir = self._heirs.get(old)
            changes.append(
                Change(old, ClusterChange.DISSOLVED) if heir is None else Change(old, ClusterChange.MERGED, ids[heir])
            )
        for canonical, new in created.items():
            origins = self._origins.get(canonical)
            changes.append(
                Change(new, ClusterChange.SPLIT, origins[0]) if origins else Change(new, ClusterChange.CREATED)
            )
        return changes
