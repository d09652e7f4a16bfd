"""Measures a model in memory, for the scripts that fit constants."""

import numpy as np
from sklearn.metrics import average_precision_score

from benchmarks.install import Result
from dupwatch.models.clustering.linkage import Links
from dupwatch.models.clustering.measures import flag_measures, recall_at_precision
from dupwatch.models.clustering.pipeline import cluster_links
from dupwatch.models.model import Model
from dupwatch.models.pairs.batch import Pairs

THRESHOLDS = (0.4, 0.5, 0.55, 0.6, 0.7, 0.8)


def pair_weights(pairs: Pairs) -> np.ndarray:
    """A run is measured by the item, so the many pairs of a crowd each count for less."""
    return np.bincount(pairs.rows.ravel())[pairs.rows].min(axis=1) ** -0.75


def on_collection(model: Model, pairs: Pairs, groups: np.ndarray) -> Result:
    links = Links(pairs.left, pairs.right, model.score(pairs.corpus, pairs.left, pairs.right, pairs.runtime))
    runs = {
        threshold: flag_measures(cluster_links(model, pairs.corpus, links, pairs.runtime, threshold).canonical, groups)
        for threshold in THRESHOLDS
    }
    precisions, recalls, _ = np.transpose(list(runs.values()))
    precision, recall, _ = runs[model.threshold]
    return _rounded(precision=precision, recall=recall, r_at_75=recall_at_precision(precisions, recalls))


def on_lone_pairs(model: Model, pairs: Pairs, truth: np.ndarray) -> Result:
    return of_probabilities(model.score(pairs.corpus, pairs.left, pairs.right, pairs.runtime), truth)


def of_probabilities(probabilities: np.ndarray, truth: np.ndarray) -> Result:
    flagged, sure = probabilities >= 0.5, probabilities >= 0.9
    return _rounded(
        average_precision=average_precision_score(truth, probabilities),
        precision=truth[flagged].sum() / max(flagged.sum(), 1),
        recall=flagged[truth].mean(),
        precision_from_90=truth[sure].sum() / max(sure.sum(), 1),
        recall_from_90=sure[truth].mean(),
    )


def _rounded(**measures: float) -> Result:
    return {name: round(float(value), 3) for name, value in measures.items()}
