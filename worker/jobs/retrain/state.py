"""What the steps of a retrain hand to one another, and what earlier retrains have left."""

import json
from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import sqlalchemy as sa

from dupwatch.db.ledger import job_data
from dupwatch.db.queries import labels, published, registry
from dupwatch.db.records import ModelVersion
from dupwatch.models.base.control import TrainingControl
from dupwatch.models.encoders.transformer import is_pretrained
from dupwatch.models.judge.memory import Memory
from dupwatch.models.model import Model
from dupwatch.models.training.label_set import LabelSet
from dupwatch.models.training.record import TrainingRecord
from dupwatch.models.training.splits import NO_TEXTS, Split
from dupwatch.worker.engine.step import Step
from dupwatch.worker.jobs.retrain.choice import Plan
from dupwatch.worker.jobs.retrain.vectors import StoredVectors
from dupwatch.worker.vectors.arrays import from_bytes, to_bytes
from dupwatch.worker.vectors.segments import READINGS, Segments
from dupwatch.worker.versions import artifacts

if TYPE_CHECKING:
    from dupwatch.models.training.experiment import Experiment

_ENCODER_SHARE = 0.33


class RetrainState:
    def __init__(self, step: Step) -> None:
        self.step, self.runtime = step, step.settings.runtime()

    def pin(self, conn: sa.Connection, plan: Plan, labelled: tuple[LabelSet, Split] | None) -> None:
        files = {"plan": json.dumps(asdict(plan)).encode()}
        if labelled is not None:
            files |= {"labels": labelled[0].to_bytes(), "split": to_bytes(np.array(labelled[1], np.int64))}
        self.stage(conn, files)

    def stage(self, conn: sa.Connection, files: dict[str, bytes]) -> None:
        for name, data in files.items():
            job_data.put(conn, self.step.job.id, name, data)

    def staged(self, name: str) -> bytes:
        with self.step.store.read() as conn:
            return job_data.get(conn, self.step.job.id, name)

    def encoder_share(self, start: Model) -> float:
        """Of the budget. A `stack` that can tune the judge spends it all there, and its stored vectors stay good."""
        return _ENCODER_SHARE if self.plan.trains_networks and start.judge is None else 0

    def control(self, share_of_budget: float) -> TrainingControl:
        step, name = self.step, f"checkpoint/{self.step.row.kind}"

        def load() -> bytes | None:
            with step.store.read() as conn:
                return job_data.find(conn, step.job.id, name)

        def save(data: bytes) -> None:
            with step.checkpoint() as conn:
                self.stage(conn, {name: data})

        return TrainingControl(self.plan.minutes * 60 * share_of_budget, step.progress, load, save)

    @cached_property
    def plan(self) -> Plan:
        return Plan(**json.loads(self.staged("plan")))

    @cached_property
    def labels(self) -> LabelSet:
        return LabelSet.from_bytes(self.staged("labels"))

    @cached_property
    def split(self) -> Split:
        return Split(*from_bytes(self.staged("split")))

    @cached_property
    def start(self) -> Model:
        """The label-free model with the challenger's encoder and tables."""
        return Model.from_bytes(self.staged("start"))

    @cached_property
    def provider(self) -> StoredVectors:
        same_encoder = self.start.encoder.digest == self.active[1].encoder.digest
        return StoredVectors(self.step, self.labels, sampled=not same_encoder)

    @cached_property
    def active(self) -> tuple[ModelVersion, Model]:
        with self.step.store.read() as conn:
            version = registry.find(conn, self.step.collection_id)
            assert version is not None  # `fit` has seen to it.
            return version, artifacts.load(conn, version)

    @cached_property
    def memory(self) -> Memory:
        with self.step.store.read() as conn:
            segments = Segments(conn, self.step.settings, self.step.collection_id)
            return Memory([segments.rows(part) for part in segments.of(READINGS)])

    def keep_readings(self, conn: sa.Connection) -> None:
        """For the next step, and the next run."""
        Segments(conn, self.step.settings, self.step.collection_id).add(READINGS, "", self.memory.fresh())

    @cached_property
    def experiment(self) -> Experiment:
        return self.experiment_with(self.provider)

    def experiment_with(self, provider: StoredVectors) -> Experiment:
        from dupwatch.models.training.experiment import Experiment

        with self.step.store.read() as conn:
            reviewed = self.labels.reviewed.any()
            listed = published.probabilities(conn, self.step.collection_id) if reviewed else []
        return Experiment(
            self.labels, self.split, provider, self.runtime, self.active[1], np.array(listed), self.memory
        )


def record_of(conn: sa.Connection, version: ModelVersion) -> TrainingRecord | None:
    stored = registry.file(conn, version.id, TrainingRecord.FILE)
    return TrainingRecord.from_bytes(stored) if stored else None


def learnt_texts(conn: sa.Connection, collection_id: int) -> np.ndarray:
    """The hashes of all texts that any version could remember."""
    records = (record_of(conn, version) for version in reversed(registry.every(conn, collection_id)))
    return next((record.learnt for record in records if record), NO_TEXTS)


def texts_seen_by(conn: sa.Connection, version: ModelVersion) -> np.ndarray:
    """Those that this version may have learnt from."""
    if (record := record_of(conn, version)) is None:
        return NO_TEXTS
    if "folds" not in version.details:
        return record.learnt
    return np.array(
        [row[1:3] for row in labels.by_ids(conn, version.collection_id, record.label_ids)], np.int64
    ).ravel()


def tuned_texts(conn: sa.Connection, version: ModelVersion, with_cross_encoder: bool) -> np.ndarray:
    """Those that a version's networks were trained on, perhaps for an earlier version."""
    encoder = artifacts.load(conn, version).encoder
    if is_pretrained(encoder) and not with_cross_encoder:
        return NO_TEXTS
    versions = registry.every(conn, version.collection_id)
    sharing = [one for one in versions if one.details.get("encoder_digest") == encoder.digest]
    return next((record.tuned for one in (version, *sharing) if (record := record_of(conn, one))), NO_TEXTS)
