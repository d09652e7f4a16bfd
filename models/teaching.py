"""Which pairs to ask a reviewer about, so that the next model learns most from few answers."""

import numpy as np

# How far from the threshold, in log-odds, a pair is still likely to be asked.
WIDTH = 1.0
# How much less likely each further pair around one item is.
CROWDING = 2.0


def teaching_order(
    probabilities: np.ndarray, threshold: float, anchors: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """A random order of the pairs that favours those near the threshold, and spreads over their anchors.

    Pairs with one anchor, such as the flags of a cluster, teach much the same thing.
    """
    distance = (_log_odds(probabilities) - _log_odds(np.float64(threshold))) / WIDTH
    # Sorting by log-weight plus Gumbel noise draws by weight without replacement.
    merit = random.gumbel(size=len(distance)) - distance**2 / 2
    grouped = np.lexsort((-merit, anchors))
    place = np.arange(len(grouped)) - np.searchsorted(anchors[grouped], anchors[grouped])
    merit[grouped] -= CROWDING * np.log1p(place)
    return np.argsort(-merit)


def wilson_interval(right: int, judged: int) -> tuple[float, float]:
    """The 95% interval of a share, sound also for few answers and for shares near 1."""
    z_squared = 1.96**2
    centre = right + z_squared / 2
    reach = (z_squared * (right * (judged - right) / judged + z_squared / 4)) ** 0.5
    return max((centre - reach) / (judged + z_squared), 0), min((centre + reach) / (judged + z_squared), 1)


def _log_odds(probabilities: np.ndarray | np.float64) -> np.ndarray:
    bounded = np.clip(probabilities, 0.001, 0.999)
    return np.log(bounded / (1 - bounded))
