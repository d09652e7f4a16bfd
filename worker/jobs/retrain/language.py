"""Gives a collection that is not in English the multilingual encoder, where that can help."""

import logging

from dupwatch.models.base.runtime import EncoderUnavailable
from dupwatch.models.encoders.registry import pretrained
from dupwatch.models.model import Model, fit_builtin
from dupwatch.models.text.language import are_mostly_foreign
from dupwatch.models.training.splits import TooFewLabels
from dupwatch.worker.jobs.retrain.state import RetrainState
from dupwatch.worker.jobs.retrain.vectors import StoredVectors

log = logging.getLogger(__name__)

_COMPARISON_SHARE = 0.25  # Of the budget, at most, for each of the two encoders.


def suited_to_language(retrain: RetrainState, start: Model, sample: list[str]) -> Model:
    """`start` has the English encoder. Spelling alone often does as well, at a fraction of the cost."""
    if start.encoder.multilingual or not are_mostly_foreign(retrain.labels.texts, start.tables.known_words):
        return start
    try:
        # Spelling serves within one language. This encoder may win on translations, which whitening blurs.
        multilingual = fit_builtin(sample, pretrained("multilingual", retrain.runtime), retrain.runtime, whiten=False)
        if retrain.plan.trains_networks:
            return multilingual  # The English encoder is not asked about such texts, so tuning it is idle.
        experiment = retrain.experiment_with(StoredVectors(retrain.step, retrain.labels, sampled=True))
        settings, control = retrain.step.settings.training, retrain.control(_COMPARISON_SHARE)
        return multilingual if experiment.starts_better(multilingual, start, settings, control) else start
    except (EncoderUnavailable, TooFewLabels) as obstacle:
        log.warning("The multilingual encoder was not tried: %s", obstacle)
        return start
