"""A corpus as one model reads it. Each text is read once, when a pair first needs it."""

import numpy as np
from scipy.sparse import csr_array

from dupwatch.models.base.runtime import Runtime
from dupwatch.models.base.vectors import pair_cosines, quantise
from dupwatch.models.encoders.base import Encoder
from dupwatch.models.encoders.tokens import tokenize
from dupwatch.models.pairs.corpus import Corpus
from dupwatch.models.text.cleaning import OPTION, boilerplate_in, clean
from dupwatch.models.text.folding import fold
from dupwatch.models.text.language import language_of
from dupwatch.models.text.lexicon import Lexicon
from dupwatch.models.text.tables import Tables

_LONGEST_WORD = 40


class ParsedCorpus:
    """Its arrays have a row for every text of the corpus, which holds once `read` has seen that row."""

    def __init__(self, texts: list[str], tables: Tables) -> None:
        self.tables = tables
        self.lexicon = Lexicon.kept(tables.known_words)
        self.cleaned = np.empty(len(texts), object)
        self.encoded = np.empty(len(texts), object)
        self.identity = np.zeros(len(texts), np.int64)  # Equal for identical texts.
        self.length = np.zeros(len(texts), np.int32)
        self.language = np.zeros(len(texts), np.uint8)
        self.has_body = np.zeros(len(texts), bool)
        self.options = np.zeros(len(texts), np.int64)  # A hash of them; 0 if there are none.
        self.boilerplate = np.empty(len(texts), object)  # Left empty if the collection has none.
        self._texts = texts
        self._is_read = np.zeros(len(texts), bool)
        self._word_vectors: dict[int, bytes] = {}

    @staticmethod
    def of(corpus: Corpus, tables: Tables) -> ParsedCorpus:
        if tables.digest not in corpus.parsed:
            corpus.parsed[tables.digest] = ParsedCorpus(corpus.texts, tables)
        return corpus.parsed[tables.digest]

    def read(self, rows: np.ndarray) -> None:
        rows = np.unique(rows[~self._is_read[rows]])
        texts = [self._texts[row] for row in rows.tolist()]
        cleaned = [clean(text, self.tables.boilerplate) for text in texts]
        self.cleaned[rows] = np.array(cleaned, object)
        self.encoded[rows] = np.array([self.lexicon.encode(text) for text in cleaned], object)
        self.identity[rows] = [hash(fold(text)) for text in texts]
        self.length[rows] = [len(text) for text in cleaned]
        self.language[rows] = [language_of(text.lower(), self.tables.known_words) for text in cleaned]
        self.has_body[rows] = ["\n" in text for text in cleaned]
        self.options[rows] = [hash(text.partition(OPTION)[2].lower()) if OPTION in text else 0 for text in cleaned]
        if self.tables.boilerplate:
            self.boilerplate[rows] = [boilerplate_in(text, self.tables.boilerplate) for text in texts]
        self._is_read[rows] = True

    def word_cosines(self, ones: np.ndarray, others: np.ndarray, encoder: Encoder, runtime: Runtime) -> np.ndarray:
        """For pairs of word ids. A word's vector is the sum of its tokens' embeddings."""
        distinct, places = np.unique([ones, others], return_inverse=True)
        words = distinct.tolist()
        if new := [word for word in words if word not in self._word_vectors]:
            spellings = [self.lexicon.words[word][:_LONGEST_WORD].lower() for word in new]
            ids, offsets = tokenize(encoder.tokenizer(runtime), spellings, runtime.threads)
            table = encoder.token_embeddings(runtime)
            tokens = csr_array((np.ones(len(ids), np.float32), ids, offsets), shape=(len(new), len(table)))
            self._word_vectors.update(zip(new, map(np.ndarray.tobytes, quantise(tokens @ table)), strict=True))
        vectors = np.frombuffer(b"".join(map(self._word_vectors.__getitem__, words)), np.int8)
        return pair_cosines(vectors.reshape(len(words), -1), *places)
