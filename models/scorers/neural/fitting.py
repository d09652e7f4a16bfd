"""Trains a `cnn` or a `malstm`."""

from collections.abc import Callable, Iterator
from itertools import count
from math import ceil
from time import monotonic
from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score

from dupwatch.models.base.control import Curve, Weights, fingerprint_of
from dupwatch.models.base.loop import TrainingLoop
from dupwatch.models.base.settings import NetworkSettings
from dupwatch.models.base.vectors import unit
from dupwatch.models.scorers.learner import Examples, TrainingTask
from dupwatch.models.scorers.neural.layers import Network
from dupwatch.models.scorers.neural.sequences import Sequences
from dupwatch.models.scorers.neural.siamese import ForwardPass, Siamese
from dupwatch.models.scorers.neural.trainer import Trainer

_MINED_SHARE = 0.25  # Mined pairs for each labelled one, unless the labels lack negatives.
_STOPPING_PAIRS, _TRAINING_PAIRS = 12_000, 3_000  # Those that a check scores.
_CHECKS = 16
_FEWEST_BATCHES = 30  # In an epoch, so that a few hundred labels still make some hundred steps.
_WARM_UP_STEPS = 30
_COOLING_SHARE = 0.6  # The rate falls to nothing over this last share of the training.
_EMBEDDING_SPREAD = 0.4
_SECONDS_BETWEEN_CHECKPOINTS = 120


def fit(
    task: TrainingTask, settings: NetworkSettings, build: Callable[[Any], Network], forward: ForwardPass
) -> tuple[Siamese, Curve]:
    started, seed = monotonic(), task.settings.seed
    random = np.random.default_rng(seed)
    training = _mostly_labelled(task.training, random)
    examined = (
        _sample(training, _TRAINING_PAIRS, random),
        _sample(_mostly_labelled(task.stopping, random), _STOPPING_PAIRS, random),
    )
    epochs = _Epochs(training, settings)
    pairs = training.pairs
    embeddings = pairs.encoder.token_embeddings(pairs.runtime)
    projection = _principal_axes(embeddings[epochs.tokens], embeddings, settings.embedding)
    table = embeddings[epochs.tokens] @ projection
    trainer = Trainer(build, settings, table, pairs.corpus.vectors.shape[1], seed, pairs.runtime.threads)
    fixed = {"projection": projection, "tokens": epochs.tokens, "max_tokens": np.array([settings.max_tokens])}

    def learn(batch: np.ndarray, steps: int, done: float) -> None:
        pace = min((steps + 1) / _WARM_UP_STEPS, (1 - done) / _COOLING_SHARE, 1)
        trainer.learn(*epochs.inputs(batch), np.float32(settings.rate * pace))

    def validate(steps: int) -> tuple[list[float], Weights]:
        learner = Siamese(forward, fixed | trainer.network.export() | {"rows": trainer.table.numpy()})
        return [steps, *(_quality(learner, part) for part in examined)], learner.weights

    state = TrainingLoop(
        epochs.fingerprint(seed),
        epochs.batches(seed),
        epochs.steps,
        learn,
        validate,
        trainer.state,
        trainer.load,
        _CHECKS,
        settings.patience,
        _SECONDS_BETWEEN_CHECKPOINTS,
        pretrained=False,
    ).run(task.control, started)
    steps, learning, held_out = map(list, zip(*state.checks, strict=True))
    curve = Curve("aucpr", "batches", steps, learning, held_out, steps[state.best_check])
    return Siamese(forward, state.best), curve


class _Epochs:
    """The training pairs as batches of like length, epoch after epoch."""

    def __init__(self, examples: Examples, settings: NetworkSettings) -> None:
        self.examples, self.settings = examples, settings
        self.rows, self.sides = np.unique(examples.pairs.rows, return_inverse=True)
        self.sequences = Sequences.of(examples.pairs, examples.pairs.texts(self.rows), settings.max_tokens)
        self.tokens = np.unique(self.sequences.ids)
        self.place_of_token = np.searchsorted(self.tokens, np.arange(self.tokens[-1] + 1)).astype(np.int32)
        self.weights = examples.weights / examples.weights.mean()
        self.per_epoch = min(max(ceil(len(examples) / settings.batch), _FEWEST_BATCHES), len(examples))
        self.steps = settings.epochs * self.per_epoch

    def batches(self, seed: int) -> Iterator[np.ndarray]:
        lengths = self.sequences.lengths[self.sides].max(axis=1)
        for epoch in count():
            random = np.random.default_rng([seed, epoch])
            order = np.argsort(lengths + 2 * random.random(len(lengths)))
            batches = np.array_split(order, self.per_epoch)
            yield from (batches[batch] for batch in random.permutation(self.per_epoch))

    def inputs(self, batch: np.ndarray) -> tuple[np.ndarray, ...]:
        texts = self.sides[batch].T.ravel()
        ids, mask = self.sequences.padded(texts)
        targets = unit(self.examples.pairs.corpus.vectors[self.rows[texts]])
        truth = self.examples.is_duplicate[batch].astype(np.float32)
        return self.place_of_token[ids], mask, targets, truth, self.weights[batch]

    def fingerprint(self, seed: int) -> str:
        description = self.settings, seed, self.examples.pairs.encoder.digest
        return fingerprint_of(description, self.sequences.ids, self.sides, self.examples.is_duplicate)


def _mostly_labelled(examples: Examples, random: np.random.Generator) -> Examples:
    """Most mined pairs are easy, and would take the time that judged ones use better."""
    others, duplicates = np.bincount(examples.is_duplicate[examples.labelled], minlength=2).tolist()
    wanted = max(_MINED_SHARE * (others + duplicates), 2 * duplicates - others)
    mined = max(1, len(examples) - others - duplicates)
    return examples.take(examples.labelled | (random.random(len(examples)) < wanted / mined))


def _sample(examples: Examples, most: int, random: np.random.Generator) -> Examples:
    return examples.take(random.permutation(len(examples))[:most])


def _principal_axes(met: np.ndarray, embeddings: np.ndarray, width: int) -> np.ndarray:
    """The directions in which the tokens that were met differ most. The rest settle what those leave open."""
    spread = met.T @ met / len(met) + 0.1 * embeddings.T @ embeddings / len(embeddings)
    variances, axes = (part[..., -width:] for part in np.linalg.eigh(spread))
    return np.ascontiguousarray(axes * _EMBEDDING_SPREAD / np.sqrt(variances.mean()), np.float32)


def _quality(learner: Siamese, examples: Examples) -> float:
    """By rank alone, as calibration follows."""
    logits = learner.logits(examples.pairs)
    return float(average_precision_score(examples.is_duplicate, logits, sample_weight=examples.weights))
