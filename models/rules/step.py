"""The last step of scoring: pairs that differ in something decisive are held back as possible duplicates."""

import re
from collections.abc import Collection, Mapping

import numpy as np

from dupwatch.models.pairs.batch import Pairs
from dupwatch.models.rules.exact import Contrast, exact_differences
from dupwatch.models.rules.lookalikes import (
    POSSIBLE_SHARE,
    Difference,
    first_of,
    hold_back,
    missing_words,
    weights_of_words,
    word_differences,
    word_findings,
)
from dupwatch.models.text.cleaning import OPTION, without_shared_sentences
from dupwatch.models.text.language import ENGLISH, FOREIGN, SYLLABIC
from dupwatch.models.text.words import Role

NEVER = 2.0  # A probability that no pair reaches.
_FEW_WORDS = 2
_UNRELATED_STEMS = 0.75  # The share of each one's key words, by rarity, that the other lacks.
# The judge's log-odds of entailment: against contradiction, and against neutral.
_AGREES, _CONTRADICTS, _ADDS = (5, 2.5), -3, -3
_JUDGE_MAY_OVERRULE = (Difference.ORDER, Difference.ASKING, Difference.DIRECTION, Difference.WORDS, Difference.SENTENCE)
_HANGUL = re.compile("[가-힣]")
_MAY, _MUST = ("can", "could", "may"), ("must", "should", "shall")


def apply(
    pairs: Pairs,
    probabilities: np.ndarray,
    margins: np.ndarray,
    trusted_from: Mapping[str, float],
    overruled: Collection[str],
    threshold: float,
) -> np.ndarray:
    """For one batch. Labels may have `overruled` a case, or shown from which probability on its rule is wrong."""
    likely = probabilities > threshold * POSSIBLE_SHARE
    if not likely.any():
        return probabilities
    cases = cases_of(pairs, differences(pairs, margins, likely, overruled))
    needed = np.array([trusted_from.get(name, NEVER) for name in CASES])
    trusted = probabilities >= needed[cases]
    # Trust in a model ends at what it cannot read.
    near_copies = trusted & (cases % 2 == 1) & (pairs.parsed.language[pairs.rows] == ENGLISH).all(axis=1)
    held = (cases >= 2) & (~trusted | _differ_unreadably(pairs, near_copies))
    # The rules know little of other languages' grammar, so what they hold there ranks just below the flags.
    foreign = ((pairs.parsed.language[pairs.rows] >= FOREIGN) & (pairs.mix.meaning > 0)).all(axis=1)
    return np.where(foreign, hold_back(probabilities, held, threshold, 0.95), hold_back(probabilities, held, threshold))


CASES = [f"{kind.name.lower()}{ending}" for kind in Difference for ending in (", reworded", "")]


def cases_of(pairs: Pairs, kinds: np.ndarray) -> np.ndarray:
    """Places in CASES. That paraphrases may differ in a negation does not show that two copies may."""
    missing = pairs.alignment.missing_counts.sum(axis=0).max(axis=1)
    return 2 * kinds.astype(np.intp) + (missing <= np.where(kinds > 0, _FEW_WORDS, 0))


def differences(
    pairs: Pairs, margins: np.ndarray | None = None, wanted: np.ndarray | None = None, overruled: Collection[str] = ()
) -> np.ndarray:
    """What holds each pair back. `margins` are the judge's, and NaN for a pair that it has not read."""
    words, (found, _) = pairs.alignment, findings(pairs, wanted)
    margins = np.full((len(pairs), 2), np.nan) if margins is None else margins
    agrees, content = (margins >= _AGREES).all(axis=1), missing_words(words)
    agrees &= ~_differ_unreadably(pairs, agrees)
    contradicts = margins[:, 0] < _CONTRADICTS

    synonyms = (word_differences(pairs) == Difference.NONE) & ~contradicts
    found[Difference.WORDS] &= ~synonyms
    found[Difference.NEGATION] &= ~(agrees & content.any(axis=1))  # I forgot, I do not remember
    in_passing = (margins[:, 0] > 0) & (content.sum(axis=1) > _FEW_WORDS)
    for kind in (Difference.NUMBERS, Difference.SYMBOLS, Difference.NEGATION):
        found[kind] &= ~in_passing
    found[Difference.QUALIFIER] &= margins[:, 1] < _ADDS
    for kind in _JUDGE_MAY_OVERRULE:
        found[kind] &= ~agrees
    found[Difference.CONTRADICTION] = contradicts & (content.max(axis=1) <= _FEW_WORDS)
    # That order numbers do not matter excuses no other difference in the same pair.
    stands = np.array([case not in overruled for case in CASES])
    for kind in found if len(overruled) else ():
        found[kind] &= stands[cases_of(pairs, np.full(len(pairs), kind))]
    return first_of(found)


def _differ_unreadably(pairs: Pairs, wanted: np.ndarray) -> np.ndarray:
    """An English network takes one emoji, or one foreign character, for another."""
    differ = wanted.copy()
    differ[wanted] = [_unreadable(one) != _unreadable(other) for one, other in pairs.parsed.cleaned[pairs.rows[wanted]]]
    return differ


def _unreadable(text: str) -> set[str]:
    return {character for character in text if character >= "\u2100" or (character >= "\u0370" and character.isalpha())}


def findings(
    pairs: Pairs, wanted: np.ndarray | None = None
) -> tuple[dict[Difference, np.ndarray], dict[int, Contrast]]:
    """For each kind the pairs that show it, and for some pairs what differs. The costly checks see only `wanted`."""
    words, content = pairs.alignment, missing_words(pairs.alignment)
    if not len(words.word):
        return {kind: np.zeros(len(pairs), bool) for kind in Difference if kind}, {}
    wanted = np.ones(len(pairs), bool) if wanted is None else wanted
    found = {kind: shown.copy() for kind, shown in word_findings(pairs).items()}
    # A rewording adds and drops such things in passing.
    reworded = (content.min(axis=1) >= _FEW_WORDS) & (content.max(axis=1) > _FEW_WORDS)
    for kind, role in ((Difference.NUMBERS, Role.NUMBER), (Difference.SYMBOLS, Role.SYMBOL)):
        found[kind] &= ~reworded | words.missing_counts[role].all(axis=1)
    found[Difference.NEGATION] &= ~reworded

    found[Difference.WORDS] &= ~_are_rephrased_syllables(pairs)

    contrasts = {}
    exact = {kind: np.zeros(len(pairs), bool) for kind in Difference}
    for pair, kind, contrast in exact_differences(pairs, wanted & (content.max(axis=1) <= _FEW_WORDS)):
        exact[kind][pair], contrasts[pair] = True, contrast
    found[Difference.ASKING] |= _measures_differ(pairs)
    have_own_words = wanted & content.all(axis=1) & (content.max(axis=1) >= 2)
    found |= {
        Difference.SENTENCE: _share_a_sentence(pairs, have_own_words) | _share_only_options(pairs, have_own_words),
        Difference.OBLIGATION: _obligation_differs(pairs) & ~content.any(axis=1),
        Difference.QUALIFIER: _is_qualified(pairs) & content.any(axis=1),
    }
    # Exact ones first, since they say most closely what differs.
    return {kind: shown for kind, shown in exact.items() if shown.any()} | {
        kind: shown | exact[kind] for kind, shown in found.items()
    }, contrasts


def _are_rephrased_syllables(pairs: Pairs) -> np.ndarray:
    """Where the encoder knows the language, scattered syllables are no replaced word. Nor is a Korean ending."""
    words, own = pairs.alignment, pairs.alignment.missing_counts[Role.CONTENT]
    between = words.lengths - words.shared_ends.sum(axis=1)[:, None]
    known = ((pairs.parsed.language[pairs.rows] == SYLLABIC) & (pairs.mix.meaning > 0)).all(axis=1)
    ending = known & (own.min(axis=1) == 1) & (words.shared_ends[:, 1] <= 1)
    ending[ending] = [bool(_HANGUL.search(text)) for text in pairs.parsed.cleaned[pairs.left[ending]]]
    return ending | (known & (between.max(axis=1) > own.max(axis=1) + 1))


def _share_a_sentence(pairs: Pairs, wanted: np.ndarray) -> np.ndarray:
    """As exam items on one case do, or two requests over one signature. The shared part lifts their cosine."""
    texts = map(tuple, pairs.parsed.cleaned[pairs.rows[wanted]])
    shared = wanted.copy()
    shared[wanted] = [without_shared_sentences(*both) != both for both in texts]
    return shared


def _share_only_options(pairs: Pairs, wanted: np.ndarray) -> np.ndarray:
    """Two exam items may offer the same options, and ask about other things or other names."""
    options = pairs.parsed.options[pairs.rows]
    shared = wanted & (options[:, 0] == options[:, 1]) & (options[:, 0] != 0)
    if shared.any():
        stems = pairs.take(shared).of_parts(lambda row: pairs.parsed.cleaned[row].partition(OPTION)[0])
        words, (weight, missing, _) = stems.alignment, weights_of_words(stems)
        own_names = words.total(words.novel[words.trait("capital", words.novel)]) > 0
        shared[shared] = (missing > _UNRELATED_STEMS * weight).all(axis=1) | own_names.all(axis=1)
    return shared


def _opening(pairs: Pairs, place: int) -> np.ndarray:
    """[pair, side]: the token at that place of each text, or its last."""
    words = pairs.alignment
    return np.maximum(words.starts.reshape(-1, 2) + np.minimum(place, words.lengths - 1), 0)


def _measures_differ(pairs: Pairs) -> np.ndarray:
    """How big, how long."""
    words, second = pairs.alignment, _opening(pairs, 1)
    asks_how = words.place_among(["how"], _opening(pairs, 0)) > 0
    return (asks_how & (words.role[second] == Role.CONTENT) & words.missing[second]).all(axis=1)


def _obligation_differs(pairs: Pairs) -> np.ndarray:
    words, first = pairs.alignment, _opening(pairs, 0)
    has_to = (words.lacked("have") > 0) & (words.lacked("to") > 0)
    may, must = (words.place_among(modals, first) > 0 for modals in (_MAY, _MUST))
    return (may & (must | has_to)[:, ::-1]).any(axis=1)


def _is_qualified(pairs: Pairs) -> np.ndarray:
    """Within one sentence: a greeting or a signature qualifies nothing."""
    words = pairs.alignment
    inserted = words.shared_ends.sum(axis=1) == words.lengths.min(axis=1)
    inserted[inserted] = [
        not any(mark in one + other for mark in (". ", "? ", "! ", "\n"))
        for one, other in pairs.parsed.cleaned[pairs.rows[inserted]]
    ]
    return inserted
