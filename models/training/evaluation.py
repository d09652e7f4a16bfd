"""Clusters a part's texts as a run would, and counts what the labels say of the result."""

import numpy as np

from dupwatch.models.clustering.clusters import Links
from dupwatch.models.clustering.pipeline import cluster_links
from dupwatch.models.model import Model
from dupwatch.models.training.mining import MinedPairs

_MOST_WEIGHT = 2  # Times the mean, or a handful of verdicts would decide alone.


class Evaluation:
    def __init__(self, model: Model, mined: MinedPairs, part: int) -> None:
        self.model, self.mined, self.part = model, mined, part
        left, right = mined.candidates(part)
        self.links = Links(left, right, model.score(mined.corpus, left, right, mined.runtime))
        self.labels = np.flatnonzero(mined.split.of_labels(mined.labels) == part)

    def canonical(self, threshold: float | None = None) -> np.ndarray:
        mined = self.mined
        return cluster_links(self.model, mined.corpus, self.links, mined.runtime, threshold).canonical

    def together(self, canonical: np.ndarray) -> np.ndarray:
        """For each of the part's labels."""
        labels = self.mined.labels
        return canonical[labels.left[self.labels]] == canonical[labels.right[self.labels]]

    def counts(self, canonical: np.ndarray, label_weights: np.ndarray) -> np.ndarray:
        """For each family of the part: right flags, judged flags, and duplicates to find.

        Every flag on a covered text can be judged. Elsewhere only the labelled pairs can.
        """
        mined, labels = self.mined, self.mined.labels
        groups, families, covered = (mined.groups, mined.families, mined.covered & (mined.part == self.part))
        rows = np.arange(len(canonical))
        flagged = (canonical != rows) & (covered | covered[canonical])
        right = flagged & (groups == groups[canonical])
        weights = np.where(families == families[canonical], 1, mined.unlabelled_weights[self.part])
        to_find = covered.copy()
        to_find[rows[covered][np.unique(groups[covered], return_index=True)[1]]] = False
        counts = np.zeros((len(rows), 3))
        owners = np.where(covered, families, families[canonical])
        np.add.at(counts, owners, np.column_stack([right, flagged * weights, to_find]))

        together, same = self.together(canonical), labels.is_duplicate[self.labels]
        weights = label_weights[self.labels] * ~labels.complete[self.labels]
        judged = np.column_stack([together & same, together, same]) * weights[:, None]
        np.add.at(counts, families[labels.left[self.labels]], judged)
        return counts[np.unique(mined.split.family[mined.split.part == self.part])]


def review_weights(scores: np.ndarray, published: np.ndarray, threshold: float) -> np.ndarray:
    """Undoes the review queue's choice, which dwells on doubtful pairs.

    `scores` are the active model's for reviewed pairs, and `published` those of all the pairs that it lists.
    Each band of scores gets the weight that it has among the published pairs.
    """
    if not len(scores) or not len(published):
        return np.ones(len(scores))
    edges = (threshold * 0.75, threshold, (1 + threshold) / 2)
    bands, listed = np.digitize(scores, edges), np.bincount(np.digitize(published, edges), minlength=4)
    weights = (listed / len(published))[bands] / (np.bincount(bands)[bands] / len(scores))
    return np.clip(weights, 1 / _MOST_WEIGHT, _MOST_WEIGHT)
