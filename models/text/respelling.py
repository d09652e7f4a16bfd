"""Typos mended before a text is encoded: one wrong letter can halve a cosine, and hide a text from search.

Only the encoder's vocabulary is consulted, so a text's vector does not depend on its collection. That takes
some rare words for typos (torrent, torment), so the result is used beside the text, never in its place.
"""

import re
from collections import defaultdict
from functools import cached_property

from dupwatch.models.text.lexicon import Memo
from dupwatch.models.text.words import uninflected

_WORD = re.compile(r"(?<![\w'’])[a-z]{5,30}(?![\w'’])")
_SHORTEST_WITH_WRONG_LETTER = 7  # Shorter ones are too often names: quora is not quota.
_MOST_KEPT = 400_000


class Respeller:
    def __init__(self, known_words: frozenset[str]) -> None:
        self._known = known_words
        self._chunks = Memo(lambda chunk: _WORD.sub(lambda word: self._mend(word[0]), chunk))

    def respell(self, lowered: str) -> str:
        if len(self._chunks) > _MOST_KEPT:
            self._chunks.clear()
        return " ".join(map(self._chunks.__getitem__, lowered.split(" ")))

    def _mend(self, word: str) -> str:
        """The known word one slip away, if there is just one of the likeliest kind."""
        if word in self._known:
            return word
        shortened = [word[:place] + word[place + 1 :] for place in range(1, len(word) + 1)]
        if self._by_deletion.keys().isdisjoint(shortened) and self._known.isdisjoint(shortened):
            return word
        if not self._known.isdisjoint((f"{word}d", f"{word}s", uninflected(word, self._known))):
            return word
        cuts = [(word[:place], word[place:]) for place in range(1, len(word))]
        slips = [
            {start + end[1] + end[0] + end[2:] for start, end in cuts[:-1]} & self._known,
            {start + end[1:] for start, end in cuts if start[-1] == end[0]} & self._known,
            set(self._by_deletion.get(word, ())),
        ]
        if len(word) >= _SHORTEST_WITH_WRONG_LETTER:
            slips.append({start + end[1:] for start, end in cuts} & self._known)
            slips.append(
                {
                    known
                    for start, end in cuts
                    for known in self._by_deletion.get(start + end[1:], ())
                    if known.startswith(start) and known.endswith(end[1:])
                }
            )
        candidates = next(filter(None, slips), set())
        return candidates.pop() if len(candidates) == 1 else word

    @cached_property
    def _by_deletion(self) -> dict[str, list[str]]:
        """Known words, by what is left of them without one letter other than the first."""
        index = defaultdict(list)
        for word in self._known:
            for place in range(1, len(word) if len(word) >= 5 else 0):
                index[word[:place] + word[place + 1 :]].append(word)
        return index
