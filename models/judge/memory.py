"""What the judge has said of pairs, so that it reads none twice."""

from collections.abc import Sequence

import numpy as np

_READING = np.dtype([("key", np.int64), ("margins", np.float16, 2)])


class Memory:
    def __init__(self, stored: Sequence[np.ndarray] = ()) -> None:
        """`stored` holds arrays of readings from earlier runs."""
        readings = np.concatenate([np.empty(0, _READING), *stored])
        self._keys, firsts = np.unique(readings["key"], return_index=True)
        self._stored = readings[firsts]
        self._recalled = np.zeros(len(self._keys), bool)
        self._fresh: dict[int, np.ndarray] = {}

    def recall(self, keys: np.ndarray) -> np.ndarray:
        """NaN where the pair has not been read."""
        margins = np.full((len(keys), 2), np.nan, np.float32)
        if len(self._keys):
            places = np.searchsorted(self._keys, keys) % len(self._keys)
            found = self._keys[places] == keys
            margins[found], self._recalled[places[found]] = self._stored["margins"][places[found]], True
        for place, key in enumerate(keys.tolist() if self._fresh else ()):
            if key in self._fresh:
                margins[place] = self._fresh[key]
        return margins

    def remember(self, keys: list[int], margins: np.ndarray) -> None:
        self._fresh.update(zip(keys, margins.astype(np.float16), strict=True))

    def fresh(self) -> np.ndarray:
        return np.array(list(self._fresh.items()), _READING)

    def recalled(self) -> np.ndarray:
        return self._stored[self._recalled]
