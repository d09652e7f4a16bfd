"""A model version: everything that decides a flag."""

import io
import json
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from hashlib import sha256
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit

from dupwatch.models.base.runtime import Runtime
from dupwatch.models.encoders import embedding
from dupwatch.models.encoders import registry as encoders
from dupwatch.models.encoders.base import Encoder
from dupwatch.models.encoders.calibration import offset_for
from dupwatch.models.encoders.names import ENCODERS, is_static
from dupwatch.models.encoders.transformer import is_pretrained
from dupwatch.models.judge import network
from dupwatch.models.pairs.batch import Pairs
from dupwatch.models.pairs.corpus import Corpus
from dupwatch.models.rules import step as rules
from dupwatch.models.rules.lookalikes import POSSIBLE_SHARE, hold_back
from dupwatch.models.rules.reasons import reasons
from dupwatch.models.scorers import builtin
from dupwatch.models.scorers import registry as scorers
from dupwatch.models.scorers.base import Scorer
from dupwatch.models.scorers.features import are_alone, ranks
from dupwatch.models.scorers.head import Head
from dupwatch.models.scorers.judged import Judge, as_read, read_pairs
from dupwatch.models.scorers.trained import TrainedScorer
from dupwatch.models.search.index import NEIGHBOURS
from dupwatch.models.text.cleaning import clean
from dupwatch.models.text.folding import fold
from dupwatch.models.text.language import ENGLISH, language_of
from dupwatch.models.text.rescaling import FEWEST_TO_WHITEN, Rescaling
from dupwatch.models.text.tables import Tables, fit_tables
from dupwatch.models.tickets import siblings
from dupwatch.models.tickets import vectors as ticket_vectors
from dupwatch.models.tickets.ranker import Ranker

# The cosine that a neighbour needs to be worth scoring, at these ranks and in between.
_RANKS = (0, 1, 3, 9)
_LEAST_COSINES = (0.52, 0.66, 0.76, 0.82)
# With the fast encoder and many short texts, reading them is most of a run, and little is found further away.
_LEAST_COSINES_IN_HASTE = (0.78, 0.82, 0.85, 0.87)
_HEAD, _RANKER = "head.npz", "tickets.npz"
_TICKET_PAIRS_AT_ONCE = 10_000
_TEXTS_WHITENED, _CHARACTERS_WHITENED = 2_000, 400


@dataclass(frozen=True)
class Model:
    encoder: Encoder
    tables: Tables
    scorer: Scorer
    threshold: float
    judge: Judge | None = None
    head: Head | None = None
    ranks_older: ClassVar[bool] = False  # Whether a text's neighbours are only those that came before it.
    listed_per_item: ClassVar[int] = 5

    @property
    def adapts(self) -> bool:
        """Whether a sample of a collection's vectors has anything to teach it."""
        return self.judge is not None or self.ranks_older

    @property
    def dimensions(self) -> int:
        return self.encoder.dimensions

    @property
    def kind(self) -> str:
        return scorers.LINEAR if self.head else self.scorer.kind

    @property
    def possible_threshold(self) -> float:
        return self.threshold * POSSIBLE_SHARE

    @property
    def vector_versions(self) -> tuple[str, ...]:
        """A stored vector serves any model that lists its version."""
        return embedding.vector_versions(self.encoder, self.tables)

    def embed(self, texts: Sequence[str], runtime: Runtime) -> tuple[np.ndarray, np.ndarray]:
        """Each text's int8 vector, and its place in `vector_versions`."""
        return embedding.embed(texts, self.encoder, self.tables, runtime)

    def corpus(self, texts: list[str], runtime: Runtime) -> Corpus:
        """Of texts whose neighbours are unknown."""
        return Corpus(texts, self.embed(texts, runtime)[0])

    def worth_scoring(self, similarities: np.ndarray) -> np.ndarray:
        """For rows of neighbours' cosines, best first. The rest count as probability 0."""
        in_haste = is_static(self.encoder.name) and self.tables.of_many_short_texts
        least = _LEAST_COSINES_IN_HASTE if in_haste else _LEAST_COSINES
        return similarities >= np.interp(np.arange(similarities.shape[1]), _RANKS, least).astype(np.float32)

    def are_far(self, pairs: Pairs) -> np.ndarray:
        """Those that a search would not bring to be scored."""
        rank = ranks(pairs)
        worth = self.worth_scoring(pairs.cosines[:, None].repeat(NEIGHBOURS, axis=1))[np.arange(len(pairs)), rank]
        return ~are_alone(pairs) & ~(worth & (rank < NEIGHBOURS - 1))

    def pairs(self, corpus: Corpus, left: np.ndarray, right: np.ndarray, runtime: Runtime) -> Pairs:
        left, right = np.asarray(left, np.int64), np.asarray(right, np.int64)
        return Pairs(corpus, left, right, self.encoder, self.tables, runtime)

    def score(self, corpus: Corpus, left: np.ndarray, right: np.ndarray, runtime: Runtime) -> np.ndarray:
        """The probability that each pair is a duplicate: 1 for identical texts, 0 if one is blank."""
        if not len(left):
            return np.empty(0, np.float32)
        pairs = self.pairs(corpus, left, right, runtime)
        probabilities = pairs.in_batches(self._score_batch).astype(np.float32)
        identity = pairs.parsed.identity
        probabilities[identity[pairs.left] == identity[pairs.right]] = 1
        probabilities[(pairs.parsed.length[pairs.rows] == 0).any(axis=1)] = 0
        return probabilities

    def _score_batch(self, pairs: Pairs) -> np.ndarray:
        quick, probed = self.scorer.predict(pairs), np.full(len(pairs), np.nan)
        if self.head and self.judge and len(self.head.probe):  # First, since this reading gives the margins too.
            asked = self.judge.asked(pairs, quick)
            probed[asked] = network.probed(as_read(pairs, asked), self.head.probe, pairs.corpus.memory, pairs.runtime)
        probabilities, margins = self.judged(pairs, quick)
        if self.head:
            probabilities = self.head.rescore(pairs, probabilities, margins, self.are_far(pairs), probed)
        return self.ruled(pairs, probabilities, margins)

    def judged(self, pairs: Pairs, quick: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities, and the judge's margins. Trees have taken those in already."""
        if self.judge is None:
            return quick, np.full((len(pairs), 2), np.nan)
        if isinstance(self.scorer, TrainedScorer):
            return quick, read_pairs(pairs, self.judge.asked(pairs, self.scorer.label_free.predict(pairs)))
        return self.judge.rescore(pairs, quick)

    def ruled(self, pairs: Pairs, probabilities: np.ndarray, margins: np.ndarray) -> np.ndarray:
        overruled = self.head.overruled.tolist() if self.head else ()
        return rules.apply(pairs, probabilities, margins, self.scorer.trusted_from, overruled, self.threshold)

    def explain(self, corpus: Corpus, left: np.ndarray, right: np.ndarray, alike: np.ndarray) -> list[str]:
        """What is the same in pairs that are `alike`, and what differs in others. It runs no network."""
        found: list[str] = []
        for batch in self.pairs(corpus, left, right, Runtime()).batches():
            found += reasons(batch, np.asarray(alike[len(found) : len(found) + len(batch)]))
        return found

    def files(self) -> dict[str, bytes]:
        manifest = {
            "kind": self.scorer.kind,
            "threshold": float(self.threshold),
            "judge": self.judge and asdict(self.judge),
        }
        return {
            "model.json": json.dumps(manifest).encode(),
            "tables.npz": self.tables.to_bytes(),
            **{f"encoder/{name}": data for name, data in self.encoder.files().items()},
            **{f"scorer/{name}": data for name, data in self.scorer.files().items()},
            **({_HEAD: self.head.to_bytes()} if self.head else {}),
        }

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, data in self.files().items():  # A ZipInfo has no date, so equal models give equal bytes.
                # Weights hardly shrink, and every process would pay to unpack them.
                method = zipfile.ZIP_STORED if name.endswith(".safetensors") else zipfile.ZIP_DEFLATED
                archive.writestr(zipfile.ZipInfo(name), data, method, compresslevel=1)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Model:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}

        def folder(prefix: str) -> dict[str, bytes]:
            return {name.removeprefix(prefix): file for name, file in files.items() if name.startswith(prefix)}

        manifest = json.loads(files["model.json"])
        model = Model(
            encoders.restore(folder("encoder/")),
            Tables.from_bytes(files["tables.npz"]),
            scorers.restore(manifest["kind"], folder("scorer/")),
            manifest["threshold"],
            Judge(**manifest["judge"]) if manifest.get("judge") else None,
            Head.from_bytes(files[_HEAD]) if _HEAD in files else None,
        )
        return TicketModel.around(model, Ranker.from_bytes(files[_RANKER])) if _RANKER in files else model


@dataclass(frozen=True)
class TicketModel(Model):
    """It lists each ticket's likeliest older duplicates, however weak."""

    ranker: Ranker = field(kw_only=True)
    ranks_older = True
    listed_per_item = 10

    @classmethod
    def around(cls, model: Model, ranker: Ranker) -> TicketModel:
        return cls(model.encoder, model.tables, model.scorer, model.threshold, ranker=ranker)

    @property
    def kind(self) -> str:
        return scorers.LINEAR if len(self.ranker.metric) else self.scorer.kind

    @property
    def dimensions(self) -> int:
        return 2 * (self.encoder.dimensions + ticket_vectors.SKETCH)

    @property
    def possible_threshold(self) -> float:
        return 0

    @cached_property
    def vector_versions(self) -> tuple[str, ...]:
        return (f"{super().vector_versions[1]}-{sha256(self.ranker.term_counts.tobytes()).hexdigest()[:16]}",)

    def embed(self, texts: Sequence[str], runtime: Runtime) -> tuple[np.ndarray, np.ndarray]:
        vectors = ticket_vectors.embed(texts, self.encoder, self.tables, self.ranker.term_counts, runtime)
        return vectors, np.zeros(len(texts), np.uint8)

    def worth_scoring(self, similarities: np.ndarray) -> np.ndarray:
        return ~np.isnan(similarities)

    def score(self, corpus: Corpus, left: np.ndarray, right: np.ndarray, runtime: Runtime) -> np.ndarray:
        left, right = np.asarray(left, np.int64), np.asarray(right, np.int64)
        return self.from_logits(self.ranker.logits(corpus, left, right), corpus, left, right, runtime)

    def from_logits(
        self, logits: np.ndarray, corpus: Corpus, left: np.ndarray, right: np.ndarray, runtime: Runtime
    ) -> np.ndarray:
        probabilities = expit(logits)
        if len(likely := np.flatnonzero(probabilities > self.threshold * POSSIBLE_SHARE)):
            rule = partial(siblings.are_siblings, strictly=self.ranker.strict, all_chores=self.ranker.plans_work)
            held = self.by_title(corpus, left[likely], right[likely], runtime, rule)
            probabilities[likely] = hold_back(probabilities[likely], np.array(held), self.threshold)
            identical = [fold(corpus.texts[left[pair]]) == fold(corpus.texts[right[pair]]) for pair in likely]
            probabilities[likely[identical]] = 1
        is_blank = np.array([not text.strip() for text in corpus.texts])
        return np.where(is_blank[left] | is_blank[right], 0, probabilities).astype(np.float32)

    def explain(self, corpus: Corpus, left: np.ndarray, right: np.ndarray, alike: np.ndarray) -> list[str]:
        return self.by_title(corpus, left, right, Runtime(), siblings.explain, np.asarray(alike))

    def by_title(
        self,
        corpus: Corpus,
        left: np.ndarray,
        right: np.ndarray,
        runtime: Runtime,
        work: Callable[..., Any],
        *columns: np.ndarray,
    ) -> list[Any]:
        """Does the work on batches of pairs that have their titles' vectors."""
        width, found = self.encoder.dimensions, []
        for start in range(0, len(left), _TICKET_PAIRS_AT_ONCE):
            part = slice(start, start + _TICKET_PAIRS_AT_ONCE)
            rows, sides = np.unique([left[part], right[part]], return_inverse=True)
            own = Corpus([corpus.texts[row] for row in rows.tolist()], corpus.vectors[rows, width : 2 * width])
            found += list(work(self.pairs(own, sides[0], sides[1], runtime), *(column[part] for column in columns)))
        return found

    def files(self) -> dict[str, bytes]:
        return super().files() | {_RANKER: self.ranker.to_bytes()}


def for_tickets(model: Model, sample_texts: Sequence[str]) -> TicketModel:
    return TicketModel.around(model, Ranker(ticket_vectors.count_terms(sample_texts, model.tables)))


def fit_builtin(
    sample_texts: Sequence[str], encoder: Encoder, runtime: Runtime, judge: bool = False, whiten: bool = True
) -> Model:
    """The model that needs no labels. The sample may be of any size, even empty."""
    tables = fit_tables(sample_texts, encoder.tokenizer(runtime).get_vocab())
    tables = replace(tables, rescaling=_fit_rescaling(sample_texts if whiten else [], encoder, tables, runtime))
    return Model(encoder, tables, builtin.for_model(encoder, tables), builtin.THRESHOLD, Judge() if judge else None)


def _fit_rescaling(texts: Sequence[str], encoder: Encoder, tables: Tables, runtime: Runtime) -> Rescaling:
    if not is_pretrained(encoder):  # A fitted one has its scale from the labels, or its own constants.
        return Rescaling()
    rescaling = Rescaling() if encoder.name in ENCODERS else Rescaling(offset_for(encoder, runtime))
    if not encoder.multilingual:
        return rescaling
    cleaned = (clean(text, tables.boilerplate).lower()[:_CHARACTERS_WHITENED] for text in texts[:_TEXTS_WHITENED])
    foreign = [text for text in cleaned if language_of(text, tables.known_words) != ENGLISH]
    return rescaling.with_whitening(encoder.encode(foreign, runtime)) if len(foreign) >= FEWEST_TO_WHITEN else rescaling
