"""A retrain in memory: from labels to a challenger, and from a challenger to a verdict."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dupwatch.models.base.control import Curve, TrainingControl
from dupwatch.models.base.runtime import Runtime
from dupwatch.models.base.settings import TrainingSettings
from dupwatch.models.base.vectors import pair_cosines
from dupwatch.models.judge.memory import Memory
from dupwatch.models.model import Model
from dupwatch.models.scorers.learner import TrainingTask
from dupwatch.models.scorers.registry import DEFAULT_KIND, KINDS, module_of
from dupwatch.models.scorers.stack import Stack
from dupwatch.models.scorers.trained import TrainedScorer
from dupwatch.models.training.balancing import balanced, log_odds_of
from dupwatch.models.training.calibration import calibrate
from dupwatch.models.training.evaluation import Evaluation, review_weights
from dupwatch.models.training.forecast import Changes, Sample, changed_flags, evidence_of, forecast, sample_keys
from dupwatch.models.training.gate import GateResult, are_nearly_all_duplicates, compare, fault_of_labels
from dupwatch.models.training.label_set import LabelSet
from dupwatch.models.training.mining import VectorProvider, mine_pairs
from dupwatch.models.training.record import GATE, STOPPING, TRAINING, TUNING, Comparison
from dupwatch.models.training.splits import FEWEST_OTHERS, NO_TEXTS, Split, TooFewLabels
from dupwatch.models.training.threshold import with_threshold


class Trained(NamedTuple):
    model: Model
    curve: Curve
    gains: dict[str, float]
    warning: str
    learnt: np.ndarray  # The hashes of the texts that it has seen.


class Outlook(NamedTuple):
    forecast: Comparison | None = None
    changes: Changes = Changes()


@dataclass(frozen=True, eq=False)
class Experiment:
    labels: LabelSet
    split: Split
    provider: VectorProvider
    runtime: Runtime
    active: Model
    published: np.ndarray  # The probabilities of the collection's flags and possible duplicates.
    memory: Memory = field(default_factory=Memory)

    def train(
        self, start: Model, kind: str, settings: TrainingSettings, control: TrainingControl, with_tuning: bool = False
    ) -> Trained:
        """`start` gives the encoder and the tables. `with_tuning` adds the encoder's texts to the task."""
        parts = (TRAINING, STOPPING, TUNING) if with_tuning else (TRAINING, STOPPING)
        seen = mine_pairs(start, self.labels, self.split, parts, self.provider, self.runtime, self.memory)
        natural, stopping = seen.examples(TRAINING), seen.examples(STOPPING)
        if natural.is_duplicate.all():
            raise TooFewLabels(
                "hardly any pairs that are alike but not duplicates were found among the labelled texts."
                f" Label at least {2 * FEWEST_OTHERS} such pairs, or ingest the items that were labelled."
            )
        # The stopping pairs are balanced alike, or the shift in the odds would look like a worse fit.
        training, watched = (balanced(part, settings.balance, settings.seed) for part in (natural, stopping))
        tuning = seen.examples(TUNING) if with_tuning else None
        earlier = self.active.scorer.learner if isinstance(self.active.scorer, TrainedScorer) else None
        task = TrainingTask(training, watched, settings, control, tuning, earlier, start.judge is not None)
        learner, curve = module_of(kind).train(task)
        scorer = calibrate(kind, learner, natural, stopping, log_odds_of(training) - log_odds_of(natural))
        model, warning = with_threshold(scorer, seen, self.label_weights, settings.target_precision)
        if KINDS[kind].fine_tunes and not isinstance(learner, Stack):
            warning = f"The cross-encoder did not help, and was left out. {warning}".strip()
        return Trained(model, curve, learner.gains(), warning, np.unique(seen.hashes[seen.part != GATE]))

    def starts_better(self, one: Model, other: Model, settings: TrainingSettings, control: TrainingControl) -> bool:
        """Whether trees over one encoder are shown to beat trees over the other. The gate stays unseen."""

        def on_stopping(start: Model) -> Evaluation:
            model = self.train(start, DEFAULT_KIND, settings, control).model
            seen = mine_pairs(model, self.labels, self.split, [STOPPING], self.provider, self.runtime, self.memory)
            return Evaluation(model, seen, STOPPING)

        return self.compare(on_stopping(one), on_stopping(other)).won

    def evaluate(self, model: Model, learnt: np.ndarray) -> Evaluation:
        """The model at work on the gate's texts."""
        return Evaluation(
            model,
            mine_pairs(model, self.labels, self.split, [GATE], self.provider, self.runtime, self.memory, learnt),
            GATE,
        )

    def compare(self, challenger: Evaluation, active: Evaluation) -> GateResult:
        return compare(challenger, active, self.label_weights)

    def outlook(self, challenger: Evaluation, active: Evaluation) -> Outlook:
        """What the challenger would publish, if any labelled text is stored."""
        if self.provider.stored_texts(active.model) is None:
            return Outlook()
        models, threshold = (active.model, challenger.model), challenger.model.threshold
        keys = sample_keys(models, self.provider, self.runtime.threads)
        old, new = (Sample(one, self.provider.all_stored_texts(one), keys, self.memory, self.runtime) for one in models)
        examples = challenger.mined.examples(GATE)
        pairs = examples.pairs
        held_out = challenger.model.score(pairs.corpus, pairs.left, pairs.right, self.runtime)
        evidence, in_a_run = evidence_of(examples, held_out, challenger.mined, active.mined, NO_TEXTS)
        evidence = evidence.take(in_a_run)
        expected = forecast(new, old, evidence, [threshold], self.labels.hashes)[0] if evidence.suffices else None
        return Outlook(expected, changed_flags(new, old, threshold))

    def fault_of_labels(self, challenger: Evaluation) -> str:
        """Why no gain of this challenger should be believed, or nothing."""
        labels, held_out = self.labels, challenger.mined.examples(GATE)
        used = np.isin(self.split.of_labels(labels), (TRAINING, STOPPING, GATE))
        if are_nearly_all_duplicates(labels.is_duplicate[used]):
            return ""
        rows, sides = np.unique(np.r_[labels.left[used], labels.right[used]], return_inverse=True)
        cosines = pair_cosines(self.provider.vectors(challenger.model, rows), *sides.reshape(2, -1))
        judged = held_out.take(held_out.labelled)
        scores = challenger.model.score(judged.pairs.corpus, judged.pairs.left, judged.pairs.right, self.runtime)
        return fault_of_labels(cosines, labels.is_duplicate[used], scores, judged.is_duplicate)

    @cached_property
    def label_weights(self) -> np.ndarray:
        labels, weights = self.labels, np.ones(len(self.labels))
        chosen = labels.reviewed & np.isin(self.split.of_labels(labels), (STOPPING, GATE))
        if chosen.any() and len(self.published):
            seen = mine_pairs(
                self.active, labels, self.split, (STOPPING, GATE), self.provider, self.runtime, self.memory
            )
            scores = self.active.score(seen.corpus, labels.left[chosen], labels.right[chosen], self.runtime)
            weights[chosen] = review_weights(scores, self.published, self.active.threshold)
        return weights
