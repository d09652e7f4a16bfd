"""What is clustered: one node for all the copies of a text."""

from collections.abc import Sequence

import numpy as np

from dupwatch.db.records import ItemKey
from dupwatch.models.clustering.clusters import Links
from dupwatch.worker.vectors.arrays import locate


class Nodes:
    """Nodes are numbered as their first items come, which must be in order of age."""

    def __init__(self, keys: np.ndarray, items: Sequence[ItemKey]) -> None:
        self.item_ids, self.item_keys = np.array([tuple(row) for row in items], np.int64).reshape(-1, 2).T
        self._sorted_keys, firsts = np.unique(self.item_keys, return_index=True)
        self._numbers = np.argsort(np.argsort(firsts))
        self.first_items, self.keys = self.item_ids[np.sort(firsts)], self.item_keys[np.sort(firsts)]
        self.item_nodes, self.rows = self.of_keys(self.item_keys), locate(keys, self.keys)

    def __len__(self) -> int:
        return len(self.keys)

    def of_keys(self, keys: np.ndarray) -> np.ndarray:
        """Each text's node, or -1."""
        return np.append(self._numbers, -1)[locate(self._sorted_keys, keys)]

    def links(self, scored: np.ndarray) -> Links:
        """Scored pairs of texts as links between nodes, each once."""
        low, high = np.sort([self.of_keys(scored["key"]), self.of_keys(scored["other"])], axis=0)
        live = low >= 0
        pairs, pair_of, counts = np.unique(low[live] << 32 | high[live], return_inverse=True, return_counts=True)
        probability = np.bincount(pair_of, scored["probability"][live], len(pairs)) / counts
        return Links(pairs >> 32, pairs & 0xFFFFFFFF, probability.astype(np.float32))
