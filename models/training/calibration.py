"""Turns a learner's log-odds into probabilities, and finds where labels overrule the look-alike rules."""

from dataclasses import replace

import numpy as np

from dupwatch.models.base.logistic import fit_logistic, log_odds
from dupwatch.models.rules.lookalikes import Difference
from dupwatch.models.rules.step import CASES, cases_of, differences
from dupwatch.models.scorers import builtin
from dupwatch.models.scorers.builtin import BuiltinScorer
from dupwatch.models.scorers.learner import Examples, Learner
from dupwatch.models.scorers.trained import TrainedScorer, writings_of

_MOST_PAIRS = 60_000
_PENALTY = np.array([8.0, 3.0])  # A dozen pairs' worth of faith in the learner's own odds.
_TAUGHT_SHARE, _TAUGHT_PAIRS = 0.1, 2_000
_BEYOND_REACH_SHARE, _UNLIKELY = 0.05, 0.03
_SURE = np.array([0.6, 0.7, 0.8, 0.9])
# Where nothing else differs, a model can hardly tell "left arm, right arm" from a pair of synonyms.
_OVERRULING_PRECISION = (0.7, 0.85)
_FEWEST_HITS = 5


def calibrate(kind: str, learner: Learner, training: Examples, stopping: Examples, shift: float) -> TrainedScorer:
    """`shift` is what balancing added to the log-odds. The scorer's threshold is yet to be chosen."""

    def fit(examples: Examples, prior: np.ndarray) -> np.ndarray:
        terms = np.column_stack([learner.logits(examples.pairs), np.ones(len(examples))])
        return fit_logistic(terms, examples.is_duplicate, examples.weights, prior, _PENALTY).coefficients

    stream, labelled = (_some(stopping, chosen) for chosen in (stopping.candidate, stopping.labelled))
    # Labels of one class, such as a history of closed duplicates, say nothing of the odds.
    two_sided = min(np.bincount(labelled.is_duplicate, minlength=2)) >= len(labelled) / 10
    blind_pairs = labelled if two_sided else _some(stopping, np.ones(len(stopping), bool))
    blind = fit(blind_pairs.without_neighbours(), np.array([1, -shift]))
    seeing = fit(stream, np.array([1, -shift])) if len(stream) else blind

    duplicates = training.pairs.take(training.is_duplicate & training.labelled)
    writings, counts = np.unique(writings_of(duplicates), return_counts=True)
    taught = writings[counts >= min(_TAUGHT_SHARE * len(duplicates), _TAUGHT_PAIRS)].tolist()
    label_free = builtin.for_model(training.pairs.encoder, training.pairs.tables)
    calibrations, reach = [seeing.tolist(), blind.tolist()], _reach(training, label_free)
    scorer = TrainedScorer(
        kind, learner, label_free, calibrations, len(stream) > 0, taught, reach, trusted_from={}, threshold=1
    )
    return replace(scorer, trusted_from=_trusted_from(scorer, blind_pairs))


def _some(examples: Examples, chosen: np.ndarray, most: int = _MOST_PAIRS) -> Examples:
    places = np.flatnonzero(chosen)
    return examples.take(places[:: 1 + len(places) // most])


def _reach(training: Examples, label_free: BuiltinScorer) -> float | None:
    sample = _some(training, np.ones(len(training), bool), _MOST_PAIRS // 10)
    lowest = np.quantile(label_free.as_feature(sample.pairs), _BEYOND_REACH_SHARE)
    return float(log_odds(lowest)) if lowest > _UNLIKELY else None


def _trusted_from(scorer: TrainedScorer, examples: Examples) -> dict[str, float]:
    """For each case, the lowest probability above which such pairs are shown to be duplicates."""
    cases = examples.pairs.in_batches(lambda batch: cases_of(batch, differences(batch)))
    sure = scorer.calibrated(examples.pairs)[:, None] >= _SURE
    trials, hits = (
        np.array([sure[(cases == case) & counted].sum(axis=0) for case in range(len(CASES))])
        for counted in (True, examples.is_duplicate)
    )
    shown = wilson_lower_bound(hits, trials) >= np.resize(_OVERRULING_PRECISION, len(CASES))[:, None]
    # Between reworded texts the kinds behave alike, so one that is too rare for proof may lean on the rest.
    reworded, needed = slice(2, None, 2), _OVERRULING_PRECISION[0]
    together = wilson_lower_bound(hits[reworded].sum(axis=0), trials[reworded].sum(axis=0)) >= needed
    shown[reworded] |= together & (hits >= np.maximum(_FEWEST_HITS, needed * trials))[reworded]
    # "Not" is the one word that cannot be added in passing, whatever the labels' texts suggest.
    shown[2 * Difference.NEGATION + 1] = False
    return {case: float(_SURE[where].min()) for case, where in zip(CASES[2:], shown[2:], strict=True) if where.any()}


def wilson_lower_bound(hits: np.ndarray, trials: np.ndarray, z: float = 1.96) -> np.ndarray:
    """The lower end of Wilson's interval."""
    spread = z * np.sqrt(hits * (trials - hits) / np.maximum(trials, 1e-9) + z * z / 4)
    return (hits + z * z / 2 - spread) / (trials + z * z)
