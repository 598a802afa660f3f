"""Which things are one, given the pairs that belong together."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components


def components(pairs: NDArray[Any], count: int) -> NDArray[np.int32]:
    """A number for each of `count` things. `pairs` is `(2, n)`."""
    graph = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(count, count))
    return np.asarray(connected_components(graph, directed=False)[1])
