"""One vector a text: its meaning where the encoder knows it, its spelling where not, or a mix of both."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from dupwatch.models.base.runtime import Runtime
from dupwatch.models.base.vectors import quantise, unit
from dupwatch.models.encoders.base import Encoder
from dupwatch.models.text.cleaning import clean
from dupwatch.models.text.language import ENGLISH, language_of
from dupwatch.models.text.ngrams import normalised, sketch, tfidf
from dupwatch.models.text.tables import Tables

_TEXTS_AT_ONCE = 16_384
_NGRAM_TEXTS_AT_ONCE = 512

# The share of spelling in a vector, by language: English, doubtful, foreign, syllabic, wordless.
_SPELLING = np.array([0, 0.5, 1, 1, 1], np.float32)
_SPELLING_IF_MULTILINGUAL = np.array([0, 0.5, 0.5, 0.5, 1], np.float32)
# Long texts share names, codes and stack traces, which an encoder blurs.
_LONG = (200, 400)
_SPELLING_IF_LONG = 0.3
# A long body would drown its title, so the title is added again. A line as short as a greeting is no title.
_TITLE_WEIGHT = 0.7
_TITLE_LENGTHS = range(20, 200)
# Paraphrases share about half of their n-grams, where an encoder gives them 0.8. A component that all
# vectors of spelling have in common lifts their cosines to that scale, so that one cut serves both.
LIFT = 0.6


class Mix(NamedTuple):
    """The shares of each text's vector. They add up to 1."""

    meaning: np.ndarray
    spelling: np.ndarray
    common: np.ndarray


def mix_of(languages: np.ndarray, lengths: np.ndarray, encoder: Encoder, tables: Tables) -> Mix:
    unknown = (_SPELLING_IF_MULTILINGUAL if encoder.multilingual else _SPELLING)[languages]
    long = np.interp(lengths, _LONG, (0, _SPELLING_IF_LONG)).astype(np.float32) * (languages == ENGLISH)
    # Whitened cosines are as low as those of n-grams, and are lifted alike.
    lifted = (1 - unknown) * LIFT * _are_whitened(languages, tables)
    return Mix(1 - unknown - long - lifted, unknown * (1 - LIFT) + long, unknown * LIFT + lifted)


def _are_whitened(languages: np.ndarray, tables: Tables) -> np.ndarray:
    return (languages != ENGLISH) & tables.rescaling.whitens


def vector_versions(encoder: Encoder, tables: Tables) -> tuple[str, str]:
    """The first is for vectors of meaning alone, which outlive a refit that finds the same boilerplate."""
    prefix = f"{tables.recipe}-{encoder.digest[:16]}"
    return f"{prefix}-{tables.cleaning_digest[:16]}", f"{prefix}-{tables.digest[:16]}"


def embed(texts: Sequence[str], encoder: Encoder, tables: Tables, runtime: Runtime) -> tuple[np.ndarray, np.ndarray]:
    vectors = np.empty((len(texts), encoder.dimensions), np.int8)
    versions = np.empty(len(texts), np.uint8)
    for start in range(0, len(texts), _TEXTS_AT_ONCE):
        part = slice(start, start + _TEXTS_AT_ONCE)
        lowered = [clean(text, tables.boilerplate).lower() for text in texts[part]]
        languages = np.array([language_of(text, tables.known_words) for text in lowered])
        mix = mix_of(languages, np.array([len(text) for text in lowered]), encoder, tables)
        vectors[part] = quantise(_mixed(lowered, mix, _are_whitened(languages, tables), encoder, tables, runtime))
        versions[part] = mix.spelling > 0
    return vectors, versions


def spelling_rows(texts: list[str], tables: Tables) -> csr_array:
    """TF-IDF rows of length 1, in which titles keep their weight."""
    rows = tfidf(texts, tables.ngram_idf)
    titled, titles, weights = _titles(texts)
    if not titles:
        return rows
    places = csr_array((weights, (titled, np.arange(len(titles)))), shape=(len(texts), len(titles)))
    rows = rows + places @ tfidf(titles, tables.ngram_idf)
    rows.sort_indices()
    return normalised(rows)


def _titles(texts: list[str]) -> tuple[np.ndarray, list[str], np.ndarray]:
    """The places of the long texts that have a title, their titles, and the weights of these."""
    titled = [row for row, text in enumerate(texts) if len(text) > _LONG[0] and text.find("\n") in _TITLE_LENGTHS]
    weights = np.interp([len(texts[row]) for row in titled], _LONG, (0, _TITLE_WEIGHT)).astype(np.float32)
    return np.array(titled, np.intp), [texts[row].partition("\n")[0] for row in titled], weights


def _meaning_rows(texts: list[str], encoder: Encoder, tables: Tables, runtime: Runtime) -> np.ndarray:
    rows = encoder.encode(texts, runtime)

    def add(places: np.ndarray, versions: list[str], weights: np.ndarray) -> None:
        if versions:
            rows[places] = unit(rows[places] + weights[:, None] * encoder.encode(versions, runtime))

    # A typo hardly moves a long text.
    respelt = [tables.respeller.respell(text) if len(text) <= _LONG[0] else text for text in texts]
    changed = np.flatnonzero(list(map(str.__ne__, texts, respelt, strict=False)))
    add(changed, [respelt[row] for row in changed], np.ones(len(changed)))
    add(*_titles(texts))
    return tables.rescaling.calibrated(rows)


def _mixed(
    texts: list[str], mix: Mix, whitened: np.ndarray, encoder: Encoder, tables: Tables, runtime: Runtime
) -> np.ndarray:
    rows = np.zeros((len(texts), encoder.dimensions), np.float32)
    known = np.flatnonzero(mix.meaning > 0)
    if len(known):
        rows[known] = _meaning_rows([texts[row] for row in known.tolist()], encoder, tables, runtime)
    common = unit(np.where(np.bitwise_count(np.arange(encoder.dimensions)) % 2, 1, -1)[None])
    if whitened.any():
        rows[whitened] = _apart_from(common, tables.rescaling.whitened(rows[whitened]))
    spelt = np.flatnonzero(mix.spelling > 0)
    for start in range(0, len(spelt), _NGRAM_TEXTS_AT_ONCE):
        part = spelt[start : start + _NGRAM_TEXTS_AT_ONCE]
        spelling = sketch(spelling_rows([texts[row] for row in part], tables), encoder.dimensions)
        spelling = _apart_from(common, spelling)
        of_meaning, of_spelling, of_common = (np.sqrt(share[part, None]) for share in mix)
        rows[part] = of_meaning * rows[part] + of_spelling * spelling + of_common * common
    return rows


def _apart_from(direction: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return unit(rows - (rows * direction).sum(axis=1, keepdims=True) * direction)
