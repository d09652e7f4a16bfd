"""What every training is run with: its time, its checkpoints, and the curve that it leaves."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import safetensors.numpy

Weights = dict[str, np.ndarray]


class Supervision(NamedTuple):
    """What the job lends to a training."""

    seconds: float  # The time that it may take, over all attempts.
    progress: Callable[[float], None] = lambda fraction: None  # It raises if the job was cancelled.
    load_checkpoint: Callable[[], bytes | None] = lambda: None
    save_checkpoint: Callable[[bytes], None] = lambda data: None


@dataclass
class Checkpoint:
    lesson: str  # A hash, so that a checkpoint of some other training is not resumed.
    steps: int = 0
    seconds: float = 0
    checks: list[list[float]] = field(default_factory=list)  # Each ends with the quality on stopping pairs.
    best: Weights = field(default_factory=dict)
    latest: Weights = field(default_factory=dict)

    @classmethod
    def resume(cls, lesson: str, supervision: Supervision) -> Checkpoint:
        """The saved one if it is of this lesson, or else a fresh one."""
        if data := supervision.load_checkpoint():
            parts = {name: part.tobytes() for name, part in safetensors.numpy.load(data).items()}
            numbers = json.loads(parts.pop("numbers"))
            if numbers["lesson"] == lesson:
                best, latest = (safetensors.numpy.load(parts[name]) for name in ("best", "latest"))
                return cls(best=best, latest=latest, **numbers)
        return cls(lesson)

    def save(self, supervision: Supervision) -> None:
        numbers = {name: vars(self)[name] for name in ("lesson", "steps", "seconds", "checks")}
        parts = {name: safetensors.numpy.save(vars(self)[name]) for name in ("best", "latest")}
        parts["numbers"] = json.dumps(numbers).encode()
        arrays = {name: np.frombuffer(part, np.uint8) for name, part in parts.items()}
        supervision.save_checkpoint(safetensors.numpy.save(arrays))

    @property
    def best_check(self) -> int:
        """The last of equals: a small stopping set is soon ranked as well as it can be."""
        return max(range(len(self.checks)), key=lambda check: (self.checks[check][-1], check), default=-1)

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
