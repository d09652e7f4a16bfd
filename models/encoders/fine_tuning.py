"""Fine-tuning a transformer on labelled pairs, within a time budget. The result is served as int8."""

import hashlib
import json
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, islice
from math import ceil
from time import monotonic

import numpy as np
import safetensors.numpy
from sklearn.metrics import average_precision_score

from models.encoders.base import Encoder
from models.encoders.bert import Bert
from models.encoders.fast import fit_fast
from models.encoders.labelled import LabelledPairs, hard_batches, loss_gradient
from models.encoders.trainable import TrainableBert, pack
from models.encoders.transformer import as_transformer
from models.encoders.windows import split_into_windows
from models.runtime import Runtime
from models.search import nearest_within
from models.vectors import pair_cosines, quantise

log = logging.getLogger(__name__)

_RATE = 2e-4
_PAIRS_PER_BATCH = 64
_MOST_EPOCHS = 4
_MOST_TOKENS = 96  # Of a text, while training: memory grows with the square.
_STOPPING_PAIRS = 3_000
_MINING_SAMPLE = 3_000
_CHECKS, _PATIENCE = 8, 3
_CHECKING_SHARE = 0.08  # Of the time, at most.
_SECONDS_BETWEEN_CHECKPOINTS = 300


@dataclass
class _Progress:
    """A checkpoint. Adam's moments are left out: they would double it, and return in a few steps."""

    job: str
    checks: list[tuple[int, float]]  # Pairs seen, and the quality then. The first is the given encoder's.
    best: bytes
    latest: bytes = b""
    steps: int = 0
    seconds: float = 0

    @property
    def checks_since_best(self) -> int:
        return len(self.checks) - 1 - int(np.argmax([quality for _, quality in self.checks]))

    def to_bytes(self) -> bytes:
        numbers = {name: value for name, value in vars(self).items() if not isinstance(value, bytes)}
        parts = {"numbers": json.dumps(numbers).encode(), "best": self.best, "latest": self.latest}
        return safetensors.numpy.save({name: np.frombuffer(part, np.uint8) for name, part in parts.items()})

    @classmethod
    def from_bytes(cls, data: bytes) -> "_Progress":
        parts = {name: part.tobytes() for name, part in safetensors.numpy.load(data).items()}
        return cls(best=parts["best"], latest=parts["latest"], **json.loads(parts["numbers"]))


def fine_tune(
    encoder: Encoder,
    texts: Sequence[str],
    training: LabelledPairs,
    stopping: LabelledPairs,
    runtime: Runtime,
    *,
    seconds: float,
    load_checkpoint: Callable[[], bytes | None] = lambda: None,
    save_checkpoint: Callable[[bytes], None] = lambda checkpoint: None,
    report_progress: Callable[[float], None] = lambda share_done: None,
    report_checks: Callable[[list[tuple[int, float]]], None] = lambda checks: None,
) -> Encoder:
    """The encoder that did best on `stopping`: the given one if training never beat it.

    `seconds` counts all attempts together, up to their last checkpoint, and may be overrun by one check.
    `report_checks` is called once, at the end, with (pairs seen, average precision on `stopping`).
    """
    started, encoder = monotonic(), as_transformer(encoder)
    if not training.duplicate.any() or not stopping.duplicate.any():
        raise ValueError("Fine-tuning needs pairs labelled as duplicates, both to train on and to stop by.")
    quality = _examiner(texts, stopping, runtime)
    job = _fingerprint(encoder, texts, training, stopping)
    saved = load_checkpoint()
    progress = _Progress.from_bytes(saved) if saved else None
    if progress is None or progress.job != job:
        progress = _Progress(job, [(0, quality(encoder))], best=encoder.tuned)
    started -= progress.seconds

    bert = replace(encoder, tuned=progress.latest or encoder.tuned).network(runtime)
    network = TrainableBert(bert, runtime.threads)
    groups = training.groups(len(texts))
    batches = islice(_mined_batches(encoder, texts, training, runtime), progress.steps, None)
    most_steps = _MOST_EPOCHS * ceil(len(training.left) / _PAIRS_PER_BATCH)

    def share_done() -> float:
        return max(progress.steps / most_steps, (monotonic() - started) / max(seconds, 1e-9))

    def step(done: float) -> None:
        rows, lesson = training.take(next(batches)).compact()
        batch = pack(bert, _token_ids(bert, [texts[row] for row in rows], runtime))
        network.learn(batch, partial(loss_gradient, pairs=lesson, groups=groups[rows]), _RATE * (1 - done))
        progress.steps += 1

    def check() -> None:
        halved = {name: array.astype(np.float16) for name, array in network.weights().items()}
        candidate = replace(encoder, tuned=safetensors.numpy.save(halved))
        progress.checks.append((progress.steps * _PAIRS_PER_BATCH, quality(candidate)))
        log.info("Fine-tuning: %d pairs seen, average precision %.4f", *progress.checks[-1])
        if progress.checks_since_best == 0:
            progress.best = candidate.tuned

    done, rested_at, saved_at = share_done(), 0.0, monotonic()
    next_check = done + 1 / _CHECKS
    while done < 1 and progress.checks_since_best < _PATIENCE:
        report_progress(done)
        step(done)
        done, now = share_done(), monotonic()
        checking = done >= 1 or (done >= next_check and now >= rested_at)
        if checking:
            check()
            next_check, rested_at = done + 1 / _CHECKS, now + (monotonic() - now) / _CHECKING_SHARE
        if checking or now - saved_at > _SECONDS_BETWEEN_CHECKPOINTS:
            progress.latest, progress.seconds = (
                safetensors.numpy.save(network.weights()),
                monotonic() - started,
            )
            save_checkpoint(progress.to_bytes())
            saved_at = monotonic()
    report_checks(progress.checks)
    return replace(encoder, tuned=progress.best)


def _examiner(texts: Sequence[str], stopping: LabelledPairs, runtime: Runtime) -> Callable[[Encoder], float]:
    """Average precision over the labelled pairs and, as in a real run, each text's nearest neighbour."""
    groups = stopping.groups(len(texts))
    shuffled = np.random.default_rng(0).permutation(len(stopping.left))
    rows, pairs = stopping.take(shuffled[:_STOPPING_PAIRS]).compact()
    examined, groups = [texts[row] for row in rows], groups[rows]

    def quality(encoder: Encoder) -> float:
        vectors = quantise(encoder.encode(examined, runtime))
        nearest = nearest_within(vectors, threads=runtime.threads).rows[:, 0]
        strangers = np.flatnonzero(groups != groups[nearest])
        cosines = pair_cosines(
            vectors, np.append(pairs.left, strangers), np.append(pairs.right, nearest[strangers])
        )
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
        yield from hard_batches(vectors, _PAIRS_PER_BATCH, np.random.default_rng(epoch), runtime.threads)


def _token_ids(bert: Bert, texts: list[str], runtime: Runtime) -> list[np.ndarray]:
    windows = split_into_windows(bert, texts, runtime.threads)
    windows = replace(windows, lengths=np.minimum(windows.lengths, _MOST_TOKENS - 2))
    return [windows.ids(first)[0] for first in windows.first_of_text[:, None]]


def _fingerprint(encoder: Encoder, texts: Sequence[str], *pairs: LabelledPairs) -> str:
    """So that a checkpoint of some other training is not resumed."""
    digest = hashlib.sha256(json.dumps([encoder.digest, *texts]).encode())
    for column in (column for columns in pairs for column in columns):
        digest.update(column.astype(np.int64).tobytes())
    return digest.hexdigest()
