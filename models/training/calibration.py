"""Turns a learner's log-odds into probabilities, and finds where labels overrule the look-alike rules."""

from dataclasses import replace

import numpy as np

from models.lookalikes import Difference, differences
from models.scorers import builtin
from models.scorers.trained import TrainedScorer, writings_of
from models.training.lesson import Examples, Learner
from models.training.logistic import fit_logistic

_MOST_PAIRS = 60_000
_STIFFNESS = np.array([8.0, 3.0])  # A dozen pairs' worth of faith in the learner's own odds.
_TAUGHT_SHARE, _TAUGHT_PAIRS = 0.1, 2_000
_OVERRULING_PRECISION, _OVERRULING_PROBABILITY = 0.75, 0.7
_NEVER = 2.0


def calibrate(
    kind: str, learner: Learner, training: Examples, stopping: Examples, shift: float
) -> TrainedScorer:
    """`shift` is what balancing added to the log-odds. The scorer's threshold is yet to be chosen."""

    def fit(examples: Examples, prior: np.ndarray) -> np.ndarray:
        if not len(examples):
            return prior
        terms = np.column_stack([learner.logits(examples.pairs), np.ones(len(examples))])
        return fit_logistic(terms, examples.is_duplicate, examples.weights, prior, _STIFFNESS)

    stream, labelled = (_some(stopping, chosen) for chosen in (stopping.candidate, stopping.labelled))
    # Labels of one class, such as a history of closed duplicates, say nothing of the odds.
    two_sided = min(np.bincount(labelled.is_duplicate, minlength=2)) >= len(labelled) / 10
    blind_pairs = labelled if two_sided else _some(stopping, stopping.labelled | stopping.candidate)
    blind = fit(blind_pairs.without_neighbours(), np.array([1, -shift]))
    seeing = fit(stream, np.array([1, -shift]) if len(stream) else blind)

    duplicates = training.pairs.take(training.is_duplicate & training.labelled)
    writings, counts = np.unique(writings_of(duplicates), return_counts=True)
    taught = writings[counts >= min(_TAUGHT_SHARE * len(duplicates), _TAUGHT_PAIRS)].tolist()
    label_free = builtin.for_encoder(training.pairs.encoder)
    scorer = TrainedScorer(kind, learner, label_free, [seeing.tolist(), blind.tolist()], taught, [], 1)
    return replace(scorer, trusted_from=_trusted_from(scorer, blind_pairs))


def _some(examples: Examples, chosen: np.ndarray) -> Examples:
    places = np.flatnonzero(chosen)
    return examples.take(places[:: 1 + len(places) // _MOST_PAIRS])


def _trusted_from(scorer: TrainedScorer, examples: Examples) -> list[float]:
    """For each Difference, the lowest probability above which such pairs are shown to be duplicates."""
    kinds, probabilities = differences(examples.pairs), scorer.calibrated(examples.pairs)
    cuts = [0.0]
    for kind in range(1, max(Difference) + 1):
        order = np.flatnonzero(kinds == kind)
        order = order[np.argsort(-probabilities[order], kind="stable")]
        least = lowest_share(np.cumsum(examples.is_duplicate[order]), np.arange(1, len(order) + 1))
        shown = probabilities[order][least >= _OVERRULING_PRECISION].min(initial=_NEVER)
        cuts.append(max(float(shown), _OVERRULING_PROBABILITY))
    return cuts


def lowest_share(hits: np.ndarray, trials: np.ndarray, z: float = 1.96) -> np.ndarray:
    """The lower end of Wilson's interval."""
    spread = z * np.sqrt(hits * (trials - hits) / np.maximum(trials, 1e-9) + z * z / 4)
    return (hits + z * z / 2 - spread) / (trials + z * z)
