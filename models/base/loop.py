"""Trains a network until it stops improving, or its steps or its time run out."""

from collections.abc import Callable, Iterator
from itertools import islice
from time import monotonic
from typing import NamedTuple

import numpy as np

from dupwatch.models.base.control import Checkpoint, TrainingControl, Weights

_CHECKING_SHARE = 0.08  # Of the budget, at most.


class TrainingLoop(NamedTuple):
    fingerprint: str
    batches: Iterator[np.ndarray]  # The same ones at each attempt.
    most_steps: int
    learn: Callable[[np.ndarray, int, float], None]  # From a batch, the steps so far and the share done.
    validate: Callable[[int], tuple[list[float], Weights]]  # A check, and the weights to keep if it is the best.
    state: Callable[[], Weights]
    load: Callable[[Weights], None]
    checks: int
    patience: int  # In checks.
    seconds_between_checkpoints: float
    pretrained: bool  # Then its start is checked too, and stays unless it is beaten.

    def run(self, control: TrainingControl, started: float) -> Checkpoint:
        """The time counts from `started`, with that of earlier attempts, and may be overrun by one check."""
        state = Checkpoint.resume(self.fingerprint, control)
        if state.latest:
            self.load(state.latest)
        started -= state.seconds
        batches = islice(self.batches, state.steps, None)

        def share_done() -> float:
            return control.share_done(state.steps / self.most_steps, monotonic() - started)

        def check() -> None:
            # A small stopping set is soon ranked as well as it can be, and a new network still gains after that.
            state.record(*self.validate(state.steps), ties_win=not self.pretrained)

        if not state.checks and self.pretrained:
            check()
        checked_at = done = share_done()
        seconds_checking, saved_at = 0.0, monotonic()
        while done < 1 and state.checks_since_best < self.patience:
            self.learn(next(batches), state.steps, done)
            state.steps += 1
            done, now = share_done(), monotonic()
            affordable = seconds_checking <= _CHECKING_SHARE * control.seconds * done
            checking = done >= 1 or (int(done * self.checks) > int(checked_at * self.checks) and affordable)
            if checking:
                check()
                checked_at, seconds_checking = done, seconds_checking + monotonic() - now
            if checking or now - saved_at > self.seconds_between_checkpoints:
                state.latest, state.seconds = self.state(), monotonic() - started
                state.save(control)
                saved_at = monotonic()
            control.progress(min(done, 1))
        if not state.checks:
            check()
            state.save(control)
        return state
