"""Decides whether a challenger is better than the model in use, on texts that neither has learnt from."""

from dataclasses import dataclass
from math import ceil

import numpy as np
from scipy.stats import rankdata

from dupwatch.models.clustering.measures import bootstrap, measures_of
from dupwatch.models.training.evaluation import Evaluation
from dupwatch.models.training.record import Comparison, Measures

_ROUNDS = 1000
# Standard deviations above chance. A test of all labels has power to spare, and one of the gate's has not.
_ALL_LABELS_Z, _GATE_Z = 3.1, 2.3
_INVERTED_AUC = 0.35
_NEARLY_ALL = 0.85
MOST_PRECISION_LOST, LEAST_PRECISION = 0.1, 0.75
_MOST_TIMES_THE_LABELS = 20


@dataclass(frozen=True)
class GateResult:
    comparison: Comparison
    together: np.ndarray  # [label of the gate, (active, challenger)]

    @property
    def won(self) -> bool:
        return self.comparison["interval"][0] > 0

    def in_words(self, rival: str, labels: int) -> str:
        return in_words(self.comparison, rival, labels, f"on {self.comparison['groups']:,} held-out groups")


def in_words(comparison: Comparison, rival: str, labels: int, where: str) -> str:
    ours, theirs = comparison["challenger"]["f_half"], comparison["active"]["f_half"]
    return verdict(
        f"F0.5 {ours:.3f} against {theirs:.3f} {where}", comparison["gain"], comparison["interval"], rival, labels
    )


def verdict(figures: str, gain: float, interval: tuple[float, float], rival: str, labels: int) -> str:
    low, high = interval
    standing = "better than" if low > 0 else "worse than" if high < 0 else "not shown to be better than"
    advice = ""
    if low <= 0 <= high:
        # An interval narrows with the root of the number of labels.
        times = min(((gain - low) / gain) ** 2, _MOST_TIMES_THE_LABELS) if gain > 0 else 2
        advice = (
            f". That includes no gain: about {ceil(labels * max(times - 1, 0.1) / 10) * 10:,} more labels may settle it"
        )
    return f"{standing} {rival}: {figures}, a gain of {low:+.3f} to {high:+.3f} (95% interval){advice}"


def fault_of_precision(comparison: Comparison, margin: float = 0) -> str:
    ours, theirs = comparison["challenger"]["precision"], comparison["active"]["precision"]
    if ours < theirs - MOST_PRECISION_LOST + margin or ours < min(theirs, LEAST_PRECISION + margin):
        return f"the precision of its flags would fall from {theirs:.2f} to {ours:.2f}"
    return ""


def compare(challenger: Evaluation, active: Evaluation, label_weights: np.ndarray) -> GateResult:
    new, old = challenger.canonical(), active.canonical()
    counts = challenger.counts(new, label_weights), active.counts(old, label_weights)
    rows = np.arange(len(challenger.mined.labels.texts))
    now, before = new[rows] != rows, old[rows] != rows
    comparison = Comparison(
        challenger=_measures(counts[0]),
        active=_measures(counts[1]),
        gain=_gain(*counts),
        interval=bootstrap(_gain, *counts, rounds=_ROUNDS),
        groups=len(counts[0]),
        flags_added=int((now & ~before).sum()),
        flags_removed=int((before & ~now).sum()),
    )
    return GateResult(comparison, np.column_stack([active.together(old), challenger.together(new)]))


def are_nearly_all_duplicates(is_duplicate: np.ndarray) -> bool:
    """Then it is right to flag such pairs, and the few others are too few to show an order."""
    return bool(is_duplicate.mean() >= _NEARLY_ALL)


def fault_of_labels(
    cosines: np.ndarray, is_duplicate: np.ndarray, gate_scores: np.ndarray, gate_is_duplicate: np.ndarray
) -> str:
    """Why no gain should be believed, if there is a reason. On random labels, flagging everything wins."""
    auc, z = _above_chance(cosines, is_duplicate)
    if auc < _INVERTED_AUC and z < -_ALL_LABELS_Z:
        return (
            "the pairs labelled as duplicates are less alike than the others."
            " Check that 1 means a duplicate, and import the labels again"
        )
    if z < _ALL_LABELS_Z and _above_chance(gate_scores, gate_is_duplicate)[1] < _GATE_Z:
        return (
            "nothing predicts these labels better than chance."
            " Check that each label belongs to its pair, or add more labels"
        )
    return ""


def _above_chance(scores: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """The area under the ROC curve, and the z of the Mann-Whitney test."""
    positives, negatives = int(truth.sum()), int((~truth).sum())
    if not positives or not negatives:
        return 0.5, 0
    auc = (rankdata(scores)[truth].mean() - (positives + 1) / 2) / negatives
    return auc, (auc - 0.5) / np.sqrt((len(truth) + 1) / (12 * positives * negatives))


def _gain(challenger: np.ndarray, active: np.ndarray) -> float:
    return measures_of(challenger).f_half - measures_of(active).f_half


def _measures(counts: np.ndarray) -> Measures:
    precision, recall, f_half = measures_of(counts)
    return Measures(precision=precision, recall=recall, f_half=f_half)
