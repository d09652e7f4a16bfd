"""Makes the model that needs no labels, and keeps it up to date with its collection."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from dupwatch.db.queries import collections, items, registry
from dupwatch.db.records import ModelVersion
from dupwatch.models.base import progress
from dupwatch.models.base.runtime import EncoderUnavailable
from dupwatch.models.clustering import pipeline
from dupwatch.models.encoders.base import Encoder
from dupwatch.models.encoders.names import DEFAULT_ENCODER, is_static
from dupwatch.models.encoders.registry import pretrained
from dupwatch.models.judge import network
from dupwatch.models.model import Model, fit_builtin, for_tickets
from dupwatch.models.scorers.registry import LABEL_FREE
from dupwatch.models.text.language import TEXTS_LOOKED_AT, are_mostly_foreign
from dupwatch.models.text.tables import words_in
from dupwatch.models.tickets.vectors import are_tickets
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.engine.step import Step
from dupwatch.worker.vectors.arrays import contains, key_set
from dupwatch.worker.vectors.encoding import encode_and_store
from dupwatch.worker.vectors.graph import read_corpus
from dupwatch.worker.vectors.indexing import vector_segments
from dupwatch.worker.vectors.segments import READINGS, Segments
from dupwatch.worker.versions import activation, artifacts

FIT_SAMPLE = 100_000

log = logging.getLogger("dupwatch.notices")


class Networks(NamedTuple):
    encoder: Encoder
    judge: bool
    lacking: str = ""  # What would have suited the texts, but cannot be had.
    tickets: bool = False

    def fitted(self, texts: Sequence[str], settings: Settings) -> Model:
        return self.finished(fit_builtin(texts, self.encoder, settings.runtime(), self.judge), texts)

    def finished(self, model: Model, texts: Sequence[str]) -> Model:
        return for_tickets(model, texts) if self.tickets else model

    def noted(self, gate_note: str) -> str:
        return f"{gate_note}. It goes without {self.lacking}, which could not be loaded" if self.lacking else gate_note


def is_of_tickets(texts: Sequence[str], settings: Settings, collection: str) -> bool:
    said = settings.tickets_of(collection)
    return are_tickets(texts[:TEXTS_LOOKED_AT]) if said is None else said


def networks_for(texts: Sequence[str], settings: Settings, collection: str, chosen: Encoder | None = None) -> Networks:
    """Those that suit the texts, as far as this machine can get them."""
    runtime, tickets = settings.runtime(), is_of_tickets(texts, settings, collection)
    encoder = chosen or pretrained(DEFAULT_ENCODER, runtime)
    foreign = are_mostly_foreign(texts, words_in(encoder.tokenizer(runtime).get_vocab()))
    if is_static(encoder.name) or (tickets and not foreign):
        networks = Networks(encoder, judge=False)
    else:
        networks = networks_in(foreign, settings, chosen)
    # The ranker leans on the encoder, and the other model on spelling where the encoder does not know the language.
    return networks._replace(tickets=tickets and (networks.encoder.multilingual or not foreign))


def networks_in(foreign: bool, settings: Settings, chosen: Encoder | None = None) -> Networks:
    runtime = settings.runtime()
    encoder = chosen or pretrained(DEFAULT_ENCODER, runtime)
    try:
        if foreign:
            return Networks(chosen or pretrained("multilingual", runtime), judge=False)
        if settings.judge:
            network.load(runtime)
        return Networks(encoder, settings.judge)
    except EncoderUnavailable as obstacle:
        lacking = "the multilingual encoder" if foreign else "the judge"
        log.warning("Going without %s, so fewer duplicates will be found. %s", lacking, obstacle)
        return Networks(encoder, False, lacking)


def unregistered(texts: Sequence[str], settings: Settings, collection: str) -> Model:
    """For reading commands in a collection that has no version yet."""
    return networks_for(texts, settings, collection).fitted(texts, settings)


def ensure_active(step: Step) -> tuple[ModelVersion, int]:
    """The active version, and how many texts were encoded to make it."""
    with step.store.read() as conn:
        active = registry.find(conn, step.collection_id)
        if active is not None and not activation.is_renewable(conn, active):
            return active, 0
        cause = _cause_to_renew(conn, active, step)
        if active is not None and not cause and (active.details.get("judge") or is_static(active.encoder)):
            return active, 0
        texts = items.sample_texts(conn, step.collection_id, FIT_SAMPLE if cause else TEXTS_LOOKED_AT)
        chosen = artifacts.load(conn, active).encoder if active and _has_chosen_encoder(conn, active) else None
    networks = networks_for(texts, step.settings, step.job.collection, chosen)
    if active is not None and not cause:
        if networks.encoder.name == active.encoder and (not networks.judge or active.details["tickets"]):
            return active, 0
        cause = f"refitted to use {'the judge' if networks.judge else 'the multilingual encoder'}"
        with step.store.read() as conn:
            texts = items.sample_texts(conn, step.collection_id, FIT_SAMPLE)
    model, encoded = adapted(step, networks.fitted(texts, step.settings))
    return replace_active(step, active, model, len(texts), networks.noted(cause), by=f"job {step.job.id}"), encoded


def still_fitting(conn: sa.Connection, step: Step, encoder: str) -> ModelVersion | None:
    """The latest label-free version on that encoder, unless a run would make it anew."""
    versions = [
        one for one in registry.every(conn, step.collection_id) if (one.kind, one.encoder) == (LABEL_FREE, encoder)
    ]
    return versions[-1] if versions and not _cause_to_renew(conn, versions[-1], step) else None


def adapted(step: Step, model: Model) -> tuple[Model, int]:
    """Adapted to a sample. The run needs the vectors and readings too, so they are kept."""
    if not model.adapts:
        return model, 0
    with step.store.read() as conn:
        keys = key_set(items.sample_keys(conn, step.collection_id, pipeline.TEXTS_TO_ADAPT_TO))
        segments = Segments(conn, step.settings, step.collection_id)
        unencoded = keys[~contains(segments.keys(vector_segments(segments, model)), keys)]
    if len(unencoded):
        with progress.part(0, 0.5):
            encode_and_store(step, model, unencoded)
    with step.store.read() as conn:
        _, scopes, sample = read_corpus(Segments(conn, step.settings, step.collection_id), model, [], keys)
    with progress.part(0.5, 1):
        model = pipeline.adapted(model, sample, step.settings.runtime(), scopes)
    with step.checkpoint() as conn:
        Segments(conn, step.settings, step.collection_id).add(READINGS, "", sample.memory.fresh())
    return model, len(unencoded)


def replace_active(
    step: Step, old: ModelVersion | None, model: Model, texts: int, gate_note: str, by: str
) -> ModelVersion:
    """The active version afterwards: this model's, unless `old` was replaced meanwhile."""
    with step.checkpoint() as conn:
        collections.lock(conn, step.collection_id)
        current = registry.find(conn, step.collection_id)
        if current is not None and current != old:
            return current
        version = artifacts.register(conn, step.collection_id, model, gate_note, {"texts": texts})
        registry.activate(conn, version, by)
        return version


def _cause_to_renew(conn: sa.Connection, active: ModelVersion | None, step: Step) -> str:
    if active is None:
        return activation.FIRST_MODEL
    if items.count(conn, active.collection_id) >= max(2 * active.fitted_on, 1):
        return "refitted because the collection has doubled"
    return activation.outdated_by(active, step.settings, step.job.collection)


def _has_chosen_encoder(conn: sa.Connection, active: ModelVersion) -> bool:
    """To return to the default from another encoder is a choice too."""
    used = {one.encoder for one in registry.history(conn, active.collection_id)}
    plans = [version.details.get("plan", {}) for version in registry.every(conn, active.collection_id)]
    return used != {DEFAULT_ENCODER} or any(plan.get("encoder_was_asked") for plan in plans)
