"""`linear`: few parameters on frozen features, kept near the label-free model, and cross-validated by family."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from dupwatch.models.base.archive import nothing
from dupwatch.models.base.logistic import fit_logistic
from dupwatch.models.base.vectors import unit
from dupwatch.models.judge import network
from dupwatch.models.model import Model
from dupwatch.models.pairs.batch import Pairs
from dupwatch.models.rules.lookalikes import Difference
from dupwatch.models.rules.step import CASES, cases_of, differences
from dupwatch.models.scorers import head
from dupwatch.models.scorers.features import are_alone
from dupwatch.models.scorers.head import ODDS, TERMS, Head
from dupwatch.models.scorers.judged import as_read
from dupwatch.models.scorers.learner import Examples
from dupwatch.models.training.mining import MinedPairs
from dupwatch.models.training.record import TRAINING

FOLDS = 5

_MOST_EXAMPLES = 2_000
_METRIC_SHRINKAGE = 3  # Times the mean variance.
# Penalties on the squared distance from the label-free model. Where there are several, the labels choose.
_ON_ODDS, _ON_RULES, _ON_METRIC = (30, 30, 8, 0.3, 1, 0.3), 1, 3
_ON_FEATURES, _ON_STATE = (30, 300, 3000), (60, 300, 3000)
_HELD_LOG_ODDS = -1.5  # What a rule is worth, until labels say otherwise.
_LABELS_TO_OVERRULE, _DUPLICATES_TO_OVERRULE = 15, 5
# "Not" is the one word that cannot be added in passing, whatever the labels' texts suggest.
_NEVER_OVERRULED = 2 * Difference.NEGATION + 1


class CrossValidated(NamedTuple):
    model: Model
    examples: Examples
    probabilities: np.ndarray  # Each by a model that learnt from none of its example's family.


def train_head(start: Model, mined: MinedPairs) -> CrossValidated:
    examples = _thinned(mined.examples(TRAINING))
    pairs, truth, weights = examples.pairs, examples.is_duplicate, examples.weights
    family = np.minimum(mined.families[pairs.left], mined.families[pairs.right])
    fold = np.unique(family, return_inverse=True)[1] % FOLDS
    read = (np.concatenate(column) for column in zip(*(_read(start, batch) for batch in pairs.batches()), strict=True))
    label_free, margins, states, terms, cases = read

    vectors = unit(mined.corpus.vectors)
    centre, cosines = vectors.mean(axis=0), np.zeros(len(pairs))
    for held in (fold == number for number in range(FOLDS)):
        metric = fit_metric(vectors, pairs.take(truth & ~held), weights[truth & ~held])
        cosines[held] = head.metric_cosines(pairs.take(held), centre, metric)

    (means, spreads), (state_means, state_spreads) = _moments(terms), _moments(states)
    means[: len(ODDS) + len(CASES)], spreads[: len(ODDS) + len(CASES)] = 0, 1
    scale = cosines.std() + 1e-3
    design = np.column_stack(
        [
            head.standardised(terms, means, spreads),
            (cosines - cosines.mean()) / scale,
            np.nan_to_num((states - state_means) / state_spreads),
        ]
    )
    prior = np.zeros(design.shape[1])
    prior[: len(ODDS) // 2], prior[len(ODDS) + 2 : len(ODDS) + len(CASES)] = 1, _HELD_LOG_ODDS
    # A run also scores pairs unlike those that reviewers see, where a loose fit goes astray.
    loosest = int(are_alone(pairs).mean() < 0.5)
    penalties = [
        np.r_[
            _ON_ODDS,
            [_ON_RULES] * len(CASES),
            [on_features] * (len(TERMS) - len(ODDS) - len(CASES)),
            _ON_METRIC,
            [on_state] * states.shape[1],
        ]
        for on_features, on_state in product(_ON_FEATURES[loosest:], _ON_STATE[loosest:][: 1 + states.shape[1]])
    ]
    fits = [fit_logistic(design, truth, weights, prior, penalty) for penalty in penalties]
    best = int(np.argmax([fit.evidence for fit in fits]))
    logits = np.zeros(len(pairs))
    for held in (fold == number for number in range(FOLDS)):
        logits[held] = (
            design[held]
            @ fit_logistic(design[~held], truth[~held], weights[~held], prior, penalties[best]).coefficients
        )

    own, (slope,), probe = np.split(fits[best].coefficients, [len(TERMS), len(TERMS) + 1])
    fitted = Head(
        names=np.array(TERMS),
        means=means,
        spreads=spreads,
        weights=own,
        overruled=_overruled(examples.take(examples.labelled), margins[examples.labelled]),
        centre=centre,
        metric=fit_metric(vectors, pairs.take(truth), weights[truth]),
        metric_line=slope / scale * np.array([1, -cosines.mean()]),
        probe=(probe / state_spreads).astype(np.float32) if len(probe) else nothing(),
        probe_bias=float(-probe @ (state_means / state_spreads)),
    )
    model, held_out = replace(start, head=fitted), head.kept_for_same_words(expit(logits), label_free, cases)
    parts = _in_batches(pairs, held_out, margins)
    return CrossValidated(model, examples, np.concatenate([model.ruled(*part) for part in parts]))


def fit_metric(vectors: np.ndarray, duplicates: Pairs, weights: np.ndarray) -> np.ndarray:
    """A map under which the directions that duplicates differ in count for less."""
    differences = (vectors[duplicates.left] - vectors[duplicates.right]) * np.sqrt(weights)[:, None]
    variances, directions = np.linalg.eigh(differences.T.astype(float) @ differences)
    damping = 1 + np.maximum(variances, 0) / (_METRIC_SHRINKAGE * variances.mean() + 1e-12)
    return (directions / np.sqrt(damping)).astype(np.float16)


def _thinned(examples: Examples) -> Examples:
    """All labels, and a sample of the pairs whose truth follows from them."""
    stride = 1 + len(examples) // _MOST_EXAMPLES
    kept = examples.take(np.flatnonzero(examples.labelled | (np.arange(len(examples)) % stride == 0)))
    return replace(kept, weights=np.where(kept.labelled, 1, stride) * kept.weights)


def _read(start: Model, pairs: Pairs) -> tuple[np.ndarray, ...]:
    quick, states = start.scorer.predict(pairs), np.empty((len(pairs), 0), np.float32)
    if start.judge:
        asked = start.judge.asked(pairs, quick)
        read = network.states(as_read(pairs, asked), pairs.corpus.memory, pairs.runtime)
        states = np.full((len(pairs), read.shape[1]), np.nan, np.float32)
        states[asked] = read
    label_free, margins = start.judged(pairs, quick)
    return label_free, margins, states, *head.terms_of(pairs, label_free, margins, start.are_far(pairs))


def _moments(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    known = np.ma.masked_invalid(columns)
    spreads = known.std(axis=0).filled(0)
    return known.mean(axis=0).filled(0), np.where(spreads > 1e-3, spreads, 1)


def _overruled(labelled: Examples, margins: np.ndarray) -> np.ndarray:
    """A rule that enough labels speak of, and some against, becomes one more term. That may uncover the next."""
    batches, taken = list(_in_batches(labelled.pairs, margins)), np.zeros(len(CASES), bool)
    while True:
        names = np.array(CASES)[taken]
        cases = np.concatenate(
            [cases_of(batch, differences(batch, own, overruled=set(names))) for batch, own in batches]
        )
        labels, duplicates = (np.bincount(own, minlength=len(CASES)) for own in (cases, cases[labelled.is_duplicate]))
        more = (labels >= _LABELS_TO_OVERRULE) & (duplicates >= _DUPLICATES_TO_OVERRULE) & ~taken
        more[_NEVER_OVERRULED] = False
        if not more.any():
            return names
        taken |= more


def _in_batches(pairs: Pairs, *columns: np.ndarray) -> Iterator[tuple[Any, ...]]:
    ends = np.cumsum([len(batch) for batch in pairs.batches()])[:-1]
    return zip(pairs.batches(), *(np.split(column, ends) for column in columns), strict=True)
