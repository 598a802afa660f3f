"""The buildings that most need a look."""

from collections.abc import Set

import numpy as np

from pipeline.review.index import BuildingIndex


def least_certain(index: BuildingIndex, settled: Set[int], count: int) -> list[int]:
    """By the least sure of the building and its events, and then by id, without those that have a verdict."""
    ids, confidence = index.facts["building_id"], index.least_confidence
    if not (enough := min(count + len(settled), len(ids))):
        return []
    rows = np.flatnonzero(confidence <= np.partition(confidence, enough - 1)[enough - 1])
    ordered = ids[rows[np.lexsort([ids[rows], confidence[rows]])[:enough]]]
    return [own for own in ordered.tolist() if own not in settled][:count]
