"""Exact differences between two texts that have much the same words. Each check gives what differs, or None."""

import re
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from dupwatch.models.pairs.batch import Pairs
from dupwatch.models.rules.lookalikes import Difference
from dupwatch.models.rules.notation import are_kindred, case_matters, is_no_typo, negated_words, notation_in
from dupwatch.models.text.cleaning import OPTION
from dupwatch.models.text.language import DOUBTFUL
from dupwatch.models.text.lexicon import unpack
from dupwatch.models.text.markup import marked_parts
from dupwatch.models.text.words import Role

type Contrast = tuple[str, str]
_MARK = re.compile(r"""[-_'’′"“\\%(\[{<*]""")
_CLAUSE_OPENERS = frozenset("but and because although though while yet if when".split())


def exact_differences(pairs: Pairs, wanted: np.ndarray) -> Iterator[tuple[int, Difference, Contrast]]:
    """The first that each wanted pair shows. A check runs only where a quick look finds something for it."""
    words, parsed = pairs.alignment, pairs.parsed
    respelt = words.total(np.flatnonzero((words.partner >= 0) & (words.word != words.word[words.partner]))).any(axis=1)
    marked = wanted.copy()
    marked[wanted] = [
        any(_MARK.search(pairs.corpus.texts[row]) for row in rows) for rows in pairs.rows[wanted].tolist()
    ]
    negated = words.role_counts[Role.NEGATION].all(axis=1) | (parsed.language[pairs.rows] >= DOUBTFUL).all(axis=1)
    checks = [
        (Difference.OPTIONS, _options, parsed.options[pairs.rows].all(axis=1)),
        (Difference.MARKUP, _markup, marked),
        (Difference.NOTATION, _notation, marked),
        (Difference.CASE, _case, respelt),
        (Difference.NEGATION, _negation, negated),
        (Difference.SPELLING, _spelling, respelt),
        (Difference.SPELLING, _kindred_terms, (words.missing_counts[Role.CONTENT] == 1).all(axis=1)),
    ]
    unsettled = wanted.copy()
    for kind, check, suspects in checks:
        for pair in np.flatnonzero(unsettled & suspects).tolist():
            if contrast := check(pairs, pair):
                unsettled[pair] = False
                yield pair, kind, contrast


def _contrast(ones: list[str] | set[str], others: list[str] | set[str]) -> Contrast | None:
    one, other = (min(set(own) - set(rest), default="") for own, rest in ((ones, others), (others, ones)))
    return (one, other) if one or other else None


def _options(pairs: Pairs, pair: int) -> Contrast | None:
    """Two lists of options may have the same words between them."""
    parsed, words = pairs.parsed, pairs.alignment
    if words.misspelt[_tokens(pairs, pair, 0)].any():
        return None

    def stems(option: str) -> tuple[int, ...]:
        ids = unpack([parsed.lexicon.encode(option)])[0]
        return tuple(parsed.lexicon.trait("stem")[ids[parsed.lexicon.trait("role")[ids] > Role.LIGHT]].tolist())

    ones, others = (
        {stems(option): option for option in text.split(OPTION)[1:]} for text in parsed.cleaned[pairs.rows[pair]]
    )
    return _contrast(*([own[key] for key in own.keys() - rest] for own, rest in ((ones, others), (others, ones))))


def _notation(pairs: Pairs, pair: int) -> Contrast | None:
    return _contrast(*map(notation_in, pairs.parsed.cleaned[pairs.rows[pair]]))


def _markup(pairs: Pairs, pair: int) -> Contrast | None:
    """Only where both texts have it: a copy that has lost its mark-up is still a copy."""
    ones, others = (marked_parts(pairs.corpus.texts[row]) for row in pairs.rows[pair])
    found = (_contrast(ones[kind], others[kind]) for kind in ones if kind in others)
    return next((contrast for contrast in found if contrast and all(contrast)), None)


def _respelt(pairs: Pairs, pair: int) -> list[Contrast]:
    """Words that count as one, though they are not written alike."""
    words, own = pairs.alignment, _tokens(pairs, pair, 0)
    own = own[(words.partner[own] >= 0) & (words.word[own] != words.word[words.partner[own]])]
    return list(zip(words.spelling(own), words.spelling(words.partner[own]), strict=True))


def _case(pairs: Pairs, pair: int) -> Contrast | None:
    return next((both for both in _respelt(pairs, pair) if case_matters(*both)), None)


def _spelling(pairs: Pairs, pair: int) -> Contrast | None:
    words, own = pairs.alignment, _tokens(pairs, pair, 0)
    if pairs.parsed.language[pairs.rows[pair]].max() > DOUBTFUL:
        return None
    own = own[(words.partner[own] >= 0) & (words.stem[own] != words.stem[words.partner[own]])]
    variants = zip(words.spelling(own), words.spelling(words.partner[own]), strict=True)
    return next((both for both in variants if is_no_typo(*both)), None)


def _kindred_terms(pairs: Pairs, pair: int) -> Contrast | None:
    """Two words that the judge would take for one, since it reads them in pieces."""
    words = pairs.alignment
    sides = (_tokens(pairs, pair, side) for side in (0, 1))
    one, other = (words.spelling(own[words.missing[own] & (words.role[own] == Role.CONTENT)])[0] for own in sides)
    return (one, other) if are_kindred(one, other) else None


def _negation(pairs: Pairs, pair: int) -> Contrast | None:
    """Within a word, or moved to another clause."""
    sides = [_tokens(pairs, pair, side) for side in (0, 1)]
    if pairs.parsed.language[pairs.rows[pair]].min() >= DOUBTFUL:
        ones, others = (negated_words(pairs.alignment.spelling(tokens)) for tokens in sides)
        return _contrast(ones, others) if bool(ones) != bool(others) else None
    one, other = (_negated_clauses(pairs, tokens) for tokens in sides)
    is_moved = (
        one and other and one.keys().isdisjoint(other) and pairs.alignment.missing_counts[Role.CONTENT, pair].max() == 0
    )
    return (f"not {' '.join(one.values())}", f"not {' '.join(other.values())}") if is_moved else None


def _negated_clauses(pairs: Pairs, tokens: np.ndarray) -> dict[int, str]:
    """Their content words, by stem."""
    words, found = pairs.alignment, dict[int, str]()
    read = zip(words.spelling(tokens), words.role[tokens].tolist(), words.shared_stem[tokens].tolist(), strict=True)
    for _, group in groupby(read, lambda word: word[0].lower() in _CLAUSE_OPENERS):
        clause = list(group)
        if any(role == Role.NEGATION for _, role, _ in clause):
            found |= {stem: spelling for spelling, role, stem in clause if role == Role.CONTENT}
    return found


def _tokens(pairs: Pairs, pair: int, side: int) -> np.ndarray:
    return pairs.alignment.starts[2 * pair + side] + np.arange(pairs.alignment.lengths[pair, side])
