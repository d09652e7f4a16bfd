"""Decides whether a challenger is better than the model in use, on texts that neither has learnt from."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from dupwatch.models.clustering.measures import bootstrap, measures_of
from dupwatch.models.training.evaluation import Evaluation
from dupwatch.models.training.record import Comparison, Measures

_ROUNDS = 1000
# Standard deviations above chance. A test of all labels has power to spare, and one of the gate's has not.
_ALL_LABELS_Z, _GATE_Z = 3.1, 2.3
_INVERTED_AUC = 0.35


@dataclass(frozen=True)
class GateResult:
    comparison: Comparison
    together: np.ndarray  # [label of the gate, (active, challenger)]

    @property
    def won(self) -> bool:
        return self.comparison["interval"][0] > 0

    def in_words(self, rival: str) -> str:
        ours, theirs = self.comparison["challenger"], self.comparison["active"]
        low, high = self.comparison["interval"]
        standing = "better than" if low > 0 else "worse than" if high < 0 else "not shown to be better than"
        advice = ". That includes no gain: more labels may settle it" if low <= 0 <= high else ""
        return (
            f"{standing} {rival}: F0.5 {ours['f_half']:.3f} against {theirs['f_half']:.3f}"
            f" on {self.comparison['groups']:,} held-out groups,"
            f" a gain of {low:+.3f} to {high:+.3f} (95% interval){advice}"
        )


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
