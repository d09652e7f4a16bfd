"""Fits or tunes an encoder, on labels that the scorer will not be trained on: an encoder remembers them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dupwatch.models.base.control import Curve, TrainingControl
from dupwatch.models.base.runtime import Runtime
from dupwatch.models.encoders import weighting
from dupwatch.models.encoders.base import Encoder
from dupwatch.models.encoders.names import is_static
from dupwatch.models.encoders.tuning.distillation import SAMPLE_TEXTS, fit_fast
from dupwatch.models.encoders.tuning.labelled import LabelledPairs
from dupwatch.models.model import Model
from dupwatch.models.scorers import builtin
from dupwatch.models.text.cleaning import clean
from dupwatch.models.text.rescaling import Rescaling
from dupwatch.models.training.label_set import LabelSet
from dupwatch.models.training.record import STOPPING, TUNING
from dupwatch.models.training.splits import Split


def with_weighted_table(teacher: Model, sample: Sequence[str], runtime: Runtime) -> Model:
    sample = _as_encoded(teacher, sample[: weighting.SAMPLE_TEXTS])
    return _with_encoder(teacher, weighting.weighted_table(sample, teacher.encoder, runtime))


def with_distilled_table(
    teacher: Model, sample: Sequence[str], runtime: Runtime, tuning: tuple[LabelSet, Split] | None = None
) -> Model:
    judged: dict[bool, list[tuple[str, str]]] = {True: [], False: []}
    if tuning is not None:
        texts = _as_encoded(teacher, tuning[0].texts)
        for one, other, same in zip(*(column.tolist() for column in _pairs(*tuning, TUNING)), strict=True):
            judged[same].append((texts[one], texts[other]))
    sample = _as_encoded(teacher, sample[:SAMPLE_TEXTS])
    return _with_encoder(teacher, fit_fast(sample, teacher.encoder, runtime, judged[True], judged[False]))


def fine_tuned(
    start: Model, labels: LabelSet, split: Split, runtime: Runtime, control: TrainingControl
) -> tuple[Model, Curve]:
    from dupwatch.models.encoders.tuning.fine_tuning import fine_tune

    training, stopping = _pairs(labels, split, TUNING), _pairs(labels, split, STOPPING)
    texts = _as_encoded(start, labels.texts)
    encoder, curve = fine_tune(start.encoder, texts, training, stopping, runtime, control)
    return _with_encoder(start, encoder), curve


def _pairs(labels: LabelSet, split: Split, part: int) -> LabelledPairs:
    every = LabelledPairs(labels.left, labels.right, labels.is_duplicate)
    return every.take(np.flatnonzero(split.of_labels(labels) == part))


def _as_encoded(model: Model, texts: Sequence[str]) -> list[str]:
    return [clean(text, model.tables.boilerplate).lower() for text in texts]


def _with_encoder(model: Model, encoder: Encoder) -> Model:
    """How the first encoder's vectors were rescaled says nothing of this one's."""
    tables = replace(model.tables, rescaling=Rescaling())
    judge = None if is_static(encoder.name) else model.judge
    return replace(model, encoder=encoder, tables=tables, scorer=builtin.for_model(encoder, tables), judge=judge)
