"""Fine-tuning a transformer on labelled pairs, within a time budget. The result is served as int8."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from math import ceil
from time import monotonic

import numpy as np
import safetensors.numpy
from sklearn.metrics import average_precision_score

from dupwatch.models.base.control import Curve, TrainingControl, Weights, fingerprint_of
from dupwatch.models.base.runtime import Runtime
from dupwatch.models.base.vectors import pair_cosines, quantise
from dupwatch.models.encoders.base import Encoder
from dupwatch.models.encoders.bert import Bert
from dupwatch.models.encoders.transformer import as_transformer
from dupwatch.models.encoders.tuning.distillation import fit_fast
from dupwatch.models.encoders.tuning.labelled import LabelledPairs, hard_batches, loss_gradient
from dupwatch.models.encoders.tuning.schedule import PAIRS_PER_BATCH, TrainingSchedule, descend
from dupwatch.models.encoders.tuning.trainable import LossGradient, Packed, TrainableBert, pack
from dupwatch.models.encoders.windows import split_into_windows
from dupwatch.models.search.index import nearest_within

_RATE = 2e-4
_FROZEN_SHARE = 0.5  # The lower layers. Leaving them alone gives half as many steps again in a budget.
_MOST_EPOCHS = 4
_MOST_TOKENS = 96  # Of a text, while training: memory grows with the square.
_STOPPING_PAIRS, _STOPPING_CHARACTERS = 3_000, 600_000
_CHARACTERS_READ = 4_000  # Roughly what the windows of a long text hold.
_MINING_SAMPLE = 3_000


def fine_tune(
    encoder: Encoder,
    texts: Sequence[str],
    training: LabelledPairs,
    stopping: LabelledPairs,
    runtime: Runtime,
    control: TrainingControl,
) -> tuple[Encoder, Curve]:
    """The encoder that did best on `stopping`: the given one if training never beat it."""
    started, given = monotonic(), as_transformer(encoder)
    if not training.duplicate.any() or not stopping.duplicate.any():
        raise ValueError("Fine-tuning needs pairs labelled as duplicates, both to train on and to stop by.")
    bert, groups = given.network(runtime), training.groups(len(texts))
    quality = _validator(texts, stopping, runtime)

    def prepare(batch: np.ndarray) -> tuple[Packed, LossGradient]:
        rows, pairs = training.take(batch).compact()
        packed = pack(bert, _token_ids(bert, [texts[row] for row in rows], runtime))
        return packed, partial(loss_gradient, pairs=pairs, groups=groups[rows])

    def with_weights(weights: Weights) -> Encoder:
        return replace(given, tuned=safetensors.numpy.save(weights)) if weights else given

    schedule = TrainingSchedule(
        # Without the texts: an ingest since the crash may have changed how they are cleaned.
        fingerprint_of(given.digest, *training, *stopping),
        TrainableBert(bert, runtime.threads, int(bert.layers * _FROZEN_SHARE)),
        _mined_batches(given, texts, training, runtime),
        prepare,
        _MOST_EPOCHS * ceil(len(training.left) / PAIRS_PER_BATCH),
        _RATE,
        lambda weights: quality(with_weights(weights)),
    )
    best, curve = descend(schedule, control, started)
    return with_weights(best), curve


def _validator(texts: Sequence[str], stopping: LabelledPairs, runtime: Runtime) -> Callable[[Encoder], float]:
    """Average precision over the labelled pairs and, as in a real run, each text's nearest neighbour."""
    groups = stopping.groups(len(texts))
    shuffled = np.random.default_rng(0).permutation(len(stopping.left))
    sample = stopping.take(shuffled[:_STOPPING_PAIRS])
    lengths = np.array([min(len(text), _CHARACTERS_READ) for text in texts])
    fits = np.cumsum(lengths[sample.left] + lengths[sample.right]) <= _STOPPING_CHARACTERS
    rows, pairs = sample.take(fits).compact()
    examined, groups = [texts[row] for row in rows], groups[rows]

    def quality(encoder: Encoder) -> float:
        vectors = quantise(encoder.encode(examined, runtime))
        nearest = nearest_within(vectors, threads=runtime.threads).rows[:, 0]
        strangers = np.flatnonzero(groups != groups[nearest])
        cosines = pair_cosines(vectors, np.append(pairs.left, strangers), np.append(pairs.right, nearest[strangers]))
        return float(average_precision_score(np.pad(pairs.duplicate, (0, len(strangers))), cosines))

    return quality


def _mined_batches(
    encoder: Encoder, texts: Sequence[str], training: LabelledPairs, runtime: Runtime
) -> Iterator[np.ndarray]:
    """Epoch after epoch. A quick table finds the topics: the transformer would take a tenth of the budget."""
    firsts = [texts[row] for row in training.left]
    miner = fit_fast(firsts[:: ceil(len(firsts) / _MINING_SAMPLE)], encoder, runtime)
    vectors = quantise(miner.encode(firsts, runtime))
    for epoch in count():
        yield from hard_batches(vectors, PAIRS_PER_BATCH, np.random.default_rng(epoch), runtime.threads)


def _token_ids(bert: Bert, texts: list[str], runtime: Runtime) -> list[np.ndarray]:
    windows = split_into_windows(bert, texts, runtime.threads)
    windows = replace(windows, lengths=np.minimum(windows.lengths, _MOST_TOKENS - 2))
    return [windows.ids(first)[0] for first in windows.first_of_text[:, None]]
