"""Tickets that read alike but are about different things, such as one chore for each module."""

import re

import numpy as np

from dupwatch.models.pairs.batch import Pairs
from dupwatch.models.rules import step as rules
from dupwatch.models.rules.lookalikes import missing_words
from dupwatch.models.rules.reasons import reasons
from dupwatch.models.text.cleaning import is_reply
from dupwatch.models.text.folding import fold
from dupwatch.models.text.words import Role

_LONGEST_TITLE, _SHORT_BODY = 300, 400
_NEARLY_COPIES = 0.7  # The cosine of two bodies' n-grams.
_TAGS = r"(?:\W*\[[^\]]*\]|[\w. -]{1,30}:)*\W*"
_CHORE = re.compile(
    rf"{_TAGS}(?:add|allow|avoid|backport|bump|change|clean|cleanup|create|deprecate|disable|document|drop|enable"
    "|enhance|exclude|expose|fix|implement|improve|increase|introduce|make|migrate|move|optimi[sz]e|port|provide"
    "|publish|reduce|refactor|release|remove|rename|replace|revert|run|set|setup|skip|support|switch|tune|update"
    "|upgrade|use) ",
    re.IGNORECASE,
)
_TERM = re.compile(r"\w+(?:[.\-]\w+)*")
_IDENTIFIER = re.compile(r"\d|[a-z][A-Z]|_|\w\.\w|[A-Z]{3}")
_TIME_STAMP = re.compile(r"\d{1,4}([-/.])(?:\d\d?|[A-Za-z]{3})\1\d\d(?:\d\d)?T?\b|T?\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?Z?")
_SIGNATURE = re.compile(
    r"(?:^|(?<=[.!?] ))(?:--|(?:(?:best|kind|many|warm) )?(?:regards|thanks|thank you|cheers|sincerely|best|yours))"
    r"\s*[,\n].{0,120}\Z",
    re.IGNORECASE | re.MULTILINE | re.DOTALL,
)


def count_chores(texts: list[str]) -> int:
    return sum(bool(_CHORE.match(_split(text)[0])) for text in texts)


def are_siblings(pairs: Pairs, strictly: bool, all_chores: bool) -> np.ndarray:
    """The pairs' vectors are those of the titles. Only `strictly` are chores and names told apart."""
    titles, bodies = _titles(pairs), _bodies(pairs)
    own_words = missing_words(titles.alignment) > 0
    both = titles.parsed.cleaned[titles.rows]
    own_names = np.array([[_names_its_own(*two), _names_its_own(*two[::-1])] for two in both], bool)
    is_chore = all_chores | np.array([any(map(_CHORE.match, two)) for two in both], bool)
    # Under one body, such as a template or a passage, the titles are all that is said.
    lengths = bodies.parsed.length[bodies.rows]
    one_body = (bodies.parsed.identity[bodies.left] == bodies.parsed.identity[bodies.right]) & lengths.all(axis=1)
    # Two people's titles may differ in a number or a "not". Two titles that are otherwise the same may not.
    cases = rules.cases_of(titles, rules.differences(titles))
    held = ((cases >= 2) & (cases % 2 == 1)) | (own_words.all(axis=1) & one_body) | _bodies_contrast(bodies)
    # A reply that says something new carries its title over, and is a follow-up.
    replies = np.array([any(is_reply(pairs.corpus.texts[row]) for row in two) for two in pairs.rows.tolist()], bool)
    if replies.any():
        held[replies] |= pairs.take(replies).ngram_cosines < _NEARLY_COPIES
    return held | strictly & (own_names.all(axis=1) | (is_chore & (own_words | own_names).any(axis=1)))


def explain(pairs: Pairs, flagged: np.ndarray) -> list[str]:
    """Titles say what a ticket is about, so the reasons quote those."""
    titles = _titles(pairs)
    found = reasons(titles, flagged)
    same_title = ~titles.alignment.missing_counts[Role.ASKING :].any(axis=(0, 2))
    for pair in np.flatnonzero(same_title).tolist():
        if fold(pairs.corpus.texts[pairs.left[pair]]) != fold(pairs.corpus.texts[pairs.right[pair]]):
            found[pair] = "same title, " + ("and much the same body" if flagged[pair] else "but the bodies differ")
    if len(doubtful := np.flatnonzero(same_title & ~flagged)):
        bodies = _bodies(pairs.take(doubtful))
        if (contrasting := _bodies_contrast(bodies)).any():
            pairs_named = doubtful[contrasting].tolist()
            for pair, reason in zip(pairs_named, reasons(bodies.take(contrasting), flagged[pairs_named]), strict=True):
                found[pair] = reason
    return found


def _bodies_contrast(bodies: Pairs) -> np.ndarray:
    """Two short reports that are the same but for a number or a "not". In a long log, numbers differ anyway."""
    lengths = bodies.parsed.length[bodies.rows]
    contrast = lengths.all(axis=1) & (lengths <= _SHORT_BODY).all(axis=1)
    if contrast.any():
        short = bodies.take(contrast)
        kinds = rules.differences(short)
        contrast[contrast] = (kinds > 0) & (
            (short.ngram_cosines >= _NEARLY_COPIES) | (rules.cases_of(short, kinds) % 2 == 1)
        )
    return contrast


def _names_its_own(title: str, other: str) -> bool:
    return any(_IDENTIFIER.search(term) and term.lower() not in other.lower() for term in _TERM.findall(title))


def _split(text: str) -> tuple[str, str]:
    title, _, body = text.partition("\n\n")
    return title[:_LONGEST_TITLE], body


def _titles(pairs: Pairs) -> Pairs:
    return pairs.of_parts(lambda row: _split(pairs.corpus.texts[row])[0])


def _bodies(pairs: Pairs) -> Pairs:
    return pairs.of_parts(
        lambda row: _TIME_STAMP.sub("", _SIGNATURE.sub("", _split(pairs.corpus.texts[row])[1].strip()))
    )
