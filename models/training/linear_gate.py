"""Trains a `linear` challenger, chooses its threshold, and says whether it is better than the active version."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from sklearn.metrics import average_precision_score

from dupwatch.models.base.logistic import log_odds
from dupwatch.models.base.runtime import Runtime
from dupwatch.models.clustering.measures import bootstrap, measures_of
from dupwatch.models.judge.memory import Memory
from dupwatch.models.model import Model, TicketModel
from dupwatch.models.scorers.head import TERMS
from dupwatch.models.tickets import ranker
from dupwatch.models.training import gate
from dupwatch.models.training.forecast import (
    Changes,
    Evidence,
    Sample,
    changed_flags,
    evidence_of,
    forecast,
    sample_keys,
)
from dupwatch.models.training.label_set import LabelSet
from dupwatch.models.training.linear import FOLDS, CrossValidated, train_head
from dupwatch.models.training.mining import MinedPairs, VectorProvider, mine_pairs
from dupwatch.models.training.ranking import first_duplicates, older_lists, train_ranker
from dupwatch.models.training.record import TRAINING, Comparison, Details
from dupwatch.models.training.splits import unsplit

_THRESHOLDS = (0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_PRECISION_MARGIN = 0.04  # A forecast errs, so the threshold keeps clear of the limits.
# F0.5 is flat near its peak. Within so much of it, more right flags decide.
_AS_GOOD, _NO_WORSE, _CLEARLY_MORE = 0.01, 0.02, 1.05
_FEWEST_TO_COMPARE = 10
_MATCHING_ROUNDS = 3


class Finding(NamedTuple):
    won: bool
    lost: bool
    words: str


class Challenge(NamedTuple):
    learnt: CrossValidated
    won: bool
    words: str
    details: Details
    changes: Changes


@dataclass(frozen=True, eq=False)
class LinearExperiment:
    labels: LabelSet
    provider: VectorProvider
    runtime: Runtime
    active: Model
    rival: str  # The active version's name.
    seen: np.ndarray  # Hashes of the texts that it has learnt from. They cannot speak for it.
    memory: Memory
    target_precision: float | None

    def challenge(self, start: Model) -> Challenge:
        mined, details, findings = self._mine(start, start.ranks_older), Details(folds=FOLDS), []
        theirs = (
            mined
            if start.vector_versions == self.active.vector_versions
            else self._mine(self.active, start.ranks_older)
        )
        if isinstance(start, TicketModel):
            learnt, ranks = train_ranker(start, mined)
            findings += self._compare_lists(mined, ranks, first_duplicates(replace(theirs, model=self.active)), details)
        else:
            learnt = train_head(start, mined)
        evidence, in_a_run = evidence_of(
            learnt.examples, learnt.probabilities, mined, replace(theirs, model=self.active), self.seen
        )
        on_stored = evidence.take(in_a_run)

        keys = sample_keys([self.active, start], self.provider, self.runtime.threads)
        model, threshold, changes = learnt.model, start.threshold, Changes()
        if len(keys):
            new, old = self._sample(model, keys), self._sample(self.active, keys)
            forecasts = forecast(new, old, on_stored, _THRESHOLDS, self.labels.hashes) if on_stored.suffices else []
            # With nothing left to flag, a forecast cannot tell the two apart.
            if any(one["challenger"]["recall"] or one["active"]["recall"] for one in forecasts):
                threshold, details["forecast"] = self._best(forecasts)
                findings.append(self._of_forecast(details["forecast"]))
            else:
                new = self._flagging_as_much(new, old)
            model, changes = new.model, changed_flags(new, old, threshold)
        findings = findings or self._compare_pairs(evidence, threshold)

        judged = learnt.examples.labelled
        truth = learnt.examples.is_duplicate[judged]
        fault = (
            ""
            if gate.are_nearly_all_duplicates(truth)
            else gate.fault_of_labels(learnt.examples.pairs.cosines[judged], truth, learnt.probabilities[judged], truth)
        )
        won = not fault and any(one.won for one in findings) and not any(one.lost for one in findings)
        needed = f"not shown to be better than {self.rival}: too few labels can compare them. About 100 more may do"
        words = fault or ". It is ".join(one.words for one in findings) or needed
        target = self.target_precision
        if target and ("forecast" not in details or details["forecast"]["challenger"]["precision"] < target):
            words += f". These labels cannot show the target precision of {target:g} for its flags"
        return Challenge(learnt._replace(model=replace(model, threshold=threshold)), won, words, details, changes)

    def _mine(self, model: Model, whole_lists: bool) -> MinedPairs:
        split = unsplit(self.labels)
        return mine_pairs(
            model, self.labels, split, [TRAINING], self.provider, self.runtime, self.memory, whole_lists=whole_lists
        )

    def _sample(self, model: Model, keys: np.ndarray) -> Sample:
        return Sample(model, self.provider.all_stored_texts(model), keys, self.memory, self.runtime)

    def _best(self, forecasts: list[Comparison]) -> tuple[float, Comparison]:
        tried, target = list(zip(_THRESHOLDS, forecasts, strict=True)), self.target_precision
        if target is not None:
            return max(tried, key=lambda one: (min(one[1]["challenger"]["precision"], target), -one[0]))
        tried = [one for one in tried if not gate.fault_of_precision(one[1], _PRECISION_MARGIN)] or tried
        best = max(tried, key=lambda one: one[1]["gain"])
        return next(
            (one for one in tried if one[1]["gain"] >= best[1]["gain"] - _AS_GOOD and _finds_more(one[1])), best
        )

    def _of_forecast(self, comparison: Comparison) -> Finding:
        ours, theirs = comparison["challenger"]["precision"], comparison["active"]["precision"]
        where = f"expected of the unreviewed flags, at a precision of {ours:.2f} against {theirs:.2f}"
        better, words = comparison["interval"][0] > 0, gate.in_words(comparison, self.rival, len(self.labels), where)
        if (target := self.target_precision) is not None:
            return Finding(better or theirs < target <= ours, ours < min(target, theirs), words)
        if fault := gate.fault_of_precision(comparison):
            return Finding(False, True, f"{words}. But {fault}")
        if better or not _finds_more(comparison):
            return Finding(better, comparison["gain"] < 0, words)
        more = comparison["challenger"]["recall"] / max(comparison["active"]["recall"], 1e-9) - 1
        return Finding(True, False, f"no worse than {self.rival} in F0.5, with {more:.0%} more right flags {where}")

    def _compare_lists(
        self, mined: MinedPairs, ours: np.ndarray, theirs: np.ndarray, details: Details
    ) -> list[Finding]:
        """Reviewers were shown the duplicates that the active version lists first, so those can only favour it."""
        tickets, labels = older_lists(mined)[0], self.labels
        unchosen = labels.is_duplicate & ~labels.reviewed
        tickets = tickets[np.isin(tickets, np.r_[labels.left[unchosen], labels.right[unchosen]])]
        tickets = tickets[~np.isin(mined.hashes[tickets], self.seen)]
        if len(tickets) < _FEWEST_TO_COMPARE:
            return []
        ours, theirs = ours[tickets], theirs[tickets]
        family = np.unique(mined.families[tickets], return_inverse=True)[1]
        sums = np.column_stack([np.bincount(family, 1 / ours - 1 / theirs), np.bincount(family)])
        gain = float((1 / ours - 1 / theirs).mean())
        interval = bootstrap(lambda rows: np.divide(*rows.sum(axis=0)), sums)
        shares = {"challenger": float((ours <= 5).mean()), "active": float((theirs <= 5).mean())}
        details["ranking"] = {"tickets": len(tickets), **shares}
        figures = (
            f"a duplicate in the top five for {shares['challenger']:.1%} against {shares['active']:.1%}"
            f" of {len(tickets):,} held-out tickets; in mean reciprocal rank"
        )
        return [
            Finding(
                interval[0] > 0,
                interval[1] < 0 or gain < -_AS_GOOD,
                gate.verdict(figures, gain, interval, self.rival, len(self.labels)),
            )
        ]

    def _compare_pairs(self, evidence: Evidence, threshold: float) -> list[Finding]:
        """Labels on texts that are not stored show only which version orders those pairs, or decides them, better."""
        if not evidence.suffices:
            return []
        family, truth = np.unique(evidence.families, return_inverse=True)[1], evidence.is_duplicate

        def finding(name: str, measure: Callable[..., float], *answers: np.ndarray) -> Finding:
            def measured(drawn: np.ndarray) -> list[float]:
                weights = evidence.weights * np.bincount(drawn, minlength=family.max() + 1)[family]
                return [measure(truth, own, sample_weight=weights) for own in answers]

            theirs, ours = measured(every := np.arange(family.max() + 1))
            interval = bootstrap(lambda drawn: np.diff(measured(drawn))[0], every)
            figures = f"{name} {ours:.3f} against {theirs:.3f} on {len(family):,} held-out pairs"
            words = gate.verdict(figures, ours - theirs, interval, self.rival, len(self.labels))
            return Finding(interval[0] > 0, ours < theirs - _AS_GOOD, words)

        order = finding("average precision", average_precision_score, evidence.active, evidence.challenger)
        if order.won or order.lost:
            return [order]
        flags = finding("F0.5", _f_half, evidence.active >= self.active.threshold, evidence.challenger >= threshold)
        return [flags if flags.won else order]

    def _flagging_as_much(self, new: Sample, old: Sample) -> Sample:
        """Where labels say nothing of the odds in a run, a better order may not bring more flags with it."""
        wanted = int((old.best_probabilities() >= old.model.threshold).sum())
        for _ in range(_MATCHING_ROUNDS if wanted >= _FEWEST_TO_COMPARE else 0):
            last, threshold = log_odds(np.array([np.sort(new.best_probabilities())[-wanted], new.model.threshold]))
            new = self._sample(_shifted(new.model, float(threshold - last)), new.keys)
        return new


def _f_half(truth: np.ndarray, flagged: np.ndarray, sample_weight: np.ndarray) -> float:
    return measures_of(np.array([[sample_weight[own].sum() for own in (truth & flagged, flagged, truth)]])).f_half


def _finds_more(comparison: Comparison) -> bool:
    more = comparison["challenger"]["recall"] > _CLEARLY_MORE * comparison["active"]["recall"]
    return more and comparison["gain"] >= 0 and comparison["interval"][0] > -_NO_WORSE


def _shifted(model: Model, shift: float) -> Model:
    if isinstance(model, TicketModel):
        weights = model.ranker.weights + shift * (np.array(ranker.TERMS) == "bias")
        return replace(model, ranker=replace(model.ranker, weights=weights))
    assert model.head is not None
    weights = model.head.weights + shift * np.isin(TERMS, ("bias in a run", "bias far"))
    return replace(model, head=replace(model.head, weights=weights))
