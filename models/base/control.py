"""What every training is run with: its time, its checkpoints, and the curve that it leaves."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import safetensors.numpy

type Weights = dict[str, np.ndarray]


class TrainingControl(NamedTuple):
    """What the job lends to a training."""

    seconds: float  # The time that it may take, over all attempts.
    progress: Callable[[float], None] = lambda fraction: None  # It raises if the job was cancelled.
    load_checkpoint: Callable[[], bytes | None] = lambda: None
    save_checkpoint: Callable[[bytes], None] = lambda data: None

    def share_done(self, share_of_steps: float, seconds: float) -> float:
        """By the clock only once it is well ahead, so that a training with time to spare is repeatable."""
        spent = seconds / max(self.seconds, 1e-9)
        return max(share_of_steps, min(spent, 2 * spent - 0.4))


def fingerprint_of(description: object, *arrays: np.ndarray) -> str:
    digest = hashlib.sha256(repr(description).encode())
    for array in arrays:
        digest.update(array.tobytes())
    return digest.hexdigest()


@dataclass
class Checkpoint:
    fingerprint: str  # So that a checkpoint of some other training is not resumed.
    steps: int = 0
    seconds: float = 0
    checks: list[list[float]] = field(default_factory=list)  # Each ends with the quality on stopping pairs.
    best_check: int = 0
    best: Weights = field(default_factory=dict)
    latest: Weights = field(default_factory=dict)

    @classmethod
    def resume(cls, fingerprint: str, control: TrainingControl) -> Checkpoint:
        """The saved one if it is of this training, or else a fresh one."""
        if data := control.load_checkpoint():
            parts = {name: part.tobytes() for name, part in safetensors.numpy.load(data).items()}
            numbers = json.loads(parts.pop("numbers"))
            if numbers["fingerprint"] == fingerprint:
                best, latest = (safetensors.numpy.load(parts[name]) for name in ("best", "latest"))
                return cls(best=best, latest=latest, **numbers)
        return cls(fingerprint)

    def save(self, control: TrainingControl) -> None:
        numbers = {name: vars(self)[name] for name in ("fingerprint", "steps", "seconds", "checks", "best_check")}
        parts = {name: safetensors.numpy.save(vars(self)[name]) for name in ("best", "latest")}
        parts["numbers"] = json.dumps(numbers).encode()
        arrays = {name: np.frombuffer(part, np.uint8) for name, part in parts.items()}
        control.save_checkpoint(safetensors.numpy.save(arrays))

    def record(self, check: list[float], weights: Weights, ties_win: bool = False) -> None:
        self.checks.append(check)
        to_beat = self.checks[self.best_check][-1]
        if len(self.checks) == 1 or check[-1] > to_beat or (ties_win and check[-1] == to_beat):
            self.best_check, self.best = len(self.checks) - 1, weights

    @property
    def checks_since_best(self) -> int:
        return len(self.checks) - 1 - self.best_check


class Curve(NamedTuple):
    metric: str
    unit: str  # What `steps` counts: rounds, trees, pairs seen.
    steps: list[int]
    training: list[float]
    stopping: list[float]
    best: int  # The entry of `steps` whose weights were kept.
