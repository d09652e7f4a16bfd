"""The precision of the published flags, by reviewers' verdicts on a random sample."""

from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from dupwatch.db.queries import reviews
from dupwatch.db.states import Origin
from dupwatch.models.training.calibration import wilson_lower_bound


class Audit(NamedTuple):
    judged: int
    precision: float
    low: float
    high: float


def audits(conn: sa.Connection, collection_id: int) -> dict[int, Audit]:
    """By model version. Only flags that were drawn at random count."""
    return {
        version: Audit(judged, right / judged, *_interval(right, judged))
        for version, (right, judged) in reviews.tally(conn, collection_id, Origin.AUDIT).items()
    }


def _interval(right: int, judged: int) -> tuple[float, float]:
    least_right, least_wrong = wilson_lower_bound(np.array([right, judged - right]), np.array(judged)).clip(0, 1)
    return least_right, 1 - least_wrong
