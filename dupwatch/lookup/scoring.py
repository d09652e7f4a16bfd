"""Scores a file of pairs. A row's result depends on no other row."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from dupwatch.db.queries import collections, items, registry
from dupwatch.db.store import Store
from dupwatch.lookup.exporting import Column, Rows
from dupwatch.lookup.labelled import overruling
from dupwatch.lookup.rows import OwnRows, unused
from dupwatch.models.base.runtime import Runtime
from dupwatch.models.encoders.names import DEFAULT_ENCODER
from dupwatch.models.encoders.registry import pretrained
from dupwatch.models.model import Model
from dupwatch.models.pairs.corpus import Corpus
from dupwatch.models.text.language import is_foreign
from dupwatch.models.text.tables import words_in
from dupwatch.worker.clusters.flagging import DECIMALS
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.settings import Settings
from dupwatch.worker.readers.pairs import PairStream
from dupwatch.worker.vectors.keys import join_text
from dupwatch.worker.versions import artifacts, label_free

_RESULT = ("probability", "flagged", "reason")


def scored_table(
    store: Store, settings: Settings, collection: str, model: Model | None, pairs: PairStream
) -> tuple[list[Column], Rows]:
    """The two sides and the result, then the input's other columns."""
    sides = ("question1", "question2") if pairs.kind == "texts" else ("id", "duplicate_of")
    columns, own = [Column(name) for name in (*sides, *_RESULT)], OwnRows(pairs.table)
    others = [at for at, place in enumerate(own.places) if place not in pairs.wanted]
    for column in (own.columns[at] for at in others):
        name = unused(column.name, pairs.table.names, "input_") if column.name in (*sides, *_RESULT) else column.name
        columns.append(column._replace(name=name))
    scored = zip(_score_pairs(store, settings, collection, model, pairs), own, strict=True)
    return columns, ([*result, *(cells[at] for at in others)] for result, (_, cells) in scored)


def choose_model(store: Store, collection: str, version: int | None) -> Model | None:
    """That version, or the active one. A new install has none."""
    with store.read() as conn:
        found = collections.find(conn, collection)
        row = found and registry.find(conn, found.id, version)
        if row is not None:
            return artifacts.load(conn, row)
    if version is not None:
        raise Refused(f"collection {collection!r} has no model version {version}: see `dupwatch models list`")
    return None


def _score_pairs(store: Store, settings: Settings, collection: str, model: Model | None, pairs: PairStream) -> Rows:
    models = _ByLanguage(settings)
    for batch in pairs:
        sides = np.array([batch.items[side].to_pylist() for side in ("left", "right")], object).reshape(2, -1)
        texts = (
            sides
            if pairs.kind == "texts"
            else np.array([_texts_of(store, collection, [*ids]) for ids in sides], object)
        )
        results = np.empty((len(_RESULT), texts.shape[1]), object)
        for chosen, rows in [(model, slice(None))] if model else models.parts(texts):
            results[:, rows] = _scored(chosen, texts[:, rows], settings.threshold_of(collection), settings.runtime())
        with store.read() as conn:
            if found := collections.find(conn, collection):
                for place, (same, reason) in overruling(conn, found.id, texts.T).items():
                    results[1:, place] = int(same), reason
        yield from zip(*sides.tolist(), *results.tolist(), strict=True)


class _ByLanguage:
    """The label-free models of a new install. Each is made when a row first needs it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._made: dict[bool, Model] = {}

    @cached_property
    def _known_words(self) -> frozenset[str]:
        runtime = self._settings.runtime()
        return words_in(pretrained(DEFAULT_ENCODER, runtime).tokenizer(runtime).get_vocab())

    def parts(self, texts: np.ndarray) -> Iterator[tuple[Model, np.ndarray]]:
        foreign = np.array([any(is_foreign(text, self._known_words) for text in both) for both in texts.T], bool)
        for kind in np.unique(foreign).tolist():
            if kind not in self._made:
                networks = label_free.networks_in(kind, self._settings)
                self._made[kind] = networks.fitted([], self._settings)
            yield self._made[kind], foreign == kind


def _scored(model: Model, texts: np.ndarray, threshold: float | None, runtime: Runtime) -> np.ndarray:
    numbers: dict[str, int] = {}
    left, right = (np.array([numbers.setdefault(text, len(numbers)) for text in side], np.int64) for side in texts)
    corpus = Corpus(list(numbers), model.embed(list(numbers), runtime)[0])
    probabilities = model.score(corpus, left, right, runtime).astype(float)
    flagged = probabilities >= (threshold or model.threshold)
    reasons = model.explain(corpus, left, right, flagged)
    return np.array([probabilities.round(DECIMALS).tolist(), flagged.astype(int).tolist(), reasons], object)


def _texts_of(store: Store, collection: str, ids: list[str]) -> list[str]:
    with store.read() as conn:
        found = collections.find(conn, collection)
        rows = items.by_external_ids(conn, found.id, ids) if found else []
    texts = {"": ""} | {row.external_id: join_text(row.title, row.body) for row in rows}
    if unknown := [item for item in ids if item not in texts]:
        raise Refused(f"collection {collection!r} has no item with the id {unknown[0]!r}")
    return [texts[item] for item in ids]
