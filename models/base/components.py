"""Connected components of a graph of rows."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components


def components(size: int, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """For each row, the lowest row that it is connected to."""
    graph = coo_array((np.ones(len(left), bool), (left, right)), shape=(size, size))
    labels = connected_components(graph, directed=False)[1]
    return np.unique(labels, return_index=True)[1][labels]
