"""Whether two words have changed places ("PDF to Word"), rather than a phrase having moved."""

from models.alignment import Alignment
from models.words import COORDINATORS, Role

_LONGEST_PHRASE = 4
_LONGEST_STRETCH = 40


def swapped_words(words: Alignment, pair: int) -> tuple[str, str] | None:
    """The two phrases, if the texts read `x between y` and `y between x`, and `between` is not "and" or "or"."""
    ones, others = (_significant(words, 2 * pair + side) for side in (0, 1))
    one, other = ([min(token, partner) for token, partner in side] for side in (ones, others))
    stems = {token: int(words.stem[token]) for token in one + other}
    one, other = [stems[token] for token in one], [stems[token] for token in other]
    start, stop = 0, len(one)
    if stop != len(other):
        return None
    while start < stop and one[start] == other[start]:
        start += 1
    while start < stop and one[stop - 1] == other[stop - 1]:
        stop -= 1
    if not 2 <= stop - start <= _LONGEST_STRETCH:
        return None
    one, other = one[start:stop], other[start:stop]
    ids = [words.word[token] for token, _ in ones[start:stop]]
    spelt = [words.lexicon.words[word] for word in ids]
    roles = words.lexicon.trait("role")[ids].tolist()
    size = len(one)
    for first in range(1, min(_LONGEST_PHRASE, size - 1) + 1):
        for last in range(1, min(_LONGEST_PHRASE, size - first) + 1):
            between = slice(first, size - last)
            if other != one[-last:] + one[between] + one[:first]:
                continue
            if COORDINATORS.intersection(spelt[between]):
                return None
            if first + last == size:
                is_swap = (
                    size == 2
                    and min(roles) >= Role.CONTENT
                    and words.lengths[pair].tolist() == [len(ones)] * 2
                )
            else:
                is_swap = min(max(roles[:first]), max(roles[-last:])) >= Role.CONTENT
            if is_swap or {spelt[0], spelt[-1]} == {"to", "from"}:
                return " ".join(spelt[:first]), " ".join(spelt[-last:])
    return None


def _significant(words: Alignment, slot: int) -> list[tuple[int, int]]:
    """Each word that both texts have, with its partner."""
    start = int(words.starts[slot])
    partners = words.partner[start : start + words.lengths.flat[slot]].tolist()
    return [(token, partner) for token, partner in enumerate(partners, start) if partner >= 0]
