"""What is clustered: one node for the copies of a text that have the same "not a duplicate" verdicts."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from dupwatch.db.records import ItemKey, Verdict
from dupwatch.models.clustering.clusters import Links
from dupwatch.worker.vectors.arrays import locate


class Nodes:
    """Nodes are numbered as their first items come, which must be in order of preference as canonical."""

    def __init__(self, keys: np.ndarray, items: Sequence[ItemKey], verdicts: Sequence[Verdict]) -> None:
        self._verdicts = verdicts
        denied = defaultdict(set)
        for row in verdicts:
            if not row.is_duplicate:
                denied[row.item_id].add(row.other_id)
        numbers: dict[Any, int] = {}
        self.of_item = {
            item: numbers.setdefault((key, frozenset(denied[item])) if item in denied else key, len(numbers))
            for item, key in items
        }

        self.item_ids, self.item_keys = np.array([tuple(row) for row in items], np.int64).reshape(-1, 2).T
        self.item_nodes = np.fromiter(self.of_item.values(), np.int64)
        firsts = np.unique(self.item_nodes, return_index=True)[1]
        self.first_items, self.keys = self.item_ids[firsts], self.item_keys[firsts]
        self.rows = locate(keys, self.keys)

        self._sorted_keys, self._first_nodes = np.unique(self.keys, return_index=True)

    def __len__(self) -> int:
        return len(self.keys)

    def of_keys(self, keys: np.ndarray) -> np.ndarray:
        """Each text's first node, or -1."""
        return np.append(self._first_nodes, -1)[locate(self._sorted_keys, keys)]

    def judged(self, is_duplicate: bool, scopes: np.ndarray) -> np.ndarray:
        pairs = [
            (self.of_item[row.item_id], self.of_item[row.other_id])
            for row in self._verdicts
            if row.is_duplicate == is_duplicate and row.item_id in self.of_item and row.other_id in self.of_item
        ]
        left, right = np.array(pairs, np.int64).reshape(-1, 2).T
        return np.unique(np.column_stack([left, right])[(left < right) & (scopes[left] == scopes[right])], axis=0)

    def links(self, scored: np.ndarray) -> Links:
        """Scored pairs of texts as links between nodes, each once."""
        low, high = np.sort([self.of_keys(scored["key"]), self.of_keys(scored["other"])], axis=0)
        live = low >= 0
        pairs, pair_of, counts = np.unique(low[live] << 32 | high[live], return_inverse=True, return_counts=True)
        left, right = pairs >> 32, pairs & 0xFFFFFFFF
        probability = np.bincount(pair_of, scored["probability"][live], len(pairs)) / counts

        # A copy that was set apart has its text's links too, and a certain one to each other copy.
        firsts = self.of_keys(self.keys)
        for node in np.flatnonzero(firsts != np.arange(len(self))):
            first = firsts[node]
            touching = (left == first) | (right == first)
            others = np.append((left + right - first)[touching], first)
            left, right = np.append(left, others), np.append(right, np.full(len(others), node))
            probability = np.concatenate([probability, probability[touching], [1.0]])
        return Links(np.minimum(left, right), np.maximum(left, right), probability.astype(np.float32))
