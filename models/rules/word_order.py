"""Whether two words have changed places ("PDF to Word"), rather than a phrase having moved."""

from typing import NamedTuple

from dupwatch.models.pairs.alignment import Alignment
from dupwatch.models.text.words import COORDINATORS, Role, is_unspaced

_LONGEST_PHRASE = 4
_LONGEST_STRETCH = 40
_ARTICLES = ("a", "an", "the")
_UNSHARED = -1


class _Word(NamedTuple):
    key: int  # The same in both texts for a word that they share.
    role: int
    spelling: str


def swapped_words(words: Alignment, pair: int) -> tuple[str, str] | None:
    """x and y, if the texts read `x between y` and `y between x`, and `between` is no "and" or "or"."""
    one, other = _read(words, 2 * pair), _read(words, 2 * pair + 1)
    route, other_route = _route(one), _route(other)
    if route and [word.key for word in route] == [word.key for word in reversed(other_route)]:
        return route[0].spelling, route[1].spelling
    one, other = _disordered(one, other)
    size = len(one)
    if size != len(other) or size > _LONGEST_STRETCH:
        return None
    keys, other_keys = [word.key for word in one], [word.key for word in other]
    for first in range(1, min(_LONGEST_PHRASE, size - 1) + 1):
        for last in range(1, min(_LONGEST_PHRASE, size - first) + 1):
            if other_keys != keys[-last:] + keys[first:-last] + keys[:first]:
                continue
            phrases = one[:first], one[-last:]
            x, y = map(_quoted, phrases)
            if any(word.spelling in COORDINATORS for word in one[first:-last] + other[last:-first]):
                return None
            # Side by side, two words are a compound (milk chocolate), but longer phrases have only moved.
            has_moved = first + last == size and (size > 2 or words.missing_counts[:, pair].any())
            have_content = all(max(word.role for word in phrase) >= Role.CONTENT for phrase in phrases)
            if (have_content and not has_moved) or {x, y} == {"to", "from"}:
                return x, y
    return _exchanged_throughout(one, other)


def _route(text: list[_Word]) -> list[_Word]:
    """x and y of "from x to y", if both texts have them, whatever follows each."""
    spellings = [word.spelling.lower() for word in text[:-1]]
    if "from" not in spellings or "to" not in spellings[(start := spellings.index("from")) :]:
        return []
    x, y = text[start + 1], text[spellings.index("to", start) + 1]
    return [x, y] if x.key != y.key and _UNSHARED not in (x.key, y.key) else []


def _exchanged_throughout(one: list[_Word], other: list[_Word]) -> tuple[str, str] | None:
    """The frame of the sentence stands, and several of its content words have traded places."""
    moved = [(x, y) for x, y in zip(one, other, strict=True) if x.key != y.key]
    trades = {(x.key, y.key) for x, y in moved}
    in_frame = len(moved) < len(one) and not any(word.spelling in COORDINATORS for word in one[1:2])
    if len(moved) > 2 and in_frame and all(x.role >= Role.CONTENT and (y.key, x.key) in trades for x, y in moved):
        return moved[0][0].spelling, moved[0][1].spelling
    return None


def _quoted(phrase: list[_Word]) -> str:
    return "".join(word.spelling + " " * (not is_unspaced(word.spelling)) for word in phrase).strip()


def _read(words: Alignment, slot: int) -> list[_Word]:
    start = words.starts[slot]
    tokens = slice(start, start + words.lengths.flat[slot])
    columns = (words.shared_stem[tokens].tolist(), words.role[tokens].tolist(), words.spelling(tokens))
    return [word for word in map(_Word, *columns, strict=False) if word.spelling not in _ARTICLES]


def _disordered(one: list[_Word], other: list[_Word]) -> tuple[list[_Word], list[_Word]]:
    """Each text from the first to the last shared word that is out of place."""
    ones, others = ([place for place, word in enumerate(text) if word.key != _UNSHARED] for text in (one, other))
    unequal = [(i, j) for i, j in zip(ones, others, strict=False) if one[i].key != other[j].key]
    if not unequal:
        return [], []
    return one[unequal[0][0] : unequal[-1][0] + 1], other[unequal[0][1] : unequal[-1][1] + 1]
