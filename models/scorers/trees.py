"""What the two kinds of tree scorer share: their columns, and the rows that they learn from."""

from collections.abc import Sequence
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
import xgboost

from dupwatch.models.base.logistic import log_odds
from dupwatch.models.pairs.batch import Pairs
from dupwatch.models.scorers import builtin
from dupwatch.models.scorers.builtin import BuiltinScorer
from dupwatch.models.scorers.features import FEATURE_NAMES, NEIGHBOUR_FEATURES, feature_matrix
from dupwatch.models.scorers.judged import Judge, read_pairs
from dupwatch.models.scorers.learner import Examples

# The label-free model's log-odds come first: with few labels, most of what a model knows is in them.
COLUMNS = ("label_free", *FEATURE_NAMES)
JUDGE_COLUMNS = ("judge_against_contradiction", "judge_against_neutral")
_MOST_READINGS = 40_000  # Of each kind of row. The rest are learnt from as pairs that the judge was not asked about.
_UNLABELLED_BLIND_SHARE = 0.1
_predicting = Lock()


class Rows(NamedTuple):
    features: np.ndarray
    is_duplicate: np.ndarray
    weights: np.ndarray
    places: np.ndarray  # Among the examples.

    def take(self, which: np.ndarray | slice) -> Rows:
        return Rows(*(column[which] for column in self))


def column_names(with_judge: bool) -> list[str]:
    return [*COLUMNS, *JUDGE_COLUMNS * with_judge]


def columns_of(pairs: Pairs, label_free: BuiltinScorer, names: Sequence[str] = COLUMNS) -> np.ndarray:
    """By name, so that a stored model is not upset by a feature that was added since."""
    wanted = [column_names(True).index(name) for name in names]

    def columns(batch: Pairs) -> np.ndarray:
        read = [judge_margins(batch, label_free)] if JUDGE_COLUMNS[0] in names else []
        return np.column_stack([log_odds(label_free.as_feature(batch)), feature_matrix(batch), *read])[:, wanted]

    return pairs.in_batches(columns)


def judge_margins(pairs: Pairs, label_free: BuiltinScorer) -> np.ndarray:
    """For one batch. NaN where the quick score leaves no doubt."""
    return read_pairs(pairs, Judge().asked(pairs, label_free.predict(pairs)))


def rows_of(examples: Examples, most: int, seed: int, with_judge: bool) -> Rows:
    """Candidates as a run sees them, then labels and a few candidates with their neighbours unknown."""
    random = np.random.default_rng(seed)
    blind = examples.labelled | ~examples.candidate | (random.random(len(examples)) < _UNLABELLED_BLIND_SHARE)
    weights = examples.weights
    # Where there are too many, the light ones are thinned, and those that stay weigh more.
    chance = np.minimum(weights * most / max(weights[examples.candidate].sum() + weights[blind].sum(), 1), 1)
    if examples.candidate.sum() + blind.sum() <= most:
        chance[:] = 1
    kept = np.flatnonzero(random.random(len(examples)) < chance)
    examples, blind, weights = examples.take(kept), blind[kept], (weights / chance)[kept]

    label_free = builtin.for_model(examples.pairs.encoder, examples.pairs.tables)
    features = columns_of(examples.pairs, label_free)
    hidden = features[blind]
    hidden[:, [COLUMNS.index(name) for name in NEIGHBOUR_FEATURES]] = np.nan
    hidden[:, 0] = log_odds(label_free.as_feature(examples.without_neighbours().pairs.take(blind)))
    order = np.r_[np.flatnonzero(examples.candidate), np.flatnonzero(blind)]
    features = np.concatenate([features[examples.candidate], hidden])
    if with_judge:
        views = examples.pairs.take(examples.candidate), examples.without_neighbours().pairs.take(blind)
        features = np.column_stack(
            [features, np.concatenate([_some_margins(view, label_free, random) for view in views])]
        )
    return Rows(features, examples.is_duplicate[order], weights[order] / weights[order].mean(), kept[order])


def _some_margins(pairs: Pairs, label_free: BuiltinScorer, random: np.random.Generator) -> np.ndarray:
    margins = np.full((len(pairs), len(JUDGE_COLUMNS)), np.nan, np.float32)
    if len(pairs):
        asked = np.flatnonzero(pairs.in_batches(lambda batch: Judge().asked(batch, label_free.predict(batch))))
        asked = np.sort(random.permutation(asked)[:_MOST_READINGS])
        margins[asked] = read_pairs(pairs.take(asked), np.ones(len(asked), bool))
    return margins


def predict(booster: xgboost.Booster, features: np.ndarray, threads: int, **options: Any) -> np.ndarray:
    with _predicting:  # A booster that is being configured fails in any other thread.
        booster.set_param({"nthread": threads})
        return booster.inplace_predict(features, **options)


def gains_of(booster: xgboost.Booster, names: Sequence[str]) -> dict[str, float]:
    scores = booster.get_score(importance_type="total_gain")
    gains = {names[int(key[1:])]: float(np.sum(gain)) for key, gain in scores.items()}
    return {name: gains[name] / sum(gains.values()) for name in sorted(gains, key=lambda name: -gains[name])}


def load_booster(data: bytes) -> xgboost.Booster:
    return xgboost.Booster(model_file=bytearray(data))
