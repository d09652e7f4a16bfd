"""The order in which a collection's texts came."""

import numpy as np
import sqlalchemy as sa

from dupwatch.db.queries import items
from dupwatch.worker.vectors.arrays import locate


class Timeline:
    def __init__(self, conn: sa.Connection, collection_id: int) -> None:
        keys = np.array(items.keys_by_age(conn, collection_id), np.int64)
        self._keys, self._firsts = np.unique(keys, return_index=True)
        self.end = len(keys)

    def places(self, keys: np.ndarray) -> np.ndarray:
        """How many items came before each text. NaN for one that is gone."""
        return np.append(self._firsts, np.nan)[locate(self._keys, keys)]
