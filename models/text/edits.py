"""Tells an edit of a text from another text in its place. It needs no model, so that any ingest can ask."""

from collections import Counter
from collections.abc import Sequence
from math import log

from rapidfuzz.distance import Indel

from dupwatch.models.text.folding import fold
from dupwatch.models.text.words import Role, chunks_of, role_and_stem, words_of

_SHARED_WEIGHT = 0.25  # Of the shorter text's words, by their rarity.
_RESPELT = 0.8


def are_unrelated(changes: Sequence[tuple[str, str]]) -> list[bool]:
    """For each old and new text. Words that many of them have, such as a form's, count for little."""
    words = [(_key_words(old), _key_words(new)) for old, new in changes]
    counts = Counter(word for old, new in words for word in old | new)

    def weight(some: set[str]) -> float:
        return sum(log(len(changes) / counts[word]) for word in some)

    def is_edit(old: set[str], new: set[str]) -> bool:
        if old & new and weight(old & new) >= _SHARED_WEIGHT * min(weight(old), weight(new)):
            return True
        return Indel.normalized_similarity(" ".join(sorted(old - new)), " ".join(sorted(new - old))) >= _RESPELT

    titles = [[fold(text.partition("\n\n")[0]) for text in change] for change in changes]
    uses = Counter(old for old, _ in titles)
    keeps_title = (old == new and uses[old] == 1 for old, new in titles)
    return [not (kept or is_edit(*both)) for kept, both in zip(keeps_title, words, strict=True)]


def _key_words(text: str) -> set[str]:
    words = (word for chunk in chunks_of(fold(text)) for word in words_of(chunk, in_formula=False))
    stems = [role_and_stem(word, frozenset()) for word in words]
    return {stem for role, stem in stems if role in (Role.CONTENT, Role.NUMBER)} or {stem for _, stem in stems}
